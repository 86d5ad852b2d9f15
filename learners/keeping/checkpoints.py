"""A run's checkpoints on disk. Each is whole or absent."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentflow_env.errors import InputError
from agentflow_env.files import read_json

FORMAT_VERSION = 1
STATE_FILE = "state.json"


def is_run(folder: Path) -> bool:
    return (folder / "checkpoints").is_dir() and (folder / "metrics.jsonl").is_file()


def checkpoint_path(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"step-{step:06d}"


def list_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / "checkpoints").glob("step-" + "[0-9]" * 6))


def latest_state(run: Path) -> dict[str, Any] | None:
    found = list_checkpoints(run)
    return read_json(found[-1] / STATE_FILE, FORMAT_VERSION) if found else None


def best_checkpoint(run: Path) -> Path:
    """The one that scored best on validation, or the latest if none is scored yet."""
    state = latest_state(run)
    if state is None:
        raise InputError(f"{run} has no checkpoint yet: train it further with --resume.")
    return checkpoint_path(run, state["best_step"] or state["step"])


@contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """A folder to fill, which takes the given name only once it is safely on disk."""
    partial = _scratch(folder)
    partial.mkdir()
    try:
        yield partial
        for path in partial.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def prune(run: Path, keep_last: int) -> None:
    """Keep the best checkpoint and the last few."""
    best = best_checkpoint(run)
    for folder in list_checkpoints(run)[:-keep_last]:
        if folder != best:
            shutil.rmtree(folder.rename(_scratch(folder)))


def _scratch(folder: Path) -> Path:
    path = folder.with_name(".partial")
    shutil.rmtree(path, ignore_errors=True)
    return path
