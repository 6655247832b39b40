"""Estimates over seeds, with bootstrap intervals (Agarwal and others, 2021)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


def interquartile_mean(values: np.ndarray, axis: int = 0) -> Any:
    """The mean without the lowest and highest quarters, rounded down. Below 4 values it is the mean."""
    return stats.trim_mean(values, 0.25, axis=axis)


def with_interval(values: Sequence[float], statistic: Callable[..., Any]) -> Estimate:
    """The statistic, and its 95% percentile bootstrap interval. One value has no interval."""
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    ordered = np.sort(values)  # The interval then does not depend on the order of the runs.
    resamples = np.random.default_rng(0).choice(ordered, (10_000, len(ordered)))
    low, high = np.percentile(statistic(resamples, axis=1), [2.5, 97.5])
    return Estimate(float(statistic(ordered, axis=0)), float(low), float(high))
