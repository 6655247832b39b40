"""A flow head that draws several chunks, and plays the one that its critic values most.

The critic looks one chunk ahead. A model predicts the features f' that a chunk leads to, and the reward R on the way:

    Q(f, chunk) = R(f, chunk) + V(f'(f, chunk))

A critic that learns Q directly gets one noisy number from each chunk, most of which the state explains. The model gets
every feature, and what it learns stays true when the discriminator changes its mind.
"""

import math

import torch
from torch import Tensor, nn

from gailkit.config.schema import PolicySettings
from gailkit.envs.actions import ContinuousActions
from gailkit.models.heads.flow import FlowHead, GatedBlock

_VARIANTS = 8


class ChunkCritic(nn.Module):
    """Untrained, it values every chunk at 0."""

    spread: Tensor
    """[F] how much each feature usually changes over a chunk."""
    share: Tensor
    """The share of the chunks that it chooses. The clone's own draw is played for the others."""

    def __init__(self, feature_size: int, chunk_size: int, width: int) -> None:
        super().__init__()
        self.model = _network(feature_size + chunk_size, feature_size + 1, width, depth=3)
        self.value = _network(feature_size, 1, width, depth=2)
        self.register_buffer("spread", torch.ones(feature_size))
        self.register_buffer("share", torch.ones(()))

    @property
    def is_trained(self) -> bool:
        return any(each.any() for each in self.value[-1].parameters())

    def outcome(self, features: Tensor, chunks: Tensor) -> tuple[Tensor, Tensor]:
        """features [..., F] and chunks [..., size] -> R [...], and the features' change [..., F] in `spread`s."""
        outputs = self.model(torch.cat([features, chunks], dim=-1))
        return outputs[..., 0], outputs[..., 1:]

    def forward(self, features: Tensor, chunks: Tensor) -> Tensor:
        """Q [...]."""
        rewards, changes = self.outcome(features, chunks)
        return rewards + self.value(features + changes * self.spread)[..., 0]


class GuidedFlowHead(FlowHead):
    """Each drawn chunk is also tried with small shifts and tilts, which reach what the demos never quite did.

    The first candidate is the clone's own and wins a tie, so with an untrained critic this is the clone.
    """

    ramp: Tensor

    def __init__(self, feature_size: int, actions: ContinuousActions, settings: PolicySettings) -> None:
        super().__init__(feature_size, actions, settings)
        self.count, self.shift = settings.candidates, settings.candidate_shift
        self.noise_size = self.count * (self.draw_size + (_VARIANTS - 1) * 2 * actions.size) + 1
        self.critic = ChunkCritic(feature_size, self.size, settings.width // 2 or 1).requires_grad_(False)
        self.register_buffer("ramp", torch.linspace(-0.5, 0.5, self.chunk)[:, None], persistent=False)

    def choose(self, features: Tensor, noise: Tensor) -> Tensor:
        rows, drawn = features.reshape(-1, features.shape[-1]), self.count * self.draw_size
        noise = noise.reshape(-1, self.noise_size)
        chunks = self.candidates(rows, noise[:, :drawn].reshape(-1, self.count, self.draw_size))
        shifts, tilts = noise[:, drawn:-1].reshape(-1, self.count, _VARIANTS - 1, 2, self.actions.size).chunk(2, dim=3)
        edits = nn.functional.pad(self.shift * (shifts + tilts * self.ramp).flatten(3), (0, 0, 1, 0))
        options = (chunks[:, :, None] + edits).flatten(1, 2)
        best = self.critic(rows[:, None].expand(-1, options.shape[1], -1), options).argmax(dim=1)
        # The last noise, made uniform, says whether the critic chooses. Option 0 is the clone's own draw.
        uniform = (1 + torch.erf(noise[:, -1] / math.sqrt(2))) / 2
        best = best * (uniform <= self.critic.share)
        return options.gather(1, best[:, None, None].expand(-1, 1, self.size)).reshape(*features.shape[:-1], self.size)


def _network(inputs: int, outputs: int, width: int, depth: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, width), *(GatedBlock(width) for _ in range(depth)), last)
