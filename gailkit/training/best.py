"""Choosing the `best` checkpoint without the environment's reward, which real users do not have."""

import math

import numpy as np

from gailkit.evaluation.distance import POINTS, DemoDistance
from gailkit.maths.seeds import derived_seed
from gailkit.policies.policy import Policy
from gailkit.rollout.collector import Collector
from gailkit.rollout.episodes import Player
from gailkit.training.task import Task


class BestPolicy:
    """Now and then the policy plays a few greedy episodes. The one that comes closest to the demos is the best."""

    def __init__(self, task: Task, policy: Policy, collector: Collector) -> None:
        self.policy, self.collector = policy, collector
        seed, episodes = task.settings.run.seed, task.settings.selection.episodes
        horizon = min(task.time_limit or math.inf, 2 * task.endings.lengths.max())
        self.distance = DemoDistance(task.demos, task.endings, policy.observations, policy.actions, int(horizon))
        keep_every = max(1, int(episodes * task.endings.lengths.mean()) // (4 * POINTS))
        self.player = Player(policy.observations, policy.actions, int(horizon), keep_every=keep_every)
        # Every check starts from the same states, so that luck in them favours no checkpoint.
        self.seeds = [derived_seed(seed, "check", index) for index in range(episodes)]
        self.least_distance = math.inf

    def check(self) -> dict[str, float]:
        played = self.collector.play(self.player, self.policy.actor(), self.seeds)
        distance = self.distance(played)
        self.least_distance = min(distance, self.least_distance)
        return {
            "check_distance": distance,
            "check_is_best": distance == self.least_distance,
            "check_length": float(np.mean([episode.length for episode in played])),
            "check_env_return": float(np.mean([episode.env_return for episode in played])),
        }
