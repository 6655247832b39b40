"""A trained policy for use outside training."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gailkit.envs.nested import leaf_at
from gailkit.envs.spaces import describe, leaf_spaces
from gailkit.errors import GailkitError
from gailkit.policies.policy import Policy


class Predictor:
    """Takes raw observations and returns the environment's actions, with Stable-Baselines3's `predict`."""

    def __init__(self, policy: Policy) -> None:
        self._actor, self._observations, self._actions = policy.actor(), policy.observations, policy.actions
        self.observation_space, self.action_space = policy.observations.space, policy.actions.space
        self._leaves = dict(leaf_spaces(self.observation_space))
        self._generator = np.random.default_rng()

    def seed(self, seed: int | None = None) -> None:
        """Make sampled actions repeatable."""
        self._generator = np.random.default_rng(seed)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """The action for one observation or a batch, and the state to pass to the next call (None for an MLP).

        Memory is cleared when `state` is None, and in the rows where `episode_start` is true.
        """
        batch, single = self._as_batch(observation)
        encoded = self._observations.encode(batch)
        memory = np.zeros((len(encoded), self._actor.state_size), np.float32)
        if state is not None and memory.size:
            if np.size(state) != memory.size or not np.isfinite(state).all():
                raise GailkitError(
                    f"predict got a state of {np.size(state)} values where {len(encoded)} observations need "
                    f"{memory.size} finite ones. Pass the state that the last call returned, or None."
                )
            memory[:] = np.reshape(state, memory.shape)
            starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
            if len(starts) not in (1, len(memory)):
                raise GailkitError(
                    f"predict got {len(starts)} episode starts for {len(memory)} observations. Give one for each."
                )
            memory[np.broadcast_to(starts, len(memory))] = 0
        outputs, memory = self._actor(encoded, memory)
        noise = None if deterministic else self._actions.noise(self._generator, len(outputs))
        actions = self._actions.to_env(self._actions.choose(outputs, noise))
        return actions[0] if single else actions, (memory,) if memory.size else None

    def _as_batch(self, observation: Any) -> tuple[Any, bool]:
        """The observation with a leading axis on each of its arrays, and whether that axis had to be added."""
        expected = f"The policy takes {describe(self.observation_space)}, alone or in a batch."
        batch: dict[str, Any] = {}
        leading = set()
        for path, space in self._leaves.items():
            try:
                array = np.asarray(leaf_at(observation, path))
            except (KeyError, IndexError, TypeError, ValueError) as error:
                raise GailkitError(f"predict cannot read '{'/'.join(path)}' of the observation. {expected}") from error
            _check_values(array, space, expected)
            shape = space.shape or ()
            # Stable-Baselines3 moves an image's channels to the front before a policy sees it.
            if len(shape) == 3 and array.shape[-3:] != shape and array.shape[-3:] == (shape[2], *shape[:2]):
                array = np.moveaxis(array, -3, -1)
            if shape not in (array.shape, array.shape[1:]):
                raise GailkitError(f"predict got an observation of shape {array.shape}. {expected}")
            leading.add(array.shape[: array.ndim - len(shape)])
            parent, keys = batch, ("root", *path)
            for key in keys[:-1]:
                parent = parent.setdefault(key, {})
            parent[keys[-1]] = array.reshape(-1, *shape)
        if len(leading) > 1:
            raise GailkitError(f"The observation's parts have different batch sizes. {expected}")
        return batch["root"], leading == {()}


def _check_values(array: np.ndarray, space: spaces.Space, expected: str) -> None:
    if array.dtype.kind not in "biuf" or not array.size:
        raise GailkitError(
            f"predict got an observation that is empty or holds something other than numbers. {expected}"
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise GailkitError("predict got an observation that holds NaN or infinity. Check where it comes from.")
    if array.dtype.kind == "f" and np.dtype(space.dtype).kind != "f" and (array % 1).any():
        raise GailkitError(f"predict got fractions where the observation holds whole numbers. {expected}")
