"""One run's state: its envs, planner, optimiser and folder, new or resumed."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import torch

from agentflow_env.calls.usage import Meter
from agentflow_env.errors import InputError, first_line
from agentflow_env.evaluation.playing import EPISODES_AT_ONCE, act_with, make_split, plan_episodes
from agentflow_env.evaluation.summary import summarise
from agentflow_env.files import read_json, write_json
from agentflow_env.learners import checkpoints, folder
from agentflow_env.learners.algorithm import Algorithm
from agentflow_env.learners.checkpoints import FORMAT_VERSION
from agentflow_env.learners.logs import Logs
from agentflow_env.learners.planner import ModelPlanner, find_model
from agentflow_env.learners.policy import Policy
from agentflow_env.learners.prompt import Hints
from agentflow_env.learners.report import show_result
from agentflow_env.learners.seeds import derive
from agentflow_env.learners.update import make_optimizer
from agentflow_env.terminal import console, make_progress, plain, play_with_bar, show_usage
from agentflow_env.trajectory import Trajectory

# Far from the test's seeds, which count up from 0, for envs where a seed is a task.
VALIDATION_SEED = 10**9


class Run:
    """Everything that can fail on bad input is loaded before the folder is made."""

    def __init__(self, settings: Algorithm, stack: ExitStack) -> None:
        self.settings, self.folder = settings, folder.choose(settings)
        self._meter, kwargs = Meter(), settings.env_kwargs()
        if "split" in kwargs:
            raise InputError("Training chooses the splits itself: leave `split` out.")
        sizes = {"train": settings.groups * settings.group_size}
        self.envs = {
            split: stack.enter_context(
                closing(
                    make_split(settings.env_id, sizes.get(split, EPISODES_AT_ONCE), split, kwargs)
                )
            )
            for split in ("train", "validation", "test")
        }
        start = (
            folder.read_config(self.folder)["start"]
            if settings.resume
            else find_model(settings.model)
        )
        self.planner = self._make_planner(start)
        self.optimizer = make_optimizer(self.planner.policy)
        stack.enter_context(folder.claim(self.folder, settings, start))
        self.state: dict[str, Any] = {"step": 0, "best_step": 0, "best_accuracy": None, "logs": {}}
        if state := checkpoints.latest_state(self.folder):
            self.state = state
            self._restore(state["step"], with_optimizer=True)
        first = self.step + 1 if state else 0
        self._logs = stack.enter_context(closing(Logs(self.folder, self.state["logs"], first)))
        self._bars = stack.enter_context(make_progress())
        self._bar = self._bars.add_task("training", total=settings.steps, completed=self.step)
        self._saved_step = self.step
        counts = {split: envs.metadata.get("num_tasks") for split, envs in self.envs.items()}
        console.print(plain(f"Training {settings.model} on {self.planner.policy.device}"))
        if counts["train"]:
            console.print("Tasks: " + ", ".join(f"{n} {split}" for split, n in counts.items()))
        console.print(plain(f"Run folder: {self.folder}"), soft_wrap=True)

    @property
    def step(self) -> int:
        """The last step that is done."""
        return int(self.state["step"])

    def begin(self) -> None:
        """Score the untrained planner, unless an earlier start of this run did."""
        if not (self.folder / "eval_before.json").exists():
            self._test("before")
        if self.step == 0:
            self._logs.write(0, self.validate())

    def validate(self) -> dict[str, float]:
        envs = self.envs["validation"]
        result = summarise(self._play("validation", "validation", VALIDATION_SEED), envs.metadata)
        kinds = {f"validation/{k}": part["accuracy"] for k, part in result["by_kind"].items()}
        return {"validation/accuracy": result["accuracy"], **kinds}

    def record(
        self, step: int, figures: Mapping[str, float], episodes: Sequence[Trajectory]
    ) -> None:
        """Log a step that is done, and save it if that is due."""
        self._logs.write(step, figures, episodes)
        self.state["step"] = step
        accuracy, best = figures.get("validation/accuracy"), self.state["best_accuracy"]
        if accuracy is not None and (best is None or accuracy >= best):
            self.state.update(best_step=step, best_accuracy=accuracy)
        if step % self.settings.save_every == 0 or step in (
            self.state["best_step"],
            self.settings.steps,
        ):
            self.save()
        status = f"reward {figures['reward']:.2f}"
        self._bars.update(self._bar, completed=step, description=f"training, {status}")
        if accuracy is not None:
            console.print(f"step {step}/{self.settings.steps}: {status}, validation {accuracy:.2f}")
        elif not console.is_terminal:
            console.print(f"step {step}/{self.settings.steps}: {status}")

    def save(self) -> None:
        if self._saved_step == self.step:
            return
        self.state.update(version=FORMAT_VERSION, logs=self._logs.lengths())
        with checkpoints.writing(checkpoints.checkpoint_path(self.folder, self.step)) as partial:
            self.planner.save(partial)
            torch.save(self.optimizer.state_dict(), partial / "optimizer.pt")
            write_json(partial / checkpoints.STATE_FILE, self.state)
        self._saved_step = self.step
        checkpoints.prune(self.folder, self.settings.keep_last)

    def finish(self) -> dict[str, Any]:
        """Score the best checkpoint on the test tasks, and write the summary."""
        best = self.state["best_step"] or self.step
        self._restore(best, with_optimizer=False)
        self._test("after")
        summary: dict[str, Any] = {"version": FORMAT_VERSION, "steps": self.step, "best_step": best}
        episodes = []
        for name in ("eval_before", "eval_after"):
            saved = read_json(self.folder / f"{name}.json", FORMAT_VERSION)
            summary[name] = saved["scores"]
            episodes.append([Trajectory(**episode) for episode in saved["episodes"]])
        write_json(self.folder / "summary.json", summary)
        self._bars.stop()
        show_usage(self._meter.read())
        show_result(self.folder, summary, *episodes)
        return summary

    def _make_planner(self, start: str) -> ModelPlanner:
        settings = self.settings
        torch.manual_seed(derive("adapter", settings.seed))
        policy = Policy(
            start,
            settings.lora_rank,
            settings.device,
            settings.precision,
            settings.dense,
            settings.lora_layers,
        )
        if any(map(settings.needs_reference, range(1, settings.steps + 1))):
            policy.fix_reference()
        hints = Hints.read(self.envs["train"].metadata)
        longest = settings.max_action_tokens or hints.max_action_tokens
        return ModelPlanner(policy, replace(hints, max_action_tokens=longest))

    def _restore(self, step: int, with_optimizer: bool) -> None:
        path = checkpoints.checkpoint_path(self.folder, step)
        try:
            self.planner.policy.restore(path)
            if with_optimizer:
                state = torch.load(path / "optimizer.pt", map_location="cpu", weights_only=True)
                self.optimizer.load_state_dict(state)
        except Exception as error:  # safetensors, pickle and zip each have their own.
            raise InputError(
                f"Cannot load {path} ({first_line(error)}): move it away to use an earlier one."
            ) from None

    def _play(self, split: str, label: str, first_seed: int = 0) -> list[Trajectory]:
        # A fresh cache on both sides, so that a resumed run rounds as an unbroken one does.
        self.planner.sampler.refresh()
        envs = self.envs[split]
        episodes = plan_episodes(envs, self.settings.eval_limit, first_seed=first_seed)
        play_with_bar(self._bars, label, envs, act_with(self.planner), episodes)
        self.planner.sampler.refresh()
        return episodes

    def _test(self, when: str) -> None:
        episodes = self._play("test", f"test, {when} training")
        scores = summarise(episodes, self.envs["test"].metadata)
        saved = {"version": FORMAT_VERSION, "scores": scores, "episodes": list(map(vars, episodes))}
        write_json(self.folder / f"eval_{when}.json", saved)
        console.print(f"Test accuracy {when} training: {scores['accuracy']:.3f}")
