"""How quick is the env alone, with scripted parts, and how does its cost grow?

python benchmarks/env_speed.py
"""

import logging
import os
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median
from typing import Any

import gymnasium as gym
from measure import hardware

from agentflow_env import Memory

ID = "AgentFlow-Search-v0"
ACTION = "Tool: look_up\nSub-goal: Where was Ada born?"
TASKS = [{"question": "Where was Ada born?", "answer": "London"}]


def parts(wait: float = 0, **more: Any) -> dict[str, Any]:
    def look_up(text: str) -> str:
        """Finds one fact."""
        if wait:
            time.sleep(wait)
        return "London"

    def never(memory: Memory) -> bool:
        return False

    return {"tasks": TASKS, "tools": [look_up], "verifier": never, **more}


def timed(work: Callable[[], object], times: int = 5) -> float:
    """Median seconds."""
    found = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        found.append(time.perf_counter() - start)
    return median(found)


def alone(turns: int, action: str = ACTION, steps: int = 3_000, **more: Any) -> float:
    """Seconds for an episode, with its reset and its judging."""
    env = gym.make(ID, max_turns=turns, **parts(**more))

    def play() -> None:
        for _ in range(steps // turns):
            env.reset()
            for _ in range(turns):
                env.step(action)

    return timed(play) / (steps // turns)


def at_once(count: int, wait: float = 0) -> float:
    """Seconds for this many episodes of three turns in a vector env."""
    with closing(gym.make_vec(ID, count, **parts(wait))) as envs:
        return timed(lambda: [envs.reset(), *(envs.step([ACTION] * count) for _ in range(3))])


def with_corpus(size: int) -> tuple[float, float]:
    """Seconds to make the env, and for a search. Words are as uneven as in real text."""
    rng, words = random.Random(0), [f"w{i}" for i in range(30_000)]
    drawn = rng.choices(words, [1 / rank for rank in range(1, 30_001)], k=60 * size)
    corpus = [{"title": f"t{i}", "text": " ".join(drawn[i::size])} for i in range(size)]
    settings = {"corpus": corpus, "tools": ["search"], "tool_args": {"search": {"reader": False}}}
    making = timed(lambda: gym.make(ID, **parts(**settings)), times=1)
    return making, alone(1, "Tool: search\nSub-goal: t7 w40 w900", 100, **settings)


def main() -> None:
    logging.disable(logging.WARNING)
    print(hardware())
    print(f"{3 / alone(3):,.0f} steps a second")
    print(f"{3 / alone(3, tool_timeout=0):,.0f} with no time limit on tools")
    one, many = at_once(1, 0.2), at_once(256, 0.2)
    print(f"A tool that waits 200 ms: 1 episode {one:.2f} s, 256 {many:.2f} s, {many / one:.2f} x")

    with_corpus(10)  # Imports.
    corpora = [with_corpus(size) for size in (10_000, 100_000)]
    rows = {
        "an episode of 3, then 30 turns": [alone(3), alone(30)],
        "a group of 8, then 80": [at_once(8), at_once(80)],
        "indexing 10,000, then 100,000 documents": [making for making, _ in corpora],
        "a search in them": [search for _, search in corpora],
    }
    print("\n| job | usual, ms | ten times, ms | ratio |\n|---|---|---|---|")
    for name, (usual, large) in rows.items():
        print(f"| {name} | {usual * 1e3:,.2f} | {large * 1e3:,.2f} | {large / usual:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["AGENTFLOW_CACHE"] = cache  # Else a second run finds its indexes built.
        main()
