import sys

import gymnasium as gym
import pytest

from gailkit import GailkitError
from gailkit.envs.source import EnvSource, time_limit


def test_arguments_reach_the_environment():
    env = EnvSource.from_user("Pendulum-v1", {"g": 2.0, "max_episode_steps": 7}).make()
    assert (env.unwrapped.g, time_limit(env)) == (2.0, 7)


def test_an_id_without_a_version_means_the_latest():
    assert EnvSource.from_user("CartPole").id == "CartPole-v1"


def test_the_shortest_time_limit_counts():
    source = EnvSource.from_user(lambda: gym.wrappers.TimeLimit(gym.make("CartPole-v1"), 900))
    assert (source.id, time_limit(source.make()), time_limit(source.make().unwrapped)) == (None, 500, None)


def test_a_module_is_imported_for_the_user_and_never_for_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_tasks.py").write_text(
        "import gymnasium\ngymnasium.register('Own-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    with pytest.raises(GailkitError, match="pass --env own_tasks:Own-v0"):
        EnvSource.from_stored("own_tasks:Own-v0")
    assert "own_tasks" not in sys.modules
    source = EnvSource.from_user("own_tasks:Own-v0")
    del gym.registry["Own-v0"], sys.modules["own_tasks"]
    assert (source.id, source.make().action_space.n) == ("Own-v0", 2)


def without_mujoco():
    raise gym.error.DependencyNotInstalled("MuJoCo is not installed")


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("cartpole-v1", None, "Did you mean 'CartPole-v1'"),
        ("absent_module:Task-v0", None, "Cannot import the module 'absent_module'"),
        ("CartPole-v1", {"gravity": 1}, "gravity.*Check --env-kwargs"),
        (3, None, "a Gymnasium id or a function"),
        (list, None, "factory returned list"),
        (without_mujoco, None, r"pip install \"\.\[mujoco\]\""),
    ],
)
def test_mistakes_are_named(env, kwargs, message):
    with pytest.raises(GailkitError, match=message):
        EnvSource.from_user(env, kwargs).make()
