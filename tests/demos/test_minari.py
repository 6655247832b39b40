"""Both directions, against the real package."""

from dataclasses import replace

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_allclose, assert_array_equal

import gailkit
from gailkit.envs.nested import leaves
from tests.toy_envs import CARTPOLE_DEMOS, AnySpaces

pytestmark = pytest.mark.filterwarnings("ignore")
CAMERA = spaces.Box(0, 255, (32, 32, 3), np.uint8)
NESTED = spaces.Dict(z=spaces.Box(-1, 1, (2,)), a=spaces.Tuple([spaces.Discrete(3, start=1), CAMERA]))


@pytest.fixture(autouse=True)
def datasets_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def test_minari_loads_an_export_and_rebuilds_its_environment(tmp_path):
    dataset = minari.load_dataset(gailkit.export_demos(CARTPOLE_DEMOS, tmp_path / "pole-v0"))
    demos = gailkit.load_demos(CARTPOLE_DEMOS)
    assert (dataset.total_episodes, dataset.total_steps) == (4, demos.steps)
    assert dataset.recover_environment().spec.id == "CartPole-v1"
    for theirs, ours in zip(dataset, demos.episodes, strict=True):
        assert_array_equal(theirs.observations, ours.observations)
        assert_array_equal(theirs.actions, ours.actions)
        assert (theirs.truncations[-1], theirs.terminations.any()) == (True, False)
    with pytest.raises(gailkit.GailkitError, match="--force"):
        gailkit.export_demos(CARTPOLE_DEMOS, tmp_path / "pole-v0")


def test_nested_observations_and_raw_images_survive_both_ways(tmp_path):
    demos = gailkit.collect_demos(
        lambda: AnySpaces(NESTED, spaces.Discrete(2)), lambda _: 1, episodes=2, out=tmp_path / "a.h5"
    )
    theirs = minari.load_dataset(gailkit.export_demos(tmp_path / "a.h5", tmp_path / "set-v0"))[1].observations
    gailkit.import_demos(tmp_path / "set-v0", tmp_path / "b.h5")
    before, after = (
        dict(leaves(each.episodes[1].observations)) for each in (demos, gailkit.load_demos(tmp_path / "b.h5"))
    )
    assert_array_equal(theirs["a"][1], before["a", "_index_1"])
    assert before.keys() == after.keys()
    assert all(np.array_equal(before[key], after[key]) for key in before)


def test_what_minari_requires_and_the_demos_lack_is_said_and_not_passed_off_as_real(tmp_path):
    demos = gailkit.demos_from_arrays([np.arange(8.0).reshape(4, 2)], [np.ones((4, 1))])
    gailkit.save_demos(demos, tmp_path / "a.h5")
    with pytest.warns(gailkit.GailkitWarning) as said:
        (episode,) = minari.load_dataset(gailkit.export_demos(tmp_path / "a.h5", tmp_path / "set-v0"))
    assert (len(said), len(episode.observations), len(episode.actions)) == (3, 4, 3)
    assert gailkit.import_demos(tmp_path / "set-v0", tmp_path / "b.h5").return_mean is None
    gailkit.save_demos(replace(demos, episodes=[replace(demos.episodes[0], actions=None)]), tmp_path / "c.h5")
    with pytest.raises(gailkit.GailkitError, match="no actions"):
        gailkit.export_demos(tmp_path / "c.h5", tmp_path / "other-v0")


def collected_by_minari(env, episodes):
    buffers = []
    for seed in range(episodes):
        observations, outcomes = [env.reset(seed=seed)[0]], []
        while not (outcomes and any(outcomes[-1][1:])):
            observation, *outcome, _ = env.step(seed % 2)
            observations.append(observation)
            outcomes.append(outcome)
        actions, columns = [seed % 2] * len(outcomes), map(list, zip(*outcomes, strict=True))
        fields = dict(zip(("rewards", "terminations", "truncations"), columns, strict=True))
        buffers.append(EpisodeBuffer(seed=seed, observations=np.array(observations), actions=actions, **fields))
    described = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("theirs-v0", buffers, env=env if env.spec else None, **described)
    return [buffer.observations for buffer in buffers]


def test_a_dataset_that_minari_wrote_imports_in_order_and_replays(tmp_path):
    played = collected_by_minari(gym.make("CartPole-v1", max_episode_steps=9), 12)
    gailkit.import_demos(tmp_path / "theirs-v0", tmp_path / "a.h5")
    demos = gailkit.load_demos(tmp_path / "a.h5")
    assert (demos.env_id, demos.env_kwargs) == ("CartPole-v1", {"max_episode_steps": 9})
    assert [each.observations.tolist() for each in demos.episodes] == [each.tolist() for each in played]
    assert gailkit.inspect_demos(demos, replay=True)["replay"]["matched"] == 12


@pytest.mark.parametrize(
    "frame", [lambda noise: 0 * noise + 90, lambda noise: np.sort(noise, axis=0)], ids=["equal", "ragged"]
)
def test_minaris_jpeg_frames_are_decoded(tmp_path, frame):
    env = gym.wrappers.TransformObservation(AnySpaces(CAMERA, spaces.Discrete(2)), frame, CAMERA)
    (played,) = collected_by_minari(env, 1)
    assert "JPEG" in " ".join(gailkit.import_demos(tmp_path / "theirs-v0", tmp_path / "a.h5").notes)
    (episode,) = gailkit.load_demos(tmp_path / "a.h5").episodes
    assert_array_equal(episode.observations, minari.load_dataset("theirs-v0")[0].observations)
    assert_allclose(episode.observations.mean(), played.mean(), atol=2)
