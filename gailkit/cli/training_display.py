"""Training's progress: a live bar on a terminal, and a line for each evaluation everywhere."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gailkit.cli.printing import shown
from gailkit.maths.intervals import share_interval
from gailkit.runs.metrics import Metrics, best_evaluation
from gailkit.training.advice import advice_on_speed
from gailkit.training.held_out import HeldOutEvaluator
from gailkit.training.runner import Runner

_EVALUATIONS_PER_LINE = 5
_STATUS: dict[str, Callable[[float], str]] = {
    "questions": "{:,} questions".format,
    "action_error": "held-out error {:.3g}".format,
    "success_rate": "success {:.0%}".format,
    "env_return": lambda value: f"env return {shown(value)}",
    "discriminator_accuracy": "discriminator {:.0%} right".format,
}


class TrainingDisplay:
    def __init__(self, runner: Runner, console: Console) -> None:
        self._runner, self._console = runner, console
        runner.advise = console.print
        self._progress = Progress(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._bar = self._progress.add_task("starting", total=1)
        self._latest: Metrics = {}
        self._best: Metrics = {}

    def __enter__(self) -> "TrainingDisplay":
        task, settings = self._runner.task, self._runner.task.settings
        run, files = settings.run, ", ".join(Path(file).name for file in settings.demos.files)
        if task.demos is not None:
            expert = "" if task.record.expert_return is None else f", mean return {shown(task.record.expert_return)}"
            if expert and task.time_limit and task.time_limit < task.demos.endings.lengths.max():
                expert += f" in their first {task.time_limit:,} steps"
            if task.record.expert_success_rate is not None:
                expert = f", success {task.record.expert_success_rate:.0%}{expert}"
            count = len(task.demos.returns)
            steps = f"{len(task.demos.transitions):,} transitions from {count} episode{'s' * (count != 1)}"
            if task.held_out is not None:
                steps += f", and {len(np.unique(task.held_out.extras['episode']))} more held out"
            self._console.print(f"{files}: {steps}{expert}")
        method = "cloning alone"
        if settings.run.takes_steps:
            teacher = task.expert.description if task.expert else run.optimizer
            method = f"{run.algo} with {teacher} for {run.steps:,} steps"
        place = "No environment" if run.offline else task.source.name
        self._console.print(f"{place}: {settings.policy.core} policy, {method}, on {run.device}")
        for decision in task.record.decisions:
            chosen = ", ".join(f"{name}={value}" for name, value in decision.settings.items())
            self._console.print(f"  {decision.name}: {decision.reason} {chosen}".rstrip())
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._progress.stop()

    @property
    def has_shown(self) -> bool:
        return bool(self._latest)

    def update(self, metrics: Metrics) -> None:
        self._latest |= metrics
        status = ", ".join(text(self._latest[name]) for name, text in _STATUS.items() if name in self._latest)
        self._progress.update(
            self._bar, completed=self._runner.state.schedule.progress if metrics["iteration"] else 0, description=status
        )
        if advice := advice_on_speed(self._runner.task.settings, self._runner.task.policy, metrics):
            self._console.print(advice)
        if "action_error" in metrics:
            self._show_held_out(metrics)
        elif "check_is_best" in metrics:
            asked = f"{metrics['questions']:>7,} questions   " if "questions" in metrics else ""
            distance = f"   distance to demos {metrics['check_distance']:.3f}" if "check_distance" in metrics else ""
            success = ""
            if (rate := metrics.get("check_success_rate")) is not None:
                low, high = share_interval(rate, self._runner.task.settings.selection.episodes)
                success = f"success {rate:4.0%} {f'({low:.0%} to {high:.0%})':<15}"
            best = "  best" if metrics["check_is_best"] else ""
            self._console.print(
                f"{metrics['env_steps']:>10,} steps {metrics['seconds']:5.0f} s   {asked}{success}"
                f"env return {shown(metrics['check_env_return']):>8}{distance}{best}"
            )
        if "best_iteration" in metrics:
            steps = best_evaluation(self._runner.folder.metrics.read())["env_steps"]
            self._console.print(f"The closest candidates played again, and the one from {steps:,} steps is best.")
        if "has_matched" in metrics:
            self._console.print("The policy has matched the demos, in fresh episodes too, so the run stops here.")

    def _show_held_out(self, metrics: Metrics) -> None:
        """An offline run is evaluated often, so only some of its evaluations get a line."""
        self._best = metrics if metrics["check_is_best"] else self._best
        if not metrics["iteration"] % _EVALUATIONS_PER_LINE or metrics["is_final"]:
            self._console.print(
                f"{metrics['cloning_steps']:>7,} updates {metrics['seconds']:5.0f} s   training error "
                f"{metrics['training_error']:<9.3g} held-out error {metrics['action_error']:.3g}"
            )
        if (
            metrics["is_final"]
            and self._best
            and isinstance(evaluator := self._runner.state.selection, HeldOutEvaluator)
        ):
            errors, updates = evaluator.best_errors(), self._best["cloning_steps"]
            for line in (
                f"Best after {updates:,} updates, on the held-out episodes: {errors.verdict}",
                *errors.task_lines,
            ):
                self._console.print(line)
