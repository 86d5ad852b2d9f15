"""Samplers: token ids and seeds in, ids and their log-probabilities out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from torch import Tensor

from agentflow_env.learners.policy import Policy
from agentflow_env.learners.prompt import Hints
from agentflow_env.learners.tree import ROOT, Tree

PREFILL_NODES = 256
DECODE_NODES = 40
"""A smaller pass is mostly spent reading the weights, so it is filled up with guessed tokens."""
MAX_GUESSES = 6
CACHE_NODES = 4_096
"""A cache that has grown past this keeps only what the next call's prompts start with."""


@dataclass
class Sample:
    """One action. `cut` says that it reached the token limit before it ended."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    text: str = ""
    cut: bool = False


class Sampler(Protocol):
    def sample(
        self, prompts: Sequence[list[int]], seeds: Sequence[int], temperature: float
    ) -> list[Sample]:
        """One sample for each prompt. Temperature 0 takes the likeliest token."""

    def refresh(self) -> None:
        """The policy has new weights."""


def make_sampler(policy: Policy, hints: Hints) -> Sampler:
    return DenseSampler(policy, hints) if policy.dense else TreeSampler(policy, hints)


class _Draws:
    """The samples of one call as they grow. Each has its own generator, so none sways another."""

    def __init__(self, policy: Policy, hints: Hints, seeds: Sequence[int], temperature: float):
        self._policy, self._hints, self._temperature = policy, hints, temperature
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        self.samples = [Sample() for _ in seeds]
        self.live = list(range(len(seeds)))

    def extend(self, rows: list[int], logits: Tensor) -> None:
        """Draw a token for each of these live samples, from its row of `logits`."""
        logprobs = (logits.float() / (self._temperature or 1.0)).log_softmax(-1)
        if self._temperature:
            totals = logprobs.exp().cumsum(-1)
            points = logprobs.new_tensor([[1 - self._rngs[i].random()] for i in rows])
            tokens = torch.searchsorted(totals, points * totals[:, -1:])
            tokens = tokens.clamp(max=logits.shape[-1] - 1)
        else:
            tokens = logprobs.argmax(-1, keepdim=True)
        drawn = zip(tokens[:, 0].tolist(), logprobs.gather(-1, tokens)[:, 0].tolist(), strict=True)
        ended = {i for i, new in zip(rows, drawn, strict=True) if not self._goes_on(i, *new)}
        self.live = [i for i in self.live if i not in ended]

    def _goes_on(self, i: int, token: int, logprob: float) -> bool:
        sample, pattern = self.samples[i], self._hints.stop_pattern
        sample.ids.append(token)
        sample.logprobs.append(logprob)
        if token in self._policy.end_ids:
            return False
        sample.text = self._policy.decode(sample.ids)
        if pattern and re.search(pattern, sample.text):
            return False
        sample.cut = len(sample.ids) >= self._hints.max_action_tokens
        return not sample.cut


class _TreeCache(transformers.Cache):
    """Keys and values by node. A pass writes the nodes in `new` and reads those in `needed`."""

    def __init__(self) -> None:
        super().__init__(layers=[])
        self.new = slice(0, 0)
        self.needed = torch.empty(0)
        self._stores: dict[tuple[int, int], Tensor] = {}

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self._keep((layer_idx, 0), key_states), self._keep((layer_idx, 1), value_states)

    def select(self, nodes: Tensor) -> None:
        """Keep these nodes alone, numbered from 0."""
        self._stores = {slot: store[:, nodes] for slot, store in self._stores.items()}
        self.new = slice(0, len(nodes))

    def _keep(self, slot: tuple[int, int], states: Tensor) -> Tensor:
        store = self._stores.get(slot, states[0, :, :0])
        if store.shape[1] < self.new.stop:
            room = store.new_empty(len(store), self.new.stop // 2 + states.shape[2], store.shape[2])
            store = self._stores[slot] = torch.cat([store, room], dim=1)
        store[:, self.new] = states[0]
        return store.index_select(1, self.needed)[None]


class TreeSampler:
    """Samples with one prefix tree as the KV cache, kept from turn to turn."""

    def __init__(self, policy: Policy, hints: Hints) -> None:
        self._policy, self._hints = policy, hints
        self.refresh()

    def refresh(self) -> None:
        self._tree, self._cache = Tree(), _TreeCache()

    @torch.no_grad()
    def sample(
        self, prompts: Sequence[list[int]], seeds: Sequence[int], temperature: float
    ) -> list[Sample]:
        if len(self._tree) > CACHE_NODES:
            self._prune(prompts)
        tree = self._tree
        parents = [[ROOT, *tree.add(prompt[:-1])][-1] for prompt in prompts]
        while self._cache.new.stop < len(tree):
            self._run(min(len(tree), self._cache.new.stop + PREFILL_NODES), [])
        # A tip is a row's last token, not yet run. Rows that agree so far share theirs.
        tips = {i: (parents[i], prompt[-1]) for i, prompt in enumerate(prompts)}
        draws = _Draws(self._policy, self._hints, seeds, temperature)
        while tips:
            first = len(tree)
            nodes: dict[tuple[int, int], int] = {}
            guesses = min(MAX_GUESSES, DECODE_NODES // len(set(tips.values())) - 1)
            for i, tip in tips.items():
                if tip not in nodes:
                    node = nodes[tip] = tree.append(*tip)
                    for token in _guess(prompts[i] + draws.samples[i].ids, guesses):
                        nodes[node, token] = tree.append(node, token)
                        node = nodes[node, token]
            logits = self._run(len(tree), list(range(len(nodes))))
            # A row that draws the guessed token finds its next logits ready. The draws
            # themselves never look at the guesses, so the distribution is unchanged.
            while ready := [i for i in draws.live if tips[i] in nodes]:
                draws.extend(ready, logits[[nodes[tips[i]] - first for i in ready]])
                tips |= {i: (nodes[tips[i]], draws.samples[i].ids[-1]) for i in ready}
            tips = {i: tips[i] for i in draws.live}
        return draws.samples

    def _prune(self, prompts: Sequence[list[int]]) -> None:
        tree, kept = Tree(), dict[int, int]()
        for prompt in prompts:
            path = self._tree.find(prompt[:-1])
            kept |= dict(zip(tree.add(prompt[: len(path)]), path, strict=True))
        self._cache.select(self._policy.tensor(list(kept.values())).long())
        self._tree = tree

    def _run(self, stop: int, wanted: list[int]) -> Tensor:
        tree, cache = self._tree, self._cache
        cache.new = new = slice(cache.new.stop, stop)
        visible = tree.visible(new.start, stop)
        needed = np.flatnonzero(visible.any(axis=0))
        cache.needed = self._policy.tensor(needed)
        try:
            return self._policy.logits(
                tree.tokens[new], wanted, tree.depths[new], visible.take(needed, axis=1), cache
            )
        except BaseException:
            self.refresh()  # Some layers hold the new nodes and some do not.
            raise


def _guess(tokens: list[int], count: int) -> list[int]:
    """What followed the row's last tokens when they last occurred: actions copy a great deal."""
    if count > 0:
        row = np.array(tokens)
        ends = np.flatnonzero(row[:-1] == row[-1])
        for back in range(1, min(4, len(row))):
            longer = ends[(ends >= back) & (row[ends - back] == row[-1 - back])]
            ends = longer if len(longer) else ends
        if len(ends):
            return tokens[ends[-1] + 1 : ends[-1] + 1 + count]
    return []


class DenseSampler:
    """Samples padded rows with `generate`, which knows every architecture's cache."""

    def __init__(self, policy: Policy, hints: Hints) -> None:
        self._policy, self._hints = policy, hints

    def refresh(self) -> None:
        """Nothing is kept between calls."""

    @torch.no_grad()
    def sample(
        self, prompts: Sequence[list[int]], seeds: Sequence[int], temperature: float
    ) -> list[Sample]:
        policy, width = self._policy, max(map(len, prompts))
        draws = _Draws(policy, self._hints, seeds, temperature)

        def force_our_draw(ids: Tensor, scores: Tensor) -> Tensor:
            rows = draws.live
            draws.extend(rows, scores[rows])
            forced = torch.zeros_like(scores)
            forced[rows, [draws.samples[i].ids[-1] for i in rows]] = 1
            return forced

        def ended(ids: Tensor, scores: Tensor, **kwargs: Any) -> Tensor:
            return policy.tensor([i not in draws.live for i in range(len(prompts))])

        with policy.autocast():
            policy.model.generate(
                input_ids=policy.tensor([[0] * (width - len(p)) + p for p in prompts]),
                attention_mask=policy.tensor(
                    [[0] * (width - len(p)) + [1] * len(p) for p in prompts]
                ),
                max_new_tokens=self._hints.max_action_tokens,
                do_sample=False,
                pad_token_id=0,
                logits_processor=[force_our_draw],
                stopping_criteria=[ended],
            )
        return draws.samples
