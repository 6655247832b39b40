"""What every off-policy learner must do, on made-up steps."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gailkit.envs.actions import ContinuousActions
from gailkit.learners.off_policy import OFF_POLICY, SAC
from gailkit.learners.off_policy.sampler import Sampler
from gailkit.rewards.base import Rewards
from tests.synthetic import flat_weights, make_demos, make_policy, make_rollout, make_settings

every_learner = pytest.mark.parametrize("kind", OFF_POLICY.values(), ids=list(OFF_POLICY))


def make_learner(kind, core="mlp", warmup=0, **off_policy):
    policy = make_policy(core, "box" if kind.ACTIONS is ContinuousActions else "multi", jitter=0.0, width=16)
    settings = make_settings(
        rollout={"envs": 3},
        critic={"gamma": 0.0, "width": 32, "learning_rate": 0.01, "warmup": warmup},
        off_policy={"batch_size": 32, "replay_size": 600, "learning_rate": 0.01, "policy_delay": 1} | off_policy,
    )
    return kind(policy, settings, None, True, lambda actor, work: work())


def flat(steps):
    return Rewards(np.zeros(steps.first.shape), 0.0)


def greedy_actions(policy):
    seen = make_rollout(policy, seed=1).flat().observations
    return policy.actor()(seen, np.zeros((len(seen), policy.state_size), np.float32))[0]


@every_learner
def test_it_finds_the_best_action(kind):
    learner = make_learner(kind, updates_per_step=1 / 3, policy_delay=2, learning_rate=0.003)
    best = np.array([0.3, 2.0] if kind.ACTIONS is ContinuousActions else [1, 2])
    rollout = make_rollout(learner.policy, 200)

    def closeness(steps):
        return Rewards(-np.abs(steps.raw_actions - best).sum(-1), 0.0)

    learner.update(rollout, closeness, 0.0)
    assert np.abs(greedy_actions(learner.policy) - best).mean() < 0.15


@every_learner
def test_old_steps_are_labelled_by_the_present_reward(kind):
    learner, labelled = make_learner(kind, updates_per_step=0.03), []
    old, new = make_rollout(learner.policy), make_rollout(learner.policy, seed=1)
    learner.update(old, flat, 0.0)
    learner.update(new, lambda steps: labelled.append(steps.observations.vector) or flat(steps), 0.0)
    assert np.isin(labelled[-1], old.observations.vector).mean() > 0.25


@every_learner
def test_the_policy_waits_while_the_critic_warms_up(kind):
    learner = make_learner(kind, "gru", warmup=1, updates_per_step=0.05)
    rollout, policy, critic = make_rollout(learner.policy), flat_weights(learner.policy), flat_weights(learner.critic)
    learner.update(rollout, flat, 0.0)
    assert flat_weights(learner.policy).equal(policy)
    assert not flat_weights(learner.critic).equal(critic)
    learner.update(rollout, flat, 0.0)
    assert not flat_weights(learner.policy).equal(policy)


@every_learner
def test_what_an_invalid_step_holds_changes_no_weight(kind):
    def weights_after(junk):
        learner = make_learner(kind, updates_per_step=0.1)
        rollout = make_rollout(learner.policy)
        rollout.valid[::2] = False
        rollout.observations.vector[::2] = rollout.extras["env_rewards"][::2] = junk
        learner.update(rollout, lambda steps: Rewards(steps.extras["env_rewards"] + 1, 0.0), 0.0)
        return torch.cat([flat_weights(learner.policy), flat_weights(learner.critic)])

    assert weights_after(0.0).equal(weights_after(3.0))


def test_a_full_replay_keeps_its_size_and_only_the_latest_steps():
    learner = make_learner(SAC, replay_size=96, updates_per_step=0.01)
    rollout, replay = make_rollout(learner.policy, 16), learner.draws.replay
    for number in range(5):
        learner.draws.add(replace(rollout, extras={"env_rewards": np.full(rollout.first.shape, number)}))
    assert replay.ring.first.size == 96
    assert set(learner.draws(8)[0].extras["env_rewards"].ravel()) == {3, 4}


def test_each_batch_has_its_share_of_demos():
    policy = make_policy()
    settings = make_settings(rollout={"envs": 3}, off_policy={"batch_size": 8, "replay_size": 100})
    demos = make_demos(policy, expert=lambda seen: np.full((len(seen), 2), 0.5, np.float32))
    draws = Sampler(policy, settings, demos.steps, np.random.default_rng(0))
    draws.add(make_rollout(policy))
    steps, is_demo = draws(3)
    assert is_demo.reshape(3, 8).sum(1).tolist() == [2, 2, 2]
    assert (steps.raw_actions[0] == 0.5).all(-1).tolist() == is_demo.tolist()


@pytest.mark.parametrize("core", ["gru", "lstm"])
def test_a_burn_in_gives_a_window_the_states_of_the_present_policy(core):
    """No episode is longer than the burn-in, so nothing is left of the stale states that are stored."""
    policy = make_policy(core)
    settings = make_settings(rollout={"envs": 3}, off_policy={"batch_size": 64, "replay_size": 100, "burn_in": 8})
    draws, rollout = Sampler(policy, settings, None, np.random.default_rng(0)), make_rollout(policy, 30)
    places = np.arange(90.0).reshape(30, 3)
    draws.add(replace(rollout, states=rollout.states + 1, extras={"env_rewards": places}))
    steps = draws(1)[0]
    drawn = steps.extras["env_rewards"][steps.valid].astype(int)
    assert len(drawn) > 20
    np.testing.assert_allclose(steps.states[steps.valid], rollout.flat().states[drawn], atol=1e-5)
    np.testing.assert_allclose(steps.next_states[steps.valid], rollout.flat().next_states[drawn], atol=1e-5)


@pytest.mark.parametrize("core", ["mlp", "gru"])
def test_a_drawn_step_points_to_the_one_that_followed_it(core):
    policy = make_policy(core)
    settings = make_settings(rollout={"envs": 3}, off_policy={"batch_size": 36, "trace": 0.9})
    draws = Sampler(policy, settings, make_demos(policy, [20]).steps, np.random.default_rng(0))
    draws.add(make_rollout(policy, 200))
    steps = draws(3)[0].flat()
    successors = steps[np.arange(len(steps)) + steps.extras["ahead"]]
    linked = (steps.extras["ahead"] != 0) & ~steps.ended & successors.valid
    assert linked.mean() > 0.4
    assert (steps.next_observations.vector[linked] == successors.observations.vector[linked]).all()


def test_a_clone_strays_less_from_its_start_while_there_is_no_evidence_against_it():
    def after_updates(evidence):
        policy = make_policy("mlp", "box", jitter=0.0, width=16)
        settings = make_settings(
            rollout={"envs": 3},
            cloning={"weight": 0.0},
            critic={"gamma": 0.0, "width": 32, "learning_rate": 0.01, "warmup": 0},
            off_policy={"batch_size": 32, "learning_rate": 0.003, "policy_delay": 1, "updates_per_step": 0.5},
        )
        learner = SAC(policy, settings, make_demos(policy, [5, 5]).steps, False, lambda actor, work: work())
        start, actions, rollout = flat_weights(policy), greedy_actions(policy), make_rollout(policy, 60)
        for _ in range(4):
            learner.update(rollout, lambda steps: Rewards(steps.raw_actions[..., 0], evidence=lambda: evidence), 0.0)
        return flat_weights(learner.first_policy).equal(start), np.abs(greedy_actions(policy) - actions).mean()

    (is_held, near), (is_still_held, far) = after_updates(0.2), after_updates(1.0)
    assert is_held
    assert not is_still_held
    assert near < far
