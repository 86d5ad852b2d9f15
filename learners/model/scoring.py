"""Log-probabilities of sampled actions, a pass at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor

from agentflow_env.learners.policy import Policy
from agentflow_env.learners.sampler import Sample
from agentflow_env.learners.tree import Tree, pack
from agentflow_env.models import shared_length


@dataclass
class Row:
    """One turn: its prompt and sampled action, and what the update attaches to them."""

    prompt: list[int]
    sample: Sample
    advantage: float = 0.0
    weight: float = 0.0
    """The weight in the loss of each of the action's tokens."""
    old: Tensor | None = None
    reference: Tensor | None = None

    def __len__(self) -> int:
        return len(self.sample.ids)

    @property
    def inputs(self) -> list[int]:
        return self.prompt + self.sample.ids[:-1]


def score(
    policy: Policy, rows: Sequence[Row], temperature: float, max_nodes: int
) -> Iterator[tuple[list[Row], Tensor, Tensor]]:
    """For each pass: its rows, and the log-probability and entropy at their action tokens.

    For gradients, call `backward` on each pass's loss, and run the iterator to its end.
    """
    if policy.dense:
        # One row to a pass needs no padding, whatever the architecture.
        yield from (([row], *_score_pass(policy, [row], temperature, _Trunk())) for row in rows)
        return
    trunk = _Trunk()
    if len(rows) > 1:
        stems = [row.prompt[:-1] for row in rows]
        trunk.grow(policy, stems[0][: shared_length(min(stems), max(stems))])
    for members in pack([row.inputs[trunk.length :] for row in rows], max_nodes):
        part = [rows[i] for i in members]
        yield part, *_score_pass(policy, part, temperature, trunk)
    trunk.backward()


class _Trunk(transformers.Cache):
    """The tokens that every row starts with, run once for all the passes.

    Passes attend to detached copies of its keys and values. The gradients that gather on those
    copies go back through the trunk once, at the end.
    """

    def __init__(self) -> None:
        super().__init__(layers=[])
        self.length = 0
        self._states: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def grow(self, policy: Policy, tokens: list[int]) -> None:
        if tokens:
            tree = Tree()
            tree.add(tokens)
            policy.logits(tokens, [], tree.depths, tree.visible(0, len(tree)), self)
            self.length = len(tokens)

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self._join((layer_idx, 0), key_states), self._join((layer_idx, 1), value_states)

    def backward(self) -> None:
        if pairs := [(own, c.grad) for own, c in self._states.values() if c.grad is not None]:
            torch.autograd.backward([own for own, _ in pairs], [grad for _, grad in pairs])

    def _join(self, slot: tuple[int, int], states: Tensor) -> Tensor:
        if self.length:
            return torch.cat([self._states[slot][1], states], dim=-2)
        self._states[slot] = states, states.detach().requires_grad_(states.requires_grad)
        return states


def _score_pass(
    policy: Policy, rows: Sequence[Row], temperature: float, trunk: _Trunk
) -> tuple[Tensor, Tensor]:
    tree, start = Tree(), trunk.length
    nodes = [node - start for row in rows for node in tree.add(row.inputs)[len(row.prompt) - 1 :]]
    places = {node: place for place, node in enumerate(dict.fromkeys(nodes))}
    if policy.dense:
        logits = policy.logits(tree.tokens, list(places))
    else:
        shape = tree.depths[start:], tree.visible(start, len(tree))
        logits = policy.logits(tree.tokens[start:], list(places), *shape, trunk if start else None)
    logprobs = (logits / temperature).log_softmax(-1)
    at = policy.tensor([places[node] for node in nodes])
    with torch.no_grad():
        entropy = torch.special.entr(logprobs.exp()).sum(-1)
    # index_select, whose gradient adds up in a fixed order on a CPU; indexing's does not.
    ids = policy.tensor([token for row in rows for token in row.sample.ids])
    return logprobs.flatten().index_select(0, at * logprobs.shape[1] + ids), entropy[at]
