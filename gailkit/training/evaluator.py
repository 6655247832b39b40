"""Choosing the `best` checkpoint. Imitation does it without the environment's reward, which real users do not have."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

from gailkit.common.interrupts import Stoppable
from gailkit.envs.success import success_rate
from gailkit.evaluation.action_error import action_errors
from gailkit.evaluation.distance import POINTS, DemoDistance
from gailkit.evaluation.motion import Clips, Likeness
from gailkit.evaluation.resting import RestingDistance
from gailkit.evaluation.selectors import SELECTORS, by_style_and_task
from gailkit.maths.descent import polyak_update
from gailkit.maths.seeds import derived_seed
from gailkit.models.policy import Policy
from gailkit.rollout.base import Environments
from gailkit.rollout.episodes import EpisodeResult, EpisodeRunner
from gailkit.runs.metrics import Metrics
from gailkit.training.checks import check_first_evaluation
from gailkit.training.matching import EPISODES, Match
from gailkit.training.schedule import Schedule
from gailkit.training.task import Task

Contender: TypeAlias = dict[str, Any]
"""A candidate as it was at one evaluation: its `cost`, `position` and `weights`."""
_CONTENDERS, _BOOTSTRAPS = 3, 100
_REMATCH_SHARE = 0.1
"""The most steps that playing them again may take, as a share of the run's."""


class Evaluator:
    """At each evaluation a candidate plays a few greedy episodes, and a selector judges them.

    The candidate is a running average of the policy's weights. Averaging removes much of the updates' noise.
    The least of several noisy costs is often luck, so at the end those close to it play again, from fresh starts.
    """

    SAVED = ("candidate", "chosen", "position", "least_cost", "runners_up")

    def __init__(self, task: Task, environments: Environments, schedule: Schedule) -> None:
        self.environments, self.schedule = environments, schedule
        policy, settings, demos = task.policy, task.settings.selection, task.demos
        self.candidate, self.chosen = copy.deepcopy(policy), copy.deepcopy(policy)
        self.task, self.demos, self.action_error_weight = task, demos, settings.action_error
        self.position: Metrics | None = None
        """Where in the run the chosen policy comes from."""
        self.least_cost, self.averaged_updates = math.inf, settings.averaged_updates
        self.runners_up: list[Contender] = []
        run, by = task.settings.run, settings.by
        if by == "auto":
            by = "distance" if run.imitates else "last" if run.asks_expert else "return"
        self.selector = SELECTORS[by]
        if settings.by == "auto" and run.task_weight:
            self.selector = partial(by_style_and_task, run.task_weight)
        self.distance: DemoDistance | None = None
        horizon = task.horizon
        self.player = EpisodeRunner(task.acting_layout, policy.actions, horizon)
        if demos is not None and (task.settings.run.imitates or by == "distance"):
            lengths = np.array(horizon) if run.algo == "amp" else demos.endings.lengths
            compared = int(min(horizon, 2 * lengths.max()))
            kind = RestingDistance if task.settings.discriminator.rest_until else DemoDistance
            self.distance = kind(demos, policy.observations, policy.actions, compared)
            keep_every = max(1, int(settings.episodes * lengths.mean()) // (4 * POINTS))
            self.player = EpisodeRunner(task.acting_layout, policy.actions, horizon, keep_every=keep_every)
        # Every evaluation starts from the same states, so that luck in them favours no checkpoint.
        self.seeds = self._fresh_seeds("check", settings.episodes)
        summary = task.demo_summary if run.algo == "amp" else None
        self.clips = Clips.of(summary) if summary and "clips" in summary else None
        self.match = None
        if settings.stop_when_matched and self.distance and demos and demos.has_actions:
            self.match = Match(demos, self.distance)

    @torch.no_grad()
    def follow(self, policy: Policy, iteration: int) -> None:
        """Move the candidate towards the policy. Early on it keeps close, because the policy still improves fast."""
        rate = 1 / min(self.averaged_updates, 1 + iteration / 8)
        polyak_update(self.candidate, policy, rate)
        for kept, present in zip(self.candidate.buffers(), policy.buffers(), strict=True):
            kept.copy_(present)  # DAgger scales the inputs anew in each round.

    def evaluate(self, stoppable: Stoppable, position: Metrics, on_played: Callable[[], None]) -> Metrics:
        """`on_played` is called once the environments are free again.

        A run may be stopped and saved while episodes are played, so nothing changes until all of them are over.
        """
        with stoppable():
            played = self._play(self.candidate, self.seeds)
            if self.position is None:
                check_first_evaluation(self.task.settings, played, self.task.record.expert_success_rate is not None)
            distance = self._distance(self.candidate, played)
            weights = copy.deepcopy(dict(self.candidate.state_dict()))
            latest = {"cost": self._cost(played, distance), "position": position, "weights": weights}
            ranked = sorted([latest, *self._earlier()], key=lambda each: each["cost"])[:_CONTENDERS]
            has_matched = self._has_matched(ranked[0], distance)
            close = self._close(ranked, played, distance) if self.schedule.is_over else []
            if len(close) > 1:
                ranked = [min(close, key=self._cost_after_rematch)]
        self.schedule.has_matched = has_matched
        on_played()
        best, *others = ranked
        self.runners_up = copy.deepcopy(others)  # One of them may be the weights of `chosen`.
        self.least_cost, self.position = best["cost"], best["position"]
        self.chosen.load_state_dict(best["weights"])
        rate = success_rate(episode.success for episode in played)
        return {
            **({} if self.distance is None else {"check_distance": distance}),
            "check_is_best": best is latest,
            "check_length": float(np.mean([episode.length for episode in played])),
            "check_env_return": float(np.mean([episode.env_return for episode in played])),
            **({} if rate is None else {"check_success_rate": rate}),
            **(Likeness.of(self.clips, played, self.player.keep_every or 1).metrics if self.clips else {}),
            **({"best_iteration": best["position"]["iteration"]} if len(close) > 1 else {}),
            **({"has_matched": True} if has_matched else {}),
        }

    def pack(self) -> dict[str, Any]:
        """What the `best` checkpoint keeps beside the policy."""
        return {}

    def _play(self, policy: Policy, seeds: list[int], player: EpisodeRunner | None = None) -> list[EpisodeResult]:
        return self.environments.play(player or self.player, policy.actor(), seeds)

    def _fresh_seeds(self, purpose: str, count: int) -> list[int]:
        return [derived_seed(self.task.settings.run.seed, purpose, index) for index in range(count)]

    def _cost(self, played: list[EpisodeResult], distance: float) -> float:
        return math.inf if math.isnan(cost := self.selector(played, distance)) else cost

    def _distance(self, policy: Policy, played: list[EpisodeResult]) -> float:
        """A policy that has lost its memory visits the same states, but no longer predicts the demonstrated actions."""
        distance = 0.0 if self.distance is None else self.distance(played)
        if self.distance and self.action_error_weight and self.demos and self.demos.has_actions:
            distance += self.action_error_weight * action_errors(policy, self.demos.steps).relative
        return distance

    def _earlier(self) -> list[Contender]:
        if self.position is None:
            return []
        best = {"cost": self.least_cost, "position": self.position, "weights": dict(self.chosen.state_dict())}
        return [best, *self.runners_up]

    def _steps_of(self, episodes: int, length: float) -> float:
        """What episodes cost. A vector environment steps all its rows, however few of them play."""
        rows = self.task.settings.rollout.envs if self.task.record.vector_env else 1
        return math.ceil(episodes / rows) * rows * length

    def _close(self, ranked: list[Contender], played: list[EpisodeResult], distance: float) -> list[Contender]:
        """Those within two standard errors of the least cost, as far as the run can afford to play them again.

        The error is a bootstrap's over the episodes. That of the distance is taken to be a half of it for one episode.
        """
        settings, count = self.task.settings, len(played)
        each = self._steps_of(count, float(np.mean([episode.length for episode in played])))
        affordable = 0 if settings.rollout.single_env else int(_REMATCH_SHARE * self.schedule.env_steps / each)
        if affordable < 2 or not math.isfinite(ranked[0]["cost"]):
            return []
        generator = np.random.default_rng(0)
        draws = generator.integers(count, size=(_BOOTSTRAPS, count))
        factors = generator.lognormal(0, 0.5 / math.sqrt(count), _BOOTSTRAPS)
        costs = [
            self.selector([played[index] for index in rows], distance * factor)
            for rows, factor in zip(draws, factors, strict=True)
        ]
        return [each for each in ranked[:affordable] if each["cost"] - ranked[0]["cost"] < 2 * np.std(costs)]

    def _policy_of(self, contender: Contender) -> Policy:
        policy = copy.deepcopy(self.candidate)
        policy.load_state_dict(contender["weights"])
        return policy

    def _cost_after_rematch(self, contender: Contender) -> float:
        policy = self._policy_of(contender)
        played = self._play(policy, self._fresh_seeds("rematch", len(self.seeds)))
        return (contender["cost"] + self._cost(played, self._distance(policy, played))) / 2

    def _has_matched(self, best: Contender, distance: float) -> bool:
        """Both the policies that the run would leave must match: `last` and `best`."""
        task, schedule = self.task, self.schedule
        if self.match is None or not schedule.iteration:
            return False
        assert task.demos is not None
        limit = task.time_limit or task.horizon
        length = task.demos.endings.lengths.mean() if task.demos.endings.terminated.all() else limit
        is_worth_it = 2 * self._steps_of(EPISODES, length) < task.settings.step_budget - schedule.env_steps
        if not (is_worth_it and self.match.is_near(distance)):
            return False
        seeds = self._fresh_seeds(f"match {schedule.iteration}", EPISODES)
        play = partial(self._play, seeds=seeds, player=replace(self.player, max_steps=limit))
        return all(self.match.holds(policy, play) for policy in (task.policy, self._policy_of(best)))
