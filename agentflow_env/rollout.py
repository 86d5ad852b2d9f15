"""Playing episodes of any text env through the Gymnasium vector API."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList

from agentflow_env.errors import InputError, first_line
from agentflow_env.trajectory import Trajectory
from agentflow_env.vector import ThreadedVectorEnv

Envs = VectorEnv[Any, Any, Any]
Act = Callable[[Sequence[Trajectory]], Sequence[str]]
"""Gives each running episode an action for its latest observation."""

MAX_TURNS = 1_000


def make_envs(env_id: str, count: int, **kwargs: Any) -> Envs:
    """A vector env in which an episode that has ended waits for the others."""
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        spec = gym.spec(name)
    except (ImportError, gym.error.Error) as error:
        raise InputError(
            f"No env {env_id!r}: {first_line(error)} For an env of your own, write module:Id-v0."
        ) from None
    try:
        if str(spec.vector_entry_point).startswith("agentflow_env."):
            return gym.make_vec(spec, count, autoreset_mode=AutoresetMode.DISABLED, **kwargs)
        # The checker would warn at each observation that `spaces.Text` does not hold.
        envs = [gym.make(spec, disable_env_checker=True, **kwargs) for _ in range(count)]
    except TypeError as error:
        raise InputError(f"{env_id} does not take these settings: {first_line(error)}") from None
    # One thread, since nothing says that someone else's env is safe on several.
    return ThreadedVectorEnv(envs, AutoresetMode.DISABLED, threads=1)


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
        actions = dict(zip(running, act(list(running.values())), strict=True))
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
