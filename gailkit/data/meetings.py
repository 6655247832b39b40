"""Which entries of an observation meet: they begin apart, and end together wherever that is.

A hand meets a cup, and the cup its goal. A few demos hold a few such places, and a network learns those by heart. The
way from one entry to the other carries over to new places, so the networks are given it.
"""

import math
from collections.abc import Sequence

import numpy as np

from gailkit.data.episode import Episode
from gailkit.envs.nested import Nested, map_leaves
from gailkit.envs.observations import ObservationLayout

_AGREEING_SHARE = 0.8
_WIDEST_MISS, _FALSE_ALARMS = 0.25, 0.01
_DEVIATIONS_PER_MAD = 1.4826
"""For a normal distribution. scipy.stats has this measure too, but would add half a second to every start."""
_CHANCE = 0.56
"""The chance that two unrelated entries agree to within a small share of their spread, divided by that share."""
_MOST_EPISODES, _MOST_ENTRIES, _MOST_PAIRS = 100, 512, 16


def measured_differences(layout: ObservationLayout, episodes: Sequence[Episode]) -> list[tuple[int, int, float]]:
    """The setting `policy.differences`."""
    seen = [each.observations for each in episodes[:_MOST_EPISODES]]
    if not (seen and layout.own_parts):
        return []
    ends = [[_row(layout, each, step) for each in seen] for step in (0, -1)]
    # The goal's offset comes last, and is a difference already.
    observed = sum(part.size for part in layout.own_parts if part.minus is None)
    return [each for each in meetings(*np.array(ends)) if each[1] < observed]


def _row(layout: ObservationLayout, observations: Nested, step: int) -> np.ndarray:
    """[D] the vector at one step, with all its digits, and 0 for what is no real number."""
    raw = map_leaves(lambda values: np.asarray(values[step])[None], observations)
    rows = [part.kept(raw)[0] if part.is_real else np.zeros(part.size) for part in layout.own_parts]
    return np.concatenate(rows, dtype=float)


def meetings(starts: np.ndarray, ends: np.ndarray) -> list[tuple[int, int, float]]:
    """From E episodes' first and last rows [E, D], each (i, j, gain) for which  x[i] - gain x[j]  settles.

    Both entries must end in different places from episode to episode, and their difference in the same. The more
    pairs and the fewer episodes there are, the more exactly, so that chance passes for a meeting in 1% of data sets.
    The gain is 1, or else the ratio of two units. A difference that the observation already has is left out.
    """
    spread = _DEVIATIONS_PER_MAD * np.median(np.abs(ends - np.median(ends, axis=0)), axis=0)
    agreeing = math.ceil(_AGREEING_SHARE * len(ends))
    entries = np.flatnonzero(spread > 1e-6 * np.ptp(np.concatenate([starts, ends]), axis=0))[:_MOST_ENTRIES]
    if agreeing < 3 or len(entries) < 2:
        return []
    chances = len(entries) ** 2 * math.comb(len(ends), agreeing)
    allowed = min(_WIDEST_MISS, (_FALSE_ALARMS / chances) ** (1 / (agreeing - 2)) / _CHANCE)
    both = np.concatenate([starts, ends])
    known, found = _directions(both), []
    for has_one_unit in (True, False):
        for i in entries:
            others = entries[entries > i]
            gains = np.ones(len(others)) if has_one_unit else ends[:, i].std() / ends[:, others].std(axis=0)
            gaps = both[:, [i]] - gains * both[:, others]
            before, after = np.split(np.abs(gaps - np.median(gaps[len(starts) :], axis=0)), 2)
            scale = np.minimum(spread[i], gains * spread[others])
            miss = np.sort(after, axis=0)[agreeing - 1]
            meet = (miss < allowed * scale) & (np.median(before, axis=0) > scale / 2)
            for pair in np.flatnonzero(meet & (has_one_unit | (np.abs(np.log2(gains)) > 1))):
                direction = _directions(gaps[:, [pair]])
                unexplained = gaps[:, pair].var() * (1 - np.square(direction.T @ known).max())
                if unexplained > (_WIDEST_MISS * scale[pair]) ** 2:
                    known = np.hstack([known, direction])
                    found.append((int(i), int(others[pair]), float(gains[pair])))
    return found[:_MOST_PAIRS]


def _directions(columns: np.ndarray) -> np.ndarray:
    """Centred, and of unit length, so that the product of two is their correlation."""
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
