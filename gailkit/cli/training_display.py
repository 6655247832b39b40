"""Training's progress: a live bar on a terminal, and a line for each check everywhere."""

from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gailkit.training.task import Task
from gailkit.training.trainer import Metrics


class TrainingDisplay:
    def __init__(self, task: Task, console: Console) -> None:
        self._task, self._console = task, console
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
        self._bar = self._progress.add_task("cloning", total=task.settings.run.steps)
        self._latest: Metrics = {}

    def __enter__(self) -> "TrainingDisplay":
        task, settings = self._task, self._task.settings
        run, files = settings.run, ", ".join(Path(file).name for file in settings.demos.files)
        method = "cloning alone" if run.algo == "bc" else f"{run.algo} with {run.optimizer} for {run.steps:,} steps"
        expert = "" if task.record.expert_return is None else f", mean return {task.record.expert_return:.1f}"
        self._console.print(
            f"{files}: {task.demos.chosen.sum():,} transitions from {len(task.endings.lengths)} episodes{expert}\n"
            f"{task.source.name}: {settings.policy.core} policy, {method}, on {run.device}"
        )
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._progress.stop()

    def update(self, metrics: Metrics) -> None:
        self._latest |= metrics
        shown = {"env_return": "env return {:.1f}", "discriminator_accuracy": "discriminator {:.0%} right"}
        status = ", ".join(text.format(self._latest[name]) for name, text in shown.items() if name in self._latest)
        self._progress.update(self._bar, completed=metrics["env_steps"], description=status)
        if "check_distance" in metrics:
            self._console.print(
                f"{metrics['env_steps']:>10,} steps {metrics['seconds']:5.0f} s   "
                f"env return {metrics['check_env_return']:8.1f}   distance to demos {metrics['check_distance']:.3f}"
                + ("  best" if metrics["check_is_best"] else "")
            )
