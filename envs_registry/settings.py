"""The arguments of `gym.make` that all our envs share. docs/env.md explains each."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from agentflow_env.boundary import TOOL_TIMEOUT
from agentflow_env.data.rows import Rows
from agentflow_env.engines.engine import Spec
from agentflow_env.errors import InputError
from agentflow_env.tasks import SPLITS

Part = str | Callable[..., Any]
File = str | os.PathLike[str]


@dataclass
class EnvSettings:
    tasks: Rows | None = None
    eval_tasks: Rows | None = None
    question: str | None = None
    corpus: Rows | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    split: str | None = None
    tools: Iterable[Part] | Mapping[str, Part] | None = None
    tool_args: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tool_timeout: float = TOOL_TIMEOUT
    mcp: str | Iterable[str] = ()
    analyzer: Part | None = None
    executor: Part | None = None
    verifier: Part | None = None
    generator: Part | None = None
    judge: Part | None = None
    engine: Spec | None = None
    engines: Mapping[str, Spec] = field(default_factory=dict)
    engine_args: Mapping[str, Any] = field(default_factory=dict)
    prompts: File | None = None
    record: File | None = None
    replay: File | None = None
    budget: float | None = None
    token_budget: int | None = None
    max_turns: int | None = None
    examples: Rows | None = None
    failure_rate: float = 0.0

    def __post_init__(self) -> None:
        if self.split is not None and self.split not in SPLITS:
            raise InputError(f"split must be one of {', '.join(SPLITS)}, not {self.split!r}.")
        if not isinstance(self.failure_rate, int | float) or not 0 <= self.failure_rate < 1:
            raise InputError(f"failure_rate must be from 0 to below 1, not {self.failure_rate!r}.")
        for name in ("engines", "engine_args", "tool_args", "columns"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dict, not {getattr(self, name)!r}.")
        if not all(isinstance(options, Mapping) for options in self.tool_args.values()):
            raise InputError("Give tool_args for each tool, as in python.timeout=5.")


def read_settings(
    given: Mapping[str, Any], options: Iterable[str]
) -> tuple[EnvSettings, dict[str, Any]]:
    """The shared settings, and the values of one env's own `options`."""
    shared = [f.name for f in fields(EnvSettings)]
    given = {name: value for name, value in given.items() if value is not None}
    if unknown := sorted(given.keys() - {*shared, *options}):
        known = ", ".join([*shared, *options])
        raise InputError(f"Unknown settings: {', '.join(unknown)}. Known: {known}.")
    own = {name: given.pop(name) for name in options if name in given}
    return EnvSettings(**given), own
