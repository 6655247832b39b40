"""Scripted experts. Record one with `gailkit collect-demos --expert scripts/controllers.py:NAME`."""

import numpy as np

LEFT, RIGHT = 0, 2


def mountain_car(observation: np.ndarray) -> int:
    """Push with the velocity, but turn back a little before each swing has stopped: the last of a climb is slow."""
    position, velocity = observation
    turning_speed = np.clip(0.2 * (position + 0.45), -0.01, 0.01)
    return RIGHT if velocity > turning_speed else LEFT


def cart_runaway(observation: np.ndarray) -> int:
    """Balance CartPole's pole while driving right at a steady speed, so that every episode ends early, off the track.

    Its return is poor on purpose: a learner that is only paid for surviving cannot match its episodes' length.
    """
    _, speed, angle, turning = observation
    return int(0.3 * (speed - 1.0) + 3 * angle + 0.8 * turning > 0)


def pendulum_weak(observation: np.ndarray) -> np.ndarray:
    """Swing Pendulum up with a fifth of the torque that it has, and so slowly. Mediocre on purpose."""
    cosine, sine, speed = observation
    if cosine > 0.9:
        return np.array([-8 * sine - 1.5 * speed])
    missing_energy = 1 - cosine - speed**2 / 30
    return np.array([0.4 * np.tanh(5 * speed * missing_energy)])
