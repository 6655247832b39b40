"""Behaviour cloning: it pretrains the policy, and afterwards stays as a term in the policy's loss."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from gailkit.data.trajectories import Trajectories
from gailkit.envs.actions import ContinuousActions
from gailkit.maths.descent import Adam
from gailkit.optimizers.base import CloningTerm, ExtraLoss
from gailkit.policies.cores.gated import GatedCore
from gailkit.policies.policy import Policy
from gailkit.policies.sequences import Sequences, states_along
from gailkit.settings.schema import CloningSettings

_MAX_GRAD_NORM = 1.0
# This rounds off the lasso's corner at zero, which TRPO's quadratic model could not follow.
_ROUNDING = 0.01
_LEAST_VARIANCE = 0.01


class _Draw(NamedTuple):
    columns: np.ndarray
    sequences: Sequences
    noise: Tensor


class Cloning:
    """The demos as W windows of L steps; L is 1 for an MLP.

    A window starts from the recurrent state that the previous window reached when it was last drawn. That state may be
    a few updates old, but unrolling whole episodes would cost more than the rest of an update.
    """

    SAVED = ("states", "generator")

    def __init__(
        self, policy: Policy, demos: Trajectories, settings: CloningSettings, generator: np.random.Generator
    ) -> None:
        self.policy, self.demos, self.settings, self.generator = policy, demos, settings, generator
        length = min(policy.window, len(demos))
        count = -(-len(demos) // length)
        # The last window wraps round to the first episode's start, so none needs padding.
        self.windows = demos[np.arange(count * length).reshape(count, length).T % len(demos), 0]
        self.states = torch.zeros(count, policy.state_size, device=policy.device)
        # Noise goes on continuous inputs only, and not on one-hot entries or image features.
        measured, images = policy.observations.continuous, policy.encoder.size - policy.observations.vector_size
        noisy = np.concatenate([measured, np.zeros(images), measured[: policy.motion.size]])
        self.noise_scale = settings.noise * noisy
        self.continuous_inputs = policy.tensor(noisy)
        self.penalty_scale = _constant_action_loss(policy, demos)

    def adopt_states(self) -> None:
        """Start each window from the state that the policy reaches there. `pretrain` has the same effect.

        A policy from another run already relies on its memory, and would be corrected wrongly from a blank one.
        """
        if self.policy.state_size:
            starts = np.arange(len(self.states)) * len(self.windows)
            self.states.copy_(self.policy.tensor(states_along(self.policy, self.demos)[starts, 0]))

    def pretrain(self) -> dict[str, float]:
        """Fit the policy to the demos. The step size falls to 0 over the second half."""
        steps = self.settings.steps
        adam = Adam(self.policy, "policy", _MAX_GRAD_NORM)
        whitening = self._whitening() if self.settings.fit == "whitened" and steps else None
        for step in range(steps):
            loss = self._loss(self._draw(), whitening)
            adam.descend(loss, self.settings.learning_rate * min(1.0, 2 * (1 - step / steps)))
        if whitening is not None:  # W (M x) = (W M) x, so the policy needs no layer for M.
            self.policy.input_layer.weight.data.copy_(self.policy.input_layer.weight.data @ whitening)
        return {"cloning_loss": loss.item()} if steps else {}

    def term(self, progress: float) -> ExtraLoss:
        """The weighted loss on one draw of windows. It stays the same function throughout an update."""
        weight = cloning_weight(self.settings, progress)
        if not weight:
            return lambda: 0.0
        draw = self._draw()
        return CloningTerm(lambda: self._loss(draw), weight, draw.sequences)

    def _draw(self) -> _Draw:
        (length, count), tensor, windows = self.windows.first.shape, self.policy.tensor, self.windows
        columns = self.generator.choice(count, min(count, max(1, self.settings.batch_size // length)), replace=False)
        noise = self.generator.standard_normal((length, len(columns), len(self.noise_scale)), np.float32)
        observations, first = windows.observations[:, columns].map(tensor), tensor(windows.first[:, columns])
        sequences = Sequences(observations, first, self.states[tensor(columns)][None])
        return _Draw(columns, sequences, tensor(noise * self.noise_scale))

    def _loss(self, draw: _Draw, whitening: Tensor | None = None) -> Tensor:
        (columns, sequences, noise), tensor, windows = draw, self.policy.tensor, self.windows
        first, state = sequences.first, sequences.states[0]
        features, motion_states = self.policy.encode(sequences.observations, first, state)
        allowed = sequences.observations.allowed
        features = features + noise if whitening is None else (features + noise) @ whitening
        distribution, core_states = self.policy.from_features(features, first, state, allowed)
        if torch.is_grad_enabled():  # The trial weights of a line search must not change the stored states.
            ends = torch.cat([core_states[-1], motion_states[-1]], dim=-1)
            self.states[tensor((columns + 1) % len(self.states))] = ends.detach()
        valid, targets, head = windows.valid[:, columns], tensor(windows.raw_actions[:, columns]), self.policy.head
        if self.settings.fit != "broad":
            targets = head.nearest_target(distribution, targets)
        losses = head.cloning_loss(distribution, targets)
        return (losses * tensor(valid)).sum() / max(1, int(valid.sum())) + self._penalty() + self._memory_penalty()

    @torch.no_grad()
    def _whitening(self) -> Tensor:
        """The symmetric matrix M [F, F] that gives each direction of the demonstrated inputs about the same variance.

        Gradient descent learns last from the directions that vary least. A cue that is seen once in an episode, and
        differs from its opposite in one entry, is such a direction. One that never varies is dropped.
        """
        policy, demos = self.policy, self.demos
        blank = torch.zeros(1, policy.state_size, device=policy.device)
        features = policy.encode(demos.observations.map(policy.tensor), policy.tensor(demos.first), blank)[0][:, 0]
        variances, directions = torch.linalg.eigh(features.T @ features / len(features))
        gains = variances.clamp(min=0).sqrt() / (variances + _LEAST_VARIANCE)
        return directions * gains @ directions.T

    def _penalty(self) -> Tensor | float:
        """sparsity x sum over inputs i of |W[:, i]|  +  weight_decay x the sum of squared weights.

        The first is the group lasso. It switches off whole inputs, and leaves those that the expert acts on.
        """
        settings, policy = self.settings, self.policy
        if not (settings.sparsity or settings.weight_decay):
            return 0.0
        by_input = policy.input_layer.weight.square().sum(0)
        squares = by_input.sum() + policy.hidden_layer.weight.square().sum() + policy.head.linear.weight.square().sum()
        lasso = (by_input + _ROUNDING**2).sqrt() @ self.continuous_inputs
        return self.penalty_scale * (settings.sparsity * lasso + settings.weight_decay * squares)

    def _memory_penalty(self) -> Tensor | float:
        """memory_decay x the sum of squared recurrent weights.

        Without those weights, a unit can still keep a cue behind its gate. With them, a core can also count steps, and
        so learn each demonstration by heart.
        """
        core = self.policy.core
        if not (self.settings.memory_decay and isinstance(core, GatedCore)):
            return 0.0
        return self.penalty_scale * self.settings.memory_decay * core.weight_hh.square().sum()


def cloning_weight(settings: CloningSettings, progress: float) -> float:
    """The weight of the cloning term, which halves at regular intervals."""
    return float(settings.weight * 0.5 ** (progress / settings.half_life))


def _constant_action_loss(policy: Policy, demos: Trajectories) -> float:
    """The least loss of a policy that ignores its observation. The penalties are measured in this unit."""
    features = policy.actions.features(demos.raw_actions[demos.valid])
    if isinstance(policy.actions, ContinuousActions):
        return float((features.var(axis=0) / policy.head.gain[: policy.actions.size].cpu().numpy() ** 2).sum())
    return float(entr(features.mean(axis=0)).sum())
