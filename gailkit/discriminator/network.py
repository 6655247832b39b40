"""The discriminator: a transition -> a logit. A high logit means expert, everywhere."""

import torch
from torch import Tensor, nn

from gailkit.discriminator.transitions import Transitions
from gailkit.envs.actions import ActionLayout, ContinuousActions
from gailkit.envs.observations import ObservationLayout
from gailkit.policies.encoders import Encoder, Standardizer
from gailkit.policies.networks import scalar_network


class Discriminator(nn.Module):
    """It has no memory. Where observations lack velocities, their change over the step shows it the motion.

    Inputs are standardised by the expert's transitions, once, so fitting and scoring see the same numbers.
    Without `actions`, it judges observations alone.
    """

    network: nn.Module

    def __init__(self, observations: ObservationLayout, actions: ActionLayout | None, motion: bool, width: int) -> None:
        super().__init__()
        action_size = actions.feature_size if actions else 0
        self.actions_are_measured = isinstance(actions, ContinuousActions)
        self.encoder = Encoder(observations)
        self.actions = Standardizer(action_size)
        self.motion = Standardizer(observations.vector_size) if motion else None
        self.size = self.encoder.size * (2 if motion else 1) + action_size
        self.network = scalar_network(self.size, width)

    def fit(self, expert: Transitions) -> None:
        self.encoder.fit(expert.observations)
        self.actions.fit(expert.actions, self.actions_are_measured)
        if self.motion is not None:
            self.motion.fit(expert.next_observations.vector - expert.observations.vector, self.encoder.continuous)

    def inputs(self, transitions: Transitions) -> Tensor:
        """[N, size]: the space in which the gradient penalty measures slopes."""
        now, following = transitions.observations, transitions.next_observations
        parts = [self.encoder(now), self.actions(transitions.actions)]
        if self.motion is not None:
            parts.append(self.motion(following.vector - now.vector))
            if self.encoder.images:
                parts.append((self.encoder(following) - parts[0])[:, now.vector.shape[1] :])
        return torch.cat(parts, dim=-1)

    def forward(self, transitions: Transitions) -> Tensor:
        return self.network(self.inputs(transitions))


class ShapedDiscriminator(Discriminator):
    """AIRL's  f(s, a, s') = g(s, a) + gamma h(s') - h(s):  a reward g, and a potential h that changes no optimum."""

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, motion: bool, width: int, gamma: float
    ) -> None:
        super().__init__(observations, actions, motion, width)
        self.network = _Shaping(self.network, self.encoder.size, width, gamma)

    def inputs(self, transitions: Transitions) -> Tensor:
        return torch.cat([super().inputs(transitions), self.encoder(transitions.next_observations)], dim=-1)


class _Shaping(nn.Module):
    """Its inputs are the reward's, which begin with s, and then s'."""

    def __init__(self, reward: nn.Module, state_size: int, width: int, gamma: float) -> None:
        super().__init__()
        self.reward, self.potential = reward, scalar_network(state_size, width)
        self.state_size, self.gamma = state_size, gamma

    def forward(self, inputs: Tensor) -> Tensor:
        size = self.state_size
        shaping = self.gamma * self.potential(inputs[:, -size:]) - self.potential(inputs[:, :size])
        return self.reward(inputs[:, :-size]) + shaping
