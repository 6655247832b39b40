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
    """

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, expert: Transitions, width: int) -> None:
        super().__init__()
        self.encoder = Encoder(observations)
        self.encoder.fit(expert.observations)
        self.actions = Standardizer(expert.actions.shape[1])
        self.actions.fit(expert.actions, isinstance(actions, ContinuousActions))
        size = self.encoder.size + expert.actions.shape[1]
        following = expert.next_observations
        self.motion = Standardizer(observations.vector_size) if following.vector.size + following.pixels.size else None
        if self.motion is not None:
            self.motion.fit(following.vector - expert.observations.vector, observations.continuous)
            size += self.encoder.size
        self.network = scalar_network(size, width)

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
