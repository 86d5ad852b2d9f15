"""The evolving memory of one episode, and its rendering for the planner."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentflow_env.action import Action

FIELD_CHARS = 1_000
STEPS_CHARS = 6_000
LONGEST_NOTES = STEPS_CHARS + 2 * FIELD_CHARS
"""About the most that is rendered beside the question: steps, analysis and verdict."""


@dataclass(frozen=True)
class Passage:
    """A document, or a piece of a long one. `offset` counts the words before it."""

    title: str
    text: str
    offset: int = 0


class Found(str):
    """A tool's result that carries the passages it was read from, its own source first."""

    passages: tuple[Passage, ...]

    def __new__(cls, text: str, passages: Iterable[Passage] = ()) -> "Found":
        found = super().__new__(cls, text)
        found.passages = tuple(passages)
        return found


@dataclass(frozen=True)
class Verdict:
    """The verifier's decision."""

    stop: bool
    reason: str = ""


@dataclass(frozen=True)
class Step:
    """One turn. `action` is None when the planner's text could not be read."""

    action: Action | None
    command: str = ""
    result: str = ""
    error: str = ""
    fault: Literal["bad_action", "tool_error"] | None = None
    verdict: Verdict | None = None
    passages: tuple[Passage, ...] = ()
    """What the tool read, if it says. The result is from the first."""

    @property
    def source(self) -> str:
        """The title of the document that the result came from, if that is known."""
        return self.passages[0].title if self.ok and self.passages else ""

    @property
    def ok(self) -> bool:
        """Whether the tool ran and returned something."""
        return self.fault is None and bool(self.result.strip())

    def as_dict(self) -> dict[str, Any]:
        """The step as JSON values. `passages` is there only if it has any."""
        action, verdict = (part and dict(vars(part)) for part in (self.action, self.verdict))
        fields = vars(self) | {"action": action, "verdict": verdict}
        if passages := fields.pop("passages"):
            fields["passages"] = [dict(vars(passage)) for passage in passages]
        return fields


@dataclass(frozen=True)
class Memory:
    """The question and the steps so far. It never holds a gold answer."""

    question: str
    steps: tuple[Step, ...] = ()
    analysis: str = ""

    @classmethod
    def from_info(cls, info: Mapping[str, Any]) -> "Memory":
        """The memory that a finished episode's `info` holds."""
        steps = []
        for step in info["memory"]:
            action, verdict = step["action"], step["verdict"]
            parts = {
                "action": action and Action(**action),
                "verdict": verdict and Verdict(**verdict),
                "passages": tuple(Passage(**passage) for passage in step.get("passages", ())),
            }
            steps.append(Step(**step | parts))
        return cls(info["question"], tuple(steps), info["analysis"])

    def with_step(self, step: Step) -> "Memory":
        return Memory(self.question, (*self.steps, step), self.analysis)

    def with_verdict(self, verdict: Verdict) -> "Memory":
        """The same memory, with the verifier's decision on its latest step."""
        last = replace(self.steps[-1], verdict=verdict)
        return Memory(self.question, (*self.steps[:-1], last), self.analysis)

    @property
    def is_long(self) -> bool:
        """Whether the planner's steps can be blamed when a prompt does not fit a context."""
        return len(self.render(notes=False)) - len(self.question) > FIELD_CHARS

    def render(self, notes: bool = True) -> str:
        """The whole question, then the latest steps that fit the budget. Every cut is marked.

        `notes` are the analysis and the latest verdict's reason.
        """
        shown: list[str] = []
        room = STEPS_CHARS
        for number in range(len(self.steps), 0, -1):
            text = _render_step(number, self.steps[number - 1])
            room -= len(text)
            if room < 0 and shown:
                shown.append(f"[steps 1 to {number} cut]")
                break
            shown.append(text)
        lines = [f"Question: {self.question}", *reversed(shown)]
        if notes and self.analysis:
            lines.insert(1, f"Analysis: {fit(self.analysis)}")
        if notes and self.steps and (verdict := self.steps[-1].verdict) and verdict.reason:
            lines.append(f"Check: {fit(verdict.reason)}")
        return "\n".join(lines)


def _render_step(number: int, step: Step) -> str:
    # Shown the action's own labels, or a result on its sub-goal's line, small models go on
    # to invent results.
    if step.action is None:
        asked = f"Step {number} was not understood."
    else:
        asked = f'Step {number} gave {step.action.tool} "{fit(step.action.sub_goal)}"'
        if step.command and step.command != step.action.sub_goal:
            asked += f"\nRan: {fit(step.command)}"
    if step.fault:
        return f"{asked}\nError: {fit(step.error)}"
    source = f"\nSource: {fit(step.source)}" if step.source else ""
    return f"{asked}\nResult: {fit(step.result) or '(nothing found)'}{source}"


def fit(text: str) -> str:
    """Cut to a field's budget, with later lines indented so that none passes for one of ours."""
    if len(text) <= FIELD_CHARS and text.isprintable():
        return text.strip()
    text = "\n  ".join(text.strip().splitlines())
    extra, head = len(text) - FIELD_CHARS, FIELD_CHARS * 2 // 3  # A conclusion comes last.
    return text if extra <= 0 else f"{text[:head]} [{extra} characters cut] {text[head + extra :]}"
