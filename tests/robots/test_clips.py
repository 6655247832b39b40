import json
import re
import warnings

import mujoco
import numpy as np
import pytest

from gailkit import GailkitError, GailkitWarning
from gailkit.config.schema import Settings
from gailkit.config.toml import parse_assignment, with_changes
from gailkit.robots.clips import read_clip
from gailkit.robots.fitting import fitted
from gailkit.robots.model import read_model
from gailkit.robots.skeleton import Skeleton
from tests.robots import toys
from tests.robots.toys import JOINTS, as_csv, as_npz, trot

TROT = trot(heading=0.5)
TIMES = np.arange(len(TROT))[:, None] / 30
XYZW = [0, 1, 2, 4, 5, 6, 3, *range(7, 19)]
BASE = ["x", "y", "z", "qw", "qx", "qy", "qz"]


@pytest.fixture(scope="module")
def skeleton(pup):
    return Skeleton(read_model(pup, 30).compile())


def read(path, skeleton, *assignments):
    settings = with_changes(Settings(), dict(map(parse_assignment, assignments)))
    return fitted(read_clip(path, skeleton, settings.robot.quaternions == "xyzw"), skeleton, settings.robot)


def isaac_lab(path, model, qpos, order):
    data, poses = mujoco.MjData(model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        poses.append(np.hstack([data.xpos, data.xquat])[:0:-1])
    np.savez(
        path,
        fps=30,
        dof_names=[model.joint(index + 1).name for index in order],
        dof_positions=qpos[:, 7:][:, order],
        body_names=[model.body(index).name for index in range(model.nbody)][:0:-1],
        body_positions=np.array(poses)[..., :3],
        body_rotations=np.array(poses)[..., 3:],
    )
    return path


def test_every_format_gives_the_same_motion(skeleton, tmp_path):
    backwards = np.hstack([TROT[:, :7], TROT[:, :6:-1]])
    spelled = ["Time (ms)", "root_pos_x", "root_pos_y", "root_pos_z", *(f"root_rot_{part}" for part in "xyzw")]
    spelled += [f"{name.upper()}_joint" for name in JOINTS]
    flipping = TROT.copy()
    flipping[::2, 3:7] *= -1  # A quaternion and its negative are one rotation.
    np.save(tmp_path / "bare.npy", TROT)
    commas = as_csv(tmp_path / "commas.csv", np.hstack([TIMES, TROT]), ["t", *BASE, *JOINTS], ";")
    commas.write_text(commas.read_text().replace(".", ","), encoding="utf-16")
    files = [
        toys.as_amp_for_hardware(tmp_path / "amp.txt", TROT),
        isaac_lab(tmp_path / "isaac.npz", skeleton.model, TROT, np.arange(12)[::-1]),
        as_npz(tmp_path / "plain.npz", flipping),
        as_npz(tmp_path / "named.npz", backwards, joint_names=["root", *JOINTS[::-1]]),
        as_csv(tmp_path / "timed.csv", np.hstack([7 + TIMES.round(2), TROT])),
        as_csv(tmp_path / "named.csv", np.hstack([backwards, TIMES]), [*BASE, *JOINTS[::-1], "time"]),
        as_csv(tmp_path / "spelled.csv", np.hstack([1000 * TIMES, TROT[:, XYZW]]), spelled),
        commas,
    ]
    without_rate = [
        tmp_path / "bare.npy",
        as_csv(tmp_path / "counted.csv", np.hstack([30 * TIMES, TROT])),
        as_csv(tmp_path / "numbered.csv", TROT, [f"qpos_{index}" for index in range(19)]),
    ]
    with warnings.catch_warnings(action="error"):
        for path in files + without_rate:
            found = read(path, skeleton, f"robot.fps={30 if path in without_rate else 77}")
            found[:, 3:7] *= np.sign(found[:, 3:4])
            np.testing.assert_allclose(found, TROT, atol=1e-6, err_msg=path.name)


@pytest.mark.parametrize(("fps", "rate"), [(120, 30), (48, 30), (40, 50)])
def test_clips_are_resampled_to_the_control_rate(skeleton, tmp_path, fps, rate):
    path = as_npz(tmp_path / "clip.npz", trot(fps, speed=0.2, turn=4.0), fps=fps)
    found, expected = read(path, skeleton, f"robot.rate={rate}"), trot(rate, speed=0.2, turn=4.0)
    np.testing.assert_allclose(found[:, :7], expected[:, :7], atol=1e-3)
    np.testing.assert_allclose(found[:, 7:], expected[:, 7:], atol=0.04)


@pytest.mark.parametrize("has_balls", [False, True])
def test_deepmimic_clips_put_hands_and_feet_where_they_belong(tmp_path, has_balls):
    skeleton = Skeleton(read_model(toys.person(tmp_path / "person.xml", has_balls), 30).compile())
    generator = np.random.default_rng(0)
    frames, places = zip(*(toys.deepmimic_pose(generator) for _ in range(8)), strict=True)
    (tmp_path / "clip.txt").write_text(json.dumps({"Loop": "wrap", "Frames": frames}))
    clip = read_clip(tmp_path / "clip.txt", skeleton)
    np.testing.assert_allclose(clip.times, np.arange(8) / 30, atol=1e-12)
    for found, expected in zip(skeleton.body_positions(clip.qpos), places, strict=True):
        for name, place in expected.items():
            np.testing.assert_allclose(found[skeleton.model.body(name).id], place, atol=1e-9, err_msg=name)


def test_an_isaac_lab_clip_whose_joints_count_from_another_pose_is_worked_out_from_its_bodies(tmp_path):
    hanging = Skeleton(read_model(toys.person(tmp_path / "hanging.xml", arms="0 0 -0.25"), 30).compile())
    spread = Skeleton(read_model(toys.person(tmp_path / "spread.xml"), 30).compile())
    qpos = np.tile(hanging.model.qpos0, (5, 1))
    qpos[:, 7:] = np.random.default_rng(0).uniform(-0.5, 0.5, (5, 28))
    with pytest.warns(GailkitWarning, match="shoulder_x.*another pose"):
        clip = read_clip(isaac_lab(tmp_path / "clip.npz", hanging.model, qpos, np.arange(28)), spread)
    np.testing.assert_allclose(spread.body_positions(clip.qpos), hanging.body_positions(qpos), atol=1e-9)


def changed(rows, columns, by, qpos=TROT):
    qpos = qpos.copy()
    qpos[rows, columns] += by
    return qpos


EVERY = slice(None)
MISFITS = {
    "a joint's range": (changed(15, 9, 1.5), r"a_knee is 0\.\d+ at 0.50 s, outside its range of -2.50 to -0.30"),
    "degrees": (np.hstack([TROT[:, :7], np.degrees(TROT[:, 7:])]), "degrees"),
    "in the floor": (changed(EVERY, 2, -0.08), "0.080 m inside the floor"),
    "in the air": (changed(EVERY, 2, 0.08), "0.080 m above the floor"),
    "one deep step": (changed(6, 2, -0.1), "at 0.20 s its feet are 0.100 m inside"),
    "centimetres": (TROT * ([100] * 3 + [1] * 16), "in metres"),
    "the base jumps": (changed(slice(10, None), 0, 1), "at 0.30 s the base moves at 30"),
    "a joint jumps": (changed(3, 8, -1.7, changed(slice(2, 5), 8, 0.9)), "a_hip turns at"),
    "XYZW, facing along x": (trot()[:, XYZW], "quaternion's parts in another order"),
    "XYZW, facing along y": (trot(heading=1.5)[:, XYZW], "tilted by 86 degrees"),
    "another robot's": (TROT[:, :15], "15 numbers in a frame, and the robot's qpos has 19"),
    "no quaternion": (TROT[:, ::-1], "should hold a quaternion"),
    "a gap": (changed(4, 8, np.nan), "missing or infinite value in frame 5"),
    "too short": (TROT[:2], "under 3 control steps"),
    "objects": (np.array([{}]), "never unpickled"),
}


@pytest.mark.parametrize("case", MISFITS)
def test_a_misfit_is_named_with_its_file(skeleton, tmp_path, case):
    qpos, message = MISFITS[case]
    with pytest.raises(GailkitError, match=f"walk.npz.*{message}"):
        read(as_npz(tmp_path / "walk.npz", qpos), skeleton)


def test_the_advised_settings_give_the_right_clip(skeleton, tmp_path):
    path, assignments = as_csv(tmp_path / "clip.csv", changed(EVERY, 2, -0.08)[:, XYZW]), []
    for _ in range(3):
        with pytest.raises(GailkitError) as error:
            read(path, skeleton, *assignments)
        assignments.append(re.search(r"--set (robot\.\w+=\w+)", str(error.value))[1])
    with pytest.warns(GailkitWarning, match="moved onto the floor"):
        np.testing.assert_allclose(read(path, skeleton, *assignments), TROT, atol=1e-3)
    with pytest.warns(GailkitWarning, match="a_knee .* held within"):
        held = read(as_npz(tmp_path / "clip.npz", changed(EVERY, 9, -1.0)), skeleton, "robot.fit=true")
    np.testing.assert_allclose(held[:, 9], np.maximum(TROT[:, 9] - 1, -2.5))


def test_a_clip_that_really_is_upside_down_is_read_with_the_advised_setting(skeleton, tmp_path):
    flipped = trot()
    flipped[:, 3:7] = [0, np.sqrt(0.5), np.sqrt(0.5), 0]
    path = as_csv(tmp_path / "clip.csv", flipped)
    with pytest.raises(GailkitError, match="Check that Z is up") as error:
        read(path, skeleton, "robot.fps=30", "robot.fit=true")
    advised = re.search(r"--set (robot\.\w+=\w+)", str(error.value))[1]
    with pytest.warns(GailkitWarning, match="moved onto the floor"):
        found = read(path, skeleton, "robot.fps=30", "robot.fit=true", advised)
    np.testing.assert_allclose(found[:, 3:7], flipped[:, 3:7], atol=1e-4)


@pytest.mark.parametrize("heading", [0, 1.5, 3.0, np.pi])
@pytest.mark.parametrize("speed", [0.5, 0, -0.5])
def test_no_way_of_going_is_taken_for_the_wrong_quaternion_order(skeleton, tmp_path, heading, speed):
    qpos = trot(speed=speed, heading=heading)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(read(as_npz(tmp_path / "clip.npz", qpos), skeleton), qpos, atol=1e-9)


def test_feet_that_slide_are_pointed_out(skeleton, tmp_path):
    with pytest.warns(GailkitWarning, match="slides at 1.00 m/s"):
        read(as_npz(tmp_path / "clip.npz", trot(speed=1.0) * ([0] + [1] * 18)), skeleton)


def test_names_that_are_not_the_robots_are_never_taken_by_position(skeleton, tmp_path):
    rows = np.hstack([TIMES, TROT])
    with pytest.raises(GailkitError, match="lacks the joints d_knee, and has d_kne,"):
        read(as_csv(tmp_path / "clip.csv", rows, ["time", *BASE, *JOINTS[:-1], "d_kne"]), skeleton)
    with pytest.raises(GailkitError, match="none is a joint of the robot"):
        read(as_csv(tmp_path / "clip.csv", rows, ["time", *BASE, *(f"my_{name}" for name in JOINTS)]), skeleton)
    path = as_csv(tmp_path / "clip.csv", np.delete(rows, 8, 1), ["time", *BASE, *JOINTS[1:]])
    with pytest.raises(GailkitError, match=r"lacks the joints a_roll.*--set robot.fit=true"):
        read(path, skeleton)
    np.testing.assert_allclose(read(path, skeleton, "robot.fit=true"), changed(EVERY, 7, -0.04), atol=1e-6)


def test_a_clip_of_another_body_is_refused(skeleton, tmp_path):
    (tmp_path / "person.txt").write_text(json.dumps({"Frames": [toys.deepmimic_pose(np.random.default_rng(0))[0]]}))
    with pytest.raises(GailkitError, match="DeepMimic's humanoid"):
        read(tmp_path / "person.txt", skeleton)
    person = Skeleton(read_model(toys.person(tmp_path / "person.xml"), 30).compile())
    with pytest.raises(GailkitError, match="for another robot"):
        read(toys.as_amp_for_hardware(tmp_path / "dog.txt", TROT), person)


@pytest.mark.parametrize(("robot", "published"), [("a1", "amp_for_hardware"), ("humanoid", "deepmimic")])
def test_published_clips_give_the_reference_motion(reference_data, robot, published):
    folder = reference_data / "motion"
    skeleton = Skeleton(read_model(folder / f"{robot}.xml", 30).compile())
    for reference in (folder / robot).glob("*.npz"):
        (path,) = (folder / "as-published" / published).glob(f"*{reference.stem}.txt")
        with np.load(reference) as expected, warnings.catch_warnings(action="error"):
            found = read(path, skeleton)[: len(expected["qpos"])]
            np.testing.assert_allclose(found, expected["qpos"], atol=1e-6)
            np.testing.assert_allclose(skeleton.qvel(found, 30), expected["qvel"], atol=1e-5)
