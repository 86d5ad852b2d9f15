"""`AgentFlow-Search-v0`: questions over a corpus, with `search` and `calculator`."""

from agentflow_env.envs_registry.examples import EXAMPLES
from agentflow_env.envs_registry.recipe import Recipe
from agentflow_env.envs_registry.settings import EnvSettings
from agentflow_env.envs_registry.world.generate import make_world


def _tools(settings: EnvSettings) -> list[str]:
    can_search = settings.corpus is not None or "search" in settings.tool_args
    return ["search", "calculator"] if can_search else ["calculator"]


RECIPE = Recipe(
    tasks=lambda options: make_world(**options).tasks,
    corpus=lambda options: make_world(**options).documents,
    options=("world_seed", "hops", "distractors", "wordings"),
    tools=_tools,
    examples=EXAMPLES,
)
make_env, make_vector_env = RECIPE.make_env, RECIPE.make_vector_env
