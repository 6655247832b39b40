"""Normalised advantage functions (Gu and others, 2016, https://arxiv.org/abs/1603.00748).

    A(s, a) = -1/2 |L(s)^T (a - mu(s))|^2

mu is the policy's mean, and L is lower triangular with a positive diagonal. The critic gives V(s) and L(s).
"""

import torch
from torch import Tensor, nn

from gailkit.data.trajectories import Trajectories
from gailkit.learners.off_policy.batches import Batch
from gailkit.learners.off_policy.ddpg import ActionScale
from gailkit.learners.off_policy.dueling import Dueling
from gailkit.learners.off_policy.networks import Ensemble
from gailkit.policies.distributions import Distribution, Gaussian
from gailkit.policies.sequences import Sequences

# The gradient on mu is proportional to the curvature. Where Q is nearly linear in the action, a free fit would flatten
# it and send mu far beyond the bounds, from where it hardly returns.
_LEAST_DIAGONAL = 0.5


def quadratic_advantages(entries: Tensor, differences: Tensor) -> Tensor:
    """entries [N, A, A], of which the lower triangle makes L, and a - mu [N, A] -> the advantages [N]."""
    diagonal = nn.functional.softplus(entries.diagonal(dim1=1, dim2=2)) + _LEAST_DIAGONAL
    lower = entries.tril(-1) + diagonal.diag_embed()
    return -0.5 * (differences[:, :, None] * lower).sum(1).square().sum(-1)


class ValueAndCurvature(nn.Module):
    """features [N, F] -> V [N] and the entries of L [N, A, A]."""

    def __init__(self, feature_size: int, width: int, scale: ActionScale) -> None:
        super().__init__()
        self.scale, self.size = scale, len(scale.center)
        self.network = Ensemble(1, feature_size, width, 1 + self.size**2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(features)[0]
        return outputs[:, 0], outputs[:, 1:].unflatten(1, (self.size, self.size))


class NAF(Dueling):
    critic: ValueAndCurvature

    def make_critic(self, feature_size: int, demos: Trajectories | None) -> nn.Module:
        return ValueAndCurvature(feature_size, self.settings.critic.width, ActionScale(self.policy, demos))

    def next_values(self, features: Tensor, sequences: Sequences) -> Tensor:
        return self.target_critic(features)[0]

    def values(self, distribution: Distribution, batch: Batch) -> Tensor:
        """The actions are the raw ones. Clipped, they could not show that a mean beyond a bound has gone too far."""
        values, entries = self.critic(batch.features.flatten(0, 1))
        differences = torch.sub(batch.raw_actions, Gaussian(distribution.outputs).mean) / self.critic.scale.scale
        return values + quadratic_advantages(entries, differences.flatten(0, 1))
