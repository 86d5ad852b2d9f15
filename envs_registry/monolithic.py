"""`AgentFlow-Monolithic-v0`: the Search env with no modules, as a baseline.

One policy reads its history, calls the tools, decides when to stop and writes the answer.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from agentflow_env.envs_registry import search
from agentflow_env.memory import Memory


def answer(text: str) -> str:
    """Gives your final answer, and nothing else."""
    return text


def _has_answered(memory: Memory) -> bool:
    action = memory.steps[-1].action
    return action is not None and action.tool == "answer"


def _own_answer(memory: Memory) -> str:
    return memory.steps[-1].result if _has_answered(memory) else ""


_ANSWERS = [
    {
        "question": "Where was the founder of Nokia born?",
        "steps": [
            ("search", "Who is the founder of Nokia?", "Fredrik Idestam"),
            ("search", "Where was Fredrik Idestam born?", "Tyrvaa"),
        ],
        "next": ("answer", "Tyrvaa"),
    },
    {
        "question": "What is 12 times 7?",
        "steps": [("calculator", "12 * 7", "84")],
        "next": ("answer", "84"),
    },
]

RECIPE = replace(
    search.RECIPE,
    tools=lambda settings: [*search.RECIPE.tools(settings), f"{__name__}:answer"],
    answer_turns=1,
    examples=[*search.RECIPE.examples[:4], *_ANSWERS, *search.RECIPE.examples[4:]],
)
_ALONE: dict[str, Any] = {
    "analyzer": "none",
    "executor": "rule",
    "verifier": _has_answered,
    "generator": _own_answer,
}
make_env = partial(RECIPE.make_env, **_ALONE)
make_vector_env = partial(RECIPE.make_vector_env, **_ALONE)
