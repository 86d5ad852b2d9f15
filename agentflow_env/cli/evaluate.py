"""`agentflow eval`."""

import functools
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentflow_env import evaluation
from agentflow_env.envs_registry.search import WORLD_OPTIONS
from agentflow_env.errors import InputError
from agentflow_env.files import require_empty, to_json, write_json
from agentflow_env.flags import EnvFlags
from agentflow_env.names import load_callable
from agentflow_env.rollout import Envs
from agentflow_env.terminal import accuracy_table, console, make_progress, plain, play_with_bar

_OWN_TASKS = ("tasks", "eval_tasks")


@dataclass(kw_only=True)
class Eval(EnvFlags):
    """Score a planner on held-out tasks: all of --tasks, or else the env's test split."""

    planner: str
    """A run folder, a Hugging Face id or folder, module:name or file.py:name."""
    env_id: str | None = None
    """Without it, the run's env or AgentFlow-Search-v0."""
    split: str | None = None
    """train, validation or test."""
    limit: int | None = None
    """Score only the first tasks."""
    run_dir: Path | None = None
    """A new folder for summary.json and trajectories.jsonl."""
    device: str = "auto"
    """For a model: cpu, cuda, mps, or the best one here."""

    def run(self) -> None:
        if self.run_dir:
            require_empty(self.run_dir, "choose another --run-dir")
        env_id, kwargs = self._env()
        with closing(evaluation.make_held_out(env_id, kwargs)) as envs:
            act = evaluation.act_with(self._planner(envs))
            with make_progress() as bars:
                episodes = play_with_bar(bars, "episodes", envs, act, self.limit)
            scores = evaluation.summarise(episodes, envs)
        console.print(accuracy_table(accuracy=scores))
        if self.run_dir:
            self.run_dir.mkdir(parents=True, exist_ok=True)
            with (self.run_dir / "trajectories.jsonl").open("x", encoding="utf-8") as file:
                file.writelines(to_json(episode.to_json()) + "\n" for episode in episodes)
            about = {"planner": self.planner, "env_id": env_id, "env_kwargs": kwargs}
            summary = {"version": evaluation.FORMAT_VERSION, **scores, **about}
            write_json(self.run_dir / "summary.json", summary)
            console.print(plain(f"Wrote {self.run_dir}"), soft_wrap=True)

    def _env(self) -> tuple[str, dict[str, Any]]:
        """The env's id and arguments: a run's own, with the flags laid over them."""
        given = self.env_kwargs()
        env_id, saved = self._trained_in()
        if self.env_id not in (None, env_id):
            if saved is not None:
                console.print(plain(f"Differs from the run: env {self.env_id}, not {env_id}"))
            env_id, saved = str(self.env_id), None
        kwargs = dict(saved or {})
        if any(name in given for name in _OWN_TASKS):
            # Other tasks replace the run's, and so its generated world too.
            kwargs = {k: v for k, v in kwargs.items() if k not in (*_OWN_TASKS, *WORLD_OPTIONS)}
        elif "tasks" in kwargs:
            kwargs["split"] = "test"
        for name, value in given.items() if saved is not None else ():
            if value != (was := (saved or {}).get(name, "the default")):
                console.print(plain(f"Differs from the run: {name} {value}, not {was}"))
        return env_id, kwargs | given | ({"split": self.split} if self.split else {})

    def _trained_in(self) -> tuple[str, dict[str, Any] | None]:
        folder = Path(self.planner).expanduser().resolve()
        run = folder.parent.parent if folder.parent.name == "checkpoints" else folder
        if not (run / "metrics.jsonl").is_file():
            return evaluation.DEFAULT_ENV, None
        from agentflow_env.learners.folder import read_config

        config = read_config(run)
        return config["settings"]["env_id"], config["env_kwargs"]

    def _planner(self, envs: Envs) -> evaluation.Planner:
        if self.planner.endswith(".py"):
            raise InputError(f"Name the function too, as {self.planner}:name.")
        if ":" in self.planner and not Path(self.planner).exists():
            return _without_traceback(load_callable(self.planner))
        from agentflow_env.learners.planner import load_planner

        planner = load_planner(self.planner, envs, self.device)
        if planner.hints.instructions != envs.metadata.get("instructions", ""):
            console.print("Differs from the run: the tools' text. The examples are the run's.")
        return planner


def _without_traceback(planner: evaluation.Planner) -> evaluation.Planner:
    @functools.wraps(planner)
    def guarded(observation: str) -> str:
        try:
            return planner(observation)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The planner failed: {type(error).__name__}: {error} "
                f"({frame.filename}, line {frame.lineno})"
            ) from error

    return guarded
