import numpy as np
import pytest

import gailkit
from gailkit.training.defaults import cloning_noise, suitable_workers
from tests.synthetic import make_demos, make_policy
from tests.toy_envs import tiny_run


@pytest.mark.parametrize(
    ("cores", "step_seconds", "envs", "expected"),
    [(2, 1e-4, 16, 2), (8, 5e-6, 16, 1), (64, 1e-2, 16, 16), (7, 1e-2, 16, 6), (8, 1e-2, 3, 3)],
)
def test_the_default_workers_suit_cores_and_cost(monkeypatch, cores, step_seconds, envs, expected):
    monkeypatch.setattr("gailkit.training.defaults.usable_cores", lambda: cores)
    assert suitable_workers(step_seconds, envs) == expected


def test_cloning_noise_is_small_for_an_expert_that_dwells_in_one_place():
    policy = make_policy()
    demos = make_demos(policy, [200])
    assert cloning_noise(demos, policy) == 0.25
    demos.observations.vector[:120] = np.random.default_rng(0).normal(0, 1e-3, (120, 3))
    assert cloning_noise(demos, policy) == 0.03


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"policy.width": 10**7}, "policy.width"),
        ({"policy.core": "gru", "policy.memory": 10**7}, "policy.memory"),
        ({"rollout.envs": 10**11}, "rollout.envs"),
        ({"discriminator.batch_size": 10**12}, "discriminator.batch_size"),
        ({"discriminator.replay": 10**11, "run.steps": 10**12}, "discriminator.replay"),
    ],
)
def test_settings_that_cannot_fit_are_refused_before_any_work(tmp_path, settings, cure):
    with pytest.raises(gailkit.GailkitError, match=f"GB of memory.*Lower {cure}"):
        tiny_run(tmp_path / "run", settings=settings, steps=None)
    assert not any(tmp_path.iterdir())


def test_a_replay_that_the_run_could_never_fill_costs_nothing(tmp_path):
    assert tiny_run(tmp_path, settings={"discriminator.replay": 10**11}).is_dir()
