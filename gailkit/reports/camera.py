"""Rendering one episode to an MP4 file's bytes."""

import ctypes.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from gailkit.collectors.episodes import Player
from gailkit.envs.actions import ActionLayout
from gailkit.envs.observations import ObservationLayout
from gailkit.envs.source import EnvSource
from gailkit.errors import GailkitError, in_brief
from gailkit.policies.actor import Actor

RENDERER_ADVICE = (
    "Gymnasium's simple tasks draw with pygame, from gailkit's 'video' extra. MuJoCo needs a display, or the system's "
    "OSMesa library (apt install libosmesa6). An environment of your own needs render_mode='rgb_array'."
)
_MOST_SECONDS, _MOST_FPS, _WIDTH = 15, 30, 480


class Camera:
    def __init__(self, source: EnvSource, on_progress: Callable[[], None]) -> None:
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if sys.platform == "linux" and not os.environ.get("DISPLAY") and ctypes.util.find_library("OSMesa"):
            os.environ.setdefault("MUJOCO_GL", "osmesa")
        self.source, self.on_progress = source, on_progress

    def film(self, observations: ObservationLayout, actions: ActionLayout, actor: Actor, seed: int) -> bytes:
        frames: list[np.ndarray] = []
        try:
            with self.source.make_drawing() as env:
                rate = env.metadata.get("render_fps") or _MOST_FPS
                every, steps = max(1, round(rate / _MOST_FPS)), iter(range(sys.maxsize))

                def on_step() -> None:
                    self.on_progress()
                    if next(steps) % every == 0:
                        frames.append(_frame(env))

                Player(observations, actions, int(_MOST_SECONDS * rate) + 1).play(actor, [env], [seed], on_step)
        except Exception as error:
            raise GailkitError(f"The environment could not be drawn ({in_brief(error)}). {RENDERER_ADVICE}") from error
        return _encode(frames, rate / every)

    def close(self) -> None:
        pass


def _frame(env: gym.Env) -> np.ndarray:
    frame = np.array(env.render())
    if frame.ndim != 3 or frame.shape[2] not in (3, 4):
        raise ValueError("render() gave no colour image")
    return frame[..., :3].astype(np.uint8)


def _encode(frames: list[np.ndarray], fps: float) -> bytes:
    import imageio_ffmpeg

    height, width, _ = frames[0].shape
    scaling = ["-vf", f"scale={_WIDTH}:-2:flags={'neighbor' if width < _WIDTH / 2 else 'bicubic'}"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "film.mp4")
        writer = imageio_ffmpeg.write_frames(path, (width, height), fps=fps, macro_block_size=1, output_params=scaling)
        writer.send(None)
        for frame in frames:
            writer.send(frame.tobytes())
        writer.close()
        return path.read_bytes()
