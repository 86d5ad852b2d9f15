"""The rule generator: a stand-in for a language model that writes the answer."""

from agentflow_env.memory import Memory


def rule_generator(memory: Memory) -> str:
    """The latest result that a tool gave."""
    return next((step.result.strip() for step in reversed(memory.steps) if step.ok), "")
