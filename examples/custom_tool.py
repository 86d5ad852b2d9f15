"""A tool is a function. The planner sees its name and its docstring.

python examples/custom_tool.py

On the command line, add it with `--tools calculator examples/custom_tool.py:weekday`.
"""

from datetime import date

import gymnasium as gym

import agentflow_env  # noqa: F401 (registers the ids)


def weekday(day: str) -> str:
    """Gives the weekday of a date written as YYYY-MM-DD."""
    return date.fromisoformat(day).strftime("%A")


if __name__ == "__main__":
    env = gym.make(
        "AgentFlow-Search-v0",
        tasks=[{"question": "On which weekday did 20 July 1969 fall?", "answer": "Sunday"}],
        tools=["calculator", weekday],
        verifier=lambda memory: memory.steps[-1].ok,
    )
    env.reset(seed=0)
    env.step("Tool: weekday\nSub-goal: 20 July 1969")  # The tool's error goes into memory.
    observation, reward, *_ = env.step("Tool: weekday\nSub-goal: 1969-07-20")
    print(f"{observation}\n\nReward: {reward}")
