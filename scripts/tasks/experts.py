"""Scripted experts for other people's environments."""

import gymnasium as gym
import numpy as np

_UMAZE = ("#####", "#...#", "###.#", "#...#", "#####")


def lander(observation: np.ndarray, env: gym.Env) -> np.ndarray | int:
    """Gymnasium's own controller, for discrete or continuous LunarLander."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(env, observation)


def fetch_pick(observation: dict[str, np.ndarray]) -> np.ndarray:
    """Hover over the block, descend, close the gripper, and carry the block to the goal."""
    state = observation["observation"]
    block, opening = state[3:6], state[9] + state[10]
    to_block = block - state[0:3]
    distance = np.linalg.norm(to_block)
    if distance < 0.02 and opening < 0.056:
        move, gripper = observation["desired_goal"] - block, -1.0
    elif distance < 0.012 or (distance < 0.02 and opening < 0.09):
        move, gripper = to_block, -1.0
    else:
        move, gripper = to_block + np.array([0, 0, 0.06]) * (np.linalg.norm(to_block[:2]) > 0.02), 1.0
    return np.append(np.clip(10 * move, -1, 1), gripper).astype(np.float32)


def umaze(observation: dict[str, np.ndarray]) -> np.ndarray:
    """Steer for the middle of the next cell on the way to the goal."""
    position, velocity = np.split(observation["observation"], 2)
    target, middle = observation["desired_goal"], len(_UMAZE) / 2
    here, goal = ((int(middle - y), int(x + middle)) for x, y in (position, target))
    toward, queue = {goal: None}, [goal]
    for row, column in queue:
        for cell in ((row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)):
            if _UMAZE[cell[0]][cell[1]] == "." and cell not in toward:
                toward[cell] = (row, column)
                queue.append(cell)
    if (following := toward.get(here)) is not None:
        target = np.array([following[1] + 0.5 - middle, middle - following[0] - 0.5])
    return np.clip(4 * (target - position) - 1.2 * velocity, -1, 1).astype(np.float32)


class Taxi:
    """Optimal, by value iteration."""

    def __init__(self) -> None:
        table = gym.make("Taxi").unwrapped.P
        outcomes = np.array([[table[state][action][0] for action in range(6)] for state in range(500)])
        _, following, rewards, ends = np.moveaxis(outcomes, -1, 0)
        values = np.zeros((500, 6))
        for _ in range(100):
            values = rewards + 0.99 * values.max(1)[following.astype(int)] * (1 - ends)
        self.best = values.argmax(1)

    def __call__(self, observation: int) -> int:
        return int(self.best[observation])


class RepeatPrevious:
    """For POPGym's easy RepeatPrevious: name the fourth latest card."""

    def reset(self) -> None:
        self.seen: list[int] = []

    def __call__(self, observation: int) -> int:
        self.seen.append(int(observation))
        return self.seen[-4] if len(self.seen) >= 4 else 0


class SlowDriver:
    """MountainCar as if at a keyboard. It starts late, sees late, holds a key, and sometimes picks a wrong one."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def reset(self) -> None:
        self.speeds: list[float] = []
        self.key, self.hold, self.lag = 1, self.random.integers(0, 15), self.random.integers(0, 14)

    def __call__(self, observation: np.ndarray) -> int:
        self.speeds.append(observation[1])
        if self.hold:
            self.hold -= 1
        else:
            speed = self.speeds[max(0, len(self.speeds) - 1 - self.lag)]
            self.key = self.random.integers(3) if self.random.random() < 0.12 else 2 if speed > 0 else 0
            self.hold = self.random.integers(2, 9)
        return int(self.key)
