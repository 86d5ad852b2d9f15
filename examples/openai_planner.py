"""The env needs none of our learner: here a plain `openai` client is the planner.

OPENAI_BASE_URL=http://localhost:8000/v1 OPENAI_API_KEY=none python examples/openai_planner.py MODEL
"""

import argparse

import gymnasium as gym
from openai import OpenAI

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
model, client = parser.parse_args().model, OpenAI()

env = gym.make("agentflow_env:AgentFlow-Search-v0")
observation, info = env.reset(options={"task": 1})
done = False
while not done:
    messages = [{"role": "user", "content": observation}]
    action = client.chat.completions.create(model=model, messages=messages).choices[0].message
    observation, reward, terminated, truncated, info = env.step(action.content or "")
    done = terminated or truncated
print(f"{observation}\n\nAnswer: {info['answer']}\nReward: {reward}")
