"""What the planner reads: the observation, and the hints that help small models."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from agentflow_env.action import FORMAT, Action
from agentflow_env.errors import InputError
from agentflow_env.memory import Memory, Step
from agentflow_env.modules import Tool, Verifier
from agentflow_env.modules.executor import describe_arguments
from agentflow_env.modules.verifier import rule_verifier

STOP_PATTERN = r"(?i)sub-goal:.*\S.*\n"
MAX_ACTION_TOKENS = 40
_EXAMPLE = '{"question": ..., "steps": [[tool, sub-goal, result], ...], "next": [tool, sub-goal]}'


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
    tools: Mapping[str, Tool],
    examples: Iterable[Mapping[str, Any]],
    max_turns: int,
    verifier: Verifier,
) -> dict[str, Any]:
    """The entries of `env.metadata` that tell a learner how to prompt and when to stop."""
    instructions = write_instructions(tools)
    pairs = []
    for example in examples:
        try:
            steps = [
                Step(Action(str(tool), str(goal)), str(goal), str(result))
                for tool, goal, result in example.get("steps", ())
            ]
            memory = Memory(str(example["question"]), tuple(steps))
            tool, goal = example["next"]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f"Write each example as {_EXAMPLE}.") from None
        if tool not in tools:
            raise InputError(f"An example uses {tool!r}: add it to `tools`.")
        # A user's verifier may be slow or paid for, so only ours is asked about examples.
        if steps and verifier is rule_verifier:
            memory = memory.with_verdict(rule_verifier(memory))
        observation = observe(instructions, memory, max(max_turns, len(steps) + 1))
        pairs.append((observation, f"Tool: {tool}\nSub-goal: {goal}"))
    return {
        "instructions": instructions,
        "examples": pairs,
        "stop_pattern": STOP_PATTERN,
        "max_action_tokens": MAX_ACTION_TOKENS,
    }
