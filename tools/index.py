"""A corpus of passages and its BM25 index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agentflow_env.errors import InputError
from agentflow_env.files import Rows, read_rows, take
from agentflow_env.words import content_words

TITLE_WEIGHT = 3
PASSAGE_WORDS = 150
OVERLAP_WORDS = 30
CANDIDATES = 30
LATER_PASSAGE = 0.8


@dataclass(frozen=True)
class Passage:
    """A document, or a piece of a long one. `offset` counts the words before it."""

    title: str
    text: str
    offset: int = 0


def load_corpus(source: Rows) -> list[Passage]:
    """Read rows with `text` and maybe `title`, or with `contents` (a title line, then text)."""
    passages = []
    for place, row in read_rows(source, "corpus"):
        columns = dict(row) if isinstance(row, Mapping) else {"text": row}
        title, text = take(columns, "title"), take(columns, "text", "content", "body")
        if text is None:
            text = take(columns, "contents")
            if title is None and isinstance(text, str) and "\n" in text.strip():
                title, text = text.strip().split("\n", 1)
        if not isinstance(text, str):
            raise InputError(f"{place}: no document here. Put it under `text` or `contents`.")
        words = text.split()
        for start in range(0, max(1, len(words) - OVERLAP_WORDS), PASSAGE_WORDS - OVERLAP_WORDS):
            piece = " ".join(words[start : start + PASSAGE_WORDS])
            passages.append(Passage(str(title or "").strip().strip('"'), piece, start))
    if not any(content_words(passage.text) for passage in passages):
        raise InputError("The corpus has no text: add rows with `text` or `contents`.")
    return passages


class Index:
    """BM25 over stems, favouring documents that the query names and their openings."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        import bm25s

        self._passages = passages
        self._titles = [content_words(passage.title) for passage in passages]
        self._bm25 = bm25s.BM25()
        self._bm25.index(
            [
                title * TITLE_WEIGHT + content_words(passage.text)
                for title, passage in zip(self._titles, passages, strict=True)
            ],
            show_progress=False,
        )

    def top(self, query: str, count: int) -> list[tuple[Passage, float]]:
        """The best passages that share a word with the query, with their scores."""
        words = list(dict.fromkeys(content_words(query)))
        if not words:
            return []
        scores = self._bm25.get_scores(words)
        hits = np.flatnonzero(scores)
        ranked = []
        for i in hits[np.argsort(-scores[hits], kind="stable")[:CANDIDATES]]:
            passage, title = self._passages[i], self._titles[i]
            named = (sum(word in words for word in title) / max(1, len(title))) ** 2
            opening = LATER_PASSAGE if passage.offset else 1
            ranked.append((passage, float(scores[i]) * (1 + named) * opening))
        return sorted(ranked, key=lambda hit: -hit[1])[:count]
