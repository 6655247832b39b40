"""From a stream of rows, a block at a time, to episodes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from gailkit.demos.episode import Ending, Episode, flat_rewards
from gailkit.demos.hdf5 import check_episode_size
from gailkit.errors import GailkitError

Rows: TypeAlias = dict[str, np.ndarray]
"""Arrays of equal length. These names mean something here: observations, next_observations, actions, rewards,
terminated, truncated."""


def split(
    blocks: Iterable[Rows], boundaries: Callable[[Rows], np.ndarray], where: object, limit: int | None = None
) -> Iterator[Rows]:
    """Each episode's rows. `boundaries` maps N rows to N - 1 flags: does an episode end between these two?

    With `limit`, an episode also ends after that many rows.
    """
    pending: list[Rows] = []
    for block in blocks:
        before = [{name: values[-1:] for name, values in pending[-1].items()}] if pending else []
        cuts = np.flatnonzero(boundaries(_joined([*before, block]))) + 1 - len(before)
        start, size = 0, count_rows(block)
        for stop in (*cuts.tolist(), size):
            while limit and (full := start + limit - sum(map(count_rows, pending))) < stop:
                yield _joined([*pending, _part(block, start, full)])
                pending, start = [], full
            pending.append(_part(block, start, stop))
            if stop < size:
                yield _joined(pending)
                pending, start = [], stop
        check_episode_size(sum(values.nbytes for piece in pending for values in piece.values()), f"{where}: an episode")
    if pending:
        yield _joined(pending)


def count_rows(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def _part(rows: Rows, start: int, stop: int) -> Rows:
    return {name: values[start:stop] for name, values in rows.items()}


def _joined(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def any_flag(rows: Rows, *names: str) -> np.ndarray:
    """[N] where any of those flags is set. One that the rows lack is not."""
    return np.logical_or.reduce([np.zeros(count_rows(rows), bool), *(rows[name] for name in names if name in rows)])


def jumps(rows: Rows) -> np.ndarray:
    """[N - 1] where a row's next observation is not the following row's observation, as happens at a reset."""
    same = np.isclose(rows["next_observations"][:-1], rows["observations"][1:], rtol=1e-4, atol=1e-6, equal_nan=True)
    return ~np.asarray(same.all(axis=tuple(range(1, same.ndim))))


def as_flags(values: np.ndarray, where: str, first_row: int = 0) -> np.ndarray:
    """[N] bool, from [N] or [N, 1] of any numeric type."""
    if values.size != len(values):
        raise GailkitError(f"{where} has rows of shape {values.shape[1:]}. Store one flag for each step.")
    values = values.reshape(len(values))
    if (odd := np.flatnonzero((values != 0) & (values != 1))).size:
        raise GailkitError(f"{where} is {values[odd[0]]} in row {first_row + odd[0]}. Store true or false.")
    return values.astype(bool)


def ending_of(rows: Rows) -> Ending:
    if any_flag(rows, "terminated")[-1:].any():
        return "terminated"
    return "truncated" if any_flag(rows, "truncated")[-1:].any() else "unknown"


def to_episode(rows: Rows, ending: Ending | None = None) -> Episode:
    """The episode has its final observation where the rows have `next_observations`, or one observation more."""
    observations, actions, rewards = rows["observations"], rows.get("actions"), flat_rewards(rows.get("rewards"))
    if "next_observations" in rows:
        observations = np.concatenate([observations, rows["next_observations"][-1:]])
    stepwise = [name for name in ("actions", "rewards", "next_observations", "terminated", "truncated") if name in rows]
    if actions is not None and actions.dtype.kind in "iu" and actions.shape[1:] == (1,):
        actions = actions[:, 0]
    steps = len(rows[stepwise[0]]) if stepwise else len(observations) - 1
    return Episode(
        steps,
        observations,
        actions,
        rewards,
        ending or ending_of({"observations": observations[:steps]} | {name: rows[name] for name in stepwise}),
    )
