"""Training on the env with another library: TRL's GRPO, on one-turn maths problems.

pip install trl
python examples/train_with_trl.py --steps 20
"""

import argparse

import datasets
import gymnasium as gym
import peft
import trl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=20)
args = parser.parse_args()

env = gym.make("agentflow_env:AgentFlow-Math-v0", max_turns=1, tools=["calculator"])


def prompt(task: int) -> list[dict[str, str]]:
    """The env's worked examples as chat turns, and then the task."""
    observation, _ = env.reset(options={"task": task})
    texts = [*(text for pair in env.metadata["examples"] for text in pair), observation]
    texts[1:] = [text.removeprefix(env.metadata["instructions"]) for text in texts[1:]]
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


def judged(completions: list[list[dict[str, str]]], task: list[int], **_: object) -> list[float]:
    rewards = []
    for [reply], number in zip(completions, task, strict=True):
        env.reset(options={"task": number})
        rewards.append(float(env.step(reply["content"])[1]))
    return rewards


tasks = [{"prompt": prompt(i), "task": i} for i in range(env.metadata["num_tasks"])]
config = trl.GRPOConfig(
    output_dir="runs/trl",
    max_steps=args.steps,
    num_generations=8,
    per_device_train_batch_size=8,
    max_completion_length=env.metadata["max_action_tokens"],
    learning_rate=2.5e-4,
    bf16=False,
    gradient_checkpointing=False,
    logging_steps=1,
    report_to="none",
)
lora = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32)
trl.GRPOTrainer(
    args.model, judged, config, datasets.Dataset.from_list(tasks), peft_config=lora
).train()
