"""--state-only, --algo airl, --algo rl and --init-from."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import gailkit
from gailkit import GailkitError
from gailkit.learners.optimizers import OPTIMIZERS
from gailkit.models.cores import CORES
from gailkit.runs.folder import RunFolder
from tests.learning import LEARNING, learning_run
from tests.pairs import every_pair
from tests.toy_envs import CARTPOLE_DEMOS, PENDULUM_DEMOS, corridor, log_without_times, tiny_run, walk_right, weights

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
MEMBERS = [{"demos.state_only": True}, {"run.algo": "airl"}, {"run.algo": "rl"}]


def without_actions(path):
    demos = gailkit.load_demos(path)
    return replace(demos, episodes=[replace(each, actions=None) for each in demos.episodes])


@pytest.mark.parametrize(
    ("policy", "optimizer", "member", "demos"),
    every_pair(CORES.names(), OPTIMIZERS.names(), MEMBERS, [CARTPOLE_DEMOS, PENDULUM_DEMOS]),
)
def test_each_member_trains_every_policy_with_every_optimizer(tmp_path, policy, optimizer, member, demos):
    settings = member | {"demos.max_episodes": 1, "selection.episodes": 1}
    run = tiny_run(tmp_path, demos, settings, policy=policy, optimizer=optimizer, steps=64)
    assert weights(run) != weights(run, "start")
    assert None not in [value for line in log_without_times(run) for value in line.values()]


def test_state_only_sees_no_action_and_switches_itself_on(tmp_path):
    hidden = tiny_run(tmp_path / "hidden", PENDULUM_DEMOS, {"demos.state_only": True})
    with pytest.warns(gailkit.GailkitWarning, match="no actions in .*, so training matches states alone"):
        absent = tiny_run(tmp_path / "absent", without_actions(PENDULUM_DEMOS))
    assert (weights(hidden), weights(hidden, "best")) == (weights(absent), weights(absent, "best"))


@pytest.mark.parametrize("optimizer", ["trpo", "sac"])
def test_a_file_without_actions_does_not_cost_the_others_their_cloning(tmp_path, optimizer):
    whole = gailkit.load_demos(PENDULUM_DEMOS)
    acted = replace(whole, episodes=whole.episodes[:2])
    silent = replace(whole, episodes=without_actions(PENDULUM_DEMOS).episodes[2:4])
    alone = tiny_run(tmp_path / "alone", acted, {"demos.all_episodes": True}, optimizer=optimizer, steps=32)
    mixed = tiny_run(tmp_path / "mixed", [silent, acted], {"demos.all_episodes": True}, optimizer=optimizer, steps=32)
    cloned = [{k: v for k, v in weights(run, "start").items() if not k.startswith("motion")} for run in (alone, mixed)]
    assert cloned[0] == cloned[1]
    assert len(RunFolder(mixed).read_checkpoint("start").content["demos"]["lengths"]) == 4
    gailkit.train([silent, acted], resume=mixed, steps=64)
    changed = replace(acted, episodes=[replace(each, actions=-each.actions) for each in acted.episodes])
    with pytest.raises(GailkitError, match="The demos have changed"):
        gailkit.train([silent, changed], resume=mixed, steps=96)


def test_cloning_takes_the_files_that_have_actions(tmp_path):
    with pytest.warns(gailkit.GailkitWarning, match="have no actions, which this needs"):
        mixed = tiny_run(tmp_path / "mixed", [without_actions(CARTPOLE_DEMOS), CARTPOLE_DEMOS], algo="bc")
    assert weights(mixed) == weights(tiny_run(tmp_path / "alone", algo="bc"))


@pytest.mark.parametrize("algo", ["bc", "airl"])
def test_what_needs_actions_says_so(tmp_path, algo):
    with pytest.raises(GailkitError, match=f"--algo {algo} needs the demonstrated actions"):
        tiny_run(tmp_path, without_actions(CARTPOLE_DEMOS), algo=algo)


@pytest.mark.slow
@pytest.mark.parametrize(
    "member", [{"demos.state_only": True, "discriminator.motion": True}, {"run.algo": "airl"}], ids=["states", "airl"]
)
def test_they_learn_to_leave_the_corridor_as_the_expert_does(tmp_path, member):
    demos = gailkit.collect_demos(corridor, walk_right, episodes=10)
    run = learning_run(tmp_path, demos, member, env=corridor, steps=16_000)
    assert gailkit.evaluate(run, env=corridor).length_mean == pytest.approx(demos.steps / 10, rel=0.3)


@pytest.mark.slow
def test_airl_does_not_learn_to_fall_where_the_expert_never_does(tmp_path):
    run = learning_run(tmp_path, CARTPOLE_DEMOS, {"selection.checks": 2}, algo="airl", steps=20_000)
    assert gailkit.evaluate(run, episodes=5).return_mean > 200


def test_airl_ignores_the_environments_reward(tmp_path):
    def negated():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: -reward)

    runs = tiny_run(tmp_path / "true", algo="airl"), tiny_run(tmp_path / "negated", algo="airl", env=negated)
    assert (weights(runs[0]), weights(runs[0], "best")) == (weights(runs[1]), weights(runs[1], "best"))


@pytest.mark.slow
def test_fine_tuning_starts_from_the_run_waits_for_its_critic_and_passes_the_demonstrator(tmp_path):
    slow = gailkit.collect_demos(corridor, lambda seen: np.float32([0.3]), episodes=10)
    quick = {"cloning.enabled": True, "cloning.steps": 100, "policy.core": "gru", "policy.memory": 4}
    cloned = learning_run(tmp_path / "cloned", slow, quick, env=corridor, algo="bc")
    # The network comes from the first run, and the critic's warm-up from its default: a tenth of 20 iterations.
    settings = {name: value for name, value in LEARNING.items() if not name.startswith(("policy.", "critic.warmup"))}
    tuned = gailkit.train(
        env=corridor, algo="rl", init_from=cloned, steps=20 * 512, out=tmp_path / "tuned", settings=settings
    )
    assert weights(tuned, "start") == weights(cloned, "best")
    assert ["kl" in line for line in log_without_times(tuned)[:4]] == [False, False, False, True]
    assert gailkit.evaluate(tuned, env=corridor).length_mean < 0.6 * slow.steps / 10
    assert gailkit.evaluate(tuned, env=corridor).expert_return == pytest.approx(slow.returns.mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": "gru"}, "has policy.core = mlp, and its weights do not fit gru"),
        ({"demos": PENDULUM_DEMOS}, r"The run has observations Box\(4,\), and Pendulum-v1 has Box\(3,\)"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(tmp_path, arguments, message):
    origin = tiny_run(tmp_path / "origin", algo="bc")
    with pytest.raises(GailkitError, match=message):
        tiny_run(tmp_path / "run", init_from=origin, **arguments)
    with pytest.raises(GailkitError, match="Choose another --out"):
        tiny_run(origin, init_from=origin, force=True)
