"""`AgentFlow-QA-v0`: questions over real documents, with `search`, `compare` and `calculator`."""

from dataclasses import replace

from agentflow_env.envs_registry import search
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.modules.qa_generator import qa_generator, training_generator
from agentflow_env.modules.starter_verifier import load_starter_verifier
from agentflow_env.tools.qa_search import make_qa_search

TURNS = 6
"""Two chains of two hops, their comparison, and one question asked again."""
ACTION_TOKENS = 96
"""Room to ask a long question whole."""


def _tools(settings: EnvSettings) -> list[str]:
    return [*search.RECIPE.tools(settings)[:-1], "compare", "calculator"]


RECIPE = replace(
    search.RECIPE,
    tools=_tools,
    make_search=make_qa_search,
    load_verifier=load_starter_verifier,
    generator=qa_generator,
    training_generator=training_generator,
    announces_stand_ins=False,
    turns=TURNS,
    examples=(),
    hints={"max_action_tokens": ACTION_TOKENS},
)
make_env, make_vector_env = RECIPE.make_env, RECIPE.make_vector_env
