"""What a person sees of a run in the terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.table import Table

from agentflow_env.terminal import accuracy_table, console, plain
from agentflow_env.trajectory import Trajectory


def transcript(episode: Trajectory) -> str:
    """An episode in a few lines."""
    info = episode.info
    lines = []
    if "question" in info and "memory" in info:
        lines.append(str(info["question"]))
        for number, (text, step) in enumerate(
            zip(episode.actions, info["memory"], strict=False), 1
        ):
            asked = "{tool}: {sub_goal}".format(**step["action"]) if step["action"] else repr(text)
            lines += [f"{number}. {asked}", f"   -> {step['error'] or step['result'] or 'nothing'}"]
        lines.append(f"Answer: {info.get('answer') or 'none'}")
    else:
        for observation, action in zip(episode.observations, episode.actions, strict=True):
            lines += [observation, f"> {action.strip()}"]
    end = f"Outage: {episode.outage}" if episode.outage else f"Reward: {episode.reward:g}"
    return "\n".join([*lines, end])


def show_result(
    run: Path, summary: dict[str, Any], before: Sequence[Trajectory], after: Sequence[Trajectory]
) -> None:
    console.print(accuracy_table(before=summary["eval_before"], after=summary["eval_after"]))
    console.print(f"After: the checkpoint of step {summary['best_step']}, the best on validation.")
    pairs = list(zip(before, after, strict=False))
    pair = max(pairs, key=lambda pair: pair[1].reward - pair[0].reward)
    table = Table("before", "after", title="The first test task that gained the most")
    table.add_row(*(plain(transcript(episode)) for episode in pair))
    console.print(table)
    folder = shlex.quote(str(run))
    console.print(plain(f"See the curves:   tensorboard --logdir {folder}"), soft_wrap=True)
    console.print(plain(f"See the episodes: agentflow view {folder}"), soft_wrap=True)
    console.print(plain(f"Score it again:   agentflow eval --planner {folder}"), soft_wrap=True)
    console.print(
        plain(
            "Use it in Python: from agentflow_env.learners.planner import load_planner\n"
            f"                  action = load_planner({str(run)!r})(observation)"
        ),
        soft_wrap=True,
    )
