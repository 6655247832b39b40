"""Behaviour cloning: the policy's start, and a term in its loss afterwards."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gailkit.demos.selection import DemoSteps
from gailkit.maths.descent import Adam
from gailkit.optimizers.base import AnchoredLoss, ExtraLoss
from gailkit.optimizers.batch import Sequences
from gailkit.policies.policy import Policy
from gailkit.settings.schema import CloningSettings

_MAX_GRAD_NORM = 1.0


class _Draw(NamedTuple):
    columns: np.ndarray
    sequences: Sequences
    noise: Tensor


class Cloning:
    """The demos as W windows of L steps; L is 1 for an MLP.

    A window starts from the state in which the one before it last ended. That state may be a few updates old, but it
    costs nothing, where unrolling whole episodes would cost more than the rest of an update.
    """

    SAVED = ("states", "generator")

    def __init__(
        self, policy: Policy, demos: DemoSteps, settings: CloningSettings, generator: np.random.Generator
    ) -> None:
        self.policy, self.settings, self.generator = policy, settings, generator
        length = min(policy.window, len(demos))
        count = -(-len(demos) // length)
        # The last window wraps round to the first episode's start, so none needs padding.
        self.windows = demos[np.arange(count * length).reshape(count, length).T % len(demos)]
        self.states = torch.zeros(count, policy.state_size, device=policy.device)
        # Only measurements have states beside them. One-hot entries and image features get no noise.
        measured, images = policy.observations.continuous, policy.encoder.size - policy.observations.vector_size
        noisy = np.concatenate([measured, np.zeros(images), measured[: policy.motion.size]])
        self.noise_scale = (settings.noise or 0.0) * noisy

    def pretrain(self) -> dict[str, float]:
        steps = self.settings.steps or 0
        adam = Adam(self.policy, "policy", _MAX_GRAD_NORM)
        for step in range(steps):
            loss = self._loss(self._draw())
            adam.descend(loss, self.settings.learning_rate * min(1.0, 2 * (1 - step / steps)))
        return {"cloning_loss": loss.item()} if steps else {}

    def term(self, progress: float) -> ExtraLoss:
        """The weighted loss on one draw of windows. It stays the same function throughout an update."""
        weight = (self.settings.weight or 0.0) * 0.5 ** (progress / (self.settings.half_life or 1.0))
        if not weight:
            return lambda: 0.0
        draw = self._draw()
        return AnchoredLoss(lambda: self._loss(draw), weight, draw.sequences)

    def _draw(self) -> _Draw:
        (length, count), tensor, windows = self.windows.first.shape, self.policy.tensor, self.windows
        columns = self.generator.choice(count, min(count, max(1, self.settings.batch_size // length)), replace=False)
        noise = self.generator.standard_normal((length, len(columns), len(self.noise_scale)), np.float32)
        observations, first = windows.observations[:, columns].map(tensor), tensor(windows.first[:, columns])
        sequences = Sequences(observations, first, self.states[tensor(columns)][None])
        return _Draw(columns, sequences, tensor(noise * self.noise_scale))

    def _loss(self, draw: _Draw) -> Tensor:
        (columns, sequences, noise), tensor, windows = draw, self.policy.tensor, self.windows
        first, state = sequences.first, sequences.states[0]
        features, trail = self.policy.perceive(sequences.observations, first, state)
        distribution, states = self.policy.decide(features + noise, trail, first, state)
        if torch.is_grad_enabled():  # A line search's trial weights leave no trace.
            self.states[tensor((columns + 1) % len(self.states))] = states[-1].detach()
        chosen = windows.chosen[:, columns]
        losses = self.policy.head.cloning_loss(distribution, tensor(windows.samples[:, columns]))
        return (losses * tensor(chosen)).sum() / max(1, int(chosen.sum()))
