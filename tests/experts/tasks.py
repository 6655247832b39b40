"""An environment that takes any spaces and shows what it was given."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Counts its steps, in one array that it reuses. Episodes last 2 to 9 steps, and each step earns 1."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, action_space=None, ends=True):
        self.action_space, self.ends = action_space or spaces.Discrete(10), ends
        self.count, self.received = np.zeros(1, np.float32), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:], self.length, self.received = 0, self.np_random.integers(2, 10), []
        return self.observe(), {}

    def observe(self):
        return self.count

    def step(self, action):
        assert self.action_space.contains(action)
        self.received.append(action)
        self.count += 1
        return self.observe(), 1.0, self.ends and self.count[0] == self.length, False, {}


class Sampler(Counter):
    """Gives random observations from any space."""

    def __init__(self, observation_space, action_space):
        super().__init__(action_space)
        self.observation_space = observation_space

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()
