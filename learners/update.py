"""Learning from one batch: epochs, minibatches and passes."""

import logging
import random
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from agentflow_env.learners.algorithm import Algorithm, Group, Tokens
from agentflow_env.learners.policy import Policy
from agentflow_env.learners.scoring import Row, score
from agentflow_env.learners.seeds import derive


def make_optimizer(policy: Policy) -> torch.optim.Optimizer:
    return torch.optim.AdamW(policy.parameters, betas=(0.9, 0.99), weight_decay=0.0)


def assign_credit(algorithm: Algorithm, groups: Sequence[Group]) -> None:
    """Give each row its advantage and weight, over the whole batch and before it is cut up."""
    batch = [episode for group in groups for episode in group]
    advantages = [turns for group in groups for turns in algorithm.advantages(group)]
    for episode, own, weights in zip(batch, advantages, algorithm.weights(batch), strict=True):
        episode.trajectory.advantages = own
        for row, advantage, weight in zip(episode.rows, own, weights, strict=True):
            row.advantage, row.weight = advantage, weight


def update(
    algorithm: Algorithm,
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    groups: Sequence[Group],
    step: int,
) -> dict[str, float]:
    """Take the step's optimiser updates, and return the figures to log."""
    rate = algorithm.rate_at(step)
    optimizer.param_groups[0]["lr"] = rate
    if not groups:
        return {"learning_rate": rate}
    minibatches = _minibatches(algorithm, groups, step)
    rows = [row for group in groups for episode in group for row in episode.rows]
    with torch.no_grad():
        # The first minibatch still meets the old weights, so it needs no pass of its own.
        first = set(map(id, minibatches[0]))
        for row, values in _logprobs(algorithm, policy, [r for r in rows if id(r) not in first]):
            row.old = values
        if algorithm.needs_reference(step):
            with policy.as_reference():
                for row, values in _logprobs(algorithm, policy, rows):
                    row.reference = values

    sums: Counter[str] = Counter()
    norms = []
    for minibatch in minibatches:
        optimizer.zero_grad()
        # Scaled so that each minibatch's gradient estimates the whole batch's.
        own = accumulate(algorithm, policy, minibatch, len(minibatches) / algorithm.epochs)
        norm = torch.nn.utils.clip_grad_norm_(policy.parameters, algorithm.max_grad_norm)
        if norm.isfinite():
            optimizer.step()
            sums.update(own)
            norms.append(norm.item())
        else:
            logging.getLogger("agentflow_env").warning(
                "Step %d: an update was skipped, since its gradient was not finite.", step
            )
    optimizer.zero_grad()
    figures = {"learning_rate": rate, "skipped_updates": len(minibatches) - len(norms)}
    if norms:
        figures |= {"loss": sums.pop("loss") / len(norms), "grad_norm": sum(norms) / len(norms)}
        tokens = sums.pop("tokens")
        figures |= {name: total / tokens for name, total in sums.items()}
    return figures


def accumulate(
    algorithm: Algorithm, policy: Policy, rows: Sequence[Row], scale: float = 1.0
) -> Counter[str]:
    """Add the rows' gradient to the weights' own, and return each figure's sum over tokens."""
    sums: Counter[str] = Counter()
    for part, logprobs, entropy in score(policy, rows, algorithm.temperature, algorithm.max_nodes):
        olds, references = [], []
        for row, values in zip(part, logprobs.detach().split([*map(len, part)]), strict=True):
            row.old = values if row.old is None else row.old
            olds.append(row.old)
            references += [] if row.reference is None else [row.reference]
        tokens = Tokens(
            logprobs,
            old=torch.cat(olds),
            reference=torch.cat(references) if references else None,
            advantages=policy.tensor([row.advantage for row in part for _ in row.sample.ids]),
        )
        losses, figures = algorithm.loss(tokens)
        weights = policy.tensor([row.weight for row in part for _ in row.sample.ids])
        loss = scale * (weights * losses).sum()
        loss.backward()
        sampled = policy.tensor([value for row in part for value in row.sample.logprobs])
        figures |= {"entropy": entropy, "sampler_gap": (sampled - tokens.old).abs(), "loss": loss}
        sums.update({name: values.detach().sum().item() for name, values in figures.items()})
        sums["tokens"] += len(logprobs)
    return sums


def _minibatches(algorithm: Algorithm, groups: Sequence[Group], step: int) -> list[list[Row]]:
    minibatches = []
    for epoch in range(algorithm.epochs):
        # Whole groups are shuffled, since a group's rows share the most tokens.
        rng = random.Random(derive("minibatch", algorithm.seed, step, epoch))
        episodes = [episode for group in rng.sample(groups, len(groups)) for episode in group]
        count = min(algorithm.minibatches, len(episodes))
        for i in range(count):
            chosen = episodes[i * len(episodes) // count : (i + 1) * len(episodes) // count]
            minibatches.append([row for episode in chosen for row in episode.rows])
    return minibatches


def _logprobs(
    algorithm: Algorithm, policy: Policy, rows: Sequence[Row]
) -> list[tuple[Row, Tensor]]:
    found: list[tuple[Row, Tensor]] = []
    for part, logprobs, _ in score(policy, rows, algorithm.temperature, algorithm.max_nodes):
        found += zip(part, logprobs.split([*map(len, part)]), strict=True)
    return found
