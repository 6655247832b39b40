import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose

from gailkit.evaluation.action_error import action_errors, greedy_actions
from tests.synthetic import make_demos, make_policy


def always(outputs, actions):
    policy = make_policy(actions=actions, jitter=0.0)
    with torch.no_grad():
        policy.head.linear.weight.zero_()
        policy.head.linear.bias.copy_(torch.tensor(outputs))
    return policy


def test_continuous_errors_are_squared_after_clipping_and_the_best_constant_is_the_mean():
    policy = always([3.0], spaces.Box(-1, 1, (1,)))
    errors = action_errors(policy, make_demos(policy, [4], lambda _: np.array([[1.0], [1], [0], [-1]])).steps)
    assert (errors.policy.tolist(), errors.constant.tolist()) == ([5 / 4], [11 / 16])
    assert errors.relative == pytest.approx(20 / 11)


def test_discrete_errors_are_wrong_shares_of_the_valid_steps_and_the_best_constant_is_the_commonest():
    policy = always([0.0, 0.0, 1.0], "discrete")
    steps = make_demos(policy, [5], lambda _: np.array([1, 1, 1, 2, 0])).steps
    steps.valid[4] = False
    errors = action_errors(policy, steps)
    assert (errors.policy.tolist(), errors.constant.tolist()) == ([3 / 4], [1 / 4])


def test_a_recurrent_policy_is_judged_with_its_memory_of_each_episode():
    policy = make_policy("gru")
    steps, actor, expected = make_demos(policy, [3, 5]).steps, policy.actor(), []
    for row in range(len(steps)):
        if steps.first[row]:
            state = np.zeros((1, policy.state_size), np.float32)
        outputs, state = actor(steps.observations[row], state)
        expected.append(outputs[0, :2])
    assert_allclose(greedy_actions(policy, steps), expected, atol=1e-5)
