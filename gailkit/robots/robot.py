"""A model and its clips as one robot, packed in a zip file that needs no other file."""

import io
import json
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.ndimage import uniform_filter1d

from gailkit.common.errors import GailkitError, in_brief, suggest
from gailkit.config.schema import RobotSettings
from gailkit.data.episode import Demos, Episode
from gailkit.envs.nested import Nested
from gailkit.envs.simulators import prepare_simulators
from gailkit.robots.actuators import Drive, give_motors_servos
from gailkit.robots.clips import SUFFIXES, read_clip
from gailkit.robots.fitting import fitted
from gailkit.robots.model import read_model
from gailkit.robots.skeleton import DOWN, Skeleton, about_vertical, quaternion, rotation, shortest_rotation
from gailkit.robots.symmetry import Mirror, find_mirror

COMMAND_NAMES = ["forward_speed", "leftward_speed", "turning_rate"]
_MOTION = "motion.json"
_BASE_ENTRIES = [
    "height",
    *(f"{kind}_{axis}" for kind in ("gravity", "velocity", "angular_velocity") for axis in "xyz"),
]


def prepare_robot(
    model: Path, files: Sequence[Path], settings: RobotSettings, stand: np.ndarray | None = None
) -> bytes:
    """Read and check a model and its clips, and pack them. `stand` is the default pose of a policy that exists."""
    spec = read_model(model, settings.rate, settings.timestep)
    skeleton = Skeleton(spec.compile())
    clips = [read_clip(path, skeleton, settings.quaternions == "xyzw") for path in _clip_files(files)]
    names, frames = [clip.path.stem for clip in clips], [fitted(clip, skeleton, settings) for clip in clips]
    weights = settings.weights or [clip.weight for clip in clips]
    if len(weights) != len(clips) or min(weights) <= 0:
        raise GailkitError(
            f"The clips {', '.join(names)} have the weights {weights}. Give robot.weights one for each, above 0."
        )
    mirror = find_mirror(skeleton)
    if settings.mirror:
        if not isinstance(mirror, Mirror):
            raise GailkitError(
                f"{model} cannot be mirrored: no joint has the place, axis and range of {mirror} on the other side. "
                "Leave out robot.mirror."
            )
        names, weights = [*names, *(f"{name} mirrored" for name in names)], weights * 2
        frames += [mirror.qpos(qpos) for qpos in frames]
    if stand is None or settings.stand or len(stand) != skeleton.model.nq:
        mean = np.average([skeleton.angles(qpos).mean(axis=0) for qpos in frames], axis=0, weights=weights)[None]
        mean = (mean + mirror.angles(mean)) / 2 if isinstance(mirror, Mirror) else mean
        stand = _stand(skeleton, mean, settings.stand)
    give_motors_servos(spec, stand, np.concatenate(frames), settings)
    listed = [
        {"name": name, "weight": weight, "qpos": qpos.round(9).tolist()}
        for name, weight, qpos in zip(names, weights, frames, strict=True)
    ]
    name = model.stem if spec.modelname == mujoco.MjSpec().modelname else spec.modelname
    return _packed(spec, {"name": name, "rate": settings.rate, "stand": stand.round(9).tolist(), "clips": listed})


def _clip_files(given: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in given:
        inside = (each for each in sorted(path.glob("[!.]*")) if each.suffix.lower() in SUFFIXES)
        files += inside if path.is_dir() else [path]
    if not files:
        raise GailkitError("--robot needs motion clips. Pass --demos CLIP..., or a folder that holds some.")
    return files


def _stand(skeleton: Skeleton, mean: np.ndarray, name: str | None) -> np.ndarray:
    """[nq] on the floor: the keyframe that is nearest to the clips' `mean` angles [1, J], or else that pose itself."""
    model = skeleton.model
    poses = np.vstack([model.key_qpos, skeleton.qpos(np.zeros(3), skeleton.upright, mean)])
    poses[:, 3:7] = quaternion(about_vertical(-skeleton.heading(poses)) * rotation(poses[:, 3:7]))
    poses[:, :2] = 0
    poses[:, 2] -= skeleton.lowest(poses)
    names = [model.key(index).name for index in range(model.nkey)]
    if name is not None:
        if name not in names:
            raise GailkitError(f"The model has no keyframe '{name}'. {suggest(name, names) if names else 'Add it.'}")
        return poses[names.index(name)]
    # A keyframe may also sit or lie, or be the pose in which the model was drawn.
    distances = np.sqrt(np.mean((skeleton.angles(poses) - mean) ** 2, axis=1))[:-1]
    downs = skeleton.gravity(poses)
    is_level = downs[:-1] @ downs[-1] > 0.9
    stands = np.flatnonzero(is_level & (np.abs(poses[:-1, 2] / poses[-1, 2] - 1) < 0.25) & (distances < 0.5))
    return poses[stands[distances[stands].argmin()] if len(stands) else -1]


def _packed(spec: mujoco.MjSpec, motion: dict[str, Any]) -> bytes:
    """The model is kept as XML with its meshes, which a later MuJoCo can read, unlike a compiled one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "robot.mjz")
        spec.encode(str(path), spec.compile())
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_MOTION, json.dumps(motion))
        return path.read_bytes()


def is_same_robot(one: bytes, other: bytes) -> bool:
    """The files inside are compared, since a zip file also holds the time at which it was made."""
    listings = (zipfile.ZipFile(io.BytesIO(packed)).infolist() for packed in (one, other))
    return len({frozenset((each.filename, each.CRC) for each in listing) for listing in listings}) == 1


class Robot:
    """What `prepare_robot` packed.

    A `body` [N, D] is what the clips show and the policy sees, with no place or heading: the base's height; the
    direction of gravity, the base's velocity and its angular velocity, all in the base's frame; the joints' speeds;
    and their angles.
    """

    def __init__(self, packed: bytes) -> None:
        prepare_simulators(None)
        try:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                motion = json.loads(archive.read(_MOTION))
            self.model = mujoco.MjSpec.from_zip(io.BytesIO(packed)).compile()
        except (ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise GailkitError(f"The run's robot cannot be loaded ({in_brief(error)}). Copy the run again.") from error
        self.packed = packed
        self.name: str = motion["name"]
        self.rate: float = motion["rate"]
        """Control steps in a second, which is also the clips' frame rate."""
        self.stand = np.array(motion["stand"])
        """[nq] the default pose, on the floor."""
        self.clip_names: list[str] = [clip["name"] for clip in motion["clips"]]
        self.clips = [np.array(clip["qpos"]) for clip in motion["clips"]]
        """[T, nq] each."""
        self.weights: list[float] = [float(clip["weight"]) for clip in motion["clips"]]
        self.skeleton = Skeleton(self.model)
        self.drive = Drive(self.model, self.stand, np.concatenate(self.clips))
        joints = self.skeleton.names()
        self.entry_names = [*_BASE_ENTRIES, *(f"{name}_speed" for name in joints), *joints]
        """One for each entry of a body."""
        self.angle_entries = slice(len(self.entry_names) - len(joints), len(self.entry_names))

    def body(self, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        axes = rotation(qpos[:, 3:7]).as_matrix()
        velocity = np.einsum("nij,ni->nj", axes, qvel[:, :3])
        return np.hstack(
            [qpos[:, 2:3], -axes[:, 2], velocity, qvel[:, 3:], self.skeleton.angles(qpos)], dtype=np.float32
        )

    def qpos(self, body: np.ndarray) -> np.ndarray:
        """[N, nq] the pose of each body, above the origin and with a heading of 0."""
        body, upright = np.asarray(body, float), self.skeleton.upright
        orientations = shortest_rotation(upright.apply(body[:, 1:4]), DOWN) * upright
        return self.skeleton.qpos(body[:, :1] * -DOWN, orientations, body[:, self.angle_entries])

    def velocities(self, body: np.ndarray) -> np.ndarray:
        """[N, 3] what a command asks for: the forward speed, the leftward speed and the turning rate."""
        axes = rotation(self.qpos(body)[:, 3:7]).as_matrix()
        return np.hstack([axes[:, :2] @ body[:, 4:7, None], axes[:, 2:] @ body[:, 7:10, None]])[..., 0]

    def travel(self, clip: np.ndarray) -> np.ndarray:
        """[T - 1, 3] a clip's velocities, as a command has them."""
        return self.skeleton.travel(clip[:-1], clip[1:], self.rate)

    def commands(self, clip: np.ndarray) -> np.ndarray:
        """[T - 1, 3] the command that a clip follows: its velocity over a second, which evens out a stride's sway."""
        return uniform_filter1d(self.travel(clip), round(self.rate), axis=0)

    def demos(self) -> Demos:
        """An episode for each clip, without actions. Its commands teach a clone which clip to play for which."""
        episodes = []
        for qpos in self.clips:
            body, commands = self.body(qpos, self.skeleton.qvel(qpos, self.rate)), self.commands(qpos)
            seen: Nested = {"body": body, "command": np.vstack([commands, commands[-1]], dtype=np.float32)}
            episodes.append(Episode(len(commands), seen, ending="truncated"))
        return Demos(episodes)

    def deployment(self) -> dict[str, Any]:
        """What a program needs in order to run the policy on the robot, as plain values."""

        def each(key: str) -> list[Any]:
            return [facts.get(key) for facts in self.drive.facts]

        commands = [self.travel(clip).mean(axis=0).round(3).tolist() for clip in self.clips]
        facts = {
            "name": self.name,
            "rate": self.rate,
            "base": self.model.body(1).name,
            "observation": {"body": self.entry_names, "command": COMMAND_NAMES},
            "actuators": each("actuator"),
            "joints": each("joint"),
            "default_pose": each("default"),
            "action_scale": each("scale"),
            **{key: each(key) for key in ("target_range", "stiffness", "damping")},
            "clips": [{"name": name, "command": row} for name, row in zip(self.clip_names, commands, strict=True)],
        }
        return json.loads(json.dumps(facts), parse_float=lambda text: round(float(text), 6))
