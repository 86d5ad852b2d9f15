"""Saying why a run is not learning: after its first few steps, and at its end."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentflow_env.evaluation.diagnosis import diagnose, is_stalled
from agentflow_env.evaluation.folder import EPISODES, read_lines
from agentflow_env.terminal import console, plain
from agentflow_env.trajectory import Trajectory

EARLY_STEP = 3
MAX_EPISODES = 2_000


def advise_early(run: Path, metadata: Mapping[str, Any]) -> None:
    """Say what would else show only after a wasted run."""
    episodes = _latest_episodes(run)
    if is_stalled(episodes):
        show_causes("There is little to learn from so far", diagnose(episodes, metadata))


def find_causes(run: Path, metadata: Mapping[str, Any]) -> list[str]:
    return diagnose(_latest_episodes(run), metadata)


def show_causes(headline: str, causes: list[str]) -> None:
    if causes:
        console.print(f"{headline}. `agentflow view` shows the episodes.", style="bold")
    for cause in causes:
        console.print(plain(f"- {cause}"), soft_wrap=True)


def _latest_episodes(run: Path) -> list[Trajectory]:
    """From the log, so that those from before a resume count too."""
    return [Trajectory(**row) for row in deque(read_lines(run / EPISODES), MAX_EPISODES)]
