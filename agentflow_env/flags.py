"""The arguments of `gym.make` as command-line flags, shared by training and evaluation."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from agentflow_env.errors import InputError

_FILES = ("tasks", "eval_tasks", "corpus", "examples", "prompts", "record", "replay")
_TABLES = ("engines", "engine_args", "tool_args", "columns")


@dataclass
class EnvFlags:
    config: str | None = None
    """A TOML file of any of these flags. The command line overrides it."""
    tasks: str | None = None
    """Questions and answers: JSON, JSON Lines, CSV, TSV, Parquet, xlsx, or hf:ID[:CONFIG][@SPLIT].
    Without it, the env's own."""
    eval_tasks: str | None = None
    """A file of test tasks. Without it, training holds some of the tasks out."""
    corpus: str | None = None
    """Documents for `search`: such a file, or a folder of text, Markdown, HTML and PDF."""
    columns: tuple[str, ...] = ()
    """Unusual column names in those files: question=Frage. Also answer, id, kind, title, text."""
    tools: tuple[str, ...] = ()
    """All the tools: search, calculator, python, base_generator, python_coder, google_search,
    wikipedia_search, web_search, module:name or file.py:name."""
    tool_args: tuple[str, ...] = ()
    """Settings of tools, as tool.name=value: python.timeout=5 search.retriever=hybrid."""
    tool_timeout: float | None = None
    """Seconds after which a tool is given up. Without it, 60; 0 is no limit."""
    mcp: tuple[str, ...] = ()
    """MCP servers whose tools are added, each an address or a quoted command."""
    engine: str | None = None
    """The model behind the modules and tools: a Hugging Face id or openai:MODEL[@URL]."""
    engines: tuple[str, ...] = ()
    """A role's or tool's own engine or setting: judge=openai:gpt-4o verifier.max_tokens=200."""
    engine_args: tuple[str, ...] = ()
    """Settings of every engine, as name=value: temperature=0.7 input_price=0.15."""
    prompts: str | None = None
    """A folder of templates that replace ours."""
    analyzer: str | None = None
    """Your query analysis, as module:name or file.py:name; or none."""
    executor: str | None = None
    """Your executor, likewise; or rule."""
    verifier: str | None = None
    """Your verifier, likewise; or rule."""
    generator: str | None = None
    """Your generator, likewise; or rule."""
    judge: str | None = None
    """Your judge, likewise; or strict, exact, f1, gaia, math, choice, game24, mixed or model."""
    max_turns: int | None = None
    """The turn budget of an episode."""
    record: str | None = None
    """An SQLite file that keeps the reply of every tool and engine."""
    replay: str | None = None
    """A recording to take every reply from."""
    budget: float | None = None
    """Stop once the engines have cost this much, at the prices in --engine-args."""
    token_budget: int | None = None
    """Stop once the engines have read and written this many tokens."""
    env_args: tuple[str, ...] = ()
    """Any other argument of gym.make, as name=value: hops=3 distractors=true."""

    def env_kwargs(self) -> dict[str, Any]:
        """The arguments that were given, as JSON values that hold from any working folder."""
        given = {f.name: getattr(self, f.name) for f in fields(EnvFlags) if f.name != "config"}
        given |= {name: read_pairs(name, given[name]) or None for name in _TABLES}
        given |= read_pairs("env_args", given.pop("env_args"))
        return {k: _absolute(k, v) for k, v in given.items() if v is not None and v != ()}


def as_flags(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the `EnvFlags` that give these arguments."""
    named = {f.name for f in fields(EnvFlags)}
    flags: dict[str, Any] = {"env_args": ()}
    for name, value in env_kwargs.items():
        if name in _TABLES:
            flags[name] = tuple(as_pairs(value))
        elif name in named and not isinstance(value, dict):
            flags[name] = tuple(value) if isinstance(value, list) else value
        else:
            flags["env_args"] += (f"{name}={json.dumps(value)}",)
    return flags


def as_pairs(table: Mapping[str, Any]) -> list[str]:
    """The `name=value` pairs that `read_pairs` turns into this table."""
    pairs = []
    for name, value in table.items():
        if isinstance(value, dict) and value and name != "extra_body":
            pairs += [f"{name}.{pair}" for pair in as_pairs(value)]
        else:
            pairs.append(f"{name}={json.dumps(value, default=str)}")
    return pairs


def read_pairs(flag: str, pairs: Iterable[str]) -> dict[str, Any]:
    """`name=value` and `owner.name=value` pairs as a table. A value is JSON, or else text."""
    table: dict[str, Any] = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--{flag.replace('_', '-')} takes name=value, not {pair!r}.")
        *owners, name = path.replace("-", "_").split(".")
        if flag == "engines" and not owners:
            owners, name = [name], "model"
        place = table
        for owner in owners:
            if not isinstance(place := place.setdefault(owner, {}), dict):
                raise InputError(f"{owner} is given both a value and settings: remove one.")
        place[name] = _read_value(text)
    return table


def _read_value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _absolute(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return [_absolute(name, item) for item in value]
    if isinstance(value, dict):
        return {key: _absolute(key, item) for key, item in value.items()}
    if not isinstance(value, str) or name == "mcp" or value.startswith("hf:"):
        return value
    is_model = name in ("engine", "model") and os.path.isdir(value)  # noqa: PTH112
    if name in _FILES or ".py:" in value or is_model:
        return str(Path(value).expanduser().resolve())
    return value
