"""The figures of a batch, and the time that its phases took."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

from agentflow_env.calls.usage import Meter
from agentflow_env.learners.algorithm import Group
from agentflow_env.trajectory import describe

REWARD_ROUNDING = 1e-6


class Clock:
    """Seconds by phase. A phase inside another is taken off the outer one."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._meter = Meter()

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[phase] += time.perf_counter() - start - inner

    def figures(self) -> dict[str, float]:
        """The phases' seconds, and what each of the env's parts has used meanwhile."""
        figures = {f"seconds/{phase}": seconds for phase, seconds in self.seconds.items()}
        for part, used in self._meter.read().items():
            figures |= {f"usage/{part}/{name}": value for name, value in used.items()}
        return figures


def has_signal(group: Group) -> bool:
    """Whether the group's rewards differ by more than rounding."""
    rewards = [episode.reward for episode in group]
    return max(rewards) - min(rewards) > REWARD_ROUNDING * max(map(abs, rewards))


def without_outages(groups: Sequence[Group]) -> list[Group]:
    scored = ([e for e in group if e.trajectory.outage is None] for group in groups)
    return [group for group in scored if group]


def batch_figures(groups: Sequence[Group], tools: Iterable[str]) -> dict[str, float]:
    scored = without_outages(groups)
    episodes = [episode for group in groups for episode in group]
    rows = [row for episode in episodes for row in episode.rows]
    return {
        "reward": fmean(episode.reward for group in scored for episode in group),
        "no_signal_groups": 1 - sum(map(has_signal, scored)) / len(groups),
        "action_tokens": fmean(map(len, rows)),
        "cut_actions": fmean(row.sample.cut for row in rows),
        **describe([episode.trajectory for episode in episodes], tools),
    }
