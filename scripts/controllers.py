"""Scripted experts for demos/. Record one with `gailkit collect-demos --expert scripts/controllers.py:NAME`."""

import numpy as np

LEFT, RIGHT = 0, 2


def mountain_car(observation: np.ndarray) -> int:
    """Push with the velocity, but turn back a little before each swing has stopped: the last of a climb is slow."""
    position, velocity = observation
    turning_speed = np.clip(0.2 * (position + 0.45), -0.01, 0.01)
    return RIGHT if velocity > turning_speed else LEFT
