"""Where the policy's reward comes from, for each `--algo`."""

from typing import Any, Protocol

import numpy as np

from gailkit.discriminator.airl import AIRLReward
from gailkit.discriminator.gail import GAILReward
from gailkit.errors import GailkitError
from gailkit.rollout.rollout import Rollout
from gailkit.runs.metrics import Metrics
from gailkit.training.task import Task


class Reward(Protocol):
    def update(self, rollout: Rollout) -> Metrics: ...

    def score(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        """The reward of each step [T, B], and that of each step after a termination."""

    def metrics(self, rewards: np.ndarray, ending_reward: float) -> Metrics:
        """What to log of a score."""

    def pack(self) -> dict[str, Any]:
        """What the `last` checkpoint keeps of it, for use after training."""


class EnvironmentReward:
    SAVED = ()

    def update(self, rollout: Rollout) -> Metrics:
        return {}

    def score(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        if not np.isfinite(rollout.env_rewards).all():
            raise GailkitError(
                "The environment's step() gave a missing, NaN or infinite reward, and --algo rl learns from it. "
                "Mend the reward, or imitate with --algo gail."
            )
        return rollout.env_rewards, 0.0

    def metrics(self, rewards: np.ndarray, ending_reward: float) -> Metrics:
        return {}

    def pack(self) -> dict[str, Any]:
        return {}


def make_reward(task: Task, generator: np.random.Generator) -> Reward:
    """`bc` takes no step, so it never asks for a reward."""
    adversary = {"gail": GAILReward, "airl": AIRLReward}.get(task.settings.run.algo)
    if adversary is None:
        return EnvironmentReward()
    assert task.demos is not None
    assert task.endings is not None
    return adversary(task.policy, task.demos, task.endings.terminations_per_step, task.settings, generator)
