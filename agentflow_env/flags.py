"""The arguments of `gym.make` as command-line flags, shared by training and evaluation."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from agentflow_env.errors import InputError

_FILES = ("tasks", "eval_tasks", "corpus", "examples")


@dataclass
class EnvFlags:
    tasks: str | None = None
    """A JSON Lines file of questions and answers. Without it, the generated world."""
    eval_tasks: str | None = None
    """A file of test tasks. Without it, training holds some of the tasks out."""
    corpus: str | None = None
    """A JSON Lines file of documents for `search`."""
    tools: tuple[str, ...] = ()
    """All the tools: search, calculator, module:name or file.py:name."""
    executor: str | None = None
    """Your executor, as module:name or file.py:name."""
    verifier: str | None = None
    """Your verifier, likewise."""
    generator: str | None = None
    """Your generator, likewise."""
    judge: str | None = None
    """Your judge, likewise."""
    max_turns: int | None = None
    """The turn budget of an episode."""
    env_args: tuple[str, ...] = ()
    """Any other argument of gym.make, as name=value: hops=3 distractors=true."""

    def env_kwargs(self) -> dict[str, Any]:
        """The arguments that were given, as JSON values that hold from any working folder."""
        given = {f.name: getattr(self, f.name) for f in fields(EnvFlags)}
        for pair in given.pop("env_args"):
            name, equals, value = pair.partition("=")
            if not equals:
                raise InputError(f"--env-args takes name=value, not {pair!r}.")
            given[name.replace("-", "_")] = _read_value(value)
        return {k: _absolute(k, v) for k, v in given.items() if v is not None and v != ()}


def _read_value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _absolute(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return [_absolute(name, item) for item in value]
    if isinstance(value, str) and (name in _FILES or ".py:" in value):
        return str(Path(value).expanduser().resolve())
    return value
