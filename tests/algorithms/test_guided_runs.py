"""Whole runs in which a critic learns to choose among a flow head's chunks."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import gailkit
from gailkit import GailkitError
from gailkit.runs.folder import RunFolder
from tests.toy_envs import TINY, AnySpaces, Stop, outcome, stop_after, tiny_run, weights

pytestmark = pytest.mark.filterwarnings("ignore::gailkit.GailkitWarning")
FLOW = {"policy.head": "flow", "policy.chunk": 2, "off_policy.batch_size": 32, "cloning.batch_size": 8}


class Slider(gym.Env):
    """It acts by velocity, and does not end at the goal, which is at 1."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.float32(self.np_random.uniform(-0.2, 0.2, 1))
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.2 * action
        return self.place, -abs(float(self.place[0]) - 1), False, False, {}


def slider(limit=30):
    return gym.wrappers.TimeLimit(Slider(), limit)


def sliders():
    return gym.vector.SyncVectorEnv([slider] * 2)


@pytest.fixture(scope="module")
def demos():
    """The recordings stop soon after they arrive."""
    return gailkit.collect_demos(lambda: slider(8), lambda seen: np.clip(5 * (1 - seen), -1, 1), episodes=6)


@pytest.mark.slow
@pytest.mark.parametrize(("core", "env"), [("gru", slider), ("mlp", sliders)])
def test_it_resumes_exactly(demos, tmp_path, core, env):
    options = {"settings": FLOW, "policy": core, "env": env, "steps": 128}
    whole = tiny_run(tmp_path / "whole", demos, **options)
    with pytest.raises(Stop):
        tiny_run(tmp_path / "stopped", demos, callback=stop_after(2), **options)
    assert outcome(gailkit.train(demos, env=env, resume=tmp_path / "stopped")) == outcome(whole)


@pytest.mark.slow
def test_it_goes_on_from_an_offline_clone_and_the_onnx_file_holds_the_critic(demos, tmp_path):
    clone = tiny_run(tmp_path / "clone", demos, FLOW, offline=True)
    run = tiny_run(tmp_path / "run", demos, {"selection.by": "last"}, env=slider, init_from=clone)
    policy = gailkit.load_policy(run)
    assert weights(clone, "best").items() < weights(run, "start").items()
    session, seen = onnxruntime.InferenceSession(gailkit.export_policy(run, opset=15)), np.float32([[0], [0.5], [1]])
    carried, state = np.zeros((3, policy.module.acting_state_size), np.float32), None
    assert weights(run, "best")["head.critic.value.3.weight"] != weights(run, "start")["head.critic.value.3.weight"]
    for _ in range(5):
        found, carried = session.run(None, {session.get_inputs()[0].name: seen, "state": carried})
        expected, state = policy.predict(seen, state, deterministic=True)
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"run.optimizer": "ppo"}, "Leave out --optimizer"),
        ({"run.optimizer": "guided", "policy.head": "gaussian"}, "needs the flow head"),
        ({"policy.candidates": 1}, "policy.candidates"),
        ({"cloning.enabled": False}, "--no-bc"),
        ({"run.algo": "airl"}, "--algo gail"),
    ],
    ids=str,
)
def test_what_it_cannot_serve_is_refused(demos, tmp_path, wrong, cause):
    with pytest.raises(GailkitError, match=cause):
        gailkit.Trainer(demos, env=slider, settings=TINY | FLOW | wrong, out=tmp_path)


def test_an_encoder_that_learns_is_refused_and_both_cures_work(tmp_path):
    env = partial(AnySpaces, spaces.Box(0, 255, (16, 16, 1), np.uint8), Slider.action_space)
    demos = gailkit.collect_demos(env, lambda _: np.ones(1, np.float32), episodes=3)
    settings = FLOW | {"encoder.steps": 2}
    learning = settings | {"policy.frozen_encoder": False}
    with pytest.raises(GailkitError, match=r"Leave out policy\.frozen_encoder .* --algo bc"):
        tiny_run(tmp_path / "refused", demos, learning, env=env)
    guided = tiny_run(tmp_path / "guided", demos, settings, env=env, steps=32)
    cloned = tiny_run(tmp_path / "cloned", demos, learning, env=env, algo="bc")
    assert [RunFolder(run).read_settings().policy.frozen_encoder for run in (guided, cloned)] == [True, False]
