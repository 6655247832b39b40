"""Choosing the `best` checkpoint. Imitation does it without the environment's reward, which real users do not have."""

import copy
import math

import numpy as np
import torch

from gailkit.envs.source import STEPS_WITHOUT_TIME_LIMIT
from gailkit.evaluation.distance import POINTS, DemoDistance
from gailkit.maths.seeds import derived_seed
from gailkit.policies.policy import Policy
from gailkit.rollout.collector import Collector
from gailkit.rollout.episodes import Played, Player
from gailkit.runs.metrics import Metrics
from gailkit.training.task import Task


class BestPolicy:
    """Now and then a candidate plays a few greedy episodes. The one that comes closest to the demos is the best;
    under `--algo rl`, the one with the highest return.

    The candidate is a running average of the policy's weights. An update is mostly noise, which averages out.
    """

    SAVED = ("candidate", "chosen", "position", "least_cost")

    def __init__(self, task: Task) -> None:
        policy, selection = task.policy, task.settings.selection
        self.candidate, self.chosen = copy.deepcopy(policy), copy.deepcopy(policy)
        self.position: Metrics | None = None
        self.least_cost, self.averaged_updates = math.inf, selection.averaged_updates
        self.distance: DemoDistance | None = None
        self.player = Player(policy.observations, policy.actions, task.time_limit or STEPS_WITHOUT_TIME_LIMIT)
        if task.settings.run.algo != "rl":
            assert task.demos is not None
            assert task.endings is not None
            horizon = int(min(task.time_limit or math.inf, 2 * task.endings.lengths.max()))
            self.distance = DemoDistance(task.demos, task.endings, policy.observations, policy.actions, horizon)
            keep_every = max(1, int(selection.episodes * task.endings.lengths.mean()) // (4 * POINTS))
            self.player = Player(policy.observations, policy.actions, horizon, keep_every=keep_every)
        # Every check starts from the same states, so that luck in them favours no checkpoint.
        self.seeds = [derived_seed(task.settings.run.seed, "check", index) for index in range(selection.episodes)]

    @torch.no_grad()
    def follow(self, policy: Policy, iteration: int) -> None:
        """Move the candidate towards the policy. Early on it keeps close, because the policy still improves fast."""
        rate = 1 / min(self.averaged_updates, 1 + iteration / 8)
        for average, latest in zip(self.candidate.parameters(), policy.parameters(), strict=True):
            average.lerp_(latest, rate)

    def play(self, collector: Collector) -> list[Played]:
        return collector.play(self.player, self.candidate.actor(), self.seeds)

    def judge(self, played: list[Played], position: Metrics) -> Metrics:
        env_return = float(np.mean([episode.env_return for episode in played]))
        cost = -env_return if self.distance is None else self.distance(played)
        is_best = cost <= self.least_cost or self.position is None
        if is_best:
            self.least_cost, self.position = math.inf if math.isnan(cost) else cost, position
            self.chosen.load_state_dict(self.candidate.state_dict())
        return {
            **({} if self.distance is None else {"check_distance": cost}),
            "check_is_best": is_best,
            "check_length": float(np.mean([episode.length for episode in played])),
            "check_env_return": env_return,
        }
