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
