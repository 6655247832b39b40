"""The policy's last layer: features -> an action distribution."""

import numpy as np
import torch
from torch import Tensor, nn

from gailkit.envs.actions import ActionLayout, CategoricalActions, ContinuousActions
from gailkit.envs.masks import FORBIDDEN_LOGIT
from gailkit.maths.moments import center_and_scale
from gailkit.policies.distributions import Categorical, Distribution, Gaussian

_LOOSE_BOUNDS = 50
_NOISE_SHARE = 0.5
_LEAST_NOISE = 0.05


class Head(nn.Module):
    """outputs = offset + gain * [linear(features), constants]. Only `linear` and `constants` are learned."""

    offset: Tensor
    gain: Tensor

    def __init__(self, feature_size: int, linear_size: int, constants: Tensor) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_size, linear_size)
        self.constants = nn.Parameter(constants)
        self.register_buffer("offset", torch.zeros(linear_size + len(constants)))
        self.register_buffer("gain", torch.ones(linear_size + len(constants)))
        # A small last layer starts the policy near the middle of its action space, whatever it observes.
        nn.init.orthogonal_(self.linear.weight, gain=0.01)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: Tensor, allowed: Tensor | None = None) -> Distribution:
        """An action that is not `allowed` gets probability 0, so it has no part in any loss or Fisher product."""
        outputs = self.offset + self.scaled(self.linear(features), self.constants)
        if allowed is not None and allowed.shape[-1]:
            outputs = torch.where(allowed, outputs, FORBIDDEN_LOGIT)
        return self.distribution(outputs)

    def scaled(self, linear: Tensor, constants: Tensor) -> Tensor:
        return self.gain * torch.cat([linear, constants.expand(*linear.shape[:-1], -1)], dim=-1)

    def distribution(self, outputs: Tensor) -> Distribution:
        raise NotImplementedError

    def cloning_loss(self, distribution: Distribution, raw_actions: Tensor) -> Tensor:
        """How far each demonstrated action [..., A] is from the distribution: [...]."""
        return -distribution.log_prob(raw_actions)

    def nearest_target(self, distribution: Distribution, raw_actions: Tensor) -> Tensor:
        """Of the raw actions that the environment receives as these, the nearest to the distribution."""
        return raw_actions

    def fit(self, raw_actions: np.ndarray | None) -> None:
        """Adapt to the demonstrated actions [N, A], where there are any."""


class GaussianHead(Head):
    """The network works in units where the action's range is [-1, 1]; `constants` are the log deviations."""

    def __init__(self, feature_size: int, actions: ContinuousActions, log_std: float | None) -> None:
        super().__init__(feature_size, actions.size, torch.full((actions.size,), -1.0 if log_std is None else log_std))
        self.actions, self.noise_is_given = actions, log_std is not None
        self.fit(None)

    def fit(self, raw_actions: np.ndarray | None) -> None:
        """Take the range from the bounds, or from the demos where the bounds are missing or far too wide for them."""
        low, high = self.actions.low.astype(np.float64), self.actions.high.astype(np.float64)
        center, scale = np.clip(0.0, low, high), np.ones_like(low)
        widest = np.full_like(low, 1e6)
        if raw_actions is not None:
            center, deviation = center_and_scale(raw_actions)
            scale, widest = 2 * deviation, 2 * _LOOSE_BOUNDS * deviation
        bounded = (low < high) & (high / 2 - low / 2 <= widest)
        low, high = np.where(bounded, low, center - scale), np.where(bounded, high, center + scale)
        half_range = (high - low) / 2
        self.offset.copy_(torch.from_numpy(np.concatenate([low + half_range, np.log(half_range)])))
        self.gain[: len(low)] = torch.from_numpy(half_range)
        if raw_actions is not None and not self.noise_is_given:
            # The noise follows the size of the expert's actions, or it would swamp an expert whose actions are small.
            size = np.sqrt(np.square((np.clip(raw_actions, low, high) - low) / half_range - 1).mean(axis=0))
            self.constants.data.copy_(torch.from_numpy(np.log(np.maximum(_NOISE_SHARE * size, _LEAST_NOISE))))

    def distribution(self, outputs: Tensor) -> Gaussian:
        return Gaussian(outputs)

    def cloning_loss(self, distribution: Distribution, raw_actions: Tensor) -> Tensor:
        """The squared error of the mean. Likelihood would shrink the noise to nothing on a few memorised pairs."""
        size = self.actions.size
        return ((distribution.outputs[..., :size] - raw_actions) / self.gain[:size]).square().sum(-1)

    def nearest_target(self, distribution: Distribution, raw_actions: Tensor) -> Tensor:
        """Where the expert's action is at a bound, any mean beyond it is clipped to the same action.

        A controller that saturates is then a simple function for the network, which need not learn the clipping.
        """
        mean = distribution.outputs[..., : self.actions.size].detach()
        low, high = mean.new_tensor(self.actions.low), mean.new_tensor(self.actions.high)
        is_beyond = ((raw_actions <= low) & (mean < low)) | ((raw_actions >= high) & (mean > high))
        return torch.where(is_beyond, mean, raw_actions)


class CategoricalHead(Head):
    def __init__(self, feature_size: int, actions: CategoricalActions) -> None:
        super().__init__(feature_size, actions.size * actions.widest, torch.zeros(0))
        self.choices = actions.size
        padding = np.arange(actions.widest) >= actions.counts[:, None]
        self.offset[torch.from_numpy(padding.ravel())] = FORBIDDEN_LOGIT

    def distribution(self, outputs: Tensor) -> Categorical:
        return Categorical(outputs, self.choices)


def make_head(feature_size: int, actions: ActionLayout, log_std: float | None) -> Head:
    if isinstance(actions, ContinuousActions):
        return GaussianHead(feature_size, actions, log_std)
    return CategoricalHead(feature_size, actions)
