"""Our judges by name."""

from agentflow_env.modules import Judge
from agentflow_env.modules import benchmark_judges as rules
from agentflow_env.modules.judge import strict_judge
from agentflow_env.modules.maths import math_judge
from agentflow_env.tasks import Task


def _by_kind(task: Task, answer: str) -> float:
    return (math_judge if task.kind == "math" else strict_judge)(task, answer)


JUDGES: dict[str, Judge] = {
    "strict": strict_judge,
    "exact": rules.exact_judge,
    "f1": rules.f1_judge,
    "gaia": rules.gaia_judge,
    "math": math_judge,
    "choice": rules.choice_judge,
    "game24": rules.game24_judge,
    "mixed": _by_kind,
}


def judge_name(task: Task, usual: str) -> str:
    """The env's usual judge, except for a task whose options or puzzle call for their own."""
    return "choice" if task.choices else "game24" if task.is_puzzle else usual


def default_judge(usual: str) -> Judge:
    return lambda task, answer: JUDGES[judge_name(task, usual)](task, answer)
