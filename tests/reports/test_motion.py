"""What a report and a diagnosis say of a motion prior."""

import json
import shlex

import gymnasium as gym
import numpy as np
import pytest

import gailkit
from gailkit.envs.observations import Observations
from gailkit.evaluation.motion import Clips, Likeness
from gailkit.reports.motion_plots import stances
from gailkit.reports.puppet import Puppet, Simulator, footfalls
from gailkit.rollout.episodes import EpisodeResult
from gailkit.runs.folder import RunFolder
from tests.cli.typing_in import gailkit as command
from tests.robots import toys
from tests.toy_envs import TINY

SQUARE = np.float32([[1, 1], [1, -1], [-1, -1], [-1, 1]])


def episode(frames, terminated=False):
    return EpisodeResult(terminated=terminated, observations=Observations(frames, frames[:, :0], view=frames))


@pytest.mark.parametrize(
    ("played", "expected"),
    [
        ([episode(SQUARE)], Likeness(1, 0, 0, 1, 1)),
        ([episode(SQUARE / 2), episode(SQUARE / 2, True)], Likeness(0.5, 0.5, 0.5, 1, 0.5)),
        # It holds one pose of the clip, from which the others are 2, 2 and 2.83 away, over two entries.
        ([episode(SQUARE[[0, 0]])], Likeness(1, 0, (2 * 2**0.5 + 2) / 4, 1, 0)),
    ],
)
def test_likeness(played, expected):
    found = Likeness.of(Clips(SQUARE, np.zeros(4, int), np.arange(2)), played)
    assert vars(found) == pytest.approx(vars(expected))


def test_a_gymnasium_tasks_entries_are_recognised_and_pose_its_model():
    env, frames, states = gym.make("Hopper-v5"), [], []
    simulator = Simulator.behind([env])
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        frames.append(np.float32(env.step(env.action_space.sample())[0]))
        states.append(simulator.read()[0])
    frames, states = np.array(frames), np.array(states)
    puppet = Puppet(simulator.model, frames, states)
    assert [puppet.names[column] for column in puppet.pose_columns] == ["thigh_joint", "leg_joint", "foot_joint"]
    assert puppet.names[5] == "rootx speed"
    np.testing.assert_allclose(puppet.posed(frames, states[:1])[:, 1:], states[:, 1:6], atol=1e-6)
    assert Simulator.behind([gym.make("CartPole-v1")]) is None


@pytest.fixture(scope="module")
def pup(tmp_path_factory):
    return toys.pup(tmp_path_factory.mktemp("pup"), more='<worldbody><geom type="plane" size="9 9 1"/></worldbody>')


def test_a_tilted_base_is_posed_from_gravity_and_a_trot_has_diagonal_footfalls(pup):
    import mujoco
    from scipy.spatial.transform import Rotation

    model, trot = mujoco.MjModel.from_xml_path(str(pup)), toys.trot(fps=40)[:40]
    hovering = trot + 0.005 * np.eye(19)[2]
    feet = footfalls(model, trot, hovering)
    assert list(feet) == [f"{leg}_shin" for leg in toys.LEGS]
    for side in (0, 1):  # The swing takes every other quarter of a second.
        a, b, c, d = (each[side] for each in feet.values())
        assert stances(b) == stances(c) == [(0, 11), (20, 11)]
        assert stances(a) == stances(d) == [(0, 1), (10, 11), (30, 10)]

    turns = Rotation.from_rotvec(np.outer(np.linspace(0, 5, 40), [0, 0, 1]))
    turns *= Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.2, (40, 3)) * [1, 1, 0])
    states = np.hstack([trot[:, :3], np.roll(turns.as_quat(), 1, axis=1), trot[:, 7:], np.zeros((40, 18))])
    frames = np.hstack([turns.inv().apply([0, 0, -1]), trot[:, 7:]])
    posed = Puppet(model, frames, states).posed(frames, states)
    assert (Rotation.from_quat(posed[:, [4, 5, 6, 3]]) * turns.inv()).magnitude().max() < 1e-6


class Arm(gym.Env):
    """Two joints that go where they are told, and a sensor that always reads 0. Only being there is paid."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.float32([*action, 0]), 1.0, False, False, {}


@pytest.mark.slow
def test_a_robot_that_stands_still_before_a_saturated_discriminator_is_told_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(gym.registry, "Arm-v0", gym.envs.registration.EnvSpec("Arm-v0", Arm, max_episode_steps=16))
    clip = np.column_stack([0.3 * np.tile(SQUARE, (4, 1)), np.full(16, 3, np.float32)])
    gailkit.save_demos(gailkit.demos_from_arrays([clip]), "clip.h5")
    own = {"discriminator.learning_rate": 0.03, "discriminator.gradient_penalty": 0.0, "discriminator.batch_size": 32}
    own |= {"selection.checks": 3, "trpo.max_kl": 1e-6, "policy.log_std": -3.0, "discriminator.noise": 0.0}
    own |= {"discriminator.updates": 8, "discriminator.width": 16}
    flags = shlex.join(word for name, value in (TINY | own).items() for word in ("--set", f"{name}={value}"))
    said = command(
        f"train --algo amp --demos clip.h5 --env Arm-v0 --no-bc --task-weight 0.9 --steps 384 {flags} --out run"
    )
    assert said.stderr.count("The robot stands still.") == said.stderr.count("A saturated discriminator.") == 2

    (run,) = json.loads(gailkit.report("run", "report.json", episodes=2).read_text())["runs"]
    assert (run["upright"], run["task_reward"], run["motion"]["clip_use"]) == (1, 1, {"episode 0": 1})
    assert run["movement"] < 0.1
    assert next(iter(run["motion"]["discriminator_features"])) == "observation[2]"
    assert "holds no MuJoCo model" in run["motion"]["missing"][-1]
    still, _, saturated = (each["command"] for each in run["diagnosis"]["findings"])
    command(f"{still} --steps 32 --out lighter")
    assert RunFolder("lighter").read_settings().run.task_weight < 0.5
    command(f"{saturated} --out blunter")
    assert RunFolder("blunter").metrics.read()[-1]["learned_reward"] > 3 * run["metrics"][-1]["learned_reward"]

    said = command(
        f"train --algo amp --demos clip.h5 --env Arm-v0 --no-bc --task-weight 1 --steps 384 {flags} --out task"
    )
    assert (said.stderr.count("The demos have no weight."), said.stderr.count("saturated")) == (2, 0)
    command(f"{said.stderr.splitlines()[-1].strip()} --steps 32 --out shared")
    assert RunFolder("shared").read_settings().run.task_weight == 0.4


def test_a_shin_that_ends_just_above_its_foot_is_no_foot():
    mujoco = pytest.importorskip("mujoco")
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><geom type="plane" size="0 0 1"/>
        <body name="trunk" pos="0 0 1"><freejoint/><geom size=".1"/>
          <body name="shin"><joint/><geom type="capsule" fromto="0 0 -.2 0 0 -.94" size=".03"/>
            <body name="foot" pos="0 0 -.98"><joint/><geom type="box" size=".1 .05 .02"/></body>
          </body>
        </body></worldbody></mujoco>""")
    standing = np.tile(model.qpos0, (3, 1))
    assert list(footfalls(model, standing, standing)) == ["foot"]
