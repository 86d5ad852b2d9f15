"""The defaults that depend on the model and the env. A setting that is given always wins."""

from pathlib import Path
from typing import Any

from agentflow_env import starter
from agentflow_env.files import read_json
from agentflow_env.learners.keeping.checkpoints import run_of
from agentflow_env.named_planners import DEFAULT_ENV

QA_DEFAULTS: dict[str, Any] = {
    "steps": 24,
    "groups": 8,
    "group_size": 6,
    "learning_rate": 3e-4,
    "eval_every": 8,
    "task_replay": 0.25,
    "schedule": "linear",
    "max_nodes": 256,
}
"""For reinforcement learning in the QA env. Any setting may be listed; the rate is for LoRA."""


def default_env(model: str) -> str:
    """The QA env for the starter and for a planner that was trained there, else the usual one."""
    if model == starter.NAME:
        return starter.ENV_ID
    run = run_of(Path(model))
    if run is None or not (run / "config.json").is_file():
        return DEFAULT_ENV
    trained_in = read_json(run / "config.json").get("settings", {}).get("env_id")
    return starter.ENV_ID if trained_in == starter.ENV_ID else DEFAULT_ENV
