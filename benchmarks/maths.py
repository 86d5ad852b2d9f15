"""Does the Math env learn with no key, and is there a gradient with language-model modules?

python benchmarks/maths.py
"""

import json
from pathlib import Path

import tyro
from measure import print_table, train

from agentflow_env.learners.settings import Settings

ENV = ("--env-id", "AgentFlow-Math-v0")


def main(out: Path = Path("runs/maths")) -> None:
    run = train(
        out / "rules",
        *ENV,
        "--max-turns",
        1,
        "--steps",
        12,
        "--groups",
        8,
        "--learning-rate",
        5e-4,
        "--eval-every",
        12,
    )
    print_table({"untrained": run["eval_before"], "trained": run | run["eval_after"]})

    models = ("--engine", Settings.model, "--engine-args", "max_tokens=48", "--tools", "calculator")
    small = ("--steps", 3, "--groups", 3, "--group-size", 4, "--max-turns", 1, "--eval-limit", 2)
    train(out / "models", *ENV, *models, *small, "--max-action-tokens", 96)
    columns = ("step", "reward", "grad_norm", "action_tokens", "cut_actions", "bad_actions")
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in map(json.loads, (out / "models/metrics.jsonl").read_text().splitlines()[1:]):
        print(f"| {' | '.join(f'{row.get(column, 0):.3g}' for column in columns)} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
