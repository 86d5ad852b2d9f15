"""The extractive reader: a small model that points at the answer in a passage."""

from functools import lru_cache

from agentflow_env.tools.corpus import Passage
from agentflow_env.tools.encoders import load_encoder, one_at_a_time

MODEL = "deepset/tinyroberta-squad2"
QUESTION_CHARS = 500
ANSWER_TOKENS = 20


def read(question: str, passage: Passage, model: str = MODEL) -> tuple[str, bool]:
    """The likeliest span, and whether the model prefers it to giving no answer."""
    return one_at_a_time(_find_span, question[:QUESTION_CHARS], passage, model)


@lru_cache(maxsize=50_000)
def _find_span(question: str, passage: Passage, name: str) -> tuple[str, bool]:
    import torch

    tokenizer, model = load_encoder(name, "AutoModelForQuestionAnswering")
    text = f"{passage.title}. {passage.text}"
    inputs = tokenizer(
        question,
        text,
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
    # Else a text that opens with its title can give the answer twice.
    in_title = torch.tensor([start <= len(passage.title) for start, _ in offsets])
    allowed &= in_title[:, None] == in_title[None, :]
    spans = spans.masked_fill(~allowed, -torch.inf)
    start, end = divmod(int(spans.argmax()), len(spans))
    return text[offsets[start][0] : offsets[end][1]].strip(), bool(spans.max() >= no_answer)
