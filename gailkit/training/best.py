"""Choosing the `best` checkpoint without the environment's reward, which real users do not have."""

import copy
import math

import numpy as np
import torch

from gailkit.evaluation.distance import POINTS, DemoDistance
from gailkit.maths.seeds import derived_seed
from gailkit.policies.policy import Policy
from gailkit.rollout.collector import Collector
from gailkit.rollout.episodes import Player
from gailkit.training.task import Task


class BestPolicy:
    """Now and then a candidate plays a few greedy episodes. The one that comes closest to the demos is the best.

    The candidate is a running average of the policy's weights. An update is mostly noise, which averages out.
    """

    def __init__(self, task: Task, policy: Policy, collector: Collector) -> None:
        self.candidate, self.collector = copy.deepcopy(policy), collector
        self.averaged_updates = task.settings.selection.averaged_updates
        seed, episodes = task.settings.run.seed, task.settings.selection.episodes
        horizon = min(task.time_limit or math.inf, 2 * task.endings.lengths.max())
        self.distance = DemoDistance(task.demos, task.endings, policy.observations, policy.actions, int(horizon))
        keep_every = max(1, int(episodes * task.endings.lengths.mean()) // (4 * POINTS))
        self.player = Player(policy.observations, policy.actions, int(horizon), keep_every=keep_every)
        # Every check starts from the same states, so that luck in them favours no checkpoint.
        self.seeds = [derived_seed(seed, "check", index) for index in range(episodes)]
        self.least_distance = math.inf

    @torch.no_grad()
    def follow(self, policy: Policy, iteration: int) -> None:
        """Move the candidate towards the policy. Early on it keeps close, because the policy still improves fast."""
        rate = 1 / min(self.averaged_updates, 1 + iteration / 8)
        for average, latest in zip(self.candidate.parameters(), policy.parameters(), strict=True):
            average.lerp_(latest, rate)

    def check(self) -> dict[str, float]:
        played = self.collector.play(self.player, self.candidate.actor(), self.seeds)
        distance = self.distance(played)
        self.least_distance = min(distance, self.least_distance)
        return {
            "check_distance": distance,
            "check_is_best": distance == self.least_distance,
            "check_length": float(np.mean([episode.length for episode in played])),
            "check_env_return": float(np.mean([episode.env_return for episode in played])),
        }
