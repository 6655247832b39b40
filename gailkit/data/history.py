"""A fixed summary of an episode so far, for a discriminator that must judge what the policy remembers."""

from dataclasses import replace

import numpy as np

from gailkit.data.trajectories import Trajectories

_LATEST = 4
_RATES = (0.2, 0.02)
BLOCKS = 1 + len(_RATES) + _LATEST


class History:
    """The episode's first observation, two running averages, and the four observations before the present one.

    Nothing in it is learned, so a stored summary never goes stale, and the gradient penalty needs no second derivative
    through a recurrent network.
    """

    SAVED = ("blocks",)

    def __init__(self, sequences: int, size: int) -> None:
        self.blocks = np.zeros((BLOCKS, sequences, size), np.float32)

    def advance(self, vectors: np.ndarray, first: np.ndarray) -> np.ndarray:
        """vectors [T, B, D] and first [T, B] -> the summary before each step, [T, B, BLOCKS, D].

        It goes on from where the last call stopped. At an episode's start, every block is the first observation.
        """
        summaries, blocks, averages = [], self.blocks, slice(1, 1 + len(_RATES))
        rates = np.array(_RATES, np.float32)[:, None, None]
        for vector, starts in zip(vectors, first, strict=True):
            blocks[:, starts] = vector[starts]
            summaries.append(blocks.swapaxes(0, 1).copy())
            blocks[averages] += rates * (vector - blocks[averages])
            blocks[averages.stop :] = [vector, *blocks[averages.stop : -1].copy()]
        return np.stack(summaries)


def with_history(steps: Trajectories) -> Trajectories:
    """Sequences that begin with an episode's start, with their summaries in `extras["history"]`."""
    vectors = steps.observations.vector
    return replace(steps, extras=steps.extras | {"history": History(*vectors.shape[1:]).advance(vectors, steps.first)})
