"""Tasks: questions with their gold answers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentflow_env.errors import InputError
from agentflow_env.files import Rows, read_rows, take

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 500
MAX_QUESTION_CHARS = 100_000


@dataclass(frozen=True)
class Task:
    """One question. `extra` holds the other columns of its row."""

    id: str
    question: str
    answers: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The `kind` column, or `metadata.kind`, by which results are broken down."""
        nested = self.extra.get("metadata")
        columns = {**nested, **self.extra} if isinstance(nested, Mapping) else self.extra
        return str(columns.get("kind") or "")


def load_tasks(source: Rows, need_answers: bool = True) -> list[Task]:
    """Read tasks from a JSON Lines file or a list of dicts."""
    rows = enumerate(read_rows(source, "tasks"))
    tasks = [_read_task(place, row, index, need_answers) for index, (place, row) in rows]
    if not tasks:
        raise InputError(f"No tasks in {source}: add rows with a question and an answer.")
    return tasks


def _read_task(place: str, row: Any, index: int, need_answers: bool) -> Task:
    if not isinstance(row, Mapping):
        raise InputError(f'{place}: write a task as {{"question": ..., "answer": ...}}.')
    extra = dict(row)
    question = take(extra, "question", "query")
    if not isinstance(question, str) or not question.strip():
        raise InputError(f"{place}: no text under `question`. Its columns are {list(row)}.")
    if len(question) > MAX_QUESTION_CHARS:
        raise InputError(f"{place}: shorten the question to {MAX_QUESTION_CHARS:,} characters.")
    gold = take(extra, "answer", "answers", "golden_answers")
    values = gold if isinstance(gold, list | tuple) else [gold]
    if any(isinstance(value, Mapping | list) for value in values):
        raise InputError(f"{place}: make the answer a text, a number or a list of them.")
    # A worked solution may end in a line with #### and the answer, as GSM8K's do.
    texts = (str(value).rpartition("\n#### ")[2].strip() for value in values if value is not None)
    answers = tuple(filter(None, texts))
    if need_answers and not answers:
        raise InputError(f"{place}: no `answer`. Add one, or pass a judge that needs none.")
    name = take(extra, "id")
    return Task(str(index if name is None else name), question.strip(), answers, extra)


def hold_out(tasks: Sequence[Task], splits: Sequence[str]) -> dict[str, list[Task]]:
    """Give each of `splits` 15% of the questions, up to 500, and "train" the rest.

    A hash of the question decides, so the order of rows does not matter and a repeated
    question stays on one side.
    """
    keys = [hashlib.sha256(ascii(task.question.casefold()).encode()).digest() for task in tasks]
    ranked = sorted(set(keys))
    if len(ranked) <= len(splits):
        raise InputError(
            f"Holding out {' and '.join(splits)} tasks takes at least {len(splits) + 1} "
            f"different questions, not {len(ranked)}: add more."
        )
    size = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(ranked))))
    owner = {key: splits[rank // size] for rank, key in enumerate(ranked[: size * len(splits)])}
    parts: dict[str, list[Task]] = {name: [] for name in ("train", *splits)}
    for key, task in zip(keys, tasks, strict=True):
        parts[owner.get(key, "train")].append(task)
    return parts
