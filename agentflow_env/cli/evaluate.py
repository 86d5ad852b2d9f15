"""`agentflow eval`."""

import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from agentflow_env import trust
from agentflow_env.cli.planners import PlannerFlags
from agentflow_env.cli.suites import choose_benchmarks, find_data
from agentflow_env.errors import Fatal, InputError, Outage
from agentflow_env.evaluation import playing
from agentflow_env.evaluation.folder import Journal, holding
from agentflow_env.evaluation.reports import plot_turns, write_reports
from agentflow_env.evaluation.summary import summarise
from agentflow_env.files import FORMAT_VERSION, read_json, require_empty, to_json, write_json
from agentflow_env.flags import EnvFlags, as_flags
from agentflow_env.rollout import Envs
from agentflow_env.terminal import (
    accuracy_table,
    console,
    make_progress,
    plain,
    play_with_bar,
    show_usage,
    suite_table,
)

_MAY_CHANGE = {"budget", "token_budget", "concurrency", "device", "record"}


@dataclass(kw_only=True)
class Eval(PlannerFlags):
    """Score a planner on held-out tasks: all of --tasks, or else the env's test split."""

    suite: tuple[str, ...] = ()
    """Benchmarks to run in turn: their names, or paper, search, agentic, math or science."""
    data: Path | None = None
    """For a suite: a folder with NAME/data/data.json for each benchmark, as the authors have."""
    sweep_turns: tuple[int, ...] = ()
    """Run once for each of these turn budgets, and plot them: 3 5 7 10."""
    split: str | None = None
    """train, validation or test."""
    limit: int | None = None
    """Score only the first tasks."""
    repeats: int = 1
    """Episodes of each task. They differ only if something samples."""
    concurrency: int = playing.EPISODES_AT_ONCE
    """Episodes at once."""
    run_dir: Path | None = None
    """Where to write. Without it, a new folder under runs/."""
    resume: bool = False
    """Go on with the evaluation in --run-dir, with its settings, and retry its outages."""

    def run(self) -> None:
        folder = self.run_dir or Path(time.strftime("runs/%Y%m%d-%H%M%S-eval"))
        if self.resume:
            self._require_same(self.earlier())
        else:
            require_empty(folder, "pass --resume to go on with it, or choose another --run-dir")
        with ExitStack() as stack:
            # Every env is made first, so that no missing key or file shows up hours later.
            jobs = {name: part._prepare(stack) for name, part in self._parts().items()}
            stack.enter_context(holding(folder))
            config = {"version": FORMAT_VERSION, "eval": self._saved()}
            trust.allow_own(folder, config)
            write_json(folder / "config.json", config)
            summaries = {}
            try:
                for name, job in jobs.items():
                    summaries[name] = job(folder / name)
            except (Fatal, Outage, KeyboardInterrupt):
                again = f"agentflow eval --resume --run-dir {shlex.quote(str(folder))}"
                console.print(plain(f"Go on with: {again}"), soft_wrap=True)
                raise
        if "" not in summaries:
            console.print(suite_table(summaries))
            write_reports(folder, summaries)
            write_json(folder / "summary.json", {"version": FORMAT_VERSION, "runs": summaries})
        if self.sweep_turns:
            plot_turns(folder / "turns.png", summaries)
        where = shlex.quote(str(folder))
        console.print(
            plain(f"Wrote {folder}. See the episodes: agentflow view {where}"), soft_wrap=True
        )

    def _parts(self) -> dict[str, "Eval"]:
        """The single evaluations, by the name of their folders."""
        if self.suite and (self.env_id or self.tasks or self.eval_tasks):
            raise InputError("--suite chooses the envs and tasks: for local files, pass --data.")
        if self.data and not self.suite:
            raise InputError("--data is for a --suite: for one file, pass --tasks.")
        if self.sweep_turns and self.max_turns:
            raise InputError("Pass --sweep-turns or --max-turns, not both.")
        parts = {
            about.name: replace(self, env_id=about.env_id, tasks=find_data(self.data, about))
            for about in choose_benchmarks(self.suite)
        } or {"": self}
        return {
            f"{name}-turns-{turns}".lstrip("-"): replace(part, max_turns=turns)
            for name, part in parts.items()
            for turns in self.sweep_turns
        } or parts

    def _prepare(self, stack: ExitStack) -> Callable[[Path], dict[str, Any]]:
        env_id, kwargs = self.env()
        kwargs |= {"split": self.split} if self.split else {}
        envs = stack.enter_context(closing(playing.make_held_out(env_id, kwargs, self.concurrency)))
        playing.plan_episodes(envs, self.limit, self.repeats)
        make = partial(self.make_planner, envs, kwargs)
        # A suite's planners would not all fit into memory as models of their own.
        ready = None if (self.suite or self.sweep_turns) and self.plans_here else make()
        hints = {name: envs.metadata.get(name) for name in ("instructions", "examples")}
        about = {
            "planner": self.planner_name() or kwargs["engine"],
            "planner_args": {"temperature": 0} | self.planner_settings(kwargs),
            "env_id": env_id,
            "env_kwargs": kwargs,
            "setup": {**envs.metadata.get("setup", {}), **hints, "checkpoint": self.checkpoint()},
        }
        return lambda folder: self._score(Journal(folder, about), envs, ready or make())

    def _score(self, journal: Journal, envs: Envs, planner: playing.Planner) -> dict[str, Any]:
        planned, stopped = playing.plan_episodes(envs, self.limit, self.repeats), None
        (new, again), act = journal.left(planned), playing.act_with(planner)
        try:
            with make_progress() as bars:
                play_with_bar(bars, journal.folder.name, envs, act, new, journal.add)
                # These may fail for reasons of their own, which must not stop the others.
                play_with_bar(bars, "outages", envs, act, again, journal.add, stop_early=False)
        except (Fatal, Outage) as error:
            stopped = error
        episodes = journal.episodes(planned)
        if stopped and all(episode.outage for episode in episodes):
            show_usage(journal.usage())
            raise stopped
        summary = journal.finish(episodes, summarise(episodes, envs.metadata))
        if stopped or not (self.suite or self.sweep_turns):
            console.print(accuracy_table(accuracy=summary))
            show_usage(summary["usage"])
        if stopped:
            raise stopped
        return summary

    def _saved(self) -> dict[str, Any]:
        """The flags, in a form that holds from any working folder."""
        left_out = {"run_dir", "resume", *(field.name for field in fields(EnvFlags))}
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        own |= {"planner": self.planner_name(), "data": self.data and self.data.resolve()}
        return {"flags": own, "env_kwargs": self.env_kwargs()}

    def earlier(self) -> "Eval":
        """The flags that the evaluation in `run_dir` was last run with."""
        if (folder := self.run_dir) is None:
            raise InputError(
                "--resume needs --run-dir, the folder of the evaluation to go on with."
            )
        path = folder / "config.json"
        saved = read_json(path).get("eval") if path.is_file() else None
        if not saved:
            raise InputError(f"{folder} holds no evaluation: check --run-dir, or drop --resume.")
        trust.require(folder, {"eval": saved})
        own = self._saved()["flags"]
        flags: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in saved["flags"].items()
            if name in own  # The env's settings come only from where trust has looked.
        }
        flags["data"] = flags["data"] and Path(flags["data"])
        return Eval(**flags, **as_flags(saved["env_kwargs"]), run_dir=folder, resume=True)

    def _require_same(self, earlier: "Eval") -> None:
        for was, now in zip(earlier._saved().values(), self._saved().values(), strict=True):
            for name in sorted((was.keys() | now.keys()) - _MAY_CHANGE):
                if to_json(was.get(name)) != to_json(now.get(name)):
                    raise InputError(
                        f"An evaluation resumes with its own settings: {name} was {was.get(name)}, "
                        f"not {now.get(name)}. Leave the flag out, or choose another --run-dir."
                    )
