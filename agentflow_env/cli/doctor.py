"""`agentflow doctor`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.text import Text

from agentflow_env.action import find_tool
from agentflow_env.boundary import Boundary
from agentflow_env.cli.planners import PlannerFlags
from agentflow_env.cli.tool import call, find_recipe
from agentflow_env.engines.engine import Engine, make_engine
from agentflow_env.engines.request import Request
from agentflow_env.envs_registry.cast import ROLES, TOOLS_WITH_MODELS, Cast
from agentflow_env.envs_registry.toolbox import BUILT_IN, Toolbox
from agentflow_env.errors import InputError, Outage, ToolError
from agentflow_env.named_planners import DEFAULT_ENV
from agentflow_env.solving import make_one
from agentflow_env.terminal import console, plain
from agentflow_env.tools.sandbox import Sandbox

_PROBES = {
    "search": "What is the capital of France?",
    "calculator": "1 + 1",
    "python": "import numpy, sympy",
    "google_search": "capital of France",
    "wikipedia_search": "Paris",
}
"""Other tools only ask a model, or may change something, so they are loaded but not called."""


@dataclass(kw_only=True)
class Doctor(PlannerFlags):
    """Check each engine, tool and key that these flags name, and the sandbox.

    It sends one short request to each model and search service.
    """

    def run(self) -> None:
        env_id, kwargs = (
            self.env() if self.planner else (self.env_id or DEFAULT_ENV, self.env_kwargs())
        )
        self._engines: list[Engine] = []  # Held, so that each model is loaded once.
        passed = [_report(name, check) for name, check in self._checks(env_id, kwargs)]
        _report("sandbox", Sandbox().check, needed=False)
        if all(passed):
            passed.append(_report(env_id, partial(self._check_whole, env_id, kwargs)))
        if not all(passed):
            sys.exit(f"error: {passed.count(False)} of {len(passed)} checks failed.")

    def _checks(
        self, env_id: str, kwargs: dict[str, Any]
    ) -> Iterator[tuple[str, Callable[[], Any]]]:
        # A check is of the real service, so it neither reads nor writes a recording.
        live = kwargs | {"question": "?", "record": None, "replay": None}
        recipe = find_recipe(env_id)
        settings, _ = recipe.read(live)
        cast, seen = Cast(settings), []
        for part in (*ROLES, *TOOLS_WITH_MODELS):
            chosen = cast.engine_settings(part, getattr(settings, part, None) == "model")
            if chosen and chosen not in seen:
                seen.append(chosen)
                yield f"engine {chosen.get('model')}", partial(self._check_engine, chosen, cast)
        toolbox, tools = Toolbox(settings, cast, recipe.make_search), settings.tools or ()
        for tool in tools.values() if isinstance(tools, Mapping) else tools:
            name = find_tool(str(tool), BUILT_IN) or str(tool)
            yield f"tool {name}", partial(_check_tool, toolbox, cast, name)
        for target in self.mcp:
            yield f"MCP server {target}", partial(lambda t: ", ".join(toolbox.served(t)), target)

    def _check_engine(self, settings: dict[str, Any], cast: Cast) -> None:
        self._engines.append(engine := make_engine({**settings, "max_tokens": 16}, cast.ledger))
        engine.ask(Request([{"role": "user", "content": "Say OK."}], 16))

    def _check_whole(self, env_id: str, kwargs: dict[str, Any]) -> None:
        own_tasks = "tasks" in kwargs or "eval_tasks" in kwargs
        kwargs = kwargs | {"record": None, "question": None if own_tasks else "What is 1 + 1?"}
        env = make_one(env_id, kwargs)
        if self.planner:
            self.make_planner(env, kwargs)(env.reset(seed=0)[0])


def _check_tool(toolbox: Toolbox, cast: Cast, name: str) -> str:
    tool = toolbox.one(name)
    if name not in _PROBES:
        return "loaded, not called"
    call(Boundary(cast.ledger), name, tool, _PROBES[name])
    return ""


def _report(name: str, check: Callable[[], Any], needed: bool = True) -> bool:
    try:
        mark, style, note = "ok", "green", check() or ""
    except (InputError, Outage, ToolError, OSError) as error:
        mark, style = ("FAILED", "bold red") if needed else ("absent", "yellow")
        fix = " Check that it is running, and its address." if isinstance(error, Outage) else ""
        note = f"{error}{fix}"
    line = Text.assemble((f"{mark:7}", style), plain(f"{name}: {note}" if note else name))
    console.print(line, soft_wrap=True)
    return mark == "ok"
