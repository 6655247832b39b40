"""Environments as people write them: each works as a clean one does, or is refused with the cause."""

import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import gailkit
from gailkit.envs.checked import observation_check
from gailkit.envs.source import EnvSource
from tests.toy_envs import tiny_run

IMAGE = spaces.Box(0, 255, (16, 12, 3), np.uint8)


class Point(gym.Env):
    observation_space, action_space = spaces.Box(-2, 2, (2,)), spaces.Box(-1, 1, (2,))

    def __init__(self, see=lambda point: point, give=lambda *five: five):
        self.see, self.give = see, give

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.see(self.point), {}

    def step(self, action):
        self.point = np.clip(self.point + 0.2 * action, -2, 2)
        return self.give(self.see(self.point), -float(abs(self.point).sum()), False, False, {})


def point(**changes):
    return lambda: gym.wrappers.TimeLimit(Point(**changes), 5)


def giving(**changed):
    names = ("observation", "reward", "terminated", "truncated", "info")
    return point(give=lambda *five: [changed.get(name, lambda x: x)(x) for name, x in zip(names, five, strict=True)])


def home(observation):
    return -2 * np.asarray(observation)


@pytest.fixture(scope="module")
def demos():
    return gailkit.collect_demos(point(), home, episodes=2)


@pytest.fixture(scope="module")
def run(demos, tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("run"), demos, env=point(), steps=32)


@pytest.fixture(scope="module")
def clean(run):
    return gailkit.evaluate(run, env=point(), episodes=2)


@pytest.mark.parametrize(
    "env",
    [
        point(see=lambda seen: seen.astype(float)),
        point(see=lambda seen: tuple(seen.tolist())),
        point(see=lambda seen: seen[None]),
        giving(reward=lambda reward: np.array([reward]), terminated=lambda flag: np.array([flag])),
        giving(terminated=lambda flag: None, truncated=lambda flag: None, info=lambda info: None),
    ],
)
def test_what_has_one_meaning_scores_as_the_clean_environment_does(run, clean, env):
    assert gailkit.evaluate(run, env=env, episodes=2) == clean


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (point(see=lambda seen: np.append(0.5, seen)), r"shape \(3,\), and its space is Box\(2,\)"),
        (giving(observation=lambda seen: None), "is None"),
        (giving(reward=lambda reward: np.array([reward, reward])), "not one number"),
        (giving(terminated=lambda flag: "False"), "as `terminated`"),
        (point(give=lambda *five: five[:4]), "four values, as under the old gym"),
    ],
)
def test_the_rest_is_refused_before_any_work(demos, run, env, message, tmp_path):
    with pytest.raises(gailkit.GailkitError, match=message):
        gailkit.evaluate(run, env=env)
    with pytest.raises(gailkit.GailkitError, match=message):
        gailkit.collect_demos(env, home)
    with pytest.raises(gailkit.GailkitError, match=message):
        tiny_run(tmp_path / "run", demos, env=env)
    assert not (tmp_path / "run").exists()


def test_a_fault_is_noticed_at_any_step(run):
    with pytest.raises(gailkit.GailkitError, match="has shape"):
        gailkit.evaluate(run, env=giving(observation=lambda seen: seen if abs(seen).max() < 1.5 else np.zeros(3)))


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (IMAGE, np.full((16, 12, 3), 0.5), "holds float64, and its space is an image"),
        (IMAGE, np.full((16, 12, 3), 256.0), "holds float64, and its space is an image"),
        (IMAGE, np.full((16, 12, 3), np.nan), "holds float64, and its space is an image"),
        (IMAGE, np.zeros((3, 16, 12), np.uint8), "axes are in another order"),
        (IMAGE, np.full((16, 12, 3), 256), "holds 256"),
        (spaces.Discrete(3), 1.5, "holds 1.5"),
        (spaces.Dict(a=spaces.Dict(b=spaces.Discrete(2))), {"a": {"c": 1}}, r"\['a'\] lacks the key 'b'"),
        (spaces.Dict(a=spaces.Discrete(2)), np.zeros(1), "its space is a Dict"),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (0, 1, 1), "Tuple of 2"),
    ],
)
def test_misfits_in_every_kind_of_space(space, value, message):
    with pytest.raises(gailkit.GailkitError, match=message):
        observation_check(space)(value)


@pytest.mark.parametrize(("value", "kept"), [(0.0, 0), (127.6, 127), (255.0, 255)])
def test_a_float_frame_from_0_to_255_only_loses_its_fractions(value, kept):
    frame = observation_check(IMAGE)(np.full(IMAGE.shape, value, np.float32))
    np.testing.assert_array_equal(frame, np.full(IMAGE.shape, kept, np.uint8), strict=True)


@pytest.mark.parametrize("change", [lambda frame: frame / 255, lambda frame: frame.transpose(2, 0, 1)])
def test_black_or_scrambled_frames_never_train(change, tmp_path):
    def pictures(change):
        env = Point(see=lambda seen: change(np.full(IMAGE.shape, 200, np.uint8)))
        env.observation_space = IMAGE
        return gym.wrappers.TimeLimit(env, 3)

    demos = gailkit.collect_demos(lambda: pictures(np.asarray), lambda env: -env.unwrapped.point, episodes=1)
    with pytest.raises(gailkit.GailkitError, match="Make observation_space and the observations agree"):
        tiny_run(tmp_path, demos, env=lambda: pictures(change))


def test_a_failure_to_close_costs_no_result(demos, run, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(Point, "close", lambda self: self.viewer.close())
    with pytest.warns(gailkit.GailkitWarning, match=r"close\(\) failed .*viewer"):
        results = gailkit.evaluate(run, env=point(), episodes=2), tiny_run(tmp_path, demos, env=point(), steps=32)
    assert results == (clean, tmp_path)


def test_an_environment_without_rewards_is_recorded_without_them(tmp_path):
    unpaid = giving(reward=lambda reward: None)
    gailkit.collect_demos(unpaid, home, episodes=2, out=tmp_path / "d.h5")
    assert [episode.rewards for episode in gailkit.load_demos(tmp_path / "d.h5").episodes] == [None, None]
    for options in ({"expert": home, "min_return": 0}, {"expert": "train"}):
        with pytest.raises(gailkit.GailkitError, match="rewards"):
            gailkit.collect_demos(unpaid, **options)
    with pytest.raises(gailkit.GailkitError, match="--select return needs rewards"):
        tiny_run(tmp_path / "run", tmp_path / "d.h5", env=unpaid, select="return")


def test_code_for_the_old_gym_package_is_named_as_such(monkeypatch):
    """The old package is not installed, so classes with its modules' names stand in."""
    old_env, old_box = type("Env", (), {"__module__": "gym.core"}), type("Box", (), {"__module__": "gym.spaces.box"})
    monkeypatch.setitem(gym.registry, "Old-v0", gym.envs.registration.EnvSpec("Old-v0", type("Old", (old_env,), {})))
    monkeypatch.setitem(
        sys.modules, "old_tasks", types.SimpleNamespace(__name__="old_tasks", gym=types.ModuleType("gym"))
    )
    for env in (
        "Old-v0",
        old_env,
        "old_tasks:OnlyInGym-v0",
        type("OldSpaces", (Point,), {"observation_space": old_box()}),
        type("NoSeed", (Point,), {"reset": lambda self: np.zeros(2)}),
        type("NoInfo", (Point,), {"reset": lambda self, seed: np.zeros(2)}),
        lambda: gym.wrappers.TimeLimit(type("NoOptions", (Point,), {"reset": lambda self, seed: None})(), 5),
    ):
        with pytest.raises(gailkit.GailkitError, match="old gym package"):
            EnvSource.from_user(env).make().reset(seed=0)


def test_a_type_error_inside_a_sound_reset_is_shown_as_it_is():
    with pytest.raises(gailkit.GailkitError, match=r"in reset\(\): TypeError: .*'seed'"):
        EnvSource.from_user(point(see=lambda seen: home(seen, seed=0))).make().reset(seed=0)
