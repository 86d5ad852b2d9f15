"""The rule executor: the sub-goal is the command."""

import inspect
import json
from typing import Any

from agentflow_env.action import Action
from agentflow_env.boundary import resolve
from agentflow_env.memory import Memory
from agentflow_env.modules import Tool


def rule_executor(action: Action, tool: Tool, memory: Memory) -> tuple[str, str]:
    """Pass the sub-goal as it is, or fill a tool's typed arguments from it."""
    parameters = _typed_parameters(tool)
    if parameters is None:
        return action.sub_goal, resolve(tool(action.sub_goal))
    return action.sub_goal, resolve(tool(**_fill(parameters, action.sub_goal)))


def describe_arguments(tool: Tool) -> str:
    """What the planner must know to call a tool with typed arguments."""
    parameters = _typed_parameters(tool)
    return f"Input: a JSON object with {', '.join(map(str, parameters))}." if parameters else ""


def _typed_parameters(tool: Tool) -> list[inspect.Parameter] | None:
    """None for a tool that takes one string."""
    try:
        found = inspect.signature(tool, eval_str=True).parameters.values()
    except (ValueError, NameError):
        return None
    named = [p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if found and not named:
        return None
    takes_text = bool(named) and named[0].annotation in (str, inspect.Parameter.empty)
    return None if takes_text and all(p.default is not p.empty for p in named[1:]) else named


def _fill(parameters: list[inspect.Parameter], text: str) -> dict[str, Any]:
    from pydantic import TypeAdapter, ValidationError

    if not parameters:
        return {}
    try:
        given = json.loads(text)
    except ValueError:
        given = text
    if not isinstance(given, dict):
        given = {parameters[0].name: given}
    for parameter in parameters:
        if parameter.name in given and parameter.annotation is not parameter.empty:
            try:
                adapter = TypeAdapter(parameter.annotation)
                given[parameter.name] = adapter.validate_python(given[parameter.name])
            except ValidationError as error:
                raise ValueError(f"{parameter.name}: {error.errors()[0]['msg']}") from None
    return dict(given)
