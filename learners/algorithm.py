"""What an algorithm decides. The loop does everything else."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from agentflow_env.learners.scoring import Row
from agentflow_env.learners.settings import Settings
from agentflow_env.trajectory import Trajectory


@dataclass
class Episode:
    """A trajectory, with a row of tokens for each of its turns."""

    trajectory: Trajectory
    rows: list[Row]

    @property
    def reward(self) -> float:
        return self.trajectory.reward


Group = Sequence[Episode]
"""The scored episodes of one task. Outages are never among them."""


@dataclass
class Tokens:
    """The action tokens of some whole turns, end to end. Only `logprobs` has a gradient."""

    logprobs: Tensor
    old: Tensor
    """Log-probabilities under the policy that sampled the batch."""
    reference: Tensor | None
    """Log-probabilities under the policy that the run started from, if the algorithm asks."""
    advantages: Tensor


class Algorithm(Settings, ABC):
    """Subclass this as a dataclass: its fields become flags beside the shared ones."""

    @abstractmethod
    def needs_reference(self, step: int) -> bool:
        """Whether `loss` reads `Tokens.reference` in this step."""

    @abstractmethod
    def advantages(self, group: Group) -> list[list[float]]:
        """For each episode, the advantage of each of its turns."""

    @abstractmethod
    def weights(self, batch: Sequence[Episode]) -> list[list[float]]:
        """For each episode and turn, the weight of one token's loss in the whole batch's."""

    @abstractmethod
    def keep(self, group: Group) -> bool:
        """Whether the group is worth a pass. It has counted in `weights` either way."""

    @abstractmethod
    def loss(self, tokens: Tokens) -> tuple[Tensor, dict[str, Tensor]]:
        """Each token's loss, and any other figures of each token whose means should be logged."""
