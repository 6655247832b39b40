import numpy as np
import pytest

from gailkit.maths.intervals import interquartile_mean, with_interval


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 6, 7, -50])) == (2 + 3 + 4 + 6) / 4


def test_two_values_give_an_interval_from_one_to_the_other():
    """A quarter of the resamples hold each value twice, which is far more than 2.5%."""
    assert with_interval([1.0, 3.0], np.mean) == (2, 1, 3)


def test_many_values_give_the_normal_interval_in_any_order():
    values = np.random.default_rng(0).normal(size=400)
    estimate = with_interval(list(values), np.mean)
    assert (estimate.high - estimate.low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.05)
    assert with_interval(list(values[::-1]), np.mean) == estimate


def test_one_value_has_no_interval_and_none_has_no_estimate():
    assert (with_interval([5.0], np.mean), with_interval([], np.mean)) == ((5, None, None), (None, None, None))
