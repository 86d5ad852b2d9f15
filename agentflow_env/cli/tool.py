"""`agentflow tool`."""

import sys
from dataclasses import dataclass
from importlib import import_module

from tyro.conf import Positional

from agentflow_env.action import Action, find_tool
from agentflow_env.boundary import Boundary
from agentflow_env.envs_registry.cast import Cast
from agentflow_env.envs_registry.recipe import Recipe
from agentflow_env.envs_registry.toolbox import BUILT_IN, Toolbox
from agentflow_env.errors import InputError, ToolError
from agentflow_env.flags import EnvFlags
from agentflow_env.memory import Memory
from agentflow_env.modules import Tool
from agentflow_env.modules.executor import rule_executor
from agentflow_env.named_planners import DEFAULT_ENV
from agentflow_env.rollout import find_env, is_ours
from agentflow_env.terminal import plain


@dataclass(kw_only=True)
class RunTool(EnvFlags):
    """Run one tool and print its result."""

    name: Positional[str]
    """One of ours, one of an --mcp server's, module:name or file.py:name."""
    text: Positional[str]
    """The tool's input, or - to read it from the standard input."""
    env_id: str = DEFAULT_ENV
    """The env whose `search` is run, on its own documents if there is no --corpus."""

    def run(self) -> None:
        recipe = find_recipe(self.env_id)
        settings, _ = recipe.read(self.env_kwargs() | {"question": "?"})
        if self.config:  # A file also holds the settings of tools that are not run now.
            wanted = (find_tool(self.name, BUILT_IN), "mcp" if settings.mcp else None)
            settings.tool_args = {
                k: v
                for k, v in settings.tool_args.items()
                if (find_tool(k, BUILT_IN) or k) in wanted
            }
        cast = Cast(settings)
        toolbox = Toolbox(settings, cast, recipe.make_search)
        named = ":" in self.name or find_tool(self.name, BUILT_IN)
        if named == "compare" and (self.tools or settings.mcp):
            named = None  # A user's own tool may well have this name.
        tools = toolbox.all([self.name] if named else self.tools)
        name = next(iter(tools)) if named else find_tool(self.name, tools)
        if not name:
            raise InputError(f"No tool {self.name!r}: use {', '.join([*BUILT_IN, *tools])}.")
        text = sys.stdin.read() if self.text == "-" else self.text
        boundary = Boundary(cast.ledger, None, settings.tool_timeout)
        try:
            result = call(boundary, name, tools[name], text)
        except ToolError as error:
            sys.exit(f"error: {plain(str(error))}")
        print(plain(result))
        if result and boundary.passages and (title := boundary.passages[0].title):
            print(plain(f"Source: {title}"))


def find_recipe(env_id: str) -> Recipe:
    if not is_ours(env_id):
        raise InputError(f"{env_id} does not show its parts: choose one of the AgentFlow envs.")
    spec = find_env(env_id)
    module = import_module(str(spec.entry_point).partition(":")[0])
    recipe: Recipe = module.recipe_of(**spec.kwargs) if spec.kwargs else module.RECIPE
    return recipe


def call(boundary: Boundary, name: str, tool: Tool, text: str) -> str:
    """Run a tool as an episode would."""
    guarded = boundary.guard(name, tool)
    return str(boundary.run("executor", rule_executor, Action(name, text), guarded, Memory(""))[1])
