"""Each learner's equations, against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn
from torch.testing import assert_close

from gailkit.envs.actions import action_layout
from gailkit.envs.masks import FORBIDDEN_LOGIT
from gailkit.envs.observations import Observations
from gailkit.learners.off_policy import DDPG, SAC, TD3
from gailkit.learners.off_policy.batches import ReplayBatch, RewardScale, td_targets, traced
from gailkit.learners.off_policy.dqn import advantages_of
from gailkit.learners.off_policy.naf import quadratic_advantages
from gailkit.learners.off_policy.networks import Ensemble
from gailkit.maths.descent import polyak_update
from gailkit.models.actor import EpsilonGreedy
from gailkit.models.distributions import Gaussian
from gailkit.models.sequences import Sequences
from gailkit.rewards.base import Rewards
from tests.synthetic import make_policy, make_rollout, make_settings


def test_a_termination_leads_to_the_absorbing_state_and_any_other_step_to_the_next_value():
    rewards = Rewards(np.array([1.0, 1.0]), 0.2)
    assert td_targets(rewards, np.array([5.0, 5.0]), np.array([False, True]), 0.9) == pytest.approx([5.5, 2.8])


def test_the_absorbing_reward_is_shifted_and_scaled_like_the_others():
    scale = RewardScale()
    scale.track(np.array([1.0, 7.0]))  # The mean is 4, and the root mean square 5.
    scaled = scale(Rewards(np.array([9.0, 4.0]), 0.0))
    assert (*scaled.steps, scaled.absorbing) == pytest.approx([1, 0, -0.8])


def test_each_member_of_an_ensemble_is_a_network_of_its_own():
    ensemble, inputs = Ensemble(2, 3, 4), torch.randn(5, 3)
    for member in range(2):
        values = inputs
        for depth, layer in enumerate(ensemble.layers):
            values = values @ layer.weight[member] + layer.bias[member]
            values = nn.LayerNorm(4)(values).relu() if depth < 2 else values
        assert_close(ensemble(inputs)[member], values)


def test_a_target_moves_its_share_of_the_way():
    target, online = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    target.weight.data.fill_(1), online.weight.data.fill_(5)
    polyak_update(target, online, 0.25)
    assert (target.weight.item(), online.weight.item()) == (2, 5)


def test_nafs_advantage_is_a_quadratic_form():
    """L = [[1, 0], [3, 2]], so L L^T = [[1, 3], [3, 13]], and (2, -1) gives 4 - 12 + 13."""
    one, two = math.log(math.e**0.5 - 1), math.log(math.e**1.5 - 1)  # The diagonal is softplus + 1/2.
    entries = torch.tensor([[[one, 99], [3, two]]] * 2)
    assert_close(quadratic_advantages(entries, torch.tensor([[2.0, -1], [0, 0]])), torch.tensor([-2.5, 0]))


def test_dqns_advantages_add_up_over_the_choices():
    logits = torch.tensor([[1.0, 4, 2], [7, 5, FORBIDDEN_LOGIT]])
    assert advantages_of(logits, torch.tensor([2, 1])) == -4
    assert advantages_of(logits, torch.tensor([1, 0])) == 0


def test_epsilon_is_shared_among_the_allowed_actions():
    def actor(observations, state):
        return np.ones((len(observations), 1), int), state

    actor.state_size, rows = 0, np.zeros((20_000, 0))
    seen = Observations(rows, rows, np.tile([True, True, False, True], (len(rows), 1)))
    noise = np.random.default_rng(0).gumbel(size=seen.allowed.shape)
    taken, _ = EpsilonGreedy(actor, action_layout(Discrete(4)), 0.3)(seen, None, noise)
    assert np.bincount(taken[:, 0]) / len(rows) == pytest.approx([0.1, 0.8, 0, 0.1], abs=0.01)


class Planes(nn.Module):
    """Critics that ignore the state:  Q_k(a) = heights[k] + slopes . a,  for the scaled action."""

    def __init__(self, scale, heights, slopes):
        super().__init__()
        self.scale, self.heights, self.slopes = scale, torch.tensor(heights), torch.tensor(slopes)

    def forward(self, features, actions):
        return self.heights[:, None] + actions.flatten(0, -2) @ self.slopes


def with_planes(kind, heights, slopes, steps=1, **settings):
    """The actions lie in [-1, 1] x [0, 5], and the policy's mean is the middle of that whatever it sees."""
    policy = make_policy(jitter=0.0)
    policy.head.linear.weight.data.zero_()
    learner = kind(policy, make_settings(off_policy=settings), None, True, None)
    learner.critic = learner.target_critic = Planes(learner.critic.scale, heights, slopes)
    rollout = make_rollout(policy, 1, steps)
    sequences = Sequences(rollout.observations.map(policy.tensor), *map(policy.tensor, (rollout.first, rollout.states)))
    return learner, ReplayBatch(sequences, *[torch.ones(1, steps)] * 6)


def test_td3_takes_the_lesser_critic_at_an_action_with_clipped_noise():
    learner, batch = with_planes(TD3, [3.0, 1.0], [0.0, 1.0], steps=2000, target_noise=0.1)
    values = learner.next_values(batch.features, batch.sequences).detach()
    assert (values.min(), values.max()) == pytest.approx((0.75, 1.25))
    assert (values.mean(), values.std()) == pytest.approx((1.0, 0.1), abs=0.01)


@pytest.mark.parametrize(
    ("action", "gradient"), [([0.0, 2.0], [2, -1.2]), ([1.5, 6.0], [0, -1.2]), ([-1.5, -1.0], [2, 0])]
)
def test_an_action_beyond_a_bound_feels_only_a_slope_that_leads_back(action, gradient):
    learner, batch = with_planes(DDPG, [0.0], [2.0, -3.0])
    actions = torch.tensor([action], requires_grad=True)
    (-learner.mean_value(actions, batch)).backward()
    assert (-actions.grad[0]).tolist() == pytest.approx(gradient)


@pytest.mark.parametrize("target", [-1.0, 1.0])
def test_sac_pays_for_entropy_and_steers_it_to_the_target(target):
    learner, batch = with_planes(SAC, [0.0, 0.0], [0.0, 0.0], target_entropy=target)
    entropy, before = torch.distributions.Normal(0, math.exp(-1)).entropy().item(), learner.temperature
    learner.tune_temperature()
    outputs = batch.sequences.distribution(learner.policy).outputs[0]
    (gradient,) = torch.autograd.grad(learner.policy_loss(Gaussian(outputs), batch), outputs)
    assert learner.metrics["entropy"] == pytest.approx(2 * entropy)
    assert math.log(learner.temperature / before) == pytest.approx(1e-3 * (target - entropy), rel=1e-4)
    assert gradient[0].tolist() == pytest.approx([0, 0, -learner.temperature, -learner.temperature])


def test_the_temperature_stops_falling_while_the_noise_is_still_too_large():
    learner, _ = with_planes(SAC, [0.0, 0.0], [0.0, 0.0], target_entropy=-1e4)
    learner.tune_temperature()
    assert learner.temperature == 1e-4


def test_a_trace_adds_the_errors_of_the_steps_that_follow():
    """Step 2 leads to step 0, and that to step 3. Step 1 leads to step 4, which has no target."""
    targets, next_values = np.array([[3.0, 7, 1, 10, 99]]), np.array([[2.0, 5, 4, 6, 0]])
    ahead, has_target = np.array([[3, 3, -2, 0, 0]]), np.array([[True, True, True, True, False]])
    first = 3 + 0.5 * (10 - 2)
    assert traced(targets, next_values, ahead, has_target, 0.5)[0, :4].tolist() == [first, 7, 1 + 0.5 * (first - 4), 10]
