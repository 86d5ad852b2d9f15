"""`base_generator`: a model answers from what it knows."""

from collections.abc import Callable

from agentflow_env.boundary import count
from agentflow_env.modules.prompting import Model
from agentflow_env.modules.replies import clean


def make_base_generator(model: Model) -> Callable[[str], str]:
    def base_generator(query: str) -> str:
        """Answers a question by reasoning and from memory. It can be wrong."""
        answer = clean(model.ask("base_generator", 1_024, query=query))
        count(unreadable=int(not answer))
        return answer

    return base_generator
