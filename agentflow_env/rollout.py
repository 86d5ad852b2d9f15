"""Playing episodes of any text env through the Gymnasium vector API."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList

from agentflow_env.errors import InputError, Outage, first_line
from agentflow_env.trajectory import Trajectory
from agentflow_env.vector import ThreadedVectorEnv

Envs = VectorEnv[Any, Any, Any]
Act = Callable[[Sequence[Trajectory]], Sequence[str | Outage]]
"""Gives each running episode an action for its latest observation, or the planner's outage."""

MAX_TURNS = 1_000


def find_env(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        return gym.spec(name)
    except (ImportError, gym.error.Error) as error:
        raise InputError(
            f"No env {env_id!r}: {first_line(error)} For an env of your own, write module:Id-v0."
        ) from None


def is_ours(env_id: str) -> bool:
    return str(find_env(env_id).vector_entry_point).startswith("agentflow_env.")


def make_envs(env_id: str, count: int, **kwargs: Any) -> Envs:
    """A vector env in which an episode that has ended waits for the others."""
    spec = find_env(env_id)
    try:
        if is_ours(env_id):
            return gym.make_vec(spec, count, autoreset_mode=AutoresetMode.DISABLED, **kwargs)
        # The checker would warn at each observation that `spaces.Text` does not hold.
        envs = [gym.make(spec, disable_env_checker=True, **kwargs) for _ in range(count)]
    except TypeError as error:
        raise InputError(f"{env_id} does not take these settings: {first_line(error)}") from None
    # One thread, since nothing says that someone else's env is safe on several.
    return ThreadedVectorEnv(envs, AutoresetMode.DISABLED, threaded=False)


def play(envs: Envs, act: Act, episodes: Sequence[Trajectory]) -> None:
    """Fill in new trajectories, at most one for each env, by playing them in lock-step."""
    envs = DictInfoToList(envs)
    idle = [None] * (envs.num_envs - len(episodes))
    options: dict[str, Any] = {"reset_mask": np.arange(envs.num_envs) < len(episodes)}
    if episodes[0].task is not None:
        options["task"] = [episode.task for episode in episodes] + idle
    seeds: Any = [episode.seed for episode in episodes] + idle
    infos: Any
    observations, infos = envs.reset(seed=seeds, options=options)
    running = dict(enumerate(episodes))
    for i, episode in running.items():
        episode.info.update(infos[i])
    for _ in range(MAX_TURNS):
        for i, episode in running.items():
            if not isinstance(observations[i], str):
                raise InputError("This env's observations are not text: choose a text env.")
            episode.observations.append(observations[i])
        actions = {}
        for i, action in zip(list(running), act(list(running.values())), strict=True):
            if isinstance(action, Outage):
                running.pop(i).info.update(outage=str(action), stop="outage")
            else:
                actions[i] = action
        if not running:
            return
        observations, rewards, terminated, truncated, infos = envs.step(
            [actions.get(i, "") for i in range(envs.num_envs)]
        )
        for i, action in actions.items():
            running[i].actions.append(action)
            running[i].reward += float(rewards[i])
            if terminated[i] or truncated[i]:
                running.pop(i).info.update(infos[i])
        if not running:
            return
    raise InputError(f"An episode passed {MAX_TURNS} turns: register the env with a step limit.")
