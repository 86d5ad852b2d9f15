"""`agentflow eval`."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentflow_env import evaluation
from agentflow_env.calls.usage import Meter
from agentflow_env.cli.planners import PlannerFlags
from agentflow_env.errors import Fatal
from agentflow_env.files import require_empty, to_json, write_json
from agentflow_env.terminal import (
    accuracy_table,
    console,
    make_progress,
    plain,
    play_with_bar,
    show_usage,
)
from agentflow_env.trajectory import Trajectory


@dataclass(kw_only=True)
class Eval(PlannerFlags):
    """Score a planner on held-out tasks: all of --tasks, or else the env's test split."""

    split: str | None = None
    """train, validation or test."""
    limit: int | None = None
    """Score only the first tasks."""
    run_dir: Path | None = None
    """A new folder for summary.json and trajectories.jsonl."""

    def run(self) -> None:
        if self.run_dir:
            require_empty(self.run_dir, "choose another --run-dir")
        env_id, kwargs = self.env()
        kwargs |= {"split": self.split} if self.split else {}
        with closing(evaluation.make_held_out(env_id, kwargs)) as envs:
            act = evaluation.act_with(self.make_planner(envs, kwargs))
            meter, stopped = Meter(), None
            episodes: list[Trajectory] = []
            try:
                with make_progress() as bars:
                    for episode in play_with_bar(bars, "episodes", envs, act, self.limit):
                        episodes.append(episode)
            except Fatal as error:
                if all(episode.outage for episode in episodes):
                    show_usage(meter.read())
                    raise
                # What was paid for is kept, and the tasks that are left count as outages.
                stopped, left = (
                    error,
                    range(len(episodes), evaluation.count_tasks(envs, self.limit)),
                )
                episodes += [Trajectory(i, i, info={"outage": str(error)}) for i in left]
            scores = evaluation.summarise(episodes, envs) | {"usage": meter.read()}
        console.print(accuracy_table(accuracy=scores))
        show_usage(scores["usage"])
        if self.run_dir:
            about = {"planner": self.planner or self.engine, "env_id": env_id, "env_kwargs": kwargs}
            _write(self.run_dir, episodes, scores | about)
        if stopped:
            raise stopped


def _write(folder: Path, episodes: list[Trajectory], summary: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "trajectories.jsonl").open("x", encoding="utf-8") as file:
        file.writelines(to_json(episode.to_json()) + "\n" for episode in episodes)
    write_json(folder / "summary.json", {"version": evaluation.FORMAT_VERSION, **summary})
    console.print(plain(f"Wrote {folder}"), soft_wrap=True)
