"""The extractive reader: a small model that points at the answer in a passage."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

from agentflow_env.errors import Outage, first_line

MODEL = "deepset/tinyroberta-squad2"
QUESTION_CHARS = 500
ANSWER_TOKENS = 20

# One passage at a time, so that no answer depends on which other calls happened to be running.
_lock = threading.Lock()


def read(question: str, passage: str) -> str:
    """The span that answers the question, or "" if the model finds none."""
    with _lock:
        return _read(question[:QUESTION_CHARS], passage)


@lru_cache(maxsize=50_000)
def _read(question: str, passage: str) -> str:
    # On a thread that ends at once. OpenMP keeps a team for each living thread that has used
    # torch, and with more of them than cores it slows every later operation in the process.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_find_span, question, passage).result()


def _find_span(question: str, passage: str) -> str:
    import torch

    tokenizer, model = _load()
    inputs = tokenizer(
        question,
        passage,
        truncation=True,
        max_length=512,
        split_special_tokens=True,
        return_offsets_mapping=True,
        return_tensors="pt",
    )
    offsets = inputs.pop("offset_mapping")[0].tolist()
    with torch.inference_mode():
        output = model(**inputs)
    spans = output.start_logits[0, :, None] + output.end_logits[0, None, :]
    no_answer = spans[0, 0]
    inside = torch.tensor([part == 1 for part in inputs.sequence_ids()])
    allowed = (inside[:, None] & inside[None, :]).triu().tril(ANSWER_TOKENS - 1)
    spans = spans.masked_fill(~allowed, -torch.inf)
    if spans.max() < no_answer:
        return ""
    start, end = divmod(int(spans.argmax()), len(spans))
    return passage[offsets[start][0] : offsets[end][1]].strip()


@cache
def _load() -> tuple[Any, Any]:
    import transformers

    from agentflow_env.linear import pack_frozen_layers

    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(MODEL)
    except Exception as error:  # The hub and the file readers each have their own.
        raise Outage(
            f"cannot load the reader {MODEL} ({first_line(error)}); "
            "its first use needs a connection to huggingface.co"
        ) from error
    pack_frozen_layers(model.eval().requires_grad_(False))
    return tokenizer, model
