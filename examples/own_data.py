"""Your own questions and documents, as two JSON Lines files.

python examples/own_data.py
python learners/flow_grpo.py --tasks examples/data/tasks.jsonl --corpus examples/data/corpus.jsonl
"""

from pathlib import Path

import gymnasium as gym

import agentflow_env  # noqa: F401 (registers the ids)

data = Path(__file__).parent / "data"
env = gym.make("AgentFlow-Search-v0", tasks=data / "tasks.jsonl", corpus=data / "corpus.jsonl")
env.reset(options={"task": 0})
env.step("Tool: search\nSub-goal: Who is the author of Dracula?")
observation, reward, *_ = env.step("Tool: search\nSub-goal: Where was Bram Stoker born?")
print(f"{observation}\n\nReward: {reward}")
