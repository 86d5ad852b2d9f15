"""Progress bars and tables, shared by training and evaluation."""

import re
from collections.abc import Mapping
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agentflow_env.evaluation import count_tasks, play_tasks
from agentflow_env.rollout import Act, Envs
from agentflow_env.trajectory import Trajectory

console = Console(highlight=False)


def plain(text: str) -> Text:
    """Text from elsewhere, with no markup or terminal codes at work in it."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text))


def make_progress() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
    )


def play_with_bar(
    bars: progress.Progress,
    label: str,
    envs: Envs,
    act: Act,
    limit: int | None,
    first_seed: int = 0,
) -> list[Trajectory]:
    bar = bars.add_task(label, total=count_tasks(envs, limit))
    episodes = []
    for episode in play_tasks(envs, act, limit, first_seed):
        episodes.append(episode)
        bars.advance(bar)
    bars.remove_task(bar)
    return episodes


def accuracy_table(**scores: Mapping[str, Any]) -> Table:
    """A column for each summary of the same tasks, and a row for each kind of task."""
    first = next(iter(scores.values()))
    table = Table("held-out tasks", "n", *scores)
    cells = [
        f"{s['accuracy']:.3f}" + (" ({:.2f} to {:.2f})".format(*s["ci95"]) if s["ci95"] else "")
        for s in scores.values()
    ]
    table.add_row("all (95% interval)", str(first["n"]), *cells, style="bold")
    for kind, part in first["by_kind"].items():
        parts = (s["by_kind"].get(kind) for s in scores.values())
        table.add_row(
            plain(kind), str(part["n"]), *(f"{p['accuracy']:.3f}" if p else "" for p in parts)
        )
    if any(s["outages"] for s in scores.values()):
        table.add_row("outages, counted as 0", "", *(str(s["outages"]) for s in scores.values()))
    return table
