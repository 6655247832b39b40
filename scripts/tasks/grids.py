"""Two MiniGrid tasks, with the 7 x 7 x 3 view of codes as the whole observation. They need the `minigrid` extra."""

from collections import deque
from collections.abc import Generator

import gymnasium as gym
import numpy as np
from minigrid.wrappers import ImgObsWrapper

LEFT, RIGHT, FORWARD, PICKUP, _, TOGGLE = range(6)
WALL, KEY, BALL = 2, 5, 6
_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def make(task: str) -> gym.Env:
    return ImgObsWrapper(gym.make(task, disable_env_checker=True))


class MemoryExpert:
    """From observations alone: turn round, walk until the cue shows, turn back, and at the junction pick its twin."""

    def reset(self) -> None:
        self.script = self._play()
        next(self.script)

    def __call__(self, observation: np.ndarray) -> int:
        return self.script.send(observation[..., 0])

    def _play(self) -> Generator[int, np.ndarray, None]:
        yield FORWARD  # This only starts the generator, and is never played.
        yield LEFT
        view = yield LEFT
        while not np.isin(view, (KEY, BALL)).any():
            view = yield FORWARD
        cue = KEY if (view == KEY).any() else BALL
        yield LEFT
        view = yield LEFT
        while view[3, 5] != WALL:
            view = yield FORWARD
        yield LEFT if view[1, 6] == cue else RIGHT
        while True:
            yield FORWARD


def doorkey_expert(observation: np.ndarray, env: gym.Env) -> int:
    world = env.unwrapped
    places = {cell.type: (x, y) for x, y in np.ndindex(world.width, world.height) if (cell := world.grid.get(x, y))}
    is_open = world.grid.get(*places["door"]).is_open
    target, last_move = ("goal", FORWARD) if is_open else ("door", TOGGLE) if world.carrying else ("key", PICKUP)
    return first_move(world, places[target], last_move)


def first_move(world: gym.Env, place: tuple[int, int], last_move: int) -> int:
    """Of a shortest path to face the place. It reads the true grid, which the policy does not see."""
    start = (*map(int, world.agent_pos), world.agent_dir)
    queue, seen = deque([(start, None)]), {start}
    while True:
        (x, y, facing), first = queue.popleft()
        ahead = (x + _DIRECTIONS[facing][0], y + _DIRECTIONS[facing][1])
        if ahead == place:
            return last_move if first is None else first
        cell = world.grid.get(*ahead)
        moves = [(FORWARD, (*ahead, facing))] if cell is None or cell.can_overlap() else []
        for move, state in [*moves, (LEFT, (x, y, (facing - 1) % 4)), (RIGHT, (x, y, (facing + 1) % 4))]:
            if state not in seen:
                seen.add(state)
                queue.append((state, move if first is None else first))


gym.register("MemoryS11-v0", make, kwargs={"task": "MiniGrid-MemoryS11-v0"})
gym.register("DoorKey6-v0", make, kwargs={"task": "MiniGrid-DoorKey-6x6-v0"})
