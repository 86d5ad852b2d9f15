"""Turning the names of tools into tools."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentflow_env.action import find_tool
from agentflow_env.boundary import Boundary, seeded_rng
from agentflow_env.envs_registry.cast import Cast
from agentflow_env.envs_registry.settings import EnvSettings, Part
from agentflow_env.errors import InputError, ToolError
from agentflow_env.modules import Tool
from agentflow_env.names import load_callable
from agentflow_env.tools.base_generator import make_base_generator
from agentflow_env.tools.calculator import calculator
from agentflow_env.tools.compare import compare
from agentflow_env.tools.google_search import make_google_search
from agentflow_env.tools.mcp import make_mcp_tools
from agentflow_env.tools.python import make_python
from agentflow_env.tools.python_coder import make_python_coder
from agentflow_env.tools.sandbox import Sandbox
from agentflow_env.tools.search import make_search
from agentflow_env.tools.web_search import make_web_search
from agentflow_env.tools.wikipedia_search import make_wikipedia_search

PAPERS_TOOLS = ("base_generator", "python_coder", "google_search", "wikipedia_search", "web_search")
BUILT_IN = ("search", "compare", "calculator", "python", *PAPERS_TOOLS)


class Toolbox:
    def __init__(
        self, settings: EnvSettings, cast: Cast, make_search: Callable[..., Tool] = make_search
    ) -> None:
        self._settings, self._cast, self._make_search = settings, cast, make_search
        self._options = {find_tool(n, BUILT_IN) or n: o for n, o in settings.tool_args.items()}
        self._configured: set[str] = set()

    def all(self, tools: Iterable[Part] | Mapping[str, Part]) -> dict[str, Tool]:
        """The tools by name, followed by those of the MCP servers."""
        if isinstance(tools, Mapping):
            found = [(name, self.one(tool)) for name, tool in tools.items()]
        else:
            listed = [tools] if isinstance(tools, str) or callable(tools) else tools
            found = [(_name_of(tool), tool) for tool in map(self.one, listed)]
        servers = self._settings.mcp
        for target in [servers] if isinstance(servers, str) else servers:
            found += self.served(target).items()
        named: dict[str, Tool] = {}
        for name, tool in found:
            if name in named or name.startswith("<"):
                raise InputError(
                    f"A tool needs a name of its own, not {name}: pass {{name: tool}}."
                )
            rate = self._settings.failure_rate
            named[name] = _unreliable(tool, rate) if rate else tool
        if idle := sorted(self._options.keys() - self._configured):
            raise InputError(
                f"tool_args names {', '.join(idle)}: add it to the tools, or remove it."
            )
        return named

    def one(self, tool: Part) -> Tool:
        if not isinstance(tool, str) or ":" in tool:
            return load_callable(tool)
        settings, cast, name = self._settings, self._cast, find_tool(tool, BUILT_IN)
        if name is None:
            raise InputError(f"No tool {tool!r}: use {', '.join(BUILT_IN)} or file.py:name.")
        builders: dict[str, Callable[[], Tool]] = {
            "search": lambda: self._make(
                name, self._make_search, settings.corpus, cast.model(name), settings.columns
            ),
            "compare": lambda: self._make(name, lambda: compare),
            "calculator": lambda: self._make(name, lambda: calculator),
            "python": lambda: make_python(self._sandbox(name)),
            "base_generator": lambda: self._make(
                name, make_base_generator, cast.needed_model(name)
            ),
            "python_coder": lambda: make_python_coder(cast.needed_model(name), self._sandbox(name)),
            "google_search": lambda: self._make(name, make_google_search, cast.ledger.replaying),
            "wikipedia_search": lambda: self._make(name, make_wikipedia_search),
            "web_search": lambda: self._make(name, make_web_search, cast.model(name)),
        }
        return builders[name]()

    def served(self, target: str) -> dict[str, Tool]:
        with Boundary(self._cast.ledger).inside("mcp"):
            return dict(self._make("mcp", make_mcp_tools, target))

    def _sandbox(self, name: str) -> Sandbox:
        sandbox: Sandbox = self._make(name, Sandbox)
        if not self._cast.ledger.replaying:
            sandbox.check()
        return sandbox

    def _make(self, name: str, make: Callable[..., Any], *args: Any) -> Any:
        """`make`'s parameters after `args` are the tool's settings."""
        options, known = self._options.get(name, {}), [*inspect.signature(make).parameters]
        if unknown := sorted(options.keys() - set(known[len(args) :])):
            raise InputError(
                f"{name} has no setting {', '.join(unknown)}. "
                f"It has {', '.join(known[len(args) :]) or 'none'}."
            )
        self._configured.add(name)
        return make(*args, **options)


def _name_of(tool: Tool) -> str:
    return str(getattr(getattr(tool, "func", tool), "__name__", type(tool).__name__))


def _unreliable(tool: Tool, failure_rate: float) -> Tool:
    @functools.wraps(tool, updated=())  # Without its attributes: it is not deterministic now.
    def sometimes(*args: Any, **kwargs: Any) -> Any:
        if seeded_rng("failure").random() < failure_rate:
            raise ToolError("the tool is busy; try again")
        return tool(*args, **kwargs)

    return sometimes
