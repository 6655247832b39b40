"""What acts in an environment: a frozen copy of a policy. Nothing here imports torch."""

from typing import Protocol

import numpy as np

from gailkit.envs.observations import Observations

INPUT_CLIP = 10.0
"""Standardised inputs are clipped to this many deviations."""


class Actor(Protocol):
    state_size: int

    def __call__(self, observations: Observations[np.ndarray], state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """observations [B], state [B, S] (zeros at an episode's start) -> outputs [B, K] and the next state."""
