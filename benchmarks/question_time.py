"""Seconds for one question, asked alone, once the starter and its tools are loaded.

python benchmarks/question_time.py TASKS CORPUS
"""

import time
from pathlib import Path
from statistics import fmean, median

import gymnasium as gym
import tyro
from measure import hardware

from agentflow_env import starter
from agentflow_env.learners.planner import load_planner


def main(tasks: Path, corpus: Path, /, questions: int = 30) -> None:
    env, planner = gym.make(starter.ENV_ID, tasks=tasks, corpus=corpus), load_planner(starter.NAME)
    seconds = []
    for number in range(questions + 1):
        start, done = time.perf_counter(), False
        observation, _ = env.reset(options={"task": number})
        while not done:
            observation, _, terminated, truncated, _ = env.step(planner(observation))
            done = terminated or truncated
        seconds.append(time.perf_counter() - start)
    del seconds[0]  # The first question loads the reader and the reranker.
    print(hardware())
    print(f"mean {fmean(seconds):.2f}, median {median(seconds):.2f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
