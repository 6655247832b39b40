"""Every space, from recording through training to evaluation and `predict`."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import gailkit
from tests.toy_envs import AnySpaces, Seek, SeekInPixels, tiny_run, weights

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
CAMERA = spaces.Box(0, 255, (16, 12, 3), np.uint8)
OBSERVATIONS = {
    "scalar": spaces.Box(-1, 1, ()),
    "matrix": spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    "discrete": spaces.Discrete(4, start=-2),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
    "multi-binary": spaces.MultiBinary([2, 2]),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
    "dict": spaces.Dict(z=spaces.Discrete(2), a=spaces.Dict(camera=CAMERA, pair=spaces.Tuple([spaces.MultiBinary(2)]))),
    "image": CAMERA,
    "grey image": spaces.Box(0, 255, (40, 33), np.uint8),
    "stacked frames": spaces.Box(0, 255, (2, 14, 14), np.uint8),
}
ACTIONS = {
    "lopsided": spaces.Box(np.float32([0, -5]), np.float32([0.1, 100])),
    "unbounded": spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
    "half-bounded": spaces.Box(1, np.inf, ()),
    "whole numbers": spaces.Box(0, 5, (2,), np.int32),
    "discrete": spaces.Discrete(3, start=-1),
    "multi-discrete": spaces.MultiDiscrete([2, 4], start=[3, -1]),
    "multi-binary": spaces.MultiBinary(3),
}
METHODS = [(policy, optimizer) for optimizer in ("trpo", "ppo", "a2c") for policy in ("mlp", "gru", "lstm")]
PAIRS = [(name, list(ACTIONS)[index % len(ACTIONS)]) for index, name in enumerate(OBSERVATIONS)]


@pytest.mark.parametrize(("policy", "optimizer"), METHODS)
@pytest.mark.parametrize(("observations", "actions"), PAIRS)
def test_every_space_works_with_every_policy_and_optimizer(
    tmp_path, monkeypatch, observations, actions, policy, optimizer
):
    monkeypatch.setattr("gailkit.evaluation.distance.POINTS", 16)
    make = partial(AnySpaces, OBSERVATIONS[observations], ACTIONS[actions])
    env = make()
    env.action_space.seed(0)
    gailkit.collect_demos(make, lambda _: env.action_space.sample(), episodes=3, out=tmp_path / "demos.h5")
    run = tiny_run(tmp_path / "run", tmp_path / "demos.h5", env=make, policy=policy, optimizer=optimizer, steps=64)
    assert all(np.isfinite(values).all() for values in weights(run).values())
    action, _ = gailkit.load_policy(run, "last").predict(env.reset(seed=0)[0])
    assert env.action_space.contains(np.asarray(action))
    if optimizer == "trpo" and policy == "gru":
        assert gailkit.evaluate(run, env=make, episodes=2, stochastic=True).length_mean == 5


@pytest.mark.parametrize(
    ("observations", "actions", "name"),
    [
        (spaces.Dict(mission=spaces.Text(5)), ACTIONS["discrete"], r"Text observations \(at 'mission'\)"),
        (spaces.Sequence(CAMERA), ACTIONS["discrete"], "Sequence observations"),
        (CAMERA, spaces.Tuple([ACTIONS["discrete"]]), "Tuple actions"),
    ],
)
def test_any_other_space_is_refused_by_name(tmp_path, observations, actions, name):
    with pytest.raises(gailkit.GailkitError, match=name):
        tiny_run(tmp_path / "run", env=partial(AnySpaces, observations, actions))
    assert list(tmp_path.iterdir()) == []


def test_a_dict_task_is_learned(tmp_path):
    demos = gailkit.collect_demos(Seek, Seek.expert, episodes=300)
    settings = {"rollout.workers": 0, "selection.checks": 1}
    run = gailkit.train(demos, env=Seek, steps=8192, out=tmp_path, settings=settings)
    assert gailkit.evaluate(run, env=Seek, episodes=100).normalized_score > 0.9


def test_an_image_task_is_learned_and_its_images_stay_bytes(tmp_path):
    demos = gailkit.collect_demos(SeekInPixels, SeekInPixels.expert, episodes=300)
    settings = {
        "cloning.steps": 600,
        "cloning.batch_size": 128,
        "rollout.workers": 0,
        "run.threads": 1,
        "selection.checks": 1,
    }
    run = gailkit.train(demos, env=SeekInPixels, steps=2048, out=tmp_path, settings=settings)
    assert demos.episodes[0].observations.dtype == np.uint8
    assert gailkit.evaluate(run, env=SeekInPixels, episodes=100, checkpoint="last").normalized_score > 0.9
