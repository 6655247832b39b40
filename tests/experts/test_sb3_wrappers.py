"""A model that was trained under wrappers acts as it did there, or is refused with a cure that works."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from click.testing import CliRunner
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from gailkit import GailkitError, GailkitWarning, collect_demos, load_demos
from gailkit.cli.main import main
from tests.experts.tasks import Sampler

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
# Without orthogonal initialisation, an untrained policy's actions depend strongly on its inputs.
SENSITIVE = {"seed": 0, "device": "cpu", "policy_kwargs": {"ortho_init": False, "net_arch": [8]}}
BOX = spaces.Box(-1, 1, (2,))


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=8)


def assert_acts_as_in(env, model, demos):
    """`env` is the wrapped environment of the model's training."""
    for episode in demos.episodes:
        env.seed(episode.seed)
        observation, state = env.reset(), None
        for recorded in episode.actions:
            action, state = model.predict(observation, state, deterministic=True)
            np.testing.assert_allclose(recorded, action[0], atol=1e-5)
            observation, *_ = env.step(action)


@pytest.mark.slow
def test_a_model_given_as_an_object_needs_its_statistics_too(tmp_path):
    env = VecNormalize(DummyVecEnv([pendulum]))
    RecurrentPPO("MlpLstmPolicy", env, n_steps=8, batch_size=8, n_epochs=1, **SENSITIVE).learn(8).save(tmp_path / "m")
    env.training = False
    env.save(tmp_path / "statistics.pkl")
    model = RecurrentPPO.load(tmp_path / "m", device="cpu")
    with pytest.raises(GailkitError, match=r"RecurrentPPO was trained with VecNormalize.*--vec-normalize FILE"):
        collect_demos(pendulum, model)
    assert_acts_as_in(env, model, collect_demos(pendulum, model, vec_normalize=tmp_path / "statistics.pkl", episodes=2))


@pytest.mark.parametrize(
    ("model", "statistics"),
    [
        ("Task-v1_1/best_model.zip", "Task-v1_1/Task-v1/vecnormalize.pkl"),
        ("Task-v1_1/Task-v1.zip", "Task-v1_1/Task-v1/vecnormalize.pkl"),
        ("renamed/best_model.zip", "renamed/Task-v1/vecnormalize.pkl"),
        ("logs/rl_model_200_steps.zip", "logs/rl_model_vecnormalize_200_steps.pkl"),
    ],
)
def test_the_statistics_of_rl_zoo_and_of_checkpoints_are_pointed_out(tmp_path, model, statistics):
    for name in (statistics, "logs/rl_model_vecnormalize_100_steps.pkl", "Task-v1_1/Other-v0/vecnormalize.pkl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("never loaded, since nobody named it")
    sb3.SAC("MlpPolicy", pendulum(), buffer_size=1, policy_kwargs={"net_arch": [8]}).save(tmp_path / "saved.zip")
    shutil.move(tmp_path / "saved.zip", tmp_path / model)
    with pytest.warns(GailkitWarning) as said:
        collect_demos(pendulum, tmp_path / model, episodes=1)
    assert f"--vec-normalize {tmp_path / statistics}," in str(said[0].message)


def test_a_model_with_other_action_bounds_is_refused_and_both_cures_work():
    def rescaled():
        return gym.wrappers.RescaleAction(pendulum(), np.float32(-1), np.float32(1))

    model = sb3.A2C("MlpPolicy", rescaled(), **SENSITIVE)
    with pytest.raises(GailkitError, match=r"acts in Box\(-1.0, 1.0.*takes Box\(-2.0, 2.0.*RescaleAction"):
        collect_demos(pendulum, model)
    (wrapped,) = collect_demos(rescaled, model, episodes=1).episodes
    (plain,) = collect_demos(pendulum, lambda seen: 2 * model.predict(seen, deterministic=True)[0], episodes=1).episodes
    np.testing.assert_allclose(plain.observations, wrapped.observations, atol=1e-5)
    assert collect_demos(lambda: gym.wrappers.ClipAction(rescaled()), model, episodes=1).steps == 8


@pytest.mark.parametrize("order", ["stacked", "normalised, then stacked", "stacked, then normalised"])
def test_a_model_that_saw_stacked_frames_is_given_them(tmp_path, order):
    env, statistics = DummyVecEnv([pendulum]), []
    for step in order.split(", then "):
        env = VecFrameStack(env, 3) if step == "stacked" else VecNormalize(env)
    model = sb3.A2C("MlpPolicy", env, **SENSITIVE).learn(10)
    model.save(tmp_path / "model.zip")
    if (normaliser := model.get_vec_normalize_env()) is not None:
        normaliser.training, statistics = False, ["--vec-normalize", tmp_path / "statistics.pkl"]
        normaliser.save(statistics[1])
    words = ["collect-demos", "--env", "Pendulum-v1", "--env-kwargs", '{"max_episode_steps": 8}', "--episodes", 2]
    words = [
        str(each) for each in (*words, "--expert", tmp_path / "model.zip", *statistics, "--out", tmp_path / "a.h5")
    ]
    for wrong in ([], ["--frame-stack", "2"]):
        assert "VecFrameStack, pass --frame-stack 3" in CliRunner().invoke(main, words + wrong).stderr
    assert CliRunner().invoke(main, [*words, "--frame-stack", "3"]).exit_code == 0
    demos = load_demos(tmp_path / "a.h5")
    assert demos.episodes[0].observations.shape == (9, 3)
    assert_acts_as_in(env, model, demos)


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("MlpPolicy", spaces.Box(0, 255, (8, 8, 1), np.uint8)),
        ("MlpPolicy", spaces.Box(0, 255, (3, 8, 8), np.uint8)),
        ("MultiInputPolicy", spaces.Dict(a=BOX, b=spaces.Box(0, 1, (3,)))),
    ],
)
def test_images_and_dicts_are_stacked_too(policy, space):
    def make():
        return Sampler(space, BOX)

    model = sb3.A2C(policy, VecFrameStack(DummyVecEnv([make]), 2), **SENSITIVE)
    assert_acts_as_in(model.get_env(), model, collect_demos(make, model, frame_stack=2, episodes=2))


def test_frame_stack_is_refused_where_it_would_do_nothing():
    for expert in ("train", "human", lambda seen: np.zeros(1), sb3.A2C("MlpPolicy", pendulum(), **SENSITIVE)):
        with pytest.raises(GailkitError, match=r"--frame-stack is for|Leave out --frame-stack"):
            collect_demos(pendulum, expert, frame_stack=4)
