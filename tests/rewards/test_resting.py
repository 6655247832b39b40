import numpy as np
import pytest
from gymnasium import spaces

from gailkit.data.episode import Episode
from gailkit.data.expert_data import Endings, ExpertData, encode_episodes
from gailkit.data.resting import stops_at_goal, with_rests
from gailkit.evaluation.distance import DemoDistance
from gailkit.evaluation.resting import RestingDistance
from gailkit.rewards.gail import GAILReward
from gailkit.rewards.resting import RestingReward
from gailkit.rollout.episodes import EpisodeResult
from tests.synthetic import make_policy, make_settings

LIMIT = 40
WAY = np.linspace(0, 1, 11)
STAYS = np.append(WAY, np.ones(30))
RETURNS = 1 - np.abs(np.arange(LIMIT + 1) / 10 % 2 - 1)


def policy_of(size):
    return make_policy("mlp", spaces.Box(-1, 1, (1,)), spaces.Box(-9, 9, (size,)))


def demos_of(*paths, terminated=False):
    paths = [np.float32(each).reshape(len(each), -1) for each in paths]
    policy, episodes = policy_of(paths[0].shape[1]), [Episode(len(each) - 1, each) for each in paths]
    endings = Endings(np.array([each.steps for each in episodes]), np.full(len(paths), terminated))
    return ExpertData(encode_episodes(episodes, endings, policy.observations, policy.actions), endings, [])


@pytest.mark.parametrize("seed", range(5))
def test_a_goal_is_told_from_a_gait_that_was_cut_off_anywhere(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.integers(60, 150, 12)
    phases = [generator.uniform(0, 7) + 0.23 * np.arange(each) for each in lengths]
    gaits = [np.stack([np.cos(each), np.sin(each)], 1) + generator.normal(0, 0.02, (len(each), 2)) for each in phases]
    goals = generator.uniform(-1, 1, 12)
    reaches = [np.linspace([-3, goal], [goal, goal], each) for goal, each in zip(goals, lengths, strict=True)]
    assert stops_at_goal(demos_of(*reaches))
    assert not stops_at_goal(demos_of(*gaits, terminated=True))


def test_each_episode_rests_for_the_time_that_it_has_left():
    demos = demos_of([0, 1, 2], [3, 4, 5, 6, 7, 8, 9])
    steps, shares = with_rests(demos, np.arange(8), 5)
    assert steps.observations.vector[:, 0].tolist() == [0, 1, 3, 4, 5, 6, 7, 8, 2, 9]
    assert shares * 11 == pytest.approx([1] * 8 + [3, 0])


def rollout_of(path, terminated):
    rollout = demos_of(path, terminated=terminated).steps[np.arange(len(path) - 1)]
    rollout.extras["episode_lengths"] = np.where(rollout.ended, len(rollout), np.nan)
    return rollout


def trained(kind, path, terminated=False):
    """A reward that has seen a policy take this path, and that rollout."""
    own = {"rest_until": LIMIT, "reward": "logit", "updates": 40, "width": 16, "learning_rate": 0.02, "batch_size": 64}
    reward = kind(policy_of(1), demos_of(WAY), make_settings(discriminator=own, rollout={"envs": 1}))
    reward.observe(rollout := rollout_of(path, terminated))
    return reward(rollout)


def test_a_policy_that_stays_at_the_goal_is_not_paid_to_leave_it():
    plain, resting = (trained(kind, STAYS).steps[:, 0] for kind in (GAILReward, RestingReward))
    assert plain[-1] < plain[3] - 1.5
    assert resting[-1] == pytest.approx(resting[3], abs=0.5)


def test_a_termination_is_paid_as_the_state_that_it_rests_in():
    assert trained(RestingReward, WAY, terminated=True).absorbing[-1, 0] == pytest.approx(0, abs=0.4)
    assert trained(RestingReward, [0, 0.1, -0.5], terminated=True).absorbing[-1, 0] < -2


@pytest.mark.parametrize(
    ("path", "terminated", "evidence"),
    [(WAY, True, 0), (STAYS, False, 0), (WAY[:6], True, 1 - (2 * 185 + 40) / 40**2)],
)
def test_the_evidence_counts_the_rests_of_both_sides(path, terminated, evidence):
    """The reward is the place. Of 40 x 40 pairs, a stop halfway is ahead in 10 + 5 x 35, and level in 5 + 35."""
    own = {"rest_until": LIMIT, "reward": "logit"}
    reward = RestingReward(policy_of(1), demos_of(WAY), make_settings(discriminator=own, rollout={"envs": 1}))
    reward.discriminator.forward = lambda inputs: inputs[:, 0]
    assert reward(rollout_of(path, terminated)).evidence() == pytest.approx(evidence, abs=0.06)


def test_the_distance_prefers_staying_to_leaving_and_counts_a_termination_there_as_staying():
    def played(path, terminated=False):
        steps = demos_of(path).steps.flat()
        final = steps.next_observations.vector[-1]
        return [EpisodeResult(0.0, len(steps), terminated, steps.observations, steps.raw_actions, final)]

    policy = policy_of(1)
    plain, resting = (
        kind(demos_of(WAY), policy.observations, policy.actions, LIMIT) for kind in (DemoDistance, RestingDistance)
    )
    assert plain(played(STAYS)) > plain(played(RETURNS))
    assert resting(played(WAY, terminated=True)) == resting(played(STAYS)) < 0.05 < resting(played(RETURNS))
