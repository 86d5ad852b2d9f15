"""A vector env that steps its episodes on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from agentflow_env.calls.batching import together
from agentflow_env.errors import InputError

Info = dict[str, Any]
Transition = tuple[str, Any, bool, bool, Info]


class ThreadedVectorEnv(VectorEnv[Any, Any, Any]):
    """Text envs in lock-step, sharing one process and so one copy of each model and index.

    `reset(options={"task": 3})` makes all of them one group on task 3; a list gives each its
    own task. With `autoreset_mode="Disabled"` an env whose episode has ended ignores its
    actions until it is reset, and so does one that `options["reset_mask"]` never started.
    """

    def __init__(
        self,
        envs: Sequence[gym.Env[str, str]],
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threaded: bool = True,
        before_reset: Callable[[], None] = lambda: None,
    ) -> None:
        self._mode = AutoresetMode(autoreset_mode)
        if self._mode is AutoresetMode.SAME_STEP:
            raise InputError("For SameStep autoreset, pass vectorization_mode='sync'.")
        if not envs:
            raise InputError("num_envs must be 1 or more.")
        self.envs, self.num_envs = envs, len(envs)
        self.metadata = {**envs[0].metadata, "autoreset_mode": self._mode}
        self.single_observation_space = envs[0].observation_space
        self.single_action_space = envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._pool = ThreadPoolExecutor(self.num_envs, "env") if threaded else None
        self._before_reset = before_reset
        self._observations = [""] * self.num_envs
        self._ended = [self._mode is AutoresetMode.DISABLED] * self.num_envs

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[tuple[str, ...], Info]:
        shared = dict(options or {})
        if isinstance(seed, int):
            seed = range(seed, seed + self.num_envs)
        seeds = self._spread("seed", seed)
        tasks = self._spread("task", shared.pop("task", None))
        mask = self._spread("reset_mask", shared.pop("reset_mask", True))

        def reset_one(i: int) -> Transition:
            if not mask[i]:
                return self._observations[i], 0.0, False, False, {}
            own = shared if tasks[i] is None else {**shared, "task": tasks[i]}
            return self._restart(i, seed=seeds[i], options=own or None)

        self._before_reset()
        observations, *_, infos = self._run(reset_one)
        return observations, infos

    def step(self, actions: Sequence[str]) -> tuple[tuple[str, ...], Any, Any, Any, Info]:
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InputError(f"step takes a list of {self.num_envs} actions, one for each env.")

        def step_one(i: int) -> Transition:
            if not self._ended[i]:
                transition = self.envs[i].step(actions[i])
                self._ended[i] = transition[2] or transition[3]
                return transition
            if self._mode is AutoresetMode.NEXT_STEP:
                return self._restart(i)
            return self._observations[i], 0.0, False, False, {}

        return self._run(step_one)

    def close_extras(self, **kwargs: Any) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        for env in self.envs:
            env.close()

    def _restart(self, i: int, **kwargs: Any) -> Transition:
        observation, info = self.envs[i].reset(**kwargs)
        self._ended[i] = False
        return observation, 0.0, False, False, info

    def _spread(self, name: str, value: Any) -> list[Any]:
        values = [value] * self.num_envs if np.ndim(value) == 0 else list(value)
        if len(values) != self.num_envs:
            raise InputError(f"Give one {name}, or one for each of the {self.num_envs} envs.")
        return values

    def _run(
        self, work: Callable[[int], Transition]
    ) -> tuple[tuple[str, ...], Any, Any, Any, Info]:
        count = self.num_envs
        results = together(self._pool, work, count) if self._pool else map(work, range(count))
        observations, rewards, terminated, truncated, each = zip(*results, strict=True)
        self._observations = list(observations)
        infos: Info = {}
        for i, info in enumerate(each):
            infos = self._add_info(infos, info, i)
        return (
            observations,
            np.array(rewards, dtype=np.float64),
            np.array(terminated, dtype=bool),
            np.array(truncated, dtype=bool),
            infos,
        )
