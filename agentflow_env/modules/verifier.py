"""The rule verifier: a stand-in for a language model that reads the memory."""

from collections import Counter

from agentflow_env.memory import Memory, Verdict
from agentflow_env.words import content_words

_ROOT = 5  # Stems that start alike count as one word: "directed" covers "director".


def rule_verifier(memory: Memory) -> Verdict:
    """Stop once the sub-goals cover the question, or once earlier results were calculated with."""
    *earlier, last = memory.steps
    if last.action is None or not last.ok:
        return Verdict(False, "the last step gave no result")
    if last.action.tool == "calculator":
        operands = _roots(last.command)
        if any(step.ok and _roots(step.result) & operands for step in earlier):
            return Verdict(True, "a calculation used earlier results")
    asked = " ".join(step.action.sub_goal for step in memory.steps if step.action and step.ok)
    if missing := _roots(memory.question) - _roots(asked):
        return Verdict(False, f"not asked about yet: {', '.join(sorted(missing))}")
    return Verdict(True, "the sub-goals cover the question")


def _roots(text: str) -> Counter[str]:
    return Counter(word[:_ROOT] if word.isalpha() else word for word in content_words(text))
