import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import gailkit
from gailkit.envs.success import recorded_success_rate, success_in, success_rate
from gailkit.maths.seeds import derived_seed
from tests.toy_envs import log_without_times, tiny_run


class Lottery(gym.Env):
    """Three steps. The reset's seed alone decides the success, and every earlier `info` says the opposite."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self, key="is_success", lies=False):
        self.key, self.lies = key, lies

    def reset(self, *, seed=None, options=None):
        self.wins, self.steps = (seed % 3 == 0) != self.lies, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 3
        return np.full(1, self.steps, np.float32), float(over and self.wins), over, False, {self.key: self.wins == over}


@pytest.fixture(scope="module")
def demos():
    return gailkit.collect_demos(Lottery, lambda observation: 1, episodes=8)


@pytest.mark.parametrize(
    ("info", "flag"),
    [
        ({"is_success": np.float32(1)}, True),
        ({"success": np.array([False])}, False),
        ({"success": torch.tensor([True])}, True),
        ({"is_success": None, "success": 0}, False),
        ({"is_success": np.nan}, None),
        ({"won": True}, None),
        (None, None),
    ],
)
def test_flags_as_environments_give_them(info, flag):
    assert success_in(info) is flag


@pytest.mark.parametrize("flag", ["False", [True, False], {"task": True}])
def test_what_is_no_flag_is_never_counted_as_a_success(flag):
    with pytest.raises(gailkit.GailkitError, match="one True or False"):
        success_in({"success": flag})


def test_rates_where_some_episodes_do_not_say():
    assert success_rate([True, None, False, None]) == 0.25
    assert success_rate([None, None]) is None
    assert recorded_success_rate([True, None]) is None


def test_success_is_recorded_logged_and_evaluated(demos, tmp_path):
    wins = [episode.seed % 3 == 0 for episode in demos.episodes]
    assert [episode.success for episode in demos.episodes] == wins
    run = tiny_run(tmp_path / "run", demos, env=Lottery, settings={"selection.episodes": 6})
    log = log_without_times(run)
    assert log[0]["check_success_rate"] == np.mean([derived_seed(0, "check", index) % 3 == 0 for index in range(6)])
    assert all(line["success_rate"] == line["env_return"] for line in log[1:])
    result = gailkit.evaluate(run, env=Lottery, episodes=30)
    assert result.success_rate == np.mean([derived_seed(0, "evaluation", index) % 3 == 0 for index in range(30)])
    assert (
        result.expert_success_rate == np.mean(wins) == json.loads((run / "run.json").read_text())["expert_success_rate"]
    )
    assert gailkit.evaluate(run, env=lambda: Lottery("won"), episodes=2).success_rate is None
