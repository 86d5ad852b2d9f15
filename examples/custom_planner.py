"""A planner is a function from the observation to the action's text.

python examples/custom_planner.py
agentflow eval --planner examples/custom_planner.py:planner --limit 20
"""

import re

import gymnasium as gym

import agentflow_env


def planner(observation: str) -> str:
    """Find who "the mayor of X" or "X's mayor" is, then put the name into the question."""
    question = re.findall(r"^Question: (.*)", observation, re.MULTILINE)[0]
    results = re.findall(r"^Result: (.*)", observation, re.MULTILINE)
    if someone := re.search(r"(?<=was ).*( of |'s ).*(?= born)", question):
        question = question.replace(someone[0], results[0]) if results else f"Who is {someone[0]}?"
    return f"Tool: search\nSub-goal: {question}"


if __name__ == "__main__":
    env = gym.make("AgentFlow-Search-v0")
    observation, info = env.reset(options={"task": 1})
    done = False
    while not done:
        observation, reward, terminated, truncated, info = env.step(planner(observation))
        done = terminated or truncated
    print(f"{observation}\n\nAnswer: {info['answer']}, reward {reward}")
    print("Accuracy:", agentflow_env.evaluate(planner, limit=20)["accuracy"])
