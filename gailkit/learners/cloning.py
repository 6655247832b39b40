"""Behaviour cloning: it pretrains the policy, and afterwards stays as a term in the policy's loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor, nn

from gailkit.config.schema import CloningSettings
from gailkit.data.expert_data import MEASURED_STEPS
from gailkit.data.tracking import tracked_entries
from gailkit.data.trajectories import Trajectories
from gailkit.data.votes import votes
from gailkit.envs.actions import ActionLayout, ContinuousActions
from gailkit.learners.optimizers.base import CloningTerm, ExtraLoss
from gailkit.maths.descent import Adam
from gailkit.models.cores.gated import GatedCore
from gailkit.models.heads import FlowHead, Head, LinearHead
from gailkit.models.policy import Policy
from gailkit.models.sequences import Sequences, features_along, states_along

MAX_GRAD_NORM = 1.0
# This rounds off the lasso's corner at zero, which TRPO's quadratic model could not follow.
_ROUNDING = 0.01
_LEAST_VARIANCE = 0.01
_LEAST_MOTION_NOISE = 0.2
_ANGLE_NOISE = 1.0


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
        self.rows = np.arange(count * length).reshape(count, length).T % len(demos)
        self.steps, self.chunks = demos.flat(), chunk_rows(demos, policy.head.horizon)
        self.votes = self._votes(self.steps)
        self.states = torch.zeros(count, policy.state_size, device=policy.device)
        if policy.state_size and not policy.core.state_size:  # The state is then the last observation and a 1.
            self.states[1:] = nn.functional.pad(policy.tensor(self.steps.observations.vector[:-1]), (0, 1), value=1.0)
        # Noise goes on continuous inputs only, and not on one-hot entries or image features.
        measured, images = policy.observations.continuous, policy.encoder.size - policy.observations.vector_size
        noisy = np.concatenate([measured, np.zeros(images), measured[: policy.motion.size]])
        self.noise_scale = noisy * _noise_levels(policy, settings.noise)
        self.continuous_inputs = policy.tensor(noisy)
        self.penalty_scale = constant_action_loss(policy.head, policy.actions, demos.raw_actions[demos.valid])
        policy.head.constant_loss = self.penalty_scale
        if self.votes is not None and (moving := self.steps.valid & (self.votes > 0.5)).any():
            # Plans part where actions spread by a share of this. Pauses would inflate it, and two routes would merge.
            policy.head.constant_loss = constant_action_loss(
                policy.head, policy.actions, self.steps.raw_actions[moving]
            )
        policy.head.forgives_clipping = settings.fit != "broad"

    def adopt_states(self) -> None:
        """Start each window from the state that the policy reaches there. `pretrain` has the same effect.

        A policy from another run already relies on its memory, and would be corrected wrongly from a blank one.
        """
        if self.policy.core.state_size:
            self.states.copy_(self.policy.tensor(states_along(self.policy, self.demos)[self.rows[0], 0]))

    def pretrain(self, is_trained: bool = False) -> dict[str, float]:
        """Fit the policy to the demos."""
        steps = self.settings.steps
        scales = [annealed(step, steps) for step in range(steps)]
        # A plain head's fit is brief. Adam must soon forget its first, large gradients, or they shorten every step.
        adam = Adam(self.policy, "policy", MAX_GRAD_NORM, beta2=0.999 if self.policy.has_deep_head else 0.99)
        return self.descend(adam, scales, is_trained) if steps else {}

    def descend(self, adam: Adam, scales: Sequence[float], is_trained: bool) -> dict[str, float]:
        """A gradient step for each factor on the step size. A policy that `is_trained` goes on from how it acts."""
        whitening = self._whitening() if self.settings.fit == "whitened" and self.policy.has_layers else None
        if whitening is not None and is_trained:
            self._fold_in(torch.linalg.pinv(whitening, rtol=1e-3, hermitian=True))
        self.policy.train()
        try:
            for scale in scales:
                loss = self._loss(self._draw(), whitening)
                adam.descend(loss, self.settings.learning_rate * scale)
        finally:
            self.policy.eval()
            if whitening is not None:
                self._fold_in(whitening)
        return {"cloning_loss": loss.item()}

    def _fold_in(self, matrix: Tensor) -> None:
        """W (M x) = (W M) x, so the policy needs no layer for M."""
        weight = self.policy.input_layer.weight.data
        weight.copy_(weight @ matrix)

    @torch.no_grad()
    def losses_along(self, demos: Trajectories) -> np.ndarray:
        """[N] the head's loss at each step of other demonstrations [N, 1], without noise or penalties.

        A head whose loss is random gets the same draws each time, so that two checkpoints can be compared.
        """
        steps, ahead = demos.flat(), chunk_rows(demos, self.policy.head.horizon)
        say = self._votes(steps)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            losses = [self._losses(each, steps, ahead[rows], say) for rows, each in features_along(self.policy, demos)]
        return torch.cat(losses).cpu().numpy()

    def term(self, progress: float) -> ExtraLoss:
        """The weighted loss on one draw of windows. It stays the same function throughout an update."""
        weight = cloning_weight(self.settings, progress)
        if not weight:
            return lambda: 0.0
        draw = self._draw()
        return CloningTerm(lambda: self._loss(draw), weight, draw.sequences)

    def _draw(self) -> _Draw:
        (length, count), tensor = self.rows.shape, self.policy.tensor
        columns = self.generator.choice(count, min(count, max(1, self.settings.batch_size // length)), replace=False)
        noise = self.generator.standard_normal((length, len(columns), len(self.noise_scale)), np.float32)
        rows = self.rows[:, columns]
        observations, first = self.steps.observations[rows].map(tensor), tensor(self.steps.first[rows])
        sequences = Sequences(observations, first, self.states[tensor(columns)][None])
        return _Draw(columns, sequences, tensor(noise * self.noise_scale))

    def _loss(self, draw: _Draw, whitening: Tensor | None = None) -> Tensor:
        columns, sequences, noise = draw
        tensor, steps = self.policy.tensor, self.steps
        first, state = sequences.first, sequences.states[0]
        features, motion_states = self.policy.encode(sequences.observations, first, state)
        features = features + noise if whitening is None else (features + noise) @ whitening
        hidden, core_states = self.policy.from_features(features, first, state)
        if torch.is_grad_enabled():  # The trial weights of a line search must not change the stored states.
            ends = torch.cat([core_states[-1], motion_states[-1]], dim=-1)
            self.states[tensor((columns + 1) % len(self.states))] = ends.detach()
        rows = self.rows[:, columns]
        losses = self._losses(hidden, steps, self.chunks[rows], self.votes)
        valid = steps.valid[rows]
        return (losses * tensor(valid)).sum() / max(1, int(valid.sum())) + self._penalty() + self._memory_penalty()

    def _votes(self, steps: Trajectories) -> np.ndarray | None:
        return votes(steps) if self.policy.head.modes > 1 else None

    def _losses(self, features: Tensor, steps: Trajectories, ahead: np.ndarray, say: np.ndarray | None) -> Tensor:
        """`ahead` [..., H] are the rows of the chunk that goes with each row of features."""
        tensor = self.policy.tensor
        chunks, allowed = tensor(steps.raw_actions[ahead]), tensor(steps.observations.allowed[ahead])
        if say is not None and isinstance(head := self.policy.head, LinearHead):
            return head.chunk_loss(features, chunks, allowed, tensor(say[ahead[..., 0]]))
        return self.policy.head.chunk_loss(features, chunks, allowed)

    @torch.no_grad()
    def _whitening(self) -> Tensor:
        """The symmetric matrix M [F, F] that gives each direction of the demonstrated inputs about the same variance.

        Gradient descent learns last from the directions that vary least. A cue that is seen once in an episode, and
        differs from its opposite in one entry, is such a direction. One that never varies is dropped.
        """
        policy, demos = self.policy, self.demos[: 2 * MEASURED_STEPS]
        blank = torch.zeros(1, policy.state_size, device=policy.device)
        features = policy.encode(demos.observations.map(policy.tensor), policy.tensor(demos.first), blank)[0][:, 0]
        variances, directions = torch.linalg.eigh(features.T @ features / len(features))
        gains = variances.clamp(min=0).sqrt() / (variances + _LEAST_VARIANCE)
        return directions * gains @ directions.T

    def _penalty(self) -> Tensor | float:
        """sparsity x sum over inputs i of |W[:, i]|  +  weight_decay x the sum of squared weights.

        The first is the group lasso. It switches off whole inputs, and leaves those that the expert acts on.
        Their weights suit the built-in layers, so those of the user's own network or head are left alone.
        """
        settings, policy = self.settings, self.policy
        if not (settings.sparsity or settings.weight_decay) or not policy.has_layers:
            return 0.0
        by_input = policy.input_layer.weight.square().sum(0)
        layers: list[Any] = [policy.hidden_layer, *policy.deeper_layers]
        layers += [policy.head.linear] if isinstance(policy.head, LinearHead) else []
        squares = sum((layer.weight.square().sum() for layer in layers), by_input.sum())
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


def _noise_levels(policy: Policy, noise: float) -> np.ndarray:
    """[input_size] the deviation of the noise on each standardised input.

    A deep head would learn to go on as it was going, whatever it sees, so its motion is blurred. So is an angle, whose
    cosine and sine say the same without a jump.
    """
    levels = np.full(policy.input_size, noise)
    if policy.has_deep_head:
        levels[policy.encoder.size :] = max(noise, _LEAST_MOTION_NOISE)
        levels[np.flatnonzero(policy.settings.periods)] = _ANGLE_NOISE
    return levels


def annealed(step: int, steps: int) -> float:
    """The factor on the learning rate, which falls to 0 over the second half of the steps."""
    return min(1.0, 2 * (1 - step / steps))


def fit_head(policy: Policy, demos: Trajectories) -> None:
    """Scale the head to the demonstrations [N, 1], once the policy's inputs have been."""
    steps, head = demos.flat(), policy.head
    head.fit(steps.raw_actions[steps.valid] if steps.has_actions else None)
    if isinstance(head, FlowHead) and steps.has_actions:
        chunks = steps.raw_actions[chunk_rows(demos, head.horizon)[steps.valid]]
        vectors = steps.observations.vector[steps.valid]
        head.fit_chunks(chunks, vectors, tracked_entries(steps), policy.encoder.standardizer)


def chunk_rows(demos: Trajectories, chunk: int) -> np.ndarray:
    """[N, H] for each step of the demos [N, 1], the rows of the chunk that begins there. An episode's last repeats."""
    rows = np.arange(len(demos))
    lasts = np.flatnonzero(np.append(demos.first[1:, 0], True))
    return np.minimum(rows[:, None] + np.arange(chunk), lasts[np.searchsorted(lasts, rows), None])


def cloning_weight(settings: CloningSettings, progress: float) -> float:
    """The weight of the cloning term, which halves at regular intervals."""
    return float(settings.weight * 0.5 ** (progress / settings.half_life))


def constant_action_loss(head: Head, actions: ActionLayout, raw_actions: np.ndarray) -> float:
    """The least loss of a policy that ignores its observation. The penalties are measured in this unit."""
    features = actions.features(raw_actions)
    if isinstance(actions, ContinuousActions):
        return float((features.var(axis=0) / head.gain[: actions.size].cpu().numpy() ** 2).sum())
    return float(entr(features.mean(axis=0)).sum())
