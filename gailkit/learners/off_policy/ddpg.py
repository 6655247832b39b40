"""Deep deterministic policy gradient (Lillicrap and others, 2016, https://arxiv.org/abs/1509.02971).

    critic:   minimise  (Q(s, a) - r - gamma Q'(s', mu'(s')))^2      a prime marks a target network
    policy:   maximise  Q(s, mu(s))

mu is the policy's mean. Its deviation only explores, and stays as it began. TD3 and SAC build on this.
"""

from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from gailkit.data.trajectories import Trajectories
from gailkit.envs.actions import ContinuousActions
from gailkit.learners.off_policy import fast
from gailkit.learners.off_policy.base import OffPolicyLearner
from gailkit.learners.off_policy.batches import ReplayBatch
from gailkit.learners.off_policy.networks import Ensemble
from gailkit.models.distributions import Gaussian
from gailkit.models.encoders import Normalizer
from gailkit.models.policy import Policy
from gailkit.models.sequences import Sequences


class ActionScale(Normalizer):
    """Raw actions -> clipped to their bounds, and standardised by the demos, or else by their range."""

    low: Tensor
    high: Tensor

    def __init__(self, policy: Policy, demos: Trajectories | None) -> None:
        actions = policy.actions
        assert isinstance(actions, ContinuousActions)
        super().__init__(actions.size)
        self.register_buffer("low", torch.tensor(actions.low.tolist(), dtype=torch.float32), persistent=False)
        self.register_buffer("high", torch.tensor(actions.high.tolist(), dtype=torch.float32), persistent=False)
        self.center.copy_(policy.head.offset[: actions.size])
        half_range = self.scale.copy_(policy.head.gain[: actions.size]).clone()
        if demos is not None:
            self.fit(actions.features(demos.raw_actions[demos.valid]))
            # An entry that the expert hardly uses would otherwise drown the others.
            self.scale.clamp_(0.1 * half_range, half_range)

    def forward(self, values: Tensor) -> Tensor:
        return (values.clamp(self.low, self.high) - self.center) / self.scale

    def only_inwards(self, raw_actions: Tensor, gradient: Tensor) -> Tensor:
        """A loss's gradient at the actions, but 0 where descending it would lead further beyond a bound."""
        return gradient.masked_fill(torch.where(gradient < 0, raw_actions >= self.high, raw_actions <= self.low), 0)


class QNetworks(nn.Module):
    """features [..., F] and scaled actions [..., A] -> K values of each of the N steps, [K, N]."""

    def __init__(self, members: int, feature_size: int, width: int, scale: ActionScale, layer_norm: bool) -> None:
        super().__init__()
        self.scale, self.networks = scale, Ensemble(members, feature_size + len(scale.center), width, 1, layer_norm)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        return self.networks(torch.cat([features.flatten(0, -2), actions.flatten(0, -2)], dim=-1))[..., 0]


class DDPG(OffPolicyLearner):
    CRITICS: ClassVar[int] = 1
    LEAST_PULL = 1.0
    critic: QNetworks
    temperature = 0.0
    """The weight of the entropy in the policy's loss."""

    def make_critic(self, feature_size: int, demos: Trajectories | None) -> nn.Module:
        scale, settings = ActionScale(self.policy, demos), self.settings
        return QNetworks(self.CRITICS, feature_size, settings.critic.width, scale, settings.off_policy.layer_norm)

    def next_values(self, features: Tensor, sequences: Sequences) -> Tensor:
        """With two critics the lesser counts, because the policy seeks out whatever one of them overrates."""
        return self.target_critic(features, self.critic.scale(self.next_actions(sequences)[0])).amin(0)

    def next_actions(self, sequences: Sequences) -> Tensor:
        return Gaussian(sequences.distribution(self.target_policy).outputs).mean

    def critic_loss(self, batch: ReplayBatch) -> Tensor:
        return batch.squared_error(self.critic(batch.features, self.critic.scale(batch.raw_actions)))

    def policy_loss(self, distribution: Gaussian, batch: ReplayBatch) -> Tensor:
        return -self.mean_value(distribution.mean, batch)

    def mean_value(self, raw_actions: Tensor, batch: ReplayBatch) -> Tensor:
        """The mean of Q(s, a) over the raw actions [N, A]. Of two critics, the lesser counts.

        Clipping has no gradient beyond a bound, so an action that strayed there would never come back. It therefore
        gets the gradient at the bound, if that leads inwards.
        """
        scale, given = self.critic.scale, raw_actions.detach()
        clipped = given.clamp(scale.low, scale.high) + (raw_actions - given)
        clipped.register_hook(partial(scale.only_inwards, given))
        return (batch.weights.flatten() * self.critic(batch.features, scale(clipped)).amin(0)).mean()

    def descend(self, batch: ReplayBatch) -> Tensor:
        if self.is_fast:
            loss = fast.critic_step(self, batch)
        else:
            self.critic_adam.descend(loss := self.critic_loss(batch), self.settings.critic.learning_rate)
        if self.is_warm and not self.updates % self.settings.off_policy.policy_delay:
            self.tune_temperature()
            if self.is_fast and self.has_plain_mlp:
                fast.policy_step(self, batch)
            else:
                outputs = batch.sequences.distribution(self.policy).outputs.flatten(0, 1)
                total = self.policy_loss(Gaussian(outputs), batch) + self.cloning_term(outputs, batch)
                self.policy_adam.descend(total, self.policy_rate)
        return loss

    def tune_temperature(self) -> None:
        """Only SAC has one."""

    def deviations(self, distribution: Gaussian) -> Tensor | float:
        """How far the actions in the policy's loss are from their means."""
        return 0.0

    def noise_like(self, actions: Tensor) -> Tensor:
        return self.policy.tensor(self.generator.standard_normal(actions.shape, "float32"))
