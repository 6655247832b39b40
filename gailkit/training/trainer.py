"""The training loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from gailkit.errors import GailkitError
from gailkit.interrupts import Interrupts
from gailkit.maths.seeds import stream
from gailkit.optimizers import OPTIMIZERS
from gailkit.optimizers.batch import Batch
from gailkit.optimizers.critic import Critic
from gailkit.rollout.collector import Collector
from gailkit.rollout.rollout import Rollout
from gailkit.runs.metrics import Metrics
from gailkit.training.best import BestPolicy
from gailkit.training.cloning import Cloning
from gailkit.training.health import HealthWatch
from gailkit.training.journal import Journal
from gailkit.training.rewards import make_reward
from gailkit.training.schedule import Schedule
from gailkit.training.stopwatch import Stopwatch
from gailkit.training.task import Task


class Trainer:
    """Iteration 0 is the start: cloning, or another run's policy. Each later one learns from a rollout."""

    SAVED = (
        "policy",
        "reward",
        "critic",
        "optimizer",
        "cloning",
        "best",
        "health",
        "bookmarks",
        "schedule",
        "unlogged",
    )

    def __init__(self, task: Task, collector: Collector, journal: Journal, interrupts: Interrupts) -> None:
        self.task, self.collector, self.journal, self.interrupts = task, collector, journal, interrupts
        settings, seed = task.settings, task.settings.run.seed
        self.policy = policy = task.policy.to(settings.run.device)
        self.reward = make_reward(task, stream(seed, "discriminator"))
        self.critic = Critic(policy, settings.critic, stream(seed, "critic"))
        self.optimizer = OPTIMIZERS[settings.run.optimizer](policy, settings, stream(seed, "optimizer"))
        self.cloning: Cloning | None = None
        if settings.cloning.enabled and task.demos is not None and task.demos.has_actions:
            self.cloning = Cloning(policy, task.demos, settings.cloning, stream(seed, "cloning"))
        self.best, self.health = BestPolicy(task), HealthWatch(self.cloning is not None)
        self.schedule, self.bookmarks, self.clock = Schedule(settings), collector.bookmarks, Stopwatch()
        self.unlogged: Metrics | None = None
        """An iteration's metrics, between its learning and its line in the log."""

    def begin(self) -> None:
        with self.clock("cloning"), self.interrupts.allowed():
            run = self.task.settings.run
            has_start = run.init_from is not None and run.algo != "bc"
            self.unlogged = {} if self.cloning is None or has_start else self.cloning.pretrain()
        self.best.follow(self.policy, 0)

    def carry_on(self) -> None:
        """After loading. Saving first mends any checkpoint that the stop left behind the others."""
        self.save()
        if not self.schedule.is_over:
            with self.interrupts.allowed():
                self.collector.go_to_bookmarks()

    def run(self, callback: Callable[[Metrics], object]) -> None:
        while self.unlogged is not None or not self.schedule.is_over:
            if self.unlogged is None:
                self.unlogged = self._iterate()
            metrics = self._conclude(self.unlogged)
            with self._at_rest():
                callback(metrics)

    def _iterate(self) -> Metrics:
        """One round of GAIL."""
        with self.clock("collect"):
            rollout = self._collect()
        with self.clock("score"):
            if self.schedule.iteration == 1:  # Later ones are scored by what it learned from those before.
                self.reward.update(rollout)
            rewards, ending_reward = self.reward.score(rollout)
            advantages, value_targets = self.critic.advantages(rollout, rewards, ending_reward)
        with self.clock("policy"):
            metrics = self._improve_policy(rollout, advantages)
        if not self.schedule.check_is_due:
            self._start_collecting()  # Acting needs neither of the next two, so they learn while the workers act.
        with self.clock("fits"):
            metrics |= self.reward.update(rollout) | self.critic.fit(rollout, value_targets)
        return metrics | self.reward.metrics(rewards, ending_reward) | rollout.episode_metrics()

    def _collect(self) -> Rollout:
        if not self.collector.is_collecting:
            self._start_collecting()
        with self._at_rest():
            rollout = self.collector.finish()
        self.bookmarks.advance(rollout)
        self.schedule.advance()
        return rollout

    def _start_collecting(self) -> None:
        self.collector.start(self.policy.actor(), self.schedule.next_rollout_steps, self.schedule.iteration + 1)

    def _improve_policy(self, rollout: Rollout, advantages: np.ndarray) -> Metrics:
        run, schedule, metrics = self.task.settings.run, self.schedule, {}
        entropy_bonus = (run.entropy_bonus or 0.0) * schedule.entropy_scale
        batch = Batch.from_rollout(rollout, advantages, self.policy, entropy_bonus)
        if not schedule.is_warming_up:
            cloning_term = self.cloning.term(schedule.progress) if self.cloning else lambda: 0.0
            metrics = self.optimizer.update(batch, cloning_term, schedule.step_scale)
        if not self.policy.is_finite:
            raise GailkitError(
                f"The optimizer '{run.optimizer}' made a weight NaN or infinite in iteration {schedule.iteration}. "
                "No checkpoint holds it. Lower the optimizer's step size."
            )
        self.best.follow(self.policy, schedule.iteration)
        metrics = {**metrics, "entropy": self.policy.head.distribution(batch.old_outputs).entropy().mean().item()}
        return {name: value if isinstance(value, int) else float(value) for name, value in metrics.items()}

    def _conclude(self, metrics: Metrics) -> Metrics:
        """Try the policy as the best one when that is due, log the iteration, and save."""
        with self.clock("check"):
            if self.schedule.check_is_due:
                with self._at_rest():
                    played = self.best.play(self.collector)
                metrics = metrics | self.best.judge(played, self.schedule.position)
        metrics = {**self.schedule.position, "seconds": self.journal.seconds, **metrics, **self.clock.take()}
        self.journal.log(metrics)
        self.unlogged = None
        self.health.observe(metrics)
        if self.schedule.check_is_due or self.journal.save_is_due:
            self.save()
        return metrics

    @contextmanager
    def _at_rest(self) -> Iterator[None]:
        """While the learner waits, its state is whole. Whatever stops the run here, nothing learned is lost."""
        try:
            with self.interrupts.allowed():
                yield
        except BaseException:
            self.save()
            raise

    def save(self) -> None:
        self.journal.save(self, self.best, self.reward, self.schedule.position)
