"""`python_coder`: a model writes the code, and the sandbox runs it."""

from collections.abc import Callable

from agentflow_env.boundary import count
from agentflow_env.errors import ToolError
from agentflow_env.modules.prompting import Model
from agentflow_env.modules.replies import clean, unfence
from agentflow_env.tools.sandbox import Sandbox


def make_python_coder(model: Model, sandbox: Sandbox) -> Callable[[str], str]:
    def python_coder(query: str) -> str:
        """Works out a problem with a short program. State it in words, with every number."""
        reply = clean(model.ask("python_coder", 1_024, query=query))
        count(unreadable=int("```" not in reply))
        if not (code := unfence(reply)):
            raise ToolError("no program was written")
        return sandbox.run(code)

    return python_coder
