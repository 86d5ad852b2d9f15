"""`search`: retrieve a few passages, then read a short answer from them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from agentflow_env.boundary import count
from agentflow_env.calls.retry import Patience
from agentflow_env.data.rows import Rows
from agentflow_env.errors import InputError
from agentflow_env.memory import Passage
from agentflow_env.modules.prompting import Model
from agentflow_env.modules.replies import clean
from agentflow_env.tools import dense
from agentflow_env.tools.corpus import load_corpus, split_contents
from agentflow_env.tools.index import Index, corpus_name
from agentflow_env.tools.reader import MODEL, read

PASSAGES = 3
RIVAL_SCORE = 0.7
"""A passage that scores less than this share of the best one is likely about something else."""
QUERY_CHARS = 2_000

Retriever = Callable[[str], list[Passage]]


def make_search(
    corpus: Rows | None,
    model: Model | None = None,
    columns: Mapping[str, str] | None = None,
    retriever: str = "bm25",
    embedder: str | None = None,
    reader: str | bool | None = None,
    guess: bool = False,
) -> Callable[[str], str]:
    """The `search` tool, over a corpus or a Search-R1 server whose address is the `retriever`."""
    check_reader(model, reader, guess)
    passages = () if corpus is None else tuple(load_corpus(corpus, columns))
    find = make_retriever(passages, retriever, embedder)

    def search(question: str) -> str:
        """Finds one fact. Ask a simple question."""
        found = find(as_query(question))
        if model or reader is False:
            return answer_from(found, question, model)
        name = reader if isinstance(reader, str) else MODEL
        spans = []
        for passage in found:
            span, sure = read(question, passage, name)
            if span and sure:
                return span
            spans.append(span)
        return spans[0] if guess and spans else ""

    vars(search)["corpus"] = corpus_name(passages)  # So that a result can say what was searched.
    return search


def check_reader(model: Model | None, reader: str | bool | None, guess: bool) -> None:
    if reader is not None and model:
        raise InputError("search takes a reader or an engine, not both.")
    if guess and (model or reader is False):
        raise InputError("search.guess is for the reader: remove it.")


def as_query(question: str) -> str:
    # A lone surrogate, which JSON allows, would stop a tokenizer.
    return question[:QUERY_CHARS].encode(errors="replace").decode()


def answer_from(passages: Sequence[Passage], query: str, model: Model | None) -> str:
    """A model's answer from the passages, or without one the passages themselves."""
    texts = [f"{p.title}: {p.text}" if p.title else p.text for p in passages]
    if not model or not texts:
        return "\n".join(texts)
    answer = clean(model.ask("read_passages", 512, query=query, passages=texts))
    count(unreadable=int(not answer))
    return answer


def retrieve(
    index: Index, question: str, count: int = PASSAGES, rival_score: float = RIVAL_SCORE
) -> list[Passage]:
    """The passages that BM25 gives the reader, best first."""
    hits = index.top(question, count)
    return [passage for passage, score in hits if score >= rival_score * hits[0][1]]


def make_retriever(
    passages: tuple[Passage, ...],
    kind: str,
    embedder: str | None,
    count: int = PASSAGES,
    rival_score: float = RIVAL_SCORE,
) -> Retriever:
    """What finds up to `count` passages for a query, best first."""
    if embedder and kind not in ("dense", "hybrid"):
        raise InputError("search.embedder needs search.retriever to be dense or hybrid.")
    if "://" in str(kind):
        return _served(kind, count)
    if kind not in ("bm25", "dense", "hybrid"):
        raise InputError(f"search.retriever is bm25, dense, hybrid or an address, not {kind!r}.")
    if not passages:
        raise InputError("`search` needs documents: pass `corpus` with your tasks.")
    if kind == "bm25":
        return partial(retrieve, shared_index(passages), count=count, rival_score=rival_score)
    lexical = shared_index(passages) if kind == "hybrid" else None
    index = dense.DenseIndex(passages, embedder or dense.MODEL, lexical)
    return lru_cache(maxsize=4_096)(partial(index.top, count=count))


def _served(url: str, count: int) -> Retriever:
    from agentflow_env.tools.service import Service

    url = url.rstrip("/").removesuffix("/retrieve") + "/retrieve"
    service = Service("The retrieval server", url, Patience(60, 4, 32), "check its address")
    # Without its scores the stock server misreads its own results. The reranking one has
    # other names for the count.
    fields = {"topk": count, "topk_rerank": count, "return_scores": True}

    def documents(reply: Any) -> list[str]:
        found = (
            hit.get("document", hit) if isinstance(hit, dict) else hit for hit in reply["result"][0]
        )
        return [row["contents"] if isinstance(row, dict) else str(row) for row in found]

    def find(query: str) -> list[Passage]:
        rows = service.ask("POST", {"queries": [query], **fields}, documents)
        return [Passage(*split_contents(row)) for row in rows[:count]]

    return find


@lru_cache(maxsize=2)
def shared_index(passages: tuple[Passage, ...]) -> Index:
    """Envs made from the same corpus share its index."""
    return Index(passages)
