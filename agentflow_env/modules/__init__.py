"""The modules. Each is a plain callable, and ours have the same signatures as a user's."""

from collections.abc import Callable
from typing import Any

from agentflow_env.action import Action
from agentflow_env.memory import Memory, Verdict

Tool = Callable[..., Any]
Analyzer = Callable[[Memory], str]
Executor = Callable[[Action, Tool, Memory], tuple[str, str]]
Verifier = Callable[[Memory], bool | Verdict]
Generator = Callable[[Memory], str]
Judge = Callable[..., float]
"""Takes the task and the answer, and the memory too if it has a parameter of that name."""
