"""The learner's side of collection: one request to each worker for a rollout, and one answer."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import gymnasium as gym

from gailkit.policies.actor import Actor
from gailkit.rollout.episodes import Played, Player
from gailkit.rollout.process import WorkerProcess
from gailkit.rollout.rollout import Rollout
from gailkit.rollout.worker import Assignment, Worker

# A worker's own cost for each step of its environments is some tens of microseconds. It is worth having
# when they take several times that.
_SECONDS_WORTH_A_WORKER = 150e-6


class WorkerHandle(Protocol):
    def send(self, method: str, *arguments: Any) -> None:
        """Ask for a call of one of the `Worker`'s methods."""

    def receive(self) -> Any:
        """Wait for that call's result."""

    def close(self) -> None: ...


class InProcessWorker:
    def __init__(self, assignment: Assignment) -> None:
        self._worker = Worker(assignment)
        self._call: Callable[[], Any]

    def send(self, method: str, *arguments: Any) -> None:
        self._call = lambda: getattr(self._worker, method)(*arguments)

    def receive(self) -> Any:
        return self._call()

    def close(self) -> None:
        self._worker.close()


class Collector:
    """`start` sets the workers going, and the learner is free until `finish`."""

    def __init__(self, assignment: Assignment, workers: int, timeout: float) -> None:
        self._handles: list[WorkerHandle] = [] if workers else [InProcessWorker(assignment)]
        for number, indices in enumerate(_shares(assignment.indices, workers), start=1):
            self._handles.append(WorkerProcess(replace(assignment, indices=indices), f"Worker {number}", timeout))

    def start(self, actor: Actor, steps: int, iteration: int) -> None:
        for handle in self._handles:
            handle.send("collect", actor, steps, iteration)

    def finish(self) -> Rollout:
        return Rollout.side_by_side([handle.receive() for handle in self._handles])

    def play(self, player: Player, actor: Actor, seeds: list[int]) -> list[Played]:
        for handle, share in zip(self._handles, _shares(seeds, len(self._handles)), strict=True):
            handle.send("play", player, actor, share)
        return [episode for handle in self._handles for episode in handle.receive()]

    def close(self) -> None:
        for handle in self._handles:
            handle.close()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def suitable_workers(step_seconds: float, envs: int) -> int:
    """As many workers as the cores and the environment's cost repay, with equal shares of the environments."""
    most = max(1, min(usable_cores(), envs, round(envs * step_seconds / _SECONDS_WORTH_A_WORKER)))
    share = -(-envs // most)
    return -(-envs // share)


def seconds_per_step(env: gym.Env) -> float:
    """The least of a few steps' times, which a busy machine inflates least."""
    env.reset(seed=0)
    env.action_space.seed(0)
    times: list[float] = []
    while len(times) < 10 and sum(times) < 0.05:
        action, start = env.action_space.sample(), time.perf_counter()
        _, _, terminated, truncated, _ = env.step(action)
        times.append(time.perf_counter() - start)
        if terminated or truncated:
            break
    return min(times)


def _shares(items: Any, count: int) -> list[Any]:
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]
