"""Tasks from images: Pendulum as a camera sees it, with a scripted expert that reads the true state, and Pong."""

import importlib

import gymnasium as gym
import numpy as np

_SIDE, _FRAMES = 64, 3
_PLACES = np.stack(np.meshgrid(np.linspace(-1.2, 1.2, _SIDE), np.linspace(1.2, -1.2, _SIDE)), -1).astype(np.float32)


def draw(observation: np.ndarray) -> np.ndarray:
    """A white rod of length 1 from the centre, with soft edges, so that a small turn still shows."""
    tip = np.float32([observation[1], observation[0]])
    nearest = (_PLACES @ tip).clip(0, 1)[..., None] * tip
    return (255 * (2.8 - 20 * np.linalg.norm(_PLACES - nearest, axis=-1)).clip(0, 1)).astype(np.uint8)


def make() -> gym.Env:
    space = gym.spaces.Box(0, 255, (_SIDE, _SIDE), np.uint8)
    drawn = gym.wrappers.TransformObservation(gym.make("Pendulum-v1").unwrapped, draw, space)
    return gym.wrappers.FrameStackObservation(drawn, _FRAMES)


def expert(env: gym.Env) -> np.ndarray:
    """Pump energy into the swing, and balance once the rod is near the top."""
    angle, speed = env.unwrapped.state
    if np.cos(angle) > 0.85:
        return np.array([-12 * np.sin(angle) - 2.5 * speed])
    missing_energy = 15 * (1 - np.cos(angle)) - speed**2 / 2
    return np.array([0.6 * missing_energy * (speed if abs(speed) > 0.05 else 0.05)])


def pong() -> gym.Env:
    """Atari's Pong as four grey frames of 84 x 84, without sticky actions, and cut at 2,000 steps."""
    gym.register_envs(importlib.import_module("ale_py"))
    game = gym.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0.0)
    return gym.wrappers.TimeLimit(gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(game), 4), 2000)


gym.register("PixelPendulum-v0", make, max_episode_steps=200)
gym.register("Pong84-v0", pong)
