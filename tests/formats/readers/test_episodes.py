"""Finding episodes in real motion: vector environments' logs, unstated time limits, and no marks at all."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gailkit
from tests.formats.readers import dialects
from tests.formats.readers.writers import npz

MODES = gym.vector.AutoresetMode


@cache
def played(mode, limit=500, steps=150):
    """[steps, 3, ...] of three CartPoles under random actions, logged as a plain loop would."""
    envs = gym.make_vec("CartPole-v1", 3, "sync", {"autoreset_mode": mode}, max_episode_steps=limit)
    generator, (now, _), rows = np.random.default_rng(0), envs.reset(seed=0), []
    for _ in range(steps):
        following, *outcome, _ = envs.step(actions := generator.integers(0, 2, 3))
        rows.append((now, actions, following, *outcome))
        now = following
    names = "obs", "action", "next_obs", "reward", "terminated", "truncated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def one_env(mode, *names, **options):
    return {name: played(mode, **options)[name][:, 0] for name in names}


def lengths_of(demos):
    return [each.steps for each in demos.episodes]


def true_lengths(log):
    """Of a log without reset steps."""
    ends = log["terminated"] | log.get("truncated", False)
    return np.diff(np.flatnonzero(np.r_[True, ends[:-1], True])).tolist()


def assert_no_reset_inside(demos):
    for episode in demos.episodes:
        position, velocity = episode.observations[:, :2].T
        assert np.abs(episode.observations[0]).max() <= 0.05
        assert_allclose(np.diff(position), 0.02 * velocity[:-1], atol=1e-6)


@pytest.mark.parametrize("more", [(), ("reward",), ("reward", "next_obs")])
@pytest.mark.parametrize("mode", [MODES.NEXT_STEP, MODES.SAME_STEP], ids=lambda mode: mode.name)
def test_a_vector_environments_log_keeps_every_real_step_and_no_other(tmp_path, imported, mode, more):
    log = played(mode)
    demos, notes = imported(npz(tmp_path / "a", {name: log[name] for name in ("obs", "action", "terminated", *more)}))
    assert_no_reset_inside(demos)
    assert demos.steps == log["reward"].sum()
    assert ("only reset" in notes) == demos.episodes[0].has_final_observation == (mode == MODES.NEXT_STEP)


@pytest.mark.parametrize("column", ["env_id", "env", "worker"])
def test_a_table_may_take_turns_between_environments(tmp_path, imported, column):
    log = {name: each.reshape(450, *each.shape[2:]) for name, each in played(MODES.NEXT_STEP).items()}
    demos, _ = imported(dialects.table(tmp_path / "a", dialects.columns(log | {column: np.arange(450) % 3})))
    assert_no_reset_inside(demos)
    assert demos.steps == log["reward"].sum()


def test_a_measurement_named_env_does_not_make_each_row_an_episode(tmp_path, imported):
    rows = np.arange(10)
    source = dialects.table(
        tmp_path / "a", {"env": rows / 4, "episode": rows // 5, "obs": rows / 2, "action": rows / 9}
    )
    with pytest.raises(gailkit.GailkitError, match=r"a value of their own.*--column env="):
        imported(source)
    assert [each.steps for each in imported(source, columns={"env": ""})[0].episodes] == [5, 5]


@pytest.mark.parametrize(
    "values", [np.arange(300) // 20 % 3, np.random.default_rng(0).integers(2, size=300)], ids=["stretches", "flicker"]
)
def test_a_measurement_of_few_values_named_env_does_not_join_distant_steps(tmp_path, imported, values):
    rows = np.arange(300)
    source = dialects.table(
        tmp_path / "a", {"env": values, "episode": rows // 100, "obs": np.sin(rows / 50), "action": rows / 9}
    )
    with pytest.raises(gailkit.GailkitError, match=r"run on from row to row.*--column env= .*--column env=NAME"):
        imported(source)
    assert lengths_of(imported(source, columns={"env": ""})[0]) == [100] * 3
    assert len(imported(source, columns={"env": "env"})[0].episodes) == 3 * len(set(values))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_regular", [False, True])
def test_environments_may_answer_in_any_order_or_take_turns_in_one_state(tmp_path, imported, is_regular, seed):
    generator = np.random.default_rng(seed)
    envs = np.arange(400) % 4 if is_regular else generator.integers(4, size=400)
    steps = (np.cumsum(envs[:, None] == np.arange(4), axis=0) - 1)[np.arange(400), envs]
    seen = steps / 100 + (0 if is_regular else generator.random(4)[envs])
    source = dialects.table(tmp_path / "a", {"env": envs, "episode": 0 * envs, "obs": seen, "action": steps / 9})
    assert sorted(lengths_of(imported(source)[0])) == sorted(np.bincount(envs))


def test_an_environments_first_row_is_no_reset_step_of_the_one_before(tmp_path, imported):
    log = played(MODES.NEXT_STEP)
    steps = np.flatnonzero(log["terminated"][:, 0])[-1] + 1
    log = {name: each[:steps].reshape(3 * steps, *each.shape[2:]) for name, each in log.items()}
    demos, _ = imported(npz(tmp_path / "a", log | {"env_id": np.arange(3 * steps) % 3}))
    assert_no_reset_inside(demos)
    assert demos.steps == log["reward"].sum()


def test_two_readings_of_the_axes_are_a_question(tmp_path, imported):
    log = played(MODES.SAME_STEP)
    source = npz(tmp_path / "a", {name: log[name] for name in ("obs", "action")})
    with pytest.raises(gailkit.GailkitError, match=r"--axes episodes,steps.*--axes steps,envs"):
        imported(source)
    assert lengths_of(imported(source, axes="episodes,steps")[0]) == [3] * 150
    demos, _ = imported(source, axes="steps,envs", split="none")
    assert_allclose([each.observations for each in demos.episodes], log["obs"].swapaxes(0, 1))


def test_flags_on_the_first_step_are_a_question(tmp_path, imported):
    log = one_env(MODES.SAME_STEP, "obs", "action", "terminated")
    source = npz(tmp_path / "a", {"obs": log["obs"], "action": log["action"], "dones": np.roll(log["terminated"], 1)})
    with pytest.raises(gailkit.GailkitError, match="--column first="):
        imported(source)
    assert lengths_of(imported(source, columns={"first": "dones"})[0]) == true_lengths(log)


@pytest.mark.parametrize(
    ("marks", "advice", "options"),
    [
        ((), "--split jumps", {"split": "jumps"}),
        (("terminated",), "--max-episode-steps 16 ", {"max_episode_steps": 16}),
    ],
)
def test_a_time_limit_that_the_file_does_not_state_is_a_question(tmp_path, imported, marks, advice, options):
    log = one_env(MODES.SAME_STEP, "obs", "action", "terminated", "truncated", limit=16, steps=400)
    with pytest.raises(gailkit.GailkitError, match=advice):
        imported(npz(tmp_path / "a", {name: log[name] for name in ("obs", "action", *marks)}))
    if marks:
        assert lengths_of(imported(tmp_path / "a", max_episode_steps=401)[0]) == true_lengths(
            {"terminated": log["terminated"]}
        )
    demos, notes = imported(tmp_path / "a", **options)
    assert lengths_of(demos) == true_lengths(log)
    assert {(each.steps, each.ending) for each in demos.episodes if each.steps == 16} == {(16, "truncated")}
    assert {each.ending for each in demos.episodes[:-1] if each.steps < 16} == {"terminated"}
    assert "limit" in notes


def test_the_environments_limit_cuts_no_smooth_episode(tmp_path, imported):
    angles = np.arange(600) / 30
    observations = np.column_stack([np.cos(angles), np.sin(angles), np.ones(600)])
    arrays = {"obs": observations, "action": np.zeros((600, 1))}
    for more in ({}, {"done": np.arange(600) == 599}):
        assert lengths_of(imported(npz(tmp_path / "a", arrays | more), env="Pendulum-v1")[0]) == [600]
    assert lengths_of(imported(tmp_path / "a", env="Pendulum-v1", split="limit")[0]) == [200] * 3


def test_where_jumps_cannot_show_it_asks_and_takes_the_answer(tmp_path, imported):
    generator = np.random.default_rng(0)
    source = npz(tmp_path / "a", {"obs": generator.integers(0, 16, 50), "action": generator.integers(0, 4, 50)})
    with pytest.raises(gailkit.GailkitError, match=r"cannot tell.*--split none"):
        imported(source)
    assert lengths_of(imported(source, split="none")[0]) == [50]
    assert lengths_of(imported(source, max_episode_steps=20)[0]) == [20, 20, 10]


def test_unmarked_episodes_may_each_keep_their_final_observation(tmp_path, imported):
    episodes = imported(npz(tmp_path / "a", one_env(MODES.NEXT_STEP, "obs", "action", "terminated")))[0].episodes[:-1]
    arrays = {name: np.concatenate([getattr(each, name) for each in episodes]) for name in ("observations", "actions")}
    with pytest.raises(gailkit.GailkitError, match="--split jumps"):
        imported(npz(tmp_path / "a", arrays))
    demos, _ = imported(tmp_path / "a", split="jumps")
    assert [each.observations.tolist() for each in demos.episodes] == [each.observations.tolist() for each in episodes]


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"episode_ends": [4, 3, 9]}, "gives episode 1 -1 steps"),
        ({"episode_ends": [4, 12]}, "gives episode 2 -3 steps"),
        ({"episode_lengths": [4, 4]}, "adds up to 8 steps, and there are 9"),
        ({"episode_lengths": [4, 5], "episode_starts": [0, 5]}, "disagrees"),
        ({"episode": [0, 0, 0, 1, 1, 1, 0, 0, 0]}, "episode 0 begins again on row 6"),
    ],
)
def test_marks_that_contradict_the_steps_are_refused(tmp_path, imported, marks, message):
    with pytest.raises(gailkit.GailkitError, match=message):
        imported(npz(tmp_path / "a", {"obs": np.eye(9), "action": np.arange(9)} | marks))


def test_dm_env_time_steps_pair_each_observation_with_the_following_action(tmp_path, imported):
    arrays = {"observation": [[1.0], [2], [3]], "action": [[0.0], [7], [8]], "reward": [[0.0], [1], [2]]}
    (episode,) = imported(npz(tmp_path / "a", arrays | {"discount": np.ones((3, 1))}))[0].episodes
    assert (episode.observations.tolist(), episode.actions.tolist()) == ([[1], [2], [3]], [[7], [8]])
    assert episode.rewards.tolist() == [1, 2]


def test_a_return_for_each_episode_does_not_make_the_episodes_steps(tmp_path, imported):
    log = {name: played(MODES.SAME_STEP)[name][:8].swapaxes(0, 1) for name in ("obs", "action")}
    source = npz(
        tmp_path / "a",
        {"obs": log["obs"].cumsum(axis=1) + np.arange(3)[:, None, None], "action": log["action"], "reward": np.ones(3)},
    )
    demos, notes = imported(source)
    assert (lengths_of(demos), demos.returns, "rewards are left out" in notes) == ([8] * 3, None, True)
    noise = np.random.default_rng(0).normal(size=log["obs"].shape)
    with pytest.raises(gailkit.GailkitError, match="--axes"):
        imported(npz(tmp_path / "a", {"obs": noise, "action": log["action"], "reward": np.ones(3)}))


def chasing(generator, steps):
    """A point that walks to its goal, which moves elsewhere whenever it is reached."""
    place, goal, rows = generator.uniform(-1, 1, 2), generator.uniform(-1, 1, 2), []
    for _ in range(steps):
        rows.append([*place, *(goal - place)])
        place = place + 0.08 * (goal - place) / np.linalg.norm(goal - place)
        goal = generator.uniform(-1, 1, 2) if np.linalg.norm(goal - place) < 0.1 else goal
    return np.array(rows)


def test_unmarked_episodes_are_divided_only_as_the_user_says(tmp_path, imported):
    generator, lengths = np.random.default_rng(0), [50, 70, 40, 65, 55, 45]
    observations = np.concatenate([chasing(generator, steps) for steps in lengths])
    source = npz(tmp_path / "a", {"obs": observations, "action": np.sign(observations[:, 2:])})
    with pytest.raises(gailkit.GailkitError, match=r"jump as at a reset at .*row 120.*--split none.*--split [0-9,]+ "):
        imported(source)
    assert lengths_of(imported(source, split="50,120,160,225,280")[0]) == lengths
    assert lengths_of(imported(source, split="none")[0]) == [325]
    with pytest.raises(gailkit.GailkitError, match="below 325"):
        imported(source, split="50,325")


@pytest.mark.parametrize("split", [None, "jumps"])
def test_a_sensor_that_gives_zeros_divides_nothing(tmp_path, imported, split):
    observations = np.sin(np.arange(200)[:, None] / [30, 41, 53])
    observations[70] = 0
    demos, notes = imported(npz(tmp_path / "a", {"obs": observations, "action": np.ones(200)}), split=split)
    assert lengths_of(demos) == [200]
    assert "as when a sensor drops out, at row 70" in notes
    assert "--split" in notes


@pytest.mark.parametrize("is_padded_array", [False, True])
def test_coming_to_rest_at_zero_is_not_taken_for_padding(tmp_path, imported, is_padded_array):
    observations = np.maximum(0, 1 - np.arange(30)[:, None] / 15) * np.array([[[1, 2]], [[-1, 0.5]]])
    arrays = {"obs": observations, "action": -np.sign(observations)}
    source = npz(tmp_path / "a", arrays if is_padded_array else {name: each[0] for name, each in arrays.items()})
    with pytest.raises(gailkit.GailkitError, match=r"zero from row 15 on.*--padding drop.*--padding keep"):
        imported(source)
    assert set(lengths_of(imported(source, padding="keep", split="none")[0])) == {30}
    assert set(lengths_of(imported(source, padding="drop", split="none")[0])) == {15}


def test_observations_that_were_logged_after_their_action_are_shifted(tmp_path, imported):
    actions = np.random.default_rng(0).normal(size=(9, 2))
    done = np.isin(np.arange(9), [3, 4, 8])
    source = npz(
        tmp_path / "a", {"obs": actions.cumsum(axis=0), "action": actions, "reward": np.arange(9), "done": done}
    )
    demos, _ = imported(source, obs_after_action=True, max_episode_steps=4)
    assert [(each.rewards.tolist(), each.ending) for each in demos.episodes] == [
        ([1, 2, 3], "truncated"),
        ([6, 7, 8], "truncated"),
    ]
    for episode in demos.episodes:
        assert_allclose(np.diff(episode.observations, axis=0), episode.actions)
