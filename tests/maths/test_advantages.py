import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gailkit.maths.advantages import generalized_advantages


def test_values_worked_out_by_hand():
    rewards, values, next_values = (np.array([each, each]).T for each in ([1.0, 2, 3], [1.0, 2, 4], [2.0, 4, 6]))
    ended = np.array([[False, False], [False, True], [False, False]])
    # The deltas are 1, 2 and 2, and gamma lambda is 1/4.
    advantages = generalized_advantages(rewards, values, next_values, ended, 0.5, 0.5)
    assert_allclose(advantages.T, [[1.625, 2.5, 2], [1.5, 2, 2]])


def test_lambda_one_gives_the_discounted_return_less_the_value():
    rewards, values = np.random.default_rng(0).normal(size=(2, 7, 1))
    advantages = generalized_advantages(rewards[:6], values[:6], values[1:], np.zeros((6, 1), bool), 0.9, 1.0)
    returns = [np.polyval([values[6, 0], *rewards[step:6, 0][::-1]], 0.9) for step in range(6)]
    assert_allclose(advantages[:, 0], returns - values[:6, 0])


def test_lambda_zero_gives_the_one_step_error():
    rewards, values, next_values = np.random.default_rng(0).normal(size=(3, 5, 2))
    advantages = generalized_advantages(rewards, values, next_values, np.zeros((5, 2), bool), 0.9, 0.0)
    assert_allclose(advantages, rewards + 0.9 * next_values - values)


def test_the_inputs_are_left_alone():
    arrays = np.ones((3, 4, 2))
    generalized_advantages(*arrays, np.zeros((4, 2), bool), 0.9, 0.9)
    assert_array_equal(arrays, 1)
