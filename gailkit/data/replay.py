"""A replay of the policy's recent steps."""

import numpy as np

from gailkit.data.trajectories import Trajectories


class Replay:
    """A ring of the latest `capacity` steps of each of B environments, in order and with their episodes' ends."""

    SAVED = ("added", "filled")

    def __init__(self, capacity: int, envs: int, like: Trajectories) -> None:
        """`like` is any [T, B] data with the arrays, shapes and types that will be added."""
        self.ring = like.map(lambda array: np.zeros((capacity, envs, *array.shape[2:]), array.dtype))
        self.added = 0

    @property
    def filled(self) -> dict[str, np.ndarray]:
        """Views of the rows that are in use, which are all that a checkpoint needs."""
        return self.ring[: self.added].arrays()

    @filled.setter
    def filled(self, arrays: dict[str, np.ndarray]) -> None:
        for name, stored in self.filled.items():
            stored[:] = arrays[name]

    def add(self, steps: Trajectories) -> None:
        rows, new = (self.added + np.arange(len(steps))) % len(self.ring), steps.arrays()
        for name, stored in self.ring.arrays().items():
            stored[rows] = new[name]
        self.added += len(steps)

    def sample(self, count: int, generator: np.random.Generator) -> Trajectories:
        """`count` valid steps, each drawn by itself: [1, count]."""
        valid = np.flatnonzero(self.ring.valid[: self.added])
        drawn = valid[generator.integers(len(valid), size=(1, count))]
        return self.ring[np.divmod(drawn, self.ring.first.shape[1])]
