"""Translating between a policy's raw actions and the actions that an environment takes.

A raw action is [..., A]: unclipped float32 values for a Box, or int64 indices from 0 for any discrete space.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError
from gailkit.envs.masks import MaskLayout, find_mask
from gailkit.envs.observations import checked_origin
from gailkit.envs.vector_parts import category_ranges, one_hot


class ContinuousActions:
    """A Box."""

    def __init__(self, space: spaces.Box, origin: Sequence[float] = ()) -> None:
        """Raw actions count from `origin`, where there is one: see `policy.action_origin`."""
        self.space = space
        self.origin = checked_origin(origin, space.low.size, "policy.action_origin")
        self.low, self.high = space.low.ravel(), space.high.ravel()
        if self.origin is not None:
            self.low, self.high = self.low - self.origin, self.high - self.origin
        self.size = self.feature_size = self.low.size

    def to_env(self, raw_actions: np.ndarray) -> np.ndarray:
        """[N, A] -> [N, *space.shape], within the bounds."""
        if self.origin is None:
            actions = self._bounded(raw_actions)
        else:
            actions = np.clip(raw_actions + self.origin, self.space.low.ravel(), self.space.high.ravel())
        return actions.astype(self.space.dtype).reshape(len(raw_actions), *self.space.shape)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        rows = actions.reshape(len(actions), self.size)
        return (rows if self.origin is None else rows - self.origin).astype(np.float32)

    def features(self, raw_actions: np.ndarray) -> np.ndarray:
        """What a discriminator sees. It is clipped, or values out of bounds would tell the policy from the expert."""
        return self._bounded(raw_actions).astype(np.float32)

    def _bounded(self, raw_actions: np.ndarray) -> np.ndarray:
        if self.low.dtype.kind != "f":
            raw_actions = np.rint(raw_actions)
        return np.minimum(np.maximum(raw_actions, self.low), self.high)


class CategoricalActions:
    """Discrete, MultiDiscrete or MultiBinary: A independent choices.

    The policy's outputs are logits [..., A x widest], in which a choice with fewer values is padded.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.starts, self.counts = category_ranges(space)
        self.size, self.widest, self.feature_size = len(self.counts), int(self.counts.max()), int(self.counts.sum())
        self.exists = (np.arange(self.widest) < self.counts[:, None]).ravel()
        """[A x widest] which logits are no padding."""

    def best(self, scores: np.ndarray) -> np.ndarray:
        """[N, A x widest] -> the raw actions [N, A] with the highest scores. Of masks, the first that they allow."""
        return scores.reshape(len(scores), self.size, self.widest).argmax(axis=-1)

    def random(self, generator: np.random.Generator, allowed: np.ndarray) -> np.ndarray:
        """Raw actions [N, A], evenly among those that the masks [N, A x widest] allow."""
        return self.best(np.where(allowed, generator.gumbel(size=allowed.shape), -np.inf))

    def to_env(self, raw_actions: np.ndarray) -> np.ndarray:
        shape: Any = self.space.shape
        return (raw_actions + self.starts).astype(self.space.dtype).reshape(len(raw_actions), *shape)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(len(actions), self.size).astype(np.int64) - self.starts

    def features(self, raw_actions: np.ndarray) -> np.ndarray:
        return one_hot(raw_actions, self.counts)


ActionLayout: TypeAlias = ContinuousActions | CategoricalActions


def action_layout(space: spaces.Space, origin: Sequence[float] = ()) -> ActionLayout:
    return ContinuousActions(space, origin) if isinstance(space, spaces.Box) else CategoricalActions(space)


def mask_layout(space: spaces.Space) -> MaskLayout | None:
    """None for continuous actions, which have no masks."""
    return None if isinstance(space, spaces.Box) else MaskLayout(category_ranges(space)[1])


def usable_mask(env: gym.Env, info: Any) -> np.ndarray | None:
    """The flags of the environment's mask. None also where it does not fit the actions, of which training warns."""
    if (mask := find_mask(env, info)) is not None and (layout := mask_layout(env.action_space)):
        with suppress(GailkitError):
            return layout.flags(mask)
    return None


def random_action(env: gym.Env, info: Any) -> Any:
    """A draw from the action space's own generator. It keeps to the environment's mask, if there is one."""
    space = env.action_space
    if (flags := usable_mask(env, info)) is None:
        return space.sample()
    actions = CategoricalActions(space)
    action = actions.to_env(actions.random(space.np_random, MaskLayout(actions.counts).encode(flags[None])))[0]
    return int(action) if isinstance(space, spaces.Discrete) else action
