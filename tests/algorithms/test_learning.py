"""Training really learns, on tasks that take seconds."""

import numpy as np
import pytest

import gailkit
from tests.learning import learning_run
from tests.toy_envs import CARTPOLE_DEMOS, DelayedCue, RememberCue, Seek, SeekInPixels, corridor, walk_right

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The expert is poor")]


@pytest.mark.parametrize(("policy", "solves"), [("mlp", False), ("gru", True), ("lstm", True)])
def test_a_delayed_cue_needs_memory(tmp_path, policy, solves):
    demos = gailkit.collect_demos(DelayedCue, RememberCue(), episodes=20)
    settings = {"cloning.enabled": True, "cloning.steps": 80, "discriminator.motion": True, "trpo.max_kl": 0.01}
    run = learning_run(tmp_path, demos, settings, env=DelayedCue, policy=policy, steps=2048)
    result = gailkit.evaluate(run, env=DelayedCue, episodes=100, checkpoint="last")
    assert result.return_mean == 1 if solves else result.return_mean < 0.7


def test_trpo_teaches_a_gru_to_remember_from_the_discriminator_alone(tmp_path):
    demos = gailkit.collect_demos(DelayedCue, RememberCue(), episodes=20)
    settings = {"run.entropy_bonus": 0.3, "critic.gamma": 0.5, "trpo.damping": 0.01, "discriminator.motion": True}
    settings |= {"discriminator.gradient_penalty": 0.01, "discriminator.learning_rate": 0.01}
    run = learning_run(tmp_path, demos, settings, env=DelayedCue, policy="gru", steps=12_000)
    assert gailkit.evaluate(run, env=DelayedCue, episodes=100, checkpoint="last").return_mean > 0.95


@pytest.mark.parametrize("optimizer", ["trpo", "ppo", "a2c"])
def test_the_learner_ends_its_episodes_when_the_expert_does(tmp_path, optimizer):
    """GAIL's reward is positive, so without the absorbing state it would pay to stay in the corridor."""
    demos = gailkit.collect_demos(corridor, walk_right, episodes=10)
    run = learning_run(tmp_path, demos, env=corridor, optimizer=optimizer, steps=16_000)
    result = gailkit.evaluate(run, env=corridor, checkpoint="last")
    assert result.length_mean == pytest.approx(demos.steps / 10, rel=0.25)


def test_gail_alone_balances_the_pole(tmp_path):
    """Any positive reward would teach this. `tests/training/test_spaces.py` has tasks that need the right one."""
    run = learning_run(tmp_path, CARTPOLE_DEMOS, {"selection.checks": 3}, steps=30_000)
    assert gailkit.evaluate(run, episodes=10).return_mean >= 475


def test_a_dict_task_is_learned_from_the_discriminator_alone(tmp_path):
    demos = gailkit.collect_demos(Seek, Seek.expert, episodes=100)
    run = learning_run(tmp_path, demos, {"critic.gamma": 0.5, "run.entropy_bonus": 0.1}, env=Seek, steps=30_000)
    assert gailkit.evaluate(run, env=Seek, episodes=100).normalized_score > 0.9


def test_an_image_task_is_learned_and_its_images_stay_bytes(tmp_path):
    demos = gailkit.collect_demos(SeekInPixels, SeekInPixels.expert, episodes=300)
    settings = {"cloning.enabled": True, "cloning.steps": 300, "cloning.batch_size": 128, "trpo.max_kl": 0.01}
    run = learning_run(tmp_path, demos, settings | {"policy.width": 64}, env=SeekInPixels, steps=2048)
    assert demos.episodes[0].observations.dtype == np.uint8
    assert gailkit.evaluate(run, env=SeekInPixels, episodes=100, checkpoint="last").normalized_score > 0.9
