"""`python`: runs the planner's or the executor's own code."""

from collections.abc import Callable

from agentflow_env.modules.replies import unfence
from agentflow_env.tools.sandbox import Sandbox


def make_python(sandbox: Sandbox) -> Callable[[str], str]:
    def python(code: str) -> str:
        """Runs Python code, with sympy and numpy, and gives what it prints."""
        return sandbox.run(unfence(code) if code.lstrip().startswith("```") else code)

    return python
