"""Estimates from few episodes or few seeds, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # It loads `stats` only when that is first used, which takes half a second.
from scipy.special import stdtrit

Interval: TypeAlias = tuple[float, float]
_TAIL = 0.025


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


def trimmed_mean(values: Sequence[float], share: float = 0.0) -> Estimate:
    """The mean without a share at each end, rounded down. A share of 0.25 gives the interquartile mean.

    The interval is Tukey and McLaughlin's, which is Student's where nothing is trimmed. One value has none.
    """
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    cut = int(share * len(values))
    kept = np.sort(values)[cut : len(values) - cut]
    error = np.clip(values, kept[0], kept[-1]).std(ddof=1) * math.sqrt(len(values)) / len(kept)
    mean, margin = float(kept.mean()), float(stdtrit(len(kept) - 1, 1 - _TAIL) * error)
    return Estimate(mean, mean - margin, mean + margin)


def share_interval(share: float, count: int) -> Interval:
    """Wilson's interval."""
    low, high = scipy.stats.binomtest(round(share * count), count).proportion_ci(method="wilson")
    return float(low), float(high)


def is_clearly_above(upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether Student's or Welch's t-test finds the first sample's mean higher. Each errs 2.5% of the time.

    Student's pools the spreads, so it can judge a single episode, or a few sparse rewards against many zeros. Welch's
    does not hold the spread of random play against an expert who always earns the same.
    """
    gap, sizes = upper.mean() - lower.mean(), np.array([len(upper), len(lower)])
    if gap <= 0 or math.isclose(upper.mean(), lower.mean(), rel_tol=1e-6):  # Files often hold rewards as float32.
        return False
    squares, freedom = sizes * [upper.var(), lower.var()], max(sizes.sum() - 2, 1)
    margin = stdtrit(freedom, 1 - _TAIL) * math.sqrt(squares.sum() / freedom * (1 / sizes).sum())
    if sizes.min() > 1:
        variances = squares / (sizes - 1) / sizes
        margin = min(margin, _welch_quantile(variances, sizes) * math.sqrt(variances.sum()))
    return bool(gap > margin)


def score_interval(policy: np.ndarray, expert: np.ndarray, random: np.ndarray) -> Interval | None:
    """Fieller's interval for s = (P - R) / (E - R), the means of three samples. None where they cannot bound it.

    It holds each s for which (P - R - s (E - R))^2 <= t^2 (var P + s^2 var E + (1 - s)^2 var R).
    """
    if len(policy) < 2:
        return None
    samples = policy, expert, random
    sizes = np.array([len(each) for each in samples])
    # A single episode shows no spread of its own, and is given the policy's.
    variances = np.array([(each if len(each) > 1 else policy).var(ddof=1) for each in samples]) / sizes
    gain, scale = policy.mean() - random.mean(), expert.mean() - random.mean()
    weights = np.square([1, gain / scale, 1 - gain / scale])
    of_policy, of_expert, of_random = (
        variances * _welch_quantile(weights * variances, np.where(sizes > 1, sizes, len(policy))) ** 2
    )
    a, b, c = scale**2 - of_expert - of_random, gain * scale - of_random, gain**2 - of_policy - of_random
    if a <= 0:
        return None
    root = math.sqrt(max(b * b - a * c, 0))
    return float((b - root) / a), float((b + root) / a)


def _welch_quantile(variances: np.ndarray, sizes: np.ndarray) -> float:
    """Student's quantile for a sum of means with these variances, at Satterthwaite's degrees of freedom."""
    if not variances.any():
        return 0.0
    return float(stdtrit(1 / (np.square(variances / variances.sum()) / (sizes - 1)).sum(), 1 - _TAIL))
