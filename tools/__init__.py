"""Tools. Each takes one string and returns text; its docstring is shown to the planner."""

from agentflow_env.tools.calculator import calculator
from agentflow_env.tools.search import make_search

__all__ = ["calculator", "make_search"]
