"""A T-maze. The cue, +1 or -1, shows only at the first step. At the end of the corridor it says which way to turn."""

import gymnasium as gym
import numpy as np

FORWARD, UP, DOWN = range(3)


class TMaze(gym.Env):
    """The observation is [cue, at the junction]. The right turn earns 1, so guessing earns 0.5."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, length: int = 10) -> None:
        self.length = length

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.cue = 0, int(self.np_random.choice([-1, 1]))
        return np.array([self.cue, 0], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        turns = self.place == self.length and action != FORWARD
        is_right = bool(turns and (action == UP) == (self.cue == 1))
        self.place = min(self.length, self.place + int(action == FORWARD))
        observation = np.array([0, self.place == self.length], np.float32)
        return observation, float(is_right), bool(turns), False, {"is_success": is_right}


class Expert:
    def reset(self) -> None:
        self.cue = 0.0

    def __call__(self, observation: np.ndarray) -> int:
        self.cue = self.cue or observation[0]
        return FORWARD if not observation[1] else UP if self.cue > 0 else DOWN


for _length in (10, 100, 500):
    gym.register(f"TMaze{_length}-v0", TMaze, max_episode_steps=2 * _length + 2, kwargs={"length": _length})
