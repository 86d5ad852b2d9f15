"""`AgentFlow-Search-v0`: questions over a corpus, with `search` and `calculator`."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym

from agentflow_env.boundary import episode_rng
from agentflow_env.env import AgentFlowEnv
from agentflow_env.envs_registry.examples import EXAMPLES
from agentflow_env.envs_registry.world.generate import make_world
from agentflow_env.errors import InputError
from agentflow_env.files import Rows, read_rows
from agentflow_env.modules import Tool
from agentflow_env.names import load_callable
from agentflow_env.tasks import SPLITS, Task, hold_out, load_tasks
from agentflow_env.tools import calculator, make_search
from agentflow_env.vector import ThreadedVectorEnv

Part = str | Callable[..., Any]

WORLD_OPTIONS = ("world_seed", "hops", "distractors", "wordings")


def make_env(**settings: Any) -> AgentFlowEnv:
    """The entry point of `gym.make`."""
    return _prepare(settings)()


def make_vector_env(
    num_envs: int,
    autoreset_mode: Any = gym.vector.AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **settings: Any,
) -> ThreadedVectorEnv:
    """The entry point of `gym.make_vec`. All envs share one set of tasks, tools and modules."""
    make = _prepare(settings)
    envs: list[gym.Env[str, str]] = [make() for _ in range(num_envs)]
    if max_episode_steps is not None:
        envs = [gym.wrappers.TimeLimit(env, max_episode_steps) for env in envs]
    return ThreadedVectorEnv(envs, autoreset_mode)


def _prepare(settings: dict[str, Any]) -> Callable[[], AgentFlowEnv]:
    known = [*inspect.signature(_arguments).parameters][:-1] + list(WORLD_OPTIONS)
    settings = {name: value for name, value in settings.items() if value is not None}
    if unknown := sorted(set(settings) - set(known)):
        raise InputError(f"Unknown settings: {', '.join(unknown)}. Known: {', '.join(known)}.")
    arguments = _arguments(**settings)

    def make() -> AgentFlowEnv:
        env = AgentFlowEnv(**arguments)
        env.metadata["splits"] = SPLITS
        return env

    return make


def _arguments(
    tasks: Rows | None = None,
    eval_tasks: Rows | None = None,
    corpus: Rows | None = None,
    split: str | None = None,
    tools: Iterable[Part] | Mapping[str, Part] | None = None,
    executor: Part | None = None,
    verifier: Part | None = None,
    generator: Part | None = None,
    judge: Part | None = None,
    max_turns: int | None = None,
    examples: Rows | None = None,
    failure_rate: float = 0.0,
    **world_options: Any,
) -> dict[str, Any]:
    """Turn the settings of `gym.make` into the arguments of `AgentFlowEnv`."""
    if split is not None and split not in SPLITS:
        raise InputError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    if not isinstance(failure_rate, int | float) or not 0 <= failure_rate < 1:
        raise InputError(f"failure_rate must be from 0 to below 1, not {failure_rate!r}.")
    given = {"executor": executor, "verifier": verifier, "generator": generator, "judge": judge}
    modules = {role: load_callable(part) for role, part in given.items() if part is not None}
    built_in = tasks is None and eval_tasks is None
    if built_in:
        if corpus is not None:
            raise InputError("A corpus needs questions about it: pass `tasks` too.")
        world = make_world(**world_options)
        chosen, corpus = world.tasks[split or "train"], world.documents
    elif world_options:
        raise InputError(f"{', '.join(world_options)}: for the generated world, not your tasks.")
    else:
        chosen = _own_tasks(tasks, eval_tasks, split, need_answers=judge is None)
    if tools is None:
        tools = ["calculator"] if corpus is None else ["search", "calculator"]
    named = _name_tools(tools, corpus)
    if failure_rate:
        named = {name: _unreliable(tool, failure_rate) for name, tool in named.items()}
    if not built_in:
        _announce_stand_ins(tuple(role for role in given if role not in modules), tuple(named))
    if max_turns is None:
        max_turns = max(3, world_options.get("hops", 0)) * (3 if failure_rate else 1)
    if examples is None:
        examples = [e for e in EXAMPLES if all(s[0] in named for s in [*e["steps"], e["next"]])]
    return {
        "tasks": chosen,
        "tools": named,
        "max_turns": max_turns,
        "examples": [row for _, row in read_rows(examples, "examples")],
        **modules,
    }


def _own_tasks(
    tasks: Rows | None, eval_tasks: Rows | None, split: str | None, need_answers: bool
) -> list[Task]:
    if eval_tasks is not None and (split == "test" or (split is None and tasks is None)):
        return load_tasks(eval_tasks, need_answers)
    if tasks is None:
        raise InputError(f"eval_tasks is the test split: pass `tasks` for the {split} split.")
    loaded = load_tasks(tasks, need_answers)
    if split is None:
        return loaded
    return hold_out(loaded, SPLITS[1:] if eval_tasks is None else ["validation"])[split]


def _name_tools(tools: Iterable[Part] | Mapping[str, Part], corpus: Rows | None) -> dict[str, Tool]:
    def build(tool: Part) -> Tool:
        if tool == "search":
            if corpus is None:
                raise InputError("`search` needs documents: pass `corpus` with your tasks.")
            return make_search(corpus)
        if isinstance(tool, str) and ":" not in tool and tool != "calculator":
            raise InputError(f"No tool {tool!r}: use search, calculator or file.py:name.")
        return calculator if tool == "calculator" else load_callable(tool)

    if isinstance(tools, Mapping):
        return {name: build(tool) for name, tool in tools.items()}
    named: dict[str, Tool] = {}
    for tool in map(build, [tools] if isinstance(tools, str) or callable(tools) else tools):
        name = getattr(getattr(tool, "func", tool), "__name__", type(tool).__name__)
        if name in named or not name.isidentifier():
            raise InputError(f"A tool needs a name of its own, not {name}: pass {{name: tool}}.")
        named[name] = tool
    return named


def _unreliable(tool: Tool, failure_rate: float) -> Tool:
    @functools.wraps(tool)
    def sometimes(*args: Any, **kwargs: Any) -> Any:
        if episode_rng().random() < failure_rate:
            raise RuntimeError("the tool is busy; try again")
        return tool(*args, **kwargs)

    return sometimes


@functools.cache  # Once is enough, however many envs a run makes.
def _announce_stand_ins(roles: tuple[str, ...], tools: tuple[str, ...]) -> None:
    does = {
        "executor": "passes the sub-goal to the tool as it is",
        "verifier": "stops once the sub-goals cover the question's words",
        "generator": "answers with the latest result, so it cannot compare or combine",
    }
    lines = [f"  the {r} {does[r]}; replace it with {r}= or --{r}" for r in roles if r in does]
    if "search" in tools:
        lines.append("  search returns one short span; replace it with tools= or --tools")
    elif tools == ("calculator",):
        lines.append("  the only tool is the calculator; corpus= or --corpus adds search")
    if lines:
        logging.getLogger("agentflow_env").warning(
            "Small stand-ins take the place of the paper's language-model modules:\n%s",
            "\n".join(lines),
        )
