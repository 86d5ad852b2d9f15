"""Making an env from what its id prescribes and what the user sets."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from agentflow_env.data.rows import Rows, read_rows
from agentflow_env.data.tasks import load_tasks, warn_of_overlap
from agentflow_env.env import AgentFlowEnv
from agentflow_env.envs_registry.cast import Cast
from agentflow_env.envs_registry.examples import LONG_EXAMPLES
from agentflow_env.envs_registry.judges import JUDGES, judge_name
from agentflow_env.envs_registry.settings import EnvSettings, read_settings
from agentflow_env.envs_registry.toolbox import Toolbox
from agentflow_env.errors import InputError
from agentflow_env.memory import LONGEST_NOTES
from agentflow_env.modules import Generator, Tool, Verifier
from agentflow_env.modules.executor import describe
from agentflow_env.modules.generator import rule_generator
from agentflow_env.modules.verifier import rule_verifier
from agentflow_env.tasks import SPLITS, Task, hold_out
from agentflow_env.tools.search import make_search
from agentflow_env.tools.store import fingerprint
from agentflow_env.vector import ThreadedVectorEnv

Options = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    tasks: Callable[[Options], Mapping[str, Sequence[Task]]]
    """The env's own tasks by split, for users who bring none."""
    tools: Callable[[EnvSettings], Sequence[str]]
    options: tuple[str, ...] = ()
    """The arguments of `gym.make` that shape the env's own tasks."""
    corpus: Callable[[Options], Rows] | None = None
    """The documents that the env's own tasks are about."""
    make_search: Callable[..., Tool] = make_search
    verifier: Verifier = rule_verifier
    load_verifier: Callable[[], Verifier] | None = None
    """Gives a verifier with weights, which is used unless the user names one, such as "rule"."""
    generator: Generator = rule_generator
    training_generator: Generator | None = None
    """Takes the generator's place when the `train` split is asked for."""
    announces_stand_ins: bool = True
    """Whether users with tasks of their own are told what the rules cannot do."""
    judge: str = "strict"
    turns: int = 3
    answer_turns: int = 0
    """Turns beyond those for tools, where the policy gives the answer itself."""
    select: Callable[[list[Task]], list[Task]] = list
    """Which of a user's tasks the env can ask."""
    examples: Sequence[Mapping[str, Any]] = ()
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Entries of `env.metadata` that replace the usual ones for actions of two lines."""

    def make_env(self, **given: Any) -> AgentFlowEnv:
        """The entry point of `gym.make`."""
        return _build(self._arguments(given))

    def make_vector_env(
        self,
        num_envs: int,
        autoreset_mode: Any = gym.vector.AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **given: Any,
    ) -> ThreadedVectorEnv:
        """The entry point of `gym.make_vec`. All envs share one set of tasks, tools and modules."""
        arguments = self._arguments(given)
        envs: list[gym.Env[str, str]] = [_build(arguments) for _ in range(num_envs)]
        if max_episode_steps is not None:
            envs = [gym.wrappers.TimeLimit(env, max_episode_steps) for env in envs]
        return ThreadedVectorEnv(envs, autoreset_mode, before_reset=arguments["ledger"].forget)

    def read(self, given: Mapping[str, Any]) -> tuple[EnvSettings, Options]:
        """The settings, with the env's own corpus and tools where the user names none."""
        settings, options = read_settings(given, self.options)
        if _brings_tasks(settings):
            if options:
                raise InputError(f"{', '.join(options)}: for the env's own tasks, not for yours.")
            self._read_files(settings)
        elif self.corpus and settings.corpus is None:
            settings.corpus = self.corpus(options)
        elif self.corpus and settings.question is None:
            raise InputError("A corpus needs questions about it: pass `tasks` too.")
        if settings.tools is None:
            settings.tools = self.tools(settings)
        return settings, options

    def _read_files(self, settings: EnvSettings) -> None:
        """Put the tasks in place of their files, and their paragraphs in place of a corpus."""
        need_answers = settings.judge in (None, "model", "rule", *JUDGES.keys() - {"game24"})
        loaded = [
            None if rows is None else self.select(load_tasks(rows, need_answers, settings.columns))
            for rows in (settings.tasks, settings.eval_tasks)
        ]
        settings.tasks, settings.eval_tasks = loaded
        if loaded[0] and loaded[1] and settings.split == "train":
            warn_of_overlap(loaded[0], loaded[1])
        documents = [d for tasks in loaded for task in tasks or () for d in task.documents]
        if settings.corpus is None and documents:
            settings.corpus = [{"title": title, "text": text} for title, text in documents]
            settings.columns = {}
            _announce_paragraphs()

    def _arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        settings, options = self.read(given)
        # The quick checks come before the slow loading of models and of the env's own tasks.
        tasks = _users_tasks(settings)
        cast = Cast(settings)
        tools = Toolbox(settings, cast, self.make_search).all(settings.tools or ())
        modules = cast.modules(tools, self.judge)
        cast.refuse_idle_settings()
        if self.load_verifier and settings.verifier is None and "verifier" not in modules:
            modules["verifier"] = settings.verifier = self.load_verifier()
        if _brings_tasks(settings) and self.announces_stand_ins:
            searches = "search" in tools and "search" not in settings.engines
            _announce_stand_ins(tuple(_STAND_INS.keys() - modules.keys()), searches, tuple(tools))
        elif settings.question and "search" in tools and not {"corpus", "tool_args"} & {*given}:
            logging.getLogger("agentflow_env").warning(
                "`search` reads the generated world. For real facts, pass --corpus, or other "
                "--tools such as wikipedia_search."
            )
        if settings.question is not None:
            modules["judge"] = lambda task, answer: 0.0
        turns = max(self.turns, options.get("hops", 0)) * (3 if settings.failure_rate else 1)
        turns += self.answer_turns
        examples = settings.examples
        if examples is None:
            ours = LONG_EXAMPLES if "long_instructions" in modules else self.examples
            examples = [e for e in ours if all(s[0] in tools for s in [*e["steps"], e["next"]])]
        if not tasks:
            own = self.tasks(options)
            if settings.split and settings.split not in own:
                raise InputError(
                    "A benchmark's questions are for testing: pass --tasks to train on."
                )
            tasks = list(own[settings.split or next(iter(own))])
        generator = self.generator
        if settings.split == "train" and self.training_generator:
            generator = self.training_generator
        setup = {
            "tools": {
                name: describe(name, tool).partition(": ")[2] for name, tool in tools.items()
            },
            "tool_args": settings.tool_args,
            "corpus": getattr(tools.get("search"), "corpus", None),
            **cast.describe(" and ".join(sorted({judge_name(task, self.judge) for task in tasks}))),
            "tasks": fingerprint(text for task in tasks for text in (task.question, *task.answers)),
        }
        return {
            "metadata": {
                **({} if "long_instructions" in modules else self.hints),
                "splits": SPLITS,
                "setup": setup,
                "kinds": [task.kind for task in tasks],
                "longest_memory": max(len(task.question) for task in tasks) + LONGEST_NOTES,
            },
            "tasks": tasks,
            "tools": tools,
            "max_turns": turns if settings.max_turns is None else settings.max_turns,
            "examples": [row for _, row in read_rows(examples, "examples")],
            "tool_timeout": settings.tool_timeout,
            "ledger": cast.ledger,
            "verifier": self.verifier,
            "generator": generator,
            **modules,
        }


def _build(arguments: dict[str, Any]) -> AgentFlowEnv:
    env = AgentFlowEnv(**{name: value for name, value in arguments.items() if name != "metadata"})
    env.metadata |= arguments["metadata"]
    return env


def _brings_tasks(settings: EnvSettings) -> bool:
    return settings.tasks is not None or settings.eval_tasks is not None


def _users_tasks(settings: EnvSettings) -> list[Task]:
    tasks, eval_tasks, split = settings.tasks, settings.eval_tasks, settings.split
    if settings.question is not None:
        if not str(settings.question).strip():
            raise InputError("The question is empty: write one.")
        return load_tasks([{"question": settings.question}], need_answers=False)
    if eval_tasks is not None and (split == "test" or (split is None and tasks is None)):
        return load_tasks(eval_tasks)
    if tasks is None:
        if eval_tasks is None:
            return []
        raise InputError(f"eval_tasks is the test split: pass `tasks` for the {split} split.")
    loaded = load_tasks(tasks)
    if split is None:
        return loaded
    return hold_out(loaded, SPLITS[1:] if eval_tasks is None else ["validation"])[split]


@functools.cache
def _announce_paragraphs() -> None:
    logging.getLogger("agentflow_env").warning(
        "The tasks' own paragraphs are the corpus of `search`, which is easier than the open web. "
        "--corpus or --tools replaces it."
    )


_STAND_INS = {
    "executor": "passes the sub-goal to the tool as it is",
    "verifier": "stops once the sub-goals cover the question",
    "generator": "answers with the latest result, so it cannot compare or combine",
}


@functools.cache  # Once is enough, however many envs a run makes.
def _announce_stand_ins(roles: tuple[str, ...], searches: bool, tools: tuple[str, ...]) -> None:
    lines = [
        f"  the {role} {does}; replace it with --{role}, or with a model: --engine"
        for role, does in _STAND_INS.items()
        if role in roles
    ]
    if searches:
        lines.append("  search uses a small reader; replace it with --engines search=MODEL")
    elif tools == ("calculator",) and roles:
        lines.append("  the only tool is the calculator; --corpus adds search")
    if lines:
        logging.getLogger("agentflow_env").warning(
            "Small stand-ins take the place of the paper's language-model modules:\n%s",
            "\n".join(lines),
        )
