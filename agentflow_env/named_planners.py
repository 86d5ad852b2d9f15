"""The planners that have a name, `starter` and `once`, and the env that goes with each."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

from agentflow_env import once, starter
from agentflow_env.errors import InputError

DEFAULT_ENV = "AgentFlow-Search-v0"
NAMES = (starter.NAME, once.NAME)


def implied_env(planner: object) -> str:
    """The env for a planner when the user names none."""
    return starter.ENV_ID if planner in NAMES else DEFAULT_ENV


def starter_by_default(env_id: str | None, env_kwargs: Mapping[str, Any]) -> bool:
    """Whether the starter answers a question for which no planner is named."""
    if env_kwargs.get("engine") is not None:
        return False
    return env_id == starter.ENV_ID or (env_id is None and env_kwargs.get("corpus") is not None)


def as_planner(planner: str | Callable[[str], str]) -> Callable[[str], str]:
    """The planner of that name. A callable is returned as it is."""
    if not isinstance(planner, str):
        return planner
    if planner == once.NAME:
        return once.once
    if planner == starter.NAME:
        # The starter is a trained planner, so the learner loads it. That imports torch.
        from agentflow_env.learners.planner import load_planner

        return load_planner(planner)
    raise InputError(
        f"No planner is named {planner!r}: pass {' or '.join(map(repr, NAMES))}, a function, or "
        "what agentflow_env.learners.planner.load_planner gives for a run or a model."
    )


def suggest_starter(planner: str | None, env_id: str, env_kwargs: Mapping[str, Any]) -> None:
    """Point to the starter if a command gives a corpus to the Search env."""
    if env_id == DEFAULT_ENV and "corpus" in env_kwargs and planner != starter.NAME:
        _say_suggestion()


@functools.cache  # Once is enough, however many envs a command makes.
def _say_suggestion() -> None:
    logging.getLogger("agentflow_env").warning(
        "For questions about your own documents, try the starter, which already plans: "
        "--planner starter, or --model starter to train it."
    )
