"""Tiny environments, their experts, and short runs in them."""

import copy
import json
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import gailkit

CARTPOLE_DEMOS = Path(__file__).parents[1] / "demos" / "CartPole-v1.h5"
PENDULUM_DEMOS = CARTPOLE_DEMOS.with_name("Pendulum-v1.h5")
NO_TRIALS = {"cloning.fit": "broad", "cloning.anchor": 0.0}
"""What the trials of cloning would choose between. They have tests of their own."""
TINY = NO_TRIALS | {
    "run.threads": 1,
    "rollout.envs": 2,
    "rollout.steps": 16,
    "rollout.workers": 0,
    "policy.width": 8,
    "policy.memory": 8,
    "policy.window": 4,
    "encoder.steps": 2,
    "encoder.random_steps": 10,
    "cloning.steps": 3,
    "discriminator.width": 8,
    "discriminator.updates": 2,
    "critic.width": 8,
    "critic.epochs": 1,
    "trpo.cg_steps": 2,
    "selection.checks": 1,
    "selection.episodes": 2,
}


def tiny_run(out, demos=CARTPOLE_DEMOS, settings=None, **arguments):
    """Three iterations with very small networks."""
    return gailkit.train(demos, out=out, settings=TINY | (settings or {}), **{"steps": 96} | arguments)


def weights(run, checkpoint="last"):
    import torch

    content = torch.load(Path(run) / "checkpoints" / f"{checkpoint}.pt", weights_only=True)
    return {name: value.tolist() for name, value in content["policy"]["weights"].items()}


class DelayedCue(gym.Env):
    """The first observation shows a side. Naming it on the sixth and last step earns 1.

    The final observation shows it again: too late for a policy, but a discriminator without memory can use it.
    """

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.steps = int(self.np_random.integers(2)), 0
        return np.array([2 * self.side - 1, 0], np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 6
        observation = np.array([over * (2 * self.side - 1), self.steps / 6], np.float32)
        return observation, float(over and action == self.side), over, False, {}


class RememberCue:
    def __call__(self, observation):
        if observation[0]:
            self.side = int(observation[0] > 0)
        return self.side if observation[1] > 0.8 else 0


class Corridor(gym.Env):
    """A walk along a line, which ends at its right edge. Each step costs 1."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.5, 0, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position = np.clip(self.position + 0.2 * action, -1, 1)
        return self.position, -1.0, bool(self.position[0] == 1), False, {}


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 40)


def walk_right(observation):
    return np.array([0.6 + 0.2 * observation[0]], np.float32)


class Clock(gym.Env):
    """Shows [steps taken, a mark of the episode], in one array that it reuses. Episodes last 2 to 9 steps."""

    observation_space, action_space = spaces.Box(0, 10, (2,)), spaces.Discrete(2)

    def __init__(self):
        self.shown = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown[:], self.length = (0, self.np_random.random()), self.np_random.integers(2, 10)
        return self.shown, {}

    def step(self, action):
        self.shown[0] += 1
        return self.shown, 1.0, self.shown[0] == self.length, False, {}


class Faulty(gym.Wrapper):
    """CartPole that goes wrong on its 20th step. It leaves a file named after its process in `pids`."""

    def __init__(self, fault, pids=None):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.pids, self.steps = fault, pids, 0

    def step(self, action):
        observation, *rest = super().step(action)
        self.steps += 1
        if self.steps == 20:
            if self.pids:
                Path(self.pids, str(os.getpid())).touch()
            if self.fault == "raise":
                raise ValueError("the cart left the table")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(600)
            if self.fault == "nan":
                observation[2] = np.nan
            if self.fault == "print":
                print("chatter")
                os.write(1, b"more chatter\n")
        return observation, *rest


class AnySpaces(gym.Env):
    """Random observations for five steps. It insists that every action lies in its space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.observation_space.sample(), 1.0, False, self.steps == 5, {}


class Seek(gym.Env):
    """Walk to a goal on a 5 x 5 board. Each step costs 1, and arriving ends the episode."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(me=spaces.MultiDiscrete([5, 5]), goal=spaces.Dict(place=spaces.Box(0, 4, (2,))))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.me, self.goal = (np.array(divmod(cell, 5)) for cell in self.np_random.choice(25, 2, replace=False))
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.me = np.clip(self.me + [(1, 0), (-1, 0), (0, 1), (0, -1)][action], 0, 4)
        self.steps += 1
        return self.observe(), -1.0, bool((self.me == self.goal).all()), self.steps == 20, {}

    def observe(self):
        return {"me": self.me.copy(), "goal": {"place": self.goal.astype(np.float32)}}

    @staticmethod
    def expert(observation):
        down, right = observation["goal"]["place"] - observation["me"]
        return int(down < 0) if down else 2 + int(right < 0)


class SeekInPixels(Seek):
    observation_space = spaces.Box(0, 255, (15, 15, 3), np.uint8)

    def observe(self):
        board = np.zeros((5, 5, 3), np.uint8)
        board[*self.me, 0] = board[*self.goal, 1] = 255
        return board.repeat(3, axis=0).repeat(3, axis=1)

    @staticmethod
    def expert(observation):
        me, goal = (np.argwhere(observation[::3, ::3, channel])[0] for channel in (0, 1))
        return Seek.expert({"me": me, "goal": {"place": goal}})


class Stop(Exception):
    pass


def stop_after(iteration):
    """A callback."""

    def callback(metrics):
        if metrics["iteration"] == iteration:
            raise Stop

    return callback


def log_without_times(run):
    lines = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if "seconds" not in name} for line in lines]


def outcome(run):
    """All that two equal runs share."""
    return weights(run), weights(run, "best"), log_without_times(run)


def write_sweep(path, text):
    """A sweep of runs like `tiny_run`'s."""
    settings = TINY | {"run.steps": 96, "demos.files": [str(CARTPOLE_DEMOS)]}
    Path(path).write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()) + text)
    return path
