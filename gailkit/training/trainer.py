"""The training loop."""

import time
from collections.abc import Callable
from typing import TypeAlias

from gailkit.discriminator.gail import GAILReward
from gailkit.maths.seeds import stream
from gailkit.optimizers import OPTIMIZERS
from gailkit.optimizers.batch import Batch
from gailkit.optimizers.critic import Critic
from gailkit.rollout.collector import Collector
from gailkit.runs.checkpoints import pack_policy, write_checkpoint
from gailkit.runs.folder import RunFolder
from gailkit.training.best import BestPolicy
from gailkit.training.cloning import Cloning
from gailkit.training.health import HealthWatch
from gailkit.training.schedule import Schedule
from gailkit.training.stopwatch import Stopwatch
from gailkit.training.task import Task

Metrics: TypeAlias = dict[str, float]


class Trainer:
    def __init__(
        self, task: Task, collector: Collector, folder: RunFolder, callback: Callable[[Metrics], object]
    ) -> None:
        self.collector, self.folder, self.callback = collector, folder, callback
        self.clock, self.started = Stopwatch(), time.perf_counter()
        settings, seed = task.settings, task.settings.run.seed
        self.schedule, self.entropy_bonus = Schedule(settings), settings.run.entropy_bonus or 0.0
        self.policy = policy = task.policy.to(settings.run.device)
        expert_rate = task.endings.terminations_per_step
        self.reward = GAILReward(policy, task.demos, expert_rate, settings, stream(seed, "discriminator"))
        self.critic = Critic(policy, settings.critic, stream(seed, "critic"))
        self.optimizer = OPTIMIZERS[settings.run.optimizer](policy, settings, stream(seed, "optimizer"))
        self.cloning = Cloning(policy, task.demos, settings.cloning, stream(seed, "cloning"))
        self.best = BestPolicy(task, policy, collector)
        self.health = HealthWatch(settings.cloning.enabled)

    def run(self) -> None:
        """Iteration 0 is the cloning start."""
        with self.clock("cloning"):
            metrics = self.cloning.pretrain()
        self._record(0, metrics | self._check_and_go_on(0))
        for iteration in range(1, self.schedule.iterations + 1):
            self._record(iteration, self._iterate(iteration))

    def _iterate(self, iteration: int) -> Metrics:
        """One round of GAIL."""
        clock, schedule = self.clock, self.schedule
        with clock("collect"):
            rollout = self.collector.finish()
        with clock("score"):
            if iteration == 1:  # Later ones are scored by what it learned from those before.
                self.reward.update(rollout)
            rewards, ending_reward = self.reward.score(rollout)
            advantages, value_targets = self.critic.advantages(rollout, rewards, ending_reward)
        with clock("policy"):
            batch = Batch.from_rollout(rollout, advantages, self.policy, self.entropy_bonus)
            cloning_term = self.cloning.term(schedule.progress(iteration))
            metrics = self.optimizer.update(batch, cloning_term, schedule.step_scale(iteration))
        metrics = metrics | self._check_and_go_on(iteration)
        # Acting needs neither of these two, so they learn while the workers collect the next rollout.
        with clock("fits"):
            metrics |= self.reward.update(rollout) | self.critic.fit(rollout, value_targets)
        entropy = self.policy.head.distribution(batch.old_outputs).entropy().mean().item()
        learned = {"learned_reward": float(rewards.mean()), "ending_reward": ending_reward, "entropy": entropy}
        return metrics | learned | rollout.episode_metrics()

    def _check_and_go_on(self, iteration: int) -> Metrics:
        """Try the policy as the best one, when that is due, and set the workers going with it."""
        with self.clock("check"):
            self.best.follow(self.policy, iteration)
            metrics = self.best.check() if self.schedule.check_is_due(iteration) else {}
        if iteration < self.schedule.iterations:
            self.collector.start(self.policy.actor(), self.schedule.rollout_steps(iteration + 1), iteration + 1)
        return metrics

    def _record(self, iteration: int, metrics: Metrics) -> None:
        position = {"iteration": iteration, "env_steps": self.schedule.env_steps(iteration)}
        if metrics.get("check_is_best"):
            write_checkpoint(
                self.folder.checkpoint_path("best"), {**position, "policy": pack_policy(self.best.candidate)}
            )
        if "check_is_best" in metrics:
            write_checkpoint(self.folder.checkpoint_path("last"), {**position, "policy": pack_policy(self.policy)})
        metrics = {**position, "seconds": round(time.perf_counter() - self.started, 3), **metrics, **self.clock.take()}
        self.folder.append_metrics(metrics)
        self.health.observe(metrics)
        self.callback(metrics)
