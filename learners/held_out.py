"""Scoring the planner in training on the validation and test tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from agentflow_env.evaluation.playing import act_with, plan_episodes
from agentflow_env.evaluation.summary import summarise
from agentflow_env.files import FORMAT_VERSION, read_json, write_json
from agentflow_env.learners import ranks
from agentflow_env.learners.collect import Collector
from agentflow_env.learners.keeping.report import show_result
from agentflow_env.rollout import Envs
from agentflow_env.terminal import console, play_with_bar
from agentflow_env.trajectory import Trajectory

# Far from the test's seeds, which count up from 0, for envs where a seed is a task.
VALIDATION_SEED = 10**9


@dataclass
class HeldOut:
    folder: Path
    envs: Mapping[str, Envs]
    collector: Collector
    limit: int | None
    bars: Progress

    def validate(self) -> dict[str, float]:
        episodes = self._play("validation", "validation", VALIDATION_SEED)
        result = summarise(episodes, self.envs["validation"].metadata)
        kinds = {f"validation/{k}": part["accuracy"] for k, part in result["by_kind"].items()}
        return {"validation/accuracy": result["accuracy"], **kinds}

    def test(self, when: str) -> None:
        episodes = self._play("test", f"test, {when} training")
        scores = summarise(episodes, self.envs["test"].metadata)
        saved = {"version": FORMAT_VERSION, "scores": scores, "episodes": list(map(vars, episodes))}
        ranks.on_writer(lambda: write_json(self.folder / f"eval_{when}.json", saved))
        console.print(f"Test accuracy {when} training: {scores['accuracy']:.3f}")

    def sum_up(self, steps: int, best_step: int) -> dict[str, Any]:
        """Write and show both tests."""
        summary: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "steps": steps,
            "best_step": best_step,
        }
        episodes = []
        for name in ("eval_before", "eval_after"):
            saved = read_json(self.folder / f"{name}.json")
            summary[name] = saved["scores"]
            episodes.append([Trajectory(**episode) for episode in saved["episodes"]])
        write_json(self.folder / "summary.json", summary)
        show_result(self.folder, summary, *episodes)
        return summary

    def _play(self, split: str, label: str, first_seed: int = 0) -> list[Trajectory]:
        envs, planner = self.envs[split], self.collector.planner
        own = ranks.share(plan_episodes(envs, self.limit, first_seed=first_seed))

        def play_share() -> Sequence[Trajectory]:
            play_with_bar(self.bars, label, envs, act_with(planner), own)
            return own

        ranks.each(self.collector.wait)
        with planner.playing():
            return ranks.unshare(ranks.each(play_share))
