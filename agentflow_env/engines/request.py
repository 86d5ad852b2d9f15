"""What an engine is asked, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Request:
    messages: Messages
    max_tokens: int
    temperature: float | None = 0.0
    seed: int | None = None
    schema: dict[str, Any] | None = None
    """A JSON schema for the reply, where the engine can enforce one."""
    stop_pattern: str | None = None
    """A regular expression that is found once the reply is complete, where the engine can stop."""
    tools: list[dict[str, Any]] | None = None
    """Functions that a served model may call."""


class Reply(NamedTuple):
    text: str
    cut: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


def as_chat(instructions: str, examples: Iterable[Iterable[str]], observation: str) -> Messages:
    """A planner's prompt. Pasted into one message, examples give a small model bad actions."""
    texts = [*(text for pair in examples for text in pair), observation]
    return [
        {"role": "assistant", "content": text}
        if i % 2
        else {"role": "user", "content": text.removeprefix(instructions) if i else text}
        for i, text in enumerate(texts)
    ]
