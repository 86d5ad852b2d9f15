"""Reading users' rows, and reading and writing our own JSON files."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from agentflow_env.errors import InputError

Rows = str | os.PathLike[str] | Iterable[Any]
"""A path to a JSON Lines file, or the rows themselves."""

MAX_FILE_BYTES = 2**30


def read_rows(source: Rows, what: str) -> Iterator[tuple[str, Any]]:
    """Each row, after the place to name in a message about it."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Mapping) or not isinstance(source, Iterable):
            raise InputError(f"{what} must be a path or a list, not {type(source).__name__}.")
        yield from ((f"{what}[{i}]", row) for i, row in enumerate(source))
        return
    for number, line in enumerate(open_text(Path(source), what), 1):
        if line := line.strip().lstrip("\ufeff"):
            place = f"{source}, line {number}"
            try:
                yield place, json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deep")
                raise InputError(
                    f"{place}: not valid JSON ({cause}). Write one JSON object on each line."
                ) from None


def take(row: dict[str, Any], *names: str) -> Any:
    """Remove and return the first of these columns that has a value, in any letter case."""
    columns = {str(key).strip().casefold().replace(" ", "_"): key for key in row}
    for name in names:
        if name in columns and row[columns[name]] is not None:
            return row.pop(columns[name])
    return None


def open_text(path: Path, what: str) -> io.StringIO:
    """A user's text file, gzipped or not, in any usual encoding and with any line ends."""
    try:
        with path.expanduser().open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {what} from {path}: {cause}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than 1 GiB of text: use a part of it.")
    # Windows-1252 is what Windows saves Western text as; detectors often misread short files.
    for encoding in (json.detect_encoding(data), "cp1252"):
        try:
            return io.StringIO(data.decode(encoding), newline=None)
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path} is not text in a known encoding: save it as UTF-8.")


def to_json(data: Any, indent: int | None = None) -> str:
    """JSON for logs. Other people's envs put arrays and objects into `info`."""
    return json.dumps(
        data, indent=indent, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)
    )


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    """Write all of the file or none of it."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.write(to_json(data, indent=2) + "\n")
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Read one of our own files, of this format version or an earlier one."""
    try:
        data: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        newer = data["version"] > version
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is missing, damaged or not ours: check the folder.") from None
    if newer:
        raise InputError(f"{path} is from a newer release: upgrade agentflow-env.")
    return data


def require_empty(folder: Path, fix: str) -> None:
    """Refuse to write where something is kept already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and nothing is overwritten: {fix}.")
