"""The figures of a batch, and the time that its phases took."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

from agentflow_env.calls.usage import Figures, Meter, add
from agentflow_env.learners import ranks
from agentflow_env.learners.batch import Group, episodes_of, has_signal, rows_of, without_outages
from agentflow_env.trajectory import describe


class Clock:
    """Seconds by phase. A phase inside another is taken off the outer one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._meter = Meter()

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[phase] += time.perf_counter() - start - inner

    def figures(self) -> dict[str, float]:
        """The phases' seconds, and what each of the env's parts has used on all ranks."""
        figures = {f"seconds/{phase}": seconds for phase, seconds in self.seconds.items()}
        for part, used in usage_of_all(self._meter).items():
            figures |= {f"usage/{part}/{name}": value for name, value in used.items()}
        return figures


def usage_of_all(meter: Meter) -> dict[str, Figures]:
    """The sum over the ranks."""
    total: dict[str, Figures] = {}
    for usage in ranks.gather(meter.read()):
        for part, used in usage.items():
            add(total.setdefault(part, {}), used)
    return total


def batch_figures(groups: Sequence[Group], tools: Iterable[str]) -> dict[str, float]:
    scored = without_outages(groups)
    episodes, rows = episodes_of(groups), rows_of(groups)
    return {
        "reward": fmean(episode.reward for episode in episodes_of(scored)),
        "batch_episodes": len(episodes),
        "no_signal_groups": 1 - sum(map(has_signal, scored)) / len(groups),
        "action_tokens": fmean(map(len, rows)),
        "cut_actions": fmean(row.sample.cut for row in rows),
        **describe([episode.trajectory for episode in episodes], tools),
    }
