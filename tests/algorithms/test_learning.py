"""Training really learns, on tasks that take seconds."""

import pytest

import gailkit
from tests.toy_envs import CARTPOLE_DEMOS, DelayedCue, RememberCue, corridor, walk_right

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
SMALL = {
    "rollout.workers": 0,
    "rollout.steps": 32,
    "selection.checks": 1,
    "discriminator.width": 32,
    "critic.width": 32,
}
NO_CLONING = SMALL | {"cloning.enabled": False}


@pytest.mark.parametrize(("policy", "solves"), [("mlp", False), ("gru", True), ("lstm", True)])
def test_a_delayed_cue_needs_memory(tmp_path, policy, solves):
    """It takes 24 updates, because the first few, from an untrained critic, can upset the cloning start."""
    demos = gailkit.collect_demos(DelayedCue, RememberCue(), episodes=20)
    settings = SMALL | {"cloning.steps": 150, "policy.memory": 16, "policy.width": 16}
    run = gailkit.train(demos, env=DelayedCue, policy=policy, steps=24_576, out=tmp_path, settings=settings)
    result = gailkit.evaluate(run, env=DelayedCue, episodes=100, checkpoint="last")
    assert result.return_mean == 1 if solves else result.return_mean < 0.7


def test_trpo_teaches_a_gru_to_remember_from_the_discriminator_alone(tmp_path):
    demos = gailkit.collect_demos(DelayedCue, RememberCue(), episodes=20)
    settings = NO_CLONING | {"policy.memory": 16, "policy.width": 16}
    run = gailkit.train(demos, env=DelayedCue, policy="gru", steps=60_000, out=tmp_path, settings=settings)
    assert gailkit.evaluate(run, env=DelayedCue, episodes=100, checkpoint="last").return_mean > 0.95


@pytest.mark.parametrize("optimizer", ["trpo", "ppo", "a2c"])
def test_the_learner_ends_its_episodes_early_when_the_expert_does(tmp_path, optimizer):
    """GAIL's reward is positive, so without a value for endings it would pay to stay in the corridor."""
    demos = gailkit.collect_demos(corridor, walk_right, episodes=10)
    run = gailkit.train(demos, env=corridor, optimizer=optimizer, steps=16_000, out=tmp_path, settings=NO_CLONING)
    result = gailkit.evaluate(run, env=corridor, checkpoint="last")
    assert result.length_mean < 1.25 * demos.steps / 10


def test_gail_alone_balances_the_pole(tmp_path):
    run = gailkit.train(CARTPOLE_DEMOS, steps=60_000, out=tmp_path, settings={"cloning.enabled": False})
    assert gailkit.evaluate(run, episodes=10).return_mean >= 475
