"""A trained planner is a function like any other.

python examples/use_trained_planner.py runs/YOUR_RUN
"""

import argparse

import gymnasium as gym

from agentflow_env.learners.planner import load_planner

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("planner", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")

env = gym.make("AgentFlow-Search-v0", split="test")
planner = load_planner(parser.parse_args().planner, env)
observation, info = env.reset(options={"task": 1})
done = False
while not done:
    observation, reward, terminated, truncated, info = env.step(planner(observation))
    done = terminated or truncated
print(f"{observation}\n\nAnswer: {info['answer']} (gold: {info['gold'][0]})\nReward: {reward}")
