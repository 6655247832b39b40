"""What an offline run's `best` checkpoint keeps of its held-out episodes."""

from dataclasses import dataclass

import numpy as np

from gailkit.reports.behaviour import action_entry_names
from gailkit.runs.checkpoints import unpacking
from gailkit.runs.folder import RunFolder


@dataclass(frozen=True)
class HeldOut:
    episodes: list[int]
    """Their numbers among the episodes in use."""
    errors: np.ndarray
    constant_errors: np.ndarray
    """[A] the policy's error for each action entry, and the best constant action's."""
    predicted: np.ndarray
    demonstrated: np.ndarray
    """[T, A] the two sides' actions along the first of the episodes."""

    @staticmethod
    def read(folder: RunFolder) -> "HeldOut":
        checkpoint = folder.read_checkpoint("best")
        with unpacking(checkpoint):
            kept = checkpoint.content["held_out"]
            return HeldOut(**{name: each if name == "episodes" else each.numpy() for name, each in kept.items()})

    @property
    def entries(self) -> list[tuple[str, float, float]]:
        """Each action entry's name and its two errors."""
        return list(zip(action_entry_names(len(self.errors)), self.errors, self.constant_errors, strict=True))

    @property
    def relative_errors(self) -> np.ndarray:
        """[A] as a share of the constant action's. An entry that never varies has none, and reads 0."""
        return np.divide(
            self.errors, self.constant_errors, out=np.zeros(len(self.errors)), where=self.constant_errors > 0
        )
