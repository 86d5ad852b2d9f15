"""Tasks: questions with their gold answers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentflow_env.errors import InputError

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 500


@dataclass(frozen=True)
class Task:
    """One question. `extra` holds the other columns of its row."""

    id: str
    question: str
    answers: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    choices: tuple[str, ...] = ()
    """The options of a multiple-choice question, which the question shows as A, B and so on."""
    documents: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The titles and texts of the paragraphs that came with it."""

    @property
    def is_puzzle(self) -> bool:
        """Whether it is a Game of 24, whose four numbers are in `extra["numbers"]`."""
        return isinstance(self.extra.get("numbers"), tuple)

    @property
    def kind(self) -> str:
        """The `kind` or `type` column, or that of `metadata`, by which results are broken down."""
        nested = self.extra.get("metadata")
        columns = {**nested, **self.extra} if isinstance(nested, Mapping) else self.extra
        found = {str(key).strip().casefold(): value for key, value in columns.items()}
        return str(found.get("kind") or found.get("type") or "").strip()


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
