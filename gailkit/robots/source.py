"""A robot as the environment of a run, which keeps a copy of it and so needs neither the model nor the clips again."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from gailkit.common.errors import GailkitError
from gailkit.config.schema import Settings
from gailkit.config.toml import with_changes, with_defaults
from gailkit.data.episode import Demos
from gailkit.envs.source import EnvSource
from gailkit.envs.vector.first import batch_of
from gailkit.robots import check_mujoco, make_robot, read_packed

if TYPE_CHECKING:
    from gailkit.robots.robot import Robot


class KeptRobot(NamedTuple):
    """The copy in the folder of a run that goes on."""

    path: Path
    is_named_again: bool
    """Whether the user gave the model or the clips once more. They are then read, and must be the same."""


def robot_source(name: str, packed: bytes, settings: Settings, kwargs: Mapping[str, Any]) -> EnvSource:
    """The recipe holds the robot itself, so it works on a machine that has none of its files."""
    own = settings.robot.model_dump(include={*settings.robot.DISTURBANCES, "threads"})
    own["num_envs"] = settings.given("rollout.envs", None)
    recipe: Any = partial(make_robot, packed, **own)
    return EnvSource(name, recipe, dict(kwargs))


def robot_of(env: gym.Env) -> "Robot":
    """The robot behind what such a recipe made."""
    batch = batch_of(env)
    assert batch is not None
    return batch.env.robot


def robot_task(
    settings: Settings, clips: Sequence[Any], kept: KeptRobot | None, origin: Path | None
) -> tuple[Settings, EnvSource, Demos]:
    """What `--robot` and its clips stand for.

    `origin` is the robot of the `--init-from` run, whose actions count from its own default pose.
    """
    check_mujoco()
    from gailkit.robots.robot import Robot, is_same_robot, prepare_robot

    if any(isinstance(clip, Demos) for clip in clips):
        raise GailkitError("--robot takes the files of motion clips, and not demos in memory. Pass their paths.")
    if settings.demos.max_episodes:
        raise GailkitError("--robot uses all its clips. Leave out --max-episodes, and name only those that you want.")
    earlier = Robot(read_packed(path)) if (path := kept.path if kept else origin) else None
    if kept and earlier and not kept.is_named_again:
        robot = earlier
    else:
        model, files = Path(settings.robot.model or ""), [Path(clip) for clip in clips]
        robot = Robot(prepare_robot(model, files, settings.robot, earlier.stand if earlier else None))
        paths = {"robot.model": str(model.absolute()), "demos.files": [str(path.absolute()) for path in files]}
        settings = with_changes(settings, paths)
        if kept and earlier and not is_same_robot(earlier.packed, robot.packed):
            raise GailkitError(
                "The model or the clips are not those that the run began with. Leave out --robot and --demos, and it "
                "goes on with its own copy of them."
            )
    settings = with_defaults(settings, {"run.algo": "amp"})
    # A discriminator that sees no command pays for any clip's pose, so the robot would stand when it is told to turn.
    if settings.run.takes_view:
        settings = with_defaults(settings, {"discriminator.view": "body,command"})
    settings = with_changes(settings, {"demos.weights": robot.weights})
    return settings, robot_source(robot.name, robot.packed, settings, settings.env.kwargs or {}), robot.demos()
