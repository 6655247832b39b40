"""Transitions as the discriminator reads them, and a replay of the policy's recent ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gailkit.envs.observations import Observations


@dataclass(frozen=True)
class Transitions:
    """N transitions, as arrays or tensors. The expert's and the policy's take exactly the same form."""

    observations: Observations
    actions: Any
    """[N, F] as the environment received them: clipped, or one-hot."""
    next_observations: Observations
    """With no entries where the discriminator does not look at them."""
    states: Any
    """[N, S] the policy's state before the step. Only AIRL needs it, for the action's likelihood."""

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> "Transitions":
        return self.map(lambda array: array[rows])

    def arrays(self) -> list[Any]:
        now, following = self.observations, self.next_observations
        return [now.vector, now.pixels, self.actions, following.vector, following.pixels, self.states]

    def map(self, function: Callable[[Any], Any]) -> "Transitions":
        now, following = self.observations.map(function), self.next_observations.map(function)
        return Transitions(now, function(self.actions), following, function(self.states))


class Replay:
    """A ring of the latest transitions. Old ones keep the discriminator from forgetting what it has rejected."""

    SAVED = ("added", "filled")

    def __init__(self, capacity: int, like: Transitions) -> None:
        self.ring = like.map(lambda array: np.zeros((capacity, *array.shape[1:]), array.dtype))
        self.added = 0

    @property
    def filled(self) -> list[np.ndarray]:
        """Views of the rows that are in use."""
        return self.ring[: self.added].arrays()

    @filled.setter
    def filled(self, arrays: list[np.ndarray]) -> None:
        for stored, given in zip(self.filled, arrays, strict=True):
            stored[:] = given

    def add(self, transitions: Transitions) -> None:
        rows = (self.added + np.arange(len(transitions))) % len(self.ring)
        for stored, new in zip(self.ring.arrays(), transitions.arrays(), strict=True):
            stored[rows] = new
        self.added += len(transitions)

    def sample(self, count: int, generator: np.random.Generator) -> Transitions:
        return self.ring[generator.integers(min(self.added, len(self.ring)), size=count)]
