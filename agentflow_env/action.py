"""Reading the planner's text as an action."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

MAX_ACTION_CHARS = 100_000
FORMAT = "Tool: <tool name>\nSub-goal: <input for the tool>"

_NAME = (
    r"[*_]{0,2}(tool(?:[ _]name)?|sub[-_ ]?goal|context|justification)[*_]{0,2}[ \t]?:(?:\*\*|__)?"
)
_LINE_LABEL = re.compile(rf"^[ \t>#*_`\d.)-]{{0,12}}{_NAME}", re.IGNORECASE | re.MULTILINE)
_INLINE_LABEL = re.compile(rf"(?<!\w){_NAME}", re.IGNORECASE)
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)


class BadAction(ValueError):
    """The text is not an action. The message goes into memory for the planner to read."""


@dataclass(frozen=True)
class Action:
    """What the planner asked for."""

    tool: str
    sub_goal: str
    context: str = ""
    justification: str = ""


def read_action(text: object, tools: Collection[str]) -> Action:
    """Read labelled lines or a JSON object, whatever their case and Markdown."""
    if not isinstance(text, str):
        raise BadAction(f"the action must be text, not {type(text).__name__}")
    if len(text) > MAX_ACTION_CHARS:
        raise BadAction(f"the action is longer than {MAX_ACTION_CHARS:,} characters")
    text = _THINKING.sub("", text)
    fields = _json_fields(text) or _labelled_fields(text, _LINE_LABEL)
    if not {"tool", "subgoal"} <= fields.keys():
        fields = _labelled_fields(text, _INLINE_LABEL)
    name, sub_goal = fields.get("tool", ""), fields.get("subgoal", "")
    if not name or not sub_goal:
        raise BadAction("write a Tool line and a Sub-goal line")
    matches = [tool for tool in tools if tool == name] or [
        tool for tool in tools if _key(tool) in (_key(name), _key(name).removesuffix("tool"))
    ]
    if not matches:
        raise BadAction(f"no such tool; choose from {', '.join(tools)}")
    return Action(matches[0], sub_goal, fields.get("context", ""), fields.get("justification", ""))


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _field(label: str) -> str:
    return _key(label).removesuffix("name")


def _json_fields(text: str) -> dict[str, str]:
    try:
        data, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        fields = {
            _field(key): value.strip() if isinstance(value, str) else json.dumps(value)
            for key, value in data.items()
            if value is not None
        }
    except (ValueError, RecursionError):
        return {}
    return fields if {"tool", "subgoal"} <= fields.keys() else {}


def _labelled_fields(text: str, labels: re.Pattern[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    _, *pieces = labels.split(text)
    for label, value in zip(pieces[::2], pieces[1::2], strict=True):
        # A value is one line, so that chatter or an invented result after it is left out.
        lines = (line.strip() for line in value.split("\n") if not line.strip().startswith("```"))
        line = next(filter(None, lines), "")
        fields.setdefault(_field(label), "" if line.startswith("Result:") else _unwrap(line))
    return fields


def _unwrap(value: str) -> str:
    for mark in ("**", "`"):
        if value.endswith(mark) and mark not in value.removeprefix(mark).removesuffix(mark):
            value = value.removeprefix(mark).removesuffix(mark).strip()
    return value
