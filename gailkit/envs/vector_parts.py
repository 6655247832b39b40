"""The parts of the vector that networks read: each leaf of an observation, and the inputs derived from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError
from gailkit.envs.nested import KeyPath, leaf_at, leaf_name

Array = TypeVar("Array", bound=Any)


def category_ranges(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each entry of a Discrete, MultiDiscrete or MultiBinary space."""
    starts: Any
    counts: Any
    if isinstance(space, spaces.Discrete):
        starts, counts = space.start, space.n
    elif isinstance(space, spaces.MultiDiscrete):
        starts, counts = space.start, space.nvec
    else:
        starts, counts = np.zeros(space.shape or ()), np.full(space.shape or (), 2)
    return np.ravel(starts).astype(np.int64), np.ravel(counts).astype(np.int64)


def one_hot(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[..., K] indices, the kth below counts[k] -> [..., sum(counts)] float32."""
    encoded = np.zeros((*indices.shape[:-1], counts.sum()), np.float32)
    np.put_along_axis(encoded, indices + (np.cumsum(counts) - counts), 1.0, axis=-1)
    return encoded


@dataclass(frozen=True)
class VectorPart:
    """One leaf space's share of `Observations.vector`."""

    path: KeyPath
    space: spaces.Space
    columns: np.ndarray
    """The entries of the flattened leaf that are kept."""
    categories: tuple[np.ndarray, np.ndarray] | None
    """Starts and counts of the kept entries, where they become one-hot."""
    minus: KeyPath | None = None
    """Another leaf, which is subtracted from this one."""
    origin: np.ndarray | None = None
    """What is subtracted from the kept entries while they still have all their digits."""
    periods: np.ndarray | None = None
    """A turn of each kept entry, where they are angles. The part then holds their cosines, and then their sines."""
    pair: tuple[int, int, float] | None = None
    """(i, j, gain), where the part is one number: entry i of this leaf, less gain times entry j of `minus`."""

    @property
    def is_real(self) -> bool:
        return np.issubdtype(self.space.dtype or bool, np.floating)

    def leaf(self, at: Callable[[KeyPath], Array]) -> Array:
        """The raw values, given a function that looks up a leaf."""
        if self.minus is None:
            return at(self.path)
        own, other = at(self.path), at(self.minus)
        if self.pair is None:
            return own - other
        i, j, gain = self.pair
        return own.reshape(own.shape[0], -1)[:, i] - gain * other.reshape(other.shape[0], -1)[:, j]

    @property
    def size(self) -> int:
        if self.periods is not None:
            return 2 * len(self.columns)
        return len(self.columns) if self.categories is None else int(self.categories[1].sum())

    def kept(self, raw: Any) -> np.ndarray:
        """Raw observations with one leading axis -> this part's entries [N, columns], in their own type."""
        leaf = self.leaf(lambda path: np.asarray(leaf_at(raw, path)))
        return leaf.reshape(len(leaf), -1).take(self.columns, axis=1)

    def encode(self, raw: Any) -> np.ndarray:
        kept = self.kept(raw)
        if self.periods is not None:
            radians = kept * (2 * np.pi / self.periods)
            return np.concatenate([np.cos(radians), np.sin(radians)], axis=1, dtype=np.float32)
        if self.categories is None:
            return (kept if self.origin is None else kept - self.origin).astype(np.float32)
        starts, counts = self.categories
        indices = kept.astype(np.int64) - starts
        if (is_outside := (indices < 0) | (indices >= counts)).any():
            row, entry = np.argwhere(is_outside)[0]
            raise GailkitError(
                f"Entry {self.columns[entry]} of {leaf_name(self.path)} is {kept[row, entry]}, which lies outside its "
                f"space, {self.space}. Check the environment's spaces."
            )
        return one_hot(indices, counts)


def vector_part(path: KeyPath, space: spaces.Space, columns: np.ndarray | None) -> VectorPart:
    if columns is None:
        columns = np.arange(int(np.prod(space.shape or ())))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return VectorPart(path, space, columns, None)
    starts, counts = category_ranges(space)
    return VectorPart(path, space, columns, (starts[columns], counts[columns]))


def angle_part(part: VectorPart, periods: np.ndarray) -> VectorPart:
    """The entries themselves stay, so nothing is lost where one only looked like an angle."""
    if not part.is_real:
        raise GailkitError(
            f"policy.periods makes an angle of {leaf_name(part.path)}, which is no real number. Put 0 there."
        )
    return replace(part, columns=part.columns[periods > 0], origin=None, periods=periods[periods > 0])


def difference_part(parts: list[VectorPart], first: int, second: int, gain: float) -> VectorPart:
    starts = np.cumsum([0, *(part.size for part in parts)]).tolist()
    reals = {
        start + number: (part, column)
        for start, part in zip(starts, parts, strict=False)
        if part.is_real and part.minus is None
        for number, column in enumerate(part.columns.tolist())
    }
    if wrong := {first, second} - reals.keys():
        raise GailkitError(
            f"policy.differences names entry {min(wrong)}, which is no real number of the observation. Leave it out."
        )
    (own, i), (other, j) = reals[first], reals[second]
    return VectorPart(own.path, own.space, np.arange(1), None, other.path, pair=(i, j, gain))


def goal_offsets(parts: list[VectorPart]) -> list[VectorPart]:
    """Gymnasium's goal-conditioned environments all use these two keys.

    A few demos hold a few goals, and a network learns those by heart. The way to the goal carries over to new ones.
    """
    reals = {part.path: part for part in parts if part.is_real}
    desired, achieved = reals.get(("desired_goal",)), reals.get(("achieved_goal",))
    if desired is None or achieved is None or desired.space.shape != achieved.space.shape:
        return []
    return [replace(desired, minus=achieved.path)]
