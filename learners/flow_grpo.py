"""Train a planner in the live loop with Flow-GRPO (Li et al., 2025, arXiv:2510.05592).

Every turn of an episode gets the episode's final reward, normalised within its group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import torch
from torch import Tensor

from agentflow_env.learners.algorithm import Algorithm, Episode, Group, Tokens
from agentflow_env.learners.command import main
from agentflow_env.learners.metrics import has_signal

MAX_LOG_RATIO = 20.0  # exp() of more would overflow the gradient's norm.


@dataclass
class FlowGRPO(Algorithm):
    """Train a planner in the live loop with Flow-GRPO."""

    beta: float = 0.0
    """The weight of the KL from the starting model. The paper has 0.001; 0 is quicker."""
    clip_low: float = 0.2
    """A token's ratio is clipped at 1 - clip_low."""
    clip_high: float = 0.3
    """A token's ratio is clipped at 1 + clip_high."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, "beta", "clip_low", "clip_high")
        self.require(2, "group_size")

    def needs_reference(self, step: int) -> bool:
        """Without the KL term, the reference is still run now and then, for the KL curve."""
        return self.beta > 0 or step == 1 or step % 5 == 0

    def advantages(self, group: Group) -> list[list[float]]:
        """(R - mean R) / std R over the group's episodes, the same for every turn."""
        if not has_signal(group):
            return [[0.0] * len(episode.rows) for episode in group]
        rewards = [episode.reward for episode in group]
        mean, std = fmean(rewards), stdev(rewards)
        return [[(episode.reward - mean) / std] * len(episode.rows) for episode in group]

    def weights(self, batch: Sequence[Episode]) -> list[list[float]]:
        """The mean over episodes, of the mean over turns, of the mean over tokens."""
        return [
            [1 / (len(batch) * len(episode.rows) * len(row)) for row in episode.rows]
            for episode in batch
        ]

    def keep(self, group: Group) -> bool:
        """Equal rewards leave only the KL term."""
        return self.beta > 0 or has_signal(group)

    def loss(self, tokens: Tokens) -> tuple[Tensor, dict[str, Tensor]]:
        """The clipped objective, less beta times the k3 estimate of KL, negated."""
        ratio = (tokens.logprobs - tokens.old).clamp(max=MAX_LOG_RATIO).exp()
        plain = ratio * tokens.advantages
        clipped = ratio.clamp(1 - self.clip_low, 1 + self.clip_high) * tokens.advantages
        loss = -torch.minimum(plain, clipped)
        figures = {"clip_share": clipped < plain}
        if tokens.reference is not None:
            log_ratio = (tokens.reference - tokens.logprobs).clamp(max=MAX_LOG_RATIO)
            figures["kl"] = log_ratio.exp() - log_ratio - 1
            loss = loss + self.beta * figures["kl"]
        return loss, figures


if __name__ == "__main__":
    main(FlowGRPO)
