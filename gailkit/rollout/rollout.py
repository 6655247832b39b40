"""What a policy did in one iteration."""

from dataclasses import dataclass

import numpy as np

from gailkit.envs.observations import Observations, concatenate_fields


@dataclass(frozen=True)
class Rollout:
    """T steps of B environments, time-major. It holds no values and no learned rewards."""

    observations: Observations[np.ndarray]
    samples: np.ndarray
    """[T, B, A] unclipped, as probability ratios need them."""
    next_observations: Observations[np.ndarray]
    """What each step truly led to. At an episode's end it is the final observation, never the reset's."""
    first: np.ndarray
    """[T, B] the steps that begin an episode."""
    terminated: np.ndarray
    truncated: np.ndarray
    states: np.ndarray
    """[T + 1, B, S] the policy's state before each step and after the last. Where `first` is set, it is still the
    state in which the episode before ended."""
    env_rewards: np.ndarray
    """[T, B] the environment's own. Imitation only logs them."""
    episode_returns: np.ndarray
    """[T, B] the sum of `env_rewards` where a whole episode ended, else NaN."""
    episode_lengths: np.ndarray
    """[T, B] likewise."""

    @staticmethod
    def side_by_side(parts: list["Rollout"]) -> "Rollout":
        return concatenate_fields(parts, axis=1)

    @property
    def states_before(self) -> np.ndarray:
        """[T, B, S] the state that each step began from: zeros where `first` is set."""
        return self.states[:-1] * ~self.first[..., None]

    def episode_metrics(self) -> dict[str, float]:
        ended = ~np.isnan(self.episode_lengths)
        if not ended.any():
            return {}
        return {
            "env_return": float(self.episode_returns[ended].mean()),
            "episode_length": float(self.episode_lengths[ended].mean()),
        }
