"""An environment that goes wrong. Workers import this file, so it keeps clear of torch."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

_FAULTY_STEP = 60


class Faulty(gym.Wrapper):
    """CartPole, with the fault that the environment variable FAULT names."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self.steps = 0

    def step(self, action: int) -> tuple:
        observation, *rest = super().step(action)
        self.steps += 1
        fault = os.environ.get("FAULT") if self.steps == _FAULTY_STEP else None
        if fault == "raise":
            raise ValueError("the solver diverged")
        if fault in ("hang", "wait"):
            Path(os.environ["SIGN"]).touch()
            time.sleep(600)
        return observation * (np.nan if fault == "nan" else 1), *rest


gym.register("Faulty-v0", lambda: Faulty())  # Gymnasium 1.1 misreads a Wrapper class as an entry point.
