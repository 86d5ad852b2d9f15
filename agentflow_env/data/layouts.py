"""What publishers put into a row beside a question: options, puzzles and paragraphs."""

import ast
import contextlib
import itertools
import json
import logging
import random
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from agentflow_env.data.rows import Placed, take
from agentflow_env.data.tables import column_name
from agentflow_env.errors import InputError

LETTERS = string.ascii_uppercase
PUZZLE_COLUMNS = ("puzzles", "puzzle", "numbers")
_LABEL = r"\(?([A-Z])[.):]\s+"


def as_list(value: Any, of: type = str) -> Any:
    """A list that a table's cell spells out, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith("[") and len(value) < 10**6:
        # NumPy prints no commas, and Python would join the texts.
        python = re.sub(r"(?<=[^\s\[,]')\s+(?=')", ", ", value.strip())
        for parse, text in ((json.loads, value), (ast.literal_eval, python)):
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, MemoryError, RecursionError
            ):
                items = parse(text)
                if isinstance(items, list) and all(isinstance(item, of) for item in items):
                    return items
    return value.tolist() if hasattr(value, "tolist") else value


def one_question_each(rows: Placed) -> Placed:
    """SQuAD's layout has articles of paragraphs of questions."""
    impossible = 0
    for place, row in rows:
        parts = row.get("paragraphs") if isinstance(row, Mapping) else None
        if not (
            isinstance(parts, list)
            and parts
            and all(isinstance(p, dict) and "qas" in p for p in parts)
        ):
            yield place, row
            continue
        for part in parts:
            for asked in part["qas"] or ():
                if asked.get("is_impossible"):
                    impossible += 1
                else:
                    yield (
                        place,
                        {"title": row.get("title"), "context": part.get("context"), **asked},
                    )
    if impossible:
        logging.getLogger("agentflow_env").warning(
            "%d questions that are marked as impossible are left out.", impossible
        )


def read_documents(row: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """The (title, text) of each paragraph that the row brings."""
    nested = row.get("metadata")
    found = take(dict(row), "context", "paragraphs", "contexts", "passages", "ctxs")
    if found is None and isinstance(nested, Mapping):
        found = nested.get("context")
    found = as_list(found, object)
    if isinstance(found, str):
        found = [(row.get("title"), found)]
    elif isinstance(found, Mapping):  # Columns of titles and texts, as `datasets` has them.
        texts = found.get("sentences") or found.get("content") or ()
        found = list(zip(found.get("title") or (), texts, strict=False))
    documents = []
    for item in found if isinstance(found, list | tuple) else ():
        if isinstance(item, Mapping):
            item = item.get("title"), item.get("paragraph_text") or item.get("text")
        title, text = item if isinstance(item, list | tuple) and len(item) == 2 else ("", item)
        if isinstance(text, list):
            text = " ".join(str(sentence).strip() for sentence in text)
        if isinstance(text, str) and text.strip():
            documents.append((str(title or "").replace("_", " "), text))
    return tuple(documents)


def read_puzzle(row: dict[str, Any]) -> tuple[int, ...]:
    """The four numbers of a Game of 24, if the row is one."""
    listed = isinstance(row.get("question"), list)
    for name in ("question",) if listed else PUZZLE_COLUMNS:
        text = str(take(dict(row), name)).strip("[]() ")
        if re.fullmatch(r"'?\d{1,6}'?(?:[ ,]+'?\d{1,6}'?){3}", text):
            return tuple(map(int, re.findall(r"\d+", text)))
    return ()


def puzzle_question(numbers: tuple[int, ...]) -> str:
    return (
        f"Write an expression that equals 24 and uses each of {', '.join(map(str, numbers))} "
        "exactly once, with +, -, *, / and brackets."
    )


def take_choices(row: dict[str, Any], question: str, gold: Any) -> list[str]:
    """The options of a multiple-choice row, in the order in which they are shown."""
    if wrong := _series(row, "incorrect_answer_", "123456789"):
        choices = [str(gold).strip(), *filter(None, wrong)]
        random.Random(question).shuffle(choices)  # Else the right one would always be A.
        return choices
    given = as_list(take(row, "choices", "options"), object)
    for stem, marks in (
        ("ending", string.digits),
        *((s, "abcdefghij") for s in ("option_", "choice_", "")),
    ):
        given = given or _series(row, stem, marks)
    if isinstance(given, Mapping):
        given = given["text"] if "text" in given else [given[key] for key in sorted(given)]
    if not isinstance(given, list | tuple):
        row |= {} if given is None else {"choices": given}
        return []
    choices = ["" if choice is None else str(choice).strip() for choice in given]
    while choices and not choices[-1]:  # A row may have fewer options than the table has columns.
        choices.pop()
    labels = [re.match(_LABEL, choice) for choice in choices]
    if LETTERS.startswith("".join(label[1] if label else "?" for label in labels)):
        choices = [re.sub(_LABEL, "", choice, count=1) for choice in choices]
    return choices


def _series(row: dict[str, Any], stem: str, marks: str) -> list[str]:
    """The cells of two columns or more that count on, such as A, B, C."""
    present = set(map(column_name, row))
    names = list(itertools.takewhile(present.__contains__, (stem + mark for mark in marks)))
    cells = [take(row, name) for name in names] if len(names) > (2 if not stem else 1) else []
    return ["" if cell is None else str(cell).strip() for cell in cells]


def read_gold(choices: list[str], gold: Any) -> dict[str, str]:
    """The right option under each reading of the gold answer that fits this row."""
    text = str(gold).strip()
    unlabelled = text if text in choices else re.sub(_LABEL, "", text, count=1)
    found = {"text": unlabelled} if unlabelled in choices else {}
    if len(letter := text.strip("().").upper()) == 1 and letter in LETTERS[: len(choices)]:
        found["letter"] = choices[LETTERS.index(letter)]
    if text.isdecimal() and int(text) < len(choices):
        found["index"] = choices[int(text)]
    return found


def choose_reading(rows: Sequence[tuple[str, dict[str, str]]]) -> str:
    """The one reading that fits every row: `2` may be an option's text as well as an index."""
    readings = ["letter", "index", "text"]
    for place, found in rows:
        if not (readings := [reading for reading in readings if reading in found]):
            raise InputError(
                f"{place}: the answer is none of the options, as the rows before name them. "
                "Give every answer as a letter, as an index from 0, or as the option's text."
            )
    for place, found in rows:
        if len({found[reading] for reading in readings}) > 1:
            raise InputError(
                f"{place}: the answer may be an option's {' or its '.join(readings)}. "
                "Write it as the letter and the text, as in `B. 4`."
            )
    return readings[0]


def with_choices(place: str, question: str, choices: list[str]) -> tuple[str, tuple[str, ...]]:
    """The question with its lettered options, and the options in that order."""
    if len(choices) > len(LETTERS):
        raise InputError(f"{place}: give at most {len(LETTERS)} options.")
    end = r"\s*(?:$|[,;]?\s\(?[A-Z][.):]\s)"
    shown = [
        re.search(rf"\b([A-Z])[.):]\s*{re.escape(c)}\.?(?={end})", question, re.M) for c in choices
    ]
    lettered = {found[1]: choice for found, choice in zip(shown, choices, strict=True) if found}
    if sorted(lettered) == list(LETTERS[: len(choices)]):
        return question, tuple(choice for _, choice in sorted(lettered.items()))
    lines = [f"{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=False)]
    return "\n".join([question, *lines]), tuple(choices)
