"""`AgentFlow-Mixed-v0`: the paper's training set-up, with NQ and DeepMath and its five tools."""

import random
from functools import lru_cache
from typing import Any

from agentflow_env.envs_registry.recipe import Recipe
from agentflow_env.envs_registry.toolbox import PAPERS_TOOLS
from agentflow_env.errors import InputError, first_line, require_extra
from agentflow_env.modules.judge import strict_judge
from agentflow_env.modules.maths import math_judge
from agentflow_env.tasks import SPLITS, Task, hold_out, load_tasks


@lru_cache(maxsize=1)
def _load(
    nq: str = "RUC-NLPIR/FlashRAG_datasets", deepmath: str = "zwhe99/DeepMath-103K"
) -> dict[str, list[Task]]:
    """Both sets' training rows. Each is a Hugging Face id, or a folder with a copy of it."""
    tasks = _read(nq, "nq", "golden_answers", "search") + _read(
        deepmath, None, "final_answer", "math"
    )
    random.Random(0).shuffle(tasks)  # So that the first tasks of a split hold both kinds.
    return hold_out(tasks, SPLITS[1:])


def _read(source: str, config: str | None, column: str, kind: str) -> list[Task]:
    require_extra("datasets", "datasets")
    import datasets

    try:
        rows: Any = datasets.load_dataset(source, config, split="train")
        pairs = zip(rows["question"], rows[column], strict=True)
    except Exception as error:  # The hub and each file reader have their own.
        raise InputError(
            f"Cannot load {source}: {first_line(error)}\nIt needs a connection to huggingface.co. "
            "Or name local copies with --env-args nq=FOLDER deepmath=FOLDER, or pass --tasks."
        ) from None
    return load_tasks(
        {"id": f"{kind}-{i}", "question": question, "answer": answer, "kind": kind}
        for i, (question, answer) in enumerate(pairs)
        if question and answer
    )


def mixed_judge(task: Task, answer: str) -> float:
    """By value for tasks of the kind `math`, and strictly for the others."""
    return (math_judge if task.kind == "math" else strict_judge)(task, answer)


RECIPE = Recipe(
    tasks=lambda options: _load(**options),
    options=("nq", "deepmath"),
    tools=lambda settings: PAPERS_TOOLS,
    judge=mixed_judge,
)
make_env, make_vector_env = RECIPE.make_env, RECIPE.make_vector_env
