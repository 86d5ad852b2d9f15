"""An env for each benchmark. Its own questions are for testing alone."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from agentflow_env.data.tasks import load_tasks
from agentflow_env.env import AgentFlowEnv
from agentflow_env.envs_registry import maths, search
from agentflow_env.envs_registry.catalogue import BENCHMARKS, Benchmark
from agentflow_env.envs_registry.recipe import Recipe
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.envs_registry.toolbox import PAPERS_TOOLS
from agentflow_env.tasks import Task
from agentflow_env.vector import ThreadedVectorEnv

TURNS = 10


def _tools(benchmark: Benchmark, settings: EnvSettings) -> list[str]:
    if benchmark.suite == "math":
        return ["base_generator", "python_coder"] if settings.engine else ["calculator", "python"]
    if settings.corpus is not None or "search" in settings.tool_args:
        return ["search", "calculator"]
    return (
        list(PAPERS_TOOLS) if settings.engine else ["wikipedia_search", "web_search", "calculator"]
    )


def _text_only(tasks: list[Task]) -> list[Task]:
    kept = [
        replace(task, extra={"kind": f"level {task.extra['Level']}", **task.extra})
        if "Level" in task.extra
        else task
        for task in tasks
        if not task.extra.get("file_name")
    ]
    if len(kept) < len(tasks):
        logging.getLogger("agentflow_env").warning(
            "%d questions that come with a file are left out.", len(tasks) - len(kept)
        )
    return kept


def recipe_of(benchmark: str) -> Recipe:
    about = BENCHMARKS[benchmark]
    select = _text_only if benchmark == "gaia" else list
    return replace(
        maths.RECIPE if about.suite == "math" else search.RECIPE,
        tasks=lambda options: {"test": select(load_tasks(options.get("source", about.source)))},
        options=("source",),
        corpus=None,
        select=select,
        tools=partial(_tools, about),
        judge=about.judge,
        turns=TURNS,
    )


def make_env(benchmark: str, **given: Any) -> AgentFlowEnv:
    return recipe_of(benchmark).make_env(**given)


def make_vector_env(benchmark: str, **given: Any) -> ThreadedVectorEnv:
    return recipe_of(benchmark).make_vector_env(**given)
