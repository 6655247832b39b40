"""Scripted demonstrators for four public tasks that had no part in choosing the defaults."""

import gymnasium as gym
import numpy as np
from scipy.linalg import solve_discrete_are


def two_doors(observation: np.ndarray, env: gym.Env) -> int:
    """MiniGrid's RedBlueDoors: open the red door, and then the blue one. They are never in view together."""
    from tasks.grids import TOGGLE, first_move

    world = env.unwrapped
    door = world.blue_door if world.red_door.is_open else world.red_door
    place = next(each for each in np.ndindex(world.width, world.height) if world.grid.get(*each) is door)
    return first_move(world, place, TOGGLE)


def fetch_push(observation: dict[str, np.ndarray]) -> np.ndarray:
    """Rise over the block, come down behind it, and push it towards the goal."""
    hand, block = observation["observation"][0:3], observation["observation"][3:6]
    way = observation["desired_goal"][:2] - block[:2]
    if (left := np.linalg.norm(way)) < 0.015:
        return np.zeros(4, np.float32)
    ahead, offset = way / left, (hand - block)[:2]
    along = offset @ ahead
    aside, is_low = offset - along * ahead, hand[2] < block[2] + 0.025
    behind = -0.065 * ahead - offset
    if along < -0.02 and np.linalg.norm(aside) < 0.02:
        flat = ahead * min(0.7 * left, 0.05) - aside if is_low else behind
        move = np.append(flat, block[2] - hand[2])
    else:
        is_blocked = hand[2] < block[2] + 0.05 and along > -0.04
        move = np.append(behind * (not is_blocked), block[2] + 0.07 - hand[2])
    return np.append(np.clip(12 * move, -1, 1), 0).astype(np.float32)


class UnsteadyBalancer:
    """InvertedDoublePendulum by a linear-quadratic regulator, through a hand that trembles and drifts."""

    def __init__(self) -> None:
        model = gym.make("InvertedDoublePendulum-v5").unwrapped

        def stepped(point: np.ndarray) -> np.ndarray:
            model.set_state(point[:3], point[3:6])
            model.step(point[6:])
            return model.state_vector()

        slopes = np.transpose([(stepped(1e-4 * each) - stepped(-1e-4 * each)) / 2e-4 for each in np.eye(7)])
        a, b, effort = slopes[:, :6], slopes[:, 6:], 10 * np.eye(1)
        cost = solve_discrete_are(a, b, np.eye(6), effort)
        self.gain, self.random = np.linalg.solve(effort + b.T @ cost @ b, b.T @ cost @ a), np.random.default_rng(0)

    def reset(self) -> None:
        self.drift = 0.0

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        state = np.concatenate([observation[:1], np.arctan2(observation[1:3], observation[3:5]), observation[5:8]])
        self.drift = 0.8 * self.drift + self.random.normal(0, 0.02)
        return np.clip(-self.gain @ state + self.drift + self.random.normal(0, 0.03), -1, 1).astype(np.float32)


gym.register("TwoDoors-v0", "tasks.grids:make", kwargs={"task": "MiniGrid-RedBlueDoors-6x6-v0"})
gym.register("SweepInto-v0", "tasks.meta_world:Task", max_episode_steps=150, kwargs={"task": "sweep-into-v3"})
