"""Translating gailkit's spaces into the narrower set that Stable-Baselines3 trains on."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

# Stable-Baselines3 insists on finite bounds, and its CNN on this many pixels a side.
_STAND_IN_BOUND = 1e6
_SMALLEST_IMAGE_SIDE = 36


class Translation:
    """Observations become flat vectors, images apart. Actions become flat, count from 0, and lie in [-1, 1]."""

    def __init__(self, env: gym.Env) -> None:
        self._observations, self._actions = env.observation_space, env.action_space
        shape = self._observations.shape or ()
        self.is_image = is_image_space(self._observations) and sorted(shape)[1] >= _SMALLEST_IMAGE_SIDE
        flat = spaces.Box(-np.inf, np.inf, (spaces.flatdim(self._observations),))
        self.observation_space = self._observations if self.is_image else flat
        self.action_space = _plain_action_space(self._actions)

    def wrap(self, env: gym.Env) -> gym.Env:
        env = gym.wrappers.TransformObservation(env, self.observation, self.observation_space)
        return gym.wrappers.TransformAction(env, self.action, self.action_space)

    def observation(self, raw: Any) -> Any:
        return raw if self.is_image else np.asarray(spaces.flatten(self._observations, raw), dtype=np.float32)

    def action(self, chosen: Any) -> Any:
        space = self._actions
        if isinstance(space, spaces.Discrete):
            return int(chosen) + int(space.start)
        values = np.reshape(chosen, space.shape or ())
        if isinstance(space, spaces.MultiDiscrete):
            values = values + space.start
        elif isinstance(space, spaces.Box):
            if space.is_bounded():
                values = space.low + (values + 1) / 2 * (space.high - space.low)
            values = np.clip(values if space.dtype.kind == "f" else np.round(values), space.low, space.high)
        return np.asarray(values, dtype=space.dtype)


def _plain_action_space(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.Box):
        bound = 1.0 if space.is_bounded() else _STAND_IN_BOUND
        return spaces.Box(-bound, bound, (spaces.flatdim(space),))
    return spaces.MultiBinary(spaces.flatdim(space))
