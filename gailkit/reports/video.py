"""A video of a policy at work. It is made in another process, because a renderer without a display can crash."""

import base64
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from gailkit.errors import GailkitError, missing_extra, warn
from gailkit.maths.seeds import derived_seed
from gailkit.processes.handles import HandleLost
from gailkit.processes.local import LocalPool
from gailkit.reports.assessment import Assessment
from gailkit.reports.camera import RENDERER_ADVICE, Camera


@dataclass(frozen=True)
class Film:
    run: str
    video: str | None = None
    """A data URI."""
    problem: str | None = None


def film(run: Assessment, seed: int) -> Film:
    """The first of the episodes that the run was scored on. A failure never costs the rest of the report."""
    try:
        if run.source is None or run.best is None:
            raise GailkitError("No episode could be played.")
        if find_spec("imageio_ffmpeg") is None:
            raise missing_extra("--video", "video")
        policy = run.folder.read_policy("best")
        with closing(LocalPool().open(partial(Camera, run.source), "The renderer", 120)) as camera:
            camera.send("film", policy.observations, policy.actions, policy.actor(), derived_seed(seed, "evaluation"))
            return Film(run.name, "data:video/mp4;base64," + base64.b64encode(camera.receive()).decode())
    except GailkitError as error:
        problem = f"{error} {RENDERER_ADVICE}" if isinstance(error, HandleLost) else str(error)
        warn(f"There is no video of {run.name}. {problem}")
        return Film(run.name, problem=problem)
