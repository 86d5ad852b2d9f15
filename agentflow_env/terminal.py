"""Progress bars and tables, shared by training and evaluation."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agentflow_env.calls.usage import Figures, add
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
) -> Iterator[Trajectory]:
    bar = bars.add_task(label, total=count_tasks(envs, limit))
    for episode in play_tasks(envs, act, limit, first_seed):
        yield episode
        bars.advance(bar)
    bars.remove_task(bar)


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


def show_usage(usage: Mapping[str, Figures]) -> None:
    """A row for each role and tool, if any of them asked a model."""
    total: Figures = {}
    for figures in usage.values():
        add(total, figures)
    if not total.get("replies"):
        return
    counts = {
        "calls": "calls",
        "reused": "reused",
        "input_tokens": "tokens in",
        "output_tokens": "out",
    }
    table = Table(
        "part",
        *counts.values(),
        "unreadable",
        "seconds",
        "cost",
        box=box.SIMPLE,
        padding=(0, 0, 0, 1),
    )
    for part, used in [*usage.items(), ("all", total)]:
        read = used.get("replies") and "unreadable" in used
        table.add_row(
            plain(part),
            *(f"{used[name]:,.0f}" if used.get(name) else "" for name in counts),
            f"{used['unreadable']:.0f} of {used['replies']:.0f}" if read else "",
            f"{used.get('seconds', 0):,.1f}",
            f"{used.get('cost', 0):.4f}" if total.get("cost") else "",
        )
    console.print(table)
    if not total.get("cost") and total.get("input_tokens"):
        console.print("For the cost, give each engine an input_price and an output_price.")
