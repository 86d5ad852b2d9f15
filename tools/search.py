"""Search: retrieve a few passages, then read a short answer from them."""

from collections.abc import Callable
from functools import lru_cache

from agentflow_env.files import Rows
from agentflow_env.tools.index import Index, Passage, load_corpus
from agentflow_env.tools.reader import read

PASSAGES = 3
RIVAL_SCORE = 0.7
"""A passage that scores less than this share of the best one is likely about something else."""


def make_search(corpus: Rows) -> Callable[[str], str]:
    """The `search` tool over a corpus: a JSON Lines file, or a list of dicts or texts."""
    index = shared_index(tuple(load_corpus(corpus)))

    def search(question: str) -> str:
        """Finds one fact. Ask a simple question."""
        answers = (read(question, f"{p.title}. {p.text}") for p in retrieve(index, question))
        return next(filter(None, answers), "")

    return search


def retrieve(index: Index, question: str) -> list[Passage]:
    """The passages that `search` reads, in order, until one gives an answer."""
    hits = index.top(question, PASSAGES)
    return [passage for passage, score in hits if score >= RIVAL_SCORE * hits[0][1]]


@lru_cache(maxsize=2)
def shared_index(passages: tuple[Passage, ...]) -> Index:
    """Envs made from the same corpus share its index."""
    return Index(passages)
