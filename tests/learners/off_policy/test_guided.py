from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from gailkit.learners.off_policy.guided import GuidedLearner, runs_of, value_targets
from gailkit.rewards.base import Rewards
from tests.synthetic import make_policy, make_rollout, make_settings

PLANE = spaces.Box(-1, 1, (2,))


def guided_policy(core="mlp", **changes):
    return make_policy(core, PLANE, **{"head": "flow", "chunk": 3, "candidates": 2, "jitter": 0.1} | changes)


def test_value_targets_by_hand():
    goes_on = np.array([[True], [True], [False], [True], [False]])
    rewards, values = np.array([[9.0], [2], [4], [9], [6]]), np.array([[1.0], [3], [5], [7], [8]])
    # At row 1, 4 / 2 + 5 / 2. At row 0, 2 / 2 + (3 x 3 / 4 + 4.5 / 4) / 2. At row 3, 6 / 2 + 8 / 2.
    assert value_targets(rewards, values, goes_on, 0.5, 0.25)[:, 0] == pytest.approx([2.6875, 4.5, 5, 7, 8])


def test_a_run_never_leaves_its_episode_and_is_unknown_where_that_was_cut_off():
    goes_on = np.array([1, 1, 0, 1, 1, 0, 1, 0], bool)[:, None]
    rows, is_known = runs_of(goes_on, (np.arange(8) == 2)[:, None], 2)
    assert rows[is_known].tolist() == [[0, 1], [1, 2], [2, 2], [3, 4]]


@pytest.mark.parametrize("core", ["mlp", "gru"])
def test_examples_hold_what_the_head_saw_and_a_termination_earns_the_absorbing_reward(core):
    policy = guided_policy(core)
    rollout = make_rollout(policy, steps=5, envs=1)
    size, tensor = policy.state_size, policy.tensor
    steps = replace(rollout, states=rollout.states[..., :size], next_states=rollout.next_states[..., :size])
    learner = GuidedLearner(policy, make_settings(critic={"gamma": 0.5, "gae_lambda": 1.0}), None)
    paid = Rewards(np.array([[8.0], [9], [10], [11], [12]]), absorbing=20.0)
    found = learner.examples(steps, paid)

    seen = policy.trunk(steps.observations.map(tensor), tensor(steps.first), torch.zeros(1, size))[0][:, 0]
    torch.testing.assert_close(found.features, seen)
    torch.testing.assert_close(found.reached[:2], seen[3:])
    played = policy.head.to_actions(found.features, found.chunks)[1]
    assert played.numpy() == pytest.approx(steps.raw_actions[1:4].ravel(), abs=1e-5)
    # Standardised, the rewards are -2 to 2 and then 10 for ever, all over the root of 2.
    assert found.values.numpy() * 2**0.5 == pytest.approx([3.5, 6, 10, 10, 10])
    returns = 0.5**3 * (found.rewards + found.values).numpy() * 2**0.5
    assert returns == pytest.approx([-0.8125, 0.375, 1.75, 3.5, 6], abs=1e-5)


def test_the_head_plays_as_its_clone_until_the_critic_prefers_something():
    head = guided_policy(jitter=0.0).head
    torch.nn.init.normal_(head.output_layer.weight, std=0.1)
    features, noise = torch.randn(50, 6), torch.randn(50, head.noise_size)
    clones = head.candidates(features, noise[:, None, : head.draw_size])[:, 0]
    torch.testing.assert_close(head.choose(features, noise), clones)
    head.critic.forward = lambda features, chunks: chunks[..., 0]
    gains = (head.choose(features, noise) - clones)[:, 0]
    assert gains.min() > -1e-5
    assert gains.mean() > 0.3


@pytest.mark.parametrize("share", [0.0, 0.25, 1.0])
def test_the_critic_chooses_its_share_of_the_chunks_and_the_clone_the_others(share):
    head = guided_policy(jitter=0.0).head
    features, noise = torch.randn(4000, 6), torch.randn(4000, head.noise_size)
    head.critic.forward = lambda features, chunks: torch.arange(chunks.shape[1]).expand(chunks.shape[:2])
    head.critic.share.fill_(share)
    clones = head.candidates(features, noise[:, None, : head.draw_size])[:, 0]
    is_chosen = (head.choose(features, noise) - clones).abs().amax(dim=1) > 1e-4
    assert is_chosen.float().mean().item() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(("evidence", "share"), [(0.0, 0.0), (0.15, 0.25), (0.9, 1.0)])
def test_the_critics_share_shrinks_with_the_evidence(evidence, share):
    policy = guided_policy()
    settings = make_settings(rollout={"envs": 1}, critic={"warmup": 0}, off_policy={"batch_size": 96})
    learner, rollout = GuidedLearner(policy, settings, lambda _, work: work()), make_rollout(policy, steps=5, envs=1)
    rollout.extras.update(env_rewards=np.zeros((5, 1)), episode_lengths=np.zeros((5, 1)))
    for _ in range(2):
        metrics = learner.update(rollout, lambda steps: Rewards(np.ones(steps.first.shape), 0, {}, lambda: evidence), 0)
    assert metrics["evidence"] == evidence
    assert policy.head.critic.share.item() == pytest.approx(share)
