"""What the planner reads: the observation, and the hints that help small models."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from agentflow_env.action import FORMAT, Action
from agentflow_env.errors import InputError
from agentflow_env.memory import Memory, Step
from agentflow_env.modules import Tool
from agentflow_env.modules.executor import describe_arguments

STOP_PATTERN = r"(?i)sub-goal:.*\S.*\n"
MAX_ACTION_TOKENS = 40


def write_instructions(tools: Mapping[str, Tool]) -> str:
    """The fixed text that opens every observation."""
    lines = ["Plan the next step towards answering the question. The last result is the answer."]
    lines += ["Tools:"]
    for name, tool in tools.items():
        summary = " ".join((inspect.getdoc(tool) or "").split())
        lines.append(f"- {name}: {summary} {describe_arguments(tool)}".rstrip())
    return "\n".join([*lines, "Reply with two lines:", FORMAT, "", ""])


def observe(instructions: str, memory: Memory, max_turns: int) -> str:
    """Fixed text first and the counter last, so that prompts share prefixes."""
    return f"{instructions}{memory.render()}\nTurns left: {max_turns - len(memory.steps)}"


def write_hints(
    tools: Mapping[str, Tool], examples: Iterable[Mapping[str, Any]], max_turns: int
) -> dict[str, Any]:
    """The entries of `env.metadata` that tell a learner how to prompt and when to stop."""
    instructions = write_instructions(tools)
    pairs = []
    for example in examples:
        try:
            question = example["question"]
            steps = [
                Step(Action(tool, str(sub_goal)), result=str(result))
                for tool, sub_goal, result in example["steps"]
            ]
        except (KeyError, TypeError, ValueError):
            raise InputError(
                'Write each example as {"question": ..., "steps": [[tool, sub-goal, result], ...]}.'
            ) from None
        for done, step in enumerate(steps):
            assert step.action is not None
            if step.action.tool not in tools:
                raise InputError(f"An example uses {step.action.tool!r}: add it to `tools`.")
            memory = Memory(question, tuple(steps[:done]))
            pairs.append(
                (
                    observe(instructions, memory, max(max_turns, len(steps))),
                    f"Tool: {step.action.tool}\nSub-goal: {step.action.sub_goal}",
                )
            )
    return {
        "instructions": instructions,
        "examples": pairs,
        "stop_pattern": STOP_PATTERN,
        "max_action_tokens": MAX_ACTION_TOKENS,
    }
