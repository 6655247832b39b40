"""Finding the resets in episodes that were stored one after another, with nothing to mark them.

Each step gets a score: how much better a reset explains it than the motion that the rest of the file shows.
Resets are the steps that stand clear of all others. docs/demos.md gives the method and its limits.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gailkit.demos.step_model import StepModel

FEWEST_ROWS = 20
_CLEAR_GAP = 2.0
"""By how much the weakest reset must outscore the strongest other step."""
_LEAST_SCORE = -2.0
_MOST_MISSED = 0.1
"""The expected number of unseen resets at which a reading stops being sure."""
_SPLICED_EPISODES = 64


@dataclass(frozen=True)
class Jumps:
    starts: np.ndarray
    """The rows, all above 0, that begin a new episode. Under doubt, only those that show most clearly."""
    doubt: str | None
    """None where the reading is sure, and otherwise a sentence that says why it is not."""


def find_jumps(observations: np.ndarray, actions: np.ndarray | None = None, time_limit: int | None = None) -> Jumps:
    """The resets in observations [N, D], of which each episode may keep T or T + 1.

    `actions` sharpen the search where there is one for each row. `time_limit` is a length that episodes are likely
    to have; it never cuts where the observations run on smoothly.
    """
    nothing = np.zeros(0, np.int64)
    if len(observations) < FEWEST_ROWS:
        return Jumps(nothing, f"There are fewer than {FEWEST_ROWS} rows, too few to tell a reset from a step.")
    observations = np.asarray(observations).reshape(len(observations), -1)
    if not (np.isfinite(observations.min()) and np.isfinite(observations.max())):
        return Jumps(nothing, "Some observations are NaN or infinite, so steps cannot be compared.")
    model = StepModel.fit(observations, actions)
    if model is None:
        return Jumps(nothing, "The observations are discrete or do not change smoothly, so a reset shows as no jump.")

    # The first search knows only the first row as a start. What it finds shows how much the starts vary.
    scores = model.scores(model.start_spread(nothing))
    spread = model.start_spread(np.flatnonzero(scores > np.clip(scores.max() - _CLEAR_GAP, -1, 1)) + 1)
    scores = model.scores(spread)
    found = np.flatnonzero(scores > 0) + 1
    typical = float(np.median(_spliced_scores(model, found, spread)))
    weakest, strongest_other = _widest_gap(scores, typical)
    clear = np.flatnonzero(scores >= weakest) + 1
    starts, irregular = _fill_in(clear, scores, time_limit)
    if len(starts) > 1 and irregular == 0 and strongest_other < typical / 2:
        return Jumps(starts, None)
    if weakest - strongest_other < _CLEAR_GAP or weakest < _LEAST_SCORE or strongest_other > max(typical / 2, 0):
        row = int(np.argmax(np.where(scores <= strongest_other, scores, -np.inf))) + 1
        doubt = f"Some steps, such as the one into row {row:,}, could be either a reset or a sudden change."
        return Jumps(clear[scores[clear - 1] > max(typical, _CLEAR_GAP)], doubt)
    hidden = np.mean(_spliced_scores(model, starts, spread) <= strongest_other)
    if hidden * irregular > _MOST_MISSED:
        return Jumps(starts, "Some episodes end much as others begin, so a reset may have left no jump.")
    return Jumps(starts, None)


def _spliced_scores(model: StepModel, starts: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What resets score in this file, learnt by joining the end of each episode to the start of each."""
    bounds = np.r_[0, starts, model.rows]
    chosen = np.unique(np.linspace(0, len(starts), _SPLICED_EPISODES).astype(int))
    return np.concatenate([model.spliced(end - 1, bounds[chosen], spread) for end in bounds[chosen + 1]])


def _widest_gap(scores: np.ndarray, typical: float) -> tuple[float, float]:
    """The scores on both sides of the widest gap below that of a typical reset."""
    ranked = np.r_[typical, np.sort(scores[scores < typical])[::-1], -np.inf]
    gaps = ranked[:-1] - np.maximum(ranked[1:], _LEAST_SCORE - _CLEAR_GAP)
    widest = int(np.argmax(gaps))
    return ranked[widest], ranked[widest + 1]


def _fill_in(starts: np.ndarray, scores: np.ndarray, time_limit: int | None) -> tuple[np.ndarray, int]:
    """Add the faint resets that a time limit implies. Also count the episodes that do not end at that limit."""
    bounds = np.r_[0, starts, len(scores) + 1]
    lengths, counts = np.unique(np.diff(bounds), return_counts=True)
    limits = [int(lengths[counts.argmax()])] if counts.max() >= max(3, counts.sum() / 3) else []
    ordinary = np.quantile(scores, 0.8)
    for limit in limits + ([time_limit, time_limit + 1] if time_limit else []):
        filled = np.concatenate([np.arange(*ends, limit) for ends in pairwise(bounds)])[1:]
        if (scores[filled - 1] > ordinary).all():
            return filled, int((np.diff(np.r_[0, filled, bounds[-1]]) != limit).sum())
    return starts, len(starts) + 1
