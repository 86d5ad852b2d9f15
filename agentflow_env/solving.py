"""Answering one question."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from agentflow_env import starter
from agentflow_env.calls.usage import Figures, Meter
from agentflow_env.engines.engine import as_settings
from agentflow_env.engines.planner import engine_planner
from agentflow_env.errors import InputError, Outage
from agentflow_env.evaluation.playing import Planner
from agentflow_env.memory import Memory
from agentflow_env.named_planners import as_planner, implied_env, starter_by_default
from agentflow_env.rollout import find_env, is_ours


@dataclass(frozen=True)
class Solution:
    answer: str
    solution: str
    """The generator's working, if it gives any."""
    memory: Memory
    usage: dict[str, Figures]
    """Calls, tokens, seconds and cost, by role and tool."""

    @property
    def cost(self) -> float:
        return sum(figures.get("cost", 0) for figures in self.usage.values())


def solve(
    question: str,
    planner: Planner | str | None = None,
    env_id: str | None = None,
    *,
    on_step: Callable[[Memory], None] = lambda memory: None,
    **env_kwargs: Any,
) -> Solution:
    """Play one episode on a question.

    The planner is a function, "starter" or "once". Without one, the `engine` plans too; with no
    engine either, the starter answers from the `corpus`. The env is chosen as in `evaluate`.

    `on_step` gets the memory after the analysis and after each step. An outage is raised.
    """
    if planner is None and starter_by_default(env_id, env_kwargs):
        planner = starter.NAME
    env_id = env_id or implied_env(planner)
    with closing(make_one(env_id, env_kwargs | {"question": question})) as env:
        chosen = default_planner(env, env_kwargs) if planner is None else as_planner(planner)
        return play_one(env, chosen, on_step)[0]


def make_one(env_id: str, env_kwargs: dict[str, Any]) -> gym.Env[str, str]:
    if not is_ours(env_id):
        raise InputError(f"{env_id} does not show its steps: choose one of the AgentFlow envs.")
    return gym.make(find_env(env_id), **env_kwargs)


def default_planner(env: gym.Env[str, str], env_kwargs: dict[str, Any]) -> Planner:
    if env_kwargs.get("engine") is None:
        raise InputError(
            "No model is chosen: pass a `corpus` for the starter to answer from, a `planner`, or "
            "an `engine` for every role."
        )
    settings = (env_kwargs.get("engine_args") or {}) | as_settings(env_kwargs["engine"])
    return engine_planner(settings, env.metadata, env_kwargs)


def play_one(
    env: gym.Env[str, str],
    planner: Planner,
    on_step: Callable[[Memory], None],
    seed: int | None = 0,
    options: dict[str, Any] | None = None,
) -> tuple[Solution, float, list[str]]:
    """The episode's solution, its reward, and the gold answers."""
    meter = Meter()
    observation, info = env.reset(seed=seed, options=options)
    on_step(env.get_wrapper_attr("memory"))
    while "stop" not in info:
        observation, reward, _, _, info = env.step(planner(observation))
        if "outage" in info:
            raise Outage(info["outage"])
        on_step(env.get_wrapper_attr("memory"))
    memory = env.get_wrapper_attr("memory")
    solution = Solution(info["answer"], info["solution"], memory, meter.read())
    return solution, float(reward), info["gold"]
