"""The flags that name a planner, and the env that goes with it."""

import contextlib
import functools
import traceback
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from agentflow_env import once, starter, trust
from agentflow_env.calls import ledger
from agentflow_env.data.tasks import load_tasks, warn_of_overlap
from agentflow_env.engines.planner import engine_planner
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.errors import Fatal, InputError, Outage
from agentflow_env.evaluation.playing import Planner
from agentflow_env.flags import EnvFlags, read_pairs
from agentflow_env.learners.keeping.checkpoints import best_checkpoint, is_run, run_of
from agentflow_env.learners.keeping.folder import read_config
from agentflow_env.named_planners import NAMES, implied_env, suggest_starter
from agentflow_env.names import load_callable
from agentflow_env.rollout import is_ours
from agentflow_env.terminal import console, plain

_OWN_TASKS = ("tasks", "eval_tasks")


@dataclass(kw_only=True)
class PlannerFlags(EnvFlags):
    planner: str | None = None
    """starter, once, a run folder, a Hugging Face id or folder, openai:MODEL[@URL], module:name
    or file.py:name. Without it, the --engine plans too."""
    planner_args: tuple[str, ...] = ()
    """A model's settings: temperature=0.7 max_tokens=200. A served one also takes those of
    --engine-args, and native_tools=true."""
    env_id: str | None = None
    """Without it, the run's env; AgentFlow-QA-v0 for starter and once; or else
    AgentFlow-Search-v0."""
    device: str = "auto"
    """For a planner in this process: cpu, cuda, mps, or the best one here."""

    def env(self) -> tuple[str, dict[str, Any]]:
        """The env's id and arguments: a run's own, with the flags laid over them."""
        if self.planner is None and self.engine is None:
            raise InputError(
                "No model is chosen: pass --planner, such as starter, or --engine for every role."
            )
        given = self.env_kwargs()
        env_id, saved = self._trained_in() or (implied_env(self.planner), None)
        if self.env_id not in (None, env_id):
            if saved is not None:
                console.print(plain(f"Differs from the run: env {self.env_id}, not {env_id}"))
            env_id, saved = str(self.env_id), None
        kwargs = {k: v for k, v in (saved or {}).items() if k not in ledger.SETTINGS}
        if any(name in given for name in _OWN_TASKS) and is_ours(env_id):
            # Other tasks replace the run's, and so the options of the env's own tasks too.
            kept = {field.name for field in fields(EnvSettings)} - set(_OWN_TASKS)
            kwargs = {name: value for name, value in kwargs.items() if name in kept}
        elif "tasks" in kwargs:
            kwargs["split"] = "test"
        if saved and "tasks" in saved and (scored := given.get("eval_tasks") or given.get("tasks")):
            with contextlib.suppress(InputError):  # The run's file may be gone.
                trained = load_tasks(saved["tasks"], False, saved.get("columns"))
                warn_of_overlap(trained, load_tasks(scored, False, given.get("columns")))
        for name, value in given.items() if saved is not None else ():
            if value != (was := (saved or {}).get(name, "the default")):
                console.print(plain(f"Differs from the run: {name} {value}, not {was}"))
        suggest_starter(self.planner, env_id, given)
        return env_id, kwargs | given

    @property
    def plans_here(self) -> bool:
        """Whether the planner is no engine, but a function or a model of its own."""
        return self.planner is not None and not self.planner.startswith("openai:")

    def planner_name(self) -> str | None:
        """The planner's name, as it holds from any working folder."""
        name = self.planner
        if name in NAMES:
            return name
        is_path = name and self.plans_here and (".py:" in name or Path(name).expanduser().is_dir())
        return str(Path(str(name)).expanduser().resolve()) if is_path else name

    def checkpoint(self) -> str | None:
        """Which checkpoint a run folder stands for at present."""
        if not self.planner or self.planner in NAMES:
            return None
        folder = Path(self.planner).expanduser()
        return best_checkpoint(folder).name if is_run(folder) else None

    def planner_settings(self, env_kwargs: dict[str, Any]) -> dict[str, Any]:
        is_engine = not self.plans_here and self.planner in (None, self.engine)
        shared = env_kwargs.get("engine_args", {}) if is_engine else {}
        return {**shared, **read_pairs("planner_args", self.planner_args)}

    def make_planner(self, env: Any, env_kwargs: dict[str, Any]) -> Planner:
        own = self.planner_settings(env_kwargs)
        if self.planner is None or not self.plans_here:
            if self.device != "auto":
                raise InputError(
                    "--device is for a --planner's own model: use --engine-args device=."
                )
            settings = {"model": self.planner or env_kwargs["engine"], **own}
            return engine_planner(settings, env.metadata, env_kwargs)
        if self.planner.endswith(".py"):
            raise InputError(f"Name the function too, as {self.planner}:name.")
        is_once = self.planner == once.NAME
        if is_once or (":" in self.planner and not Path(self.planner).exists()):
            if own:
                raise InputError("--planner-args is for a model, not a function: remove it.")
            return once.once if is_once else _without_traceback(load_callable(self.planner))
        from agentflow_env.learners.planner import load_planner

        if unknown := sorted(own.keys() - {"temperature", "max_tokens"}):
            raise InputError(f"This planner takes temperature and max_tokens, not {unknown[0]}.")
        planner = load_planner(self.planner, env, self.device, **own)
        if planner.hints.instructions != env.metadata.get("instructions", ""):
            console.print(
                "The tools' text differs from the one that the starter was trained with."
                if self.planner == starter.NAME
                else "Differs from the run: the tools' text. The examples are the run's."
            )
        return planner

    def _trained_in(self) -> tuple[str, dict[str, Any] | None] | None:
        """The env's id and arguments, if the planner is a run or one of its checkpoints."""
        if not self.planner or self.planner in NAMES:
            return None
        if (run := run_of(Path(self.planner))) is None:
            return None
        trust.require(run, config := read_config(run))
        return config["settings"]["env_id"], config["env_kwargs"]


def _without_traceback(planner: Planner) -> Planner:
    @functools.wraps(planner)
    def guarded(observation: str) -> str:
        try:
            return planner(observation)
        except (Fatal, Outage):
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The planner failed: {type(error).__name__}: {error} "
                f"({frame.filename}, line {frame.lineno})"
            ) from error

    return guarded
