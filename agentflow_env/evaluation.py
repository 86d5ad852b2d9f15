"""Scoring a planner on held-out tasks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from statistics import fmean
from typing import Any

from agentflow_env.calls.usage import Meter
from agentflow_env.errors import Fatal, InputError, Outage
from agentflow_env.rollout import Act, Envs, is_ours, make_envs, play
from agentflow_env.trajectory import Trajectory, describe

Planner = Callable[[str], str]

FORMAT_VERSION = 1
DEFAULT_ENV = "AgentFlow-Search-v0"
EPISODES_AT_ONCE = 32
SEEDED_EPISODES = 200
"""How many episodes score an env that has no list of tasks."""


def evaluate(
    planner: Planner, env_id: str = DEFAULT_ENV, *, limit: int | None = None, **env_kwargs: Any
) -> dict[str, Any]:
    """Score a planner on the `tasks` given, or else on the env's test split.

    Returns `accuracy`, `n`, `ci95`, `outages`, `by_kind`, `behaviour` and `usage`.
    """
    with closing(make_held_out(env_id, env_kwargs)) as envs:
        meter = Meter()
        episodes = list(play_tasks(envs, act_with(planner), limit))
        return summarise(episodes, envs) | {"usage": meter.read()}


def make_held_out(env_id: str, env_kwargs: dict[str, Any]) -> Envs:
    """The envs that `evaluate` scores on."""
    if "split" not in env_kwargs and ("eval_tasks" in env_kwargs or "tasks" not in env_kwargs):
        return make_split(env_id, EPISODES_AT_ONCE, "test", env_kwargs)
    return make_envs(env_id, EPISODES_AT_ONCE, **env_kwargs)


def make_split(env_id: str, count: int, split: str, env_kwargs: dict[str, Any]) -> Envs:
    """Envs on one split. An env with no `metadata["splits"]` is made as it is."""
    if not is_ours(env_id):
        with closing(make_envs(env_id, 1, **env_kwargs)) as probe:
            if split not in probe.metadata.get("splits", ()):
                return make_envs(env_id, count, **env_kwargs)
    return make_envs(env_id, count, **env_kwargs | {"split": split})


def act_with(planner: Planner) -> Act:
    """Call a planner on each observation, or on all at once if it has a `batch` method."""

    def act(episodes: Sequence[Trajectory]) -> Sequence[str | Outage]:
        observations = [episode.observations[-1] for episode in episodes]
        if hasattr(planner, "batch"):
            return list(planner.batch(observations))
        actions = [planner(observation) for observation in observations]
        for action in actions:
            if not isinstance(action, str):
                raise InputError(f"The planner returned {action!r:.80}: return the action's text.")
        return actions

    return act


def count_tasks(envs: Envs, limit: int | None) -> int:
    """How many episodes `play_tasks` will play."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be 1 or more, not {limit}.")
    available: int = envs.metadata.get("num_tasks", limit or SEEDED_EPISODES)
    return min(available, limit or available)


def play_tasks(
    envs: Envs, act: Act, limit: int | None, first_seed: int = 0
) -> Iterator[Trajectory]:
    """Play each task once, in order. For an env with no list of tasks, a seed is a task."""
    count, listed = count_tasks(envs, limit), "num_tasks" in envs.metadata
    for start in range(0, count, envs.num_envs):
        numbers = range(start, min(start + envs.num_envs, count))
        episodes = [Trajectory(task=i if listed else None, seed=first_seed + i) for i in numbers]
        try:
            play(envs, act, episodes)
        except Fatal as error:  # Episodes that were paid for and finished are still given.
            for episode in episodes:
                if "stop" not in episode.info:
                    episode.info["outage"] = str(error)
            yield from episodes
            raise
        if not start:  # A server that is down should not be waited for task after task.
            require_a_score(episodes)
        yield from episodes


def require_a_score(episodes: Sequence[Trajectory]) -> None:
    """Stop when nothing could be scored, since a figure of 0 would hide the cause."""
    if all(episode.outage is not None for episode in episodes):
        raise Outage(f"Every episode was an outage. The first: {episodes[0].outage}")


def summarise(episodes: Sequence[Trajectory], envs: Envs) -> dict[str, Any]:
    """Accuracy is the mean reward over all tasks given; outages are counted beside it."""
    require_a_score(episodes)
    kinds = defaultdict(list)
    rewards = [episode.reward if episode.outage is None else 0.0 for episode in episodes]
    for episode, reward in zip(episodes, rewards, strict=True):
        if kind := episode.info.get("kind"):
            kinds[str(kind)].append(reward)
    return {
        "accuracy": fmean(rewards),
        "n": len(rewards),
        "ci95": wilson(fmean(rewards), len(rewards)) if 0 <= fmean(rewards) <= 1 else None,
        "outages": sum(episode.outage is not None for episode in episodes),
        "by_kind": {k: {"accuracy": fmean(r), "n": len(r)} for k, r in sorted(kinds.items())},
        "behaviour": describe(episodes, envs.metadata.get("tools", ())),
    }


def wilson(share: float, n: int) -> list[float]:
    """Wilson's 95% interval. It is on the wide side for scores between 0 and 1."""
    z2 = 1.959964**2
    centre = (share + z2 / (2 * n)) / (1 + z2 / n)
    half = math.sqrt(z2 * (share * (1 - share) / n + z2 / (4 * n * n))) / (1 + z2 / n)
    return [max(0.0, centre - half), min(1.0, centre + half)]
