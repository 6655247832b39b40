#!/usr/bin/env python
"""Run the learning benchmark beyond locomotion as a sweep, and write its table in docs/benchmarks.md.

Demonstrations that the folder lacks are recorded into it from the scripted experts. Each finished run adds a line to
the results file. Started again, it skips those and resumes the runs that were under way.
It needs the `robotics` and `minigrid` extras, and the packages popgym and Box2D.
"""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmarking import DOCS, append_line, describe_machine, fill_page, markdown_table, read_lines, swept
from tasks_protocol import EPISODES, MOST_BELOW_CLONING, ROWS, Row, Task

import gailkit
from gailkit.envs.success import MarkSuccess
from gailkit.runs.folder import RunFolder

RESULTS = DOCS / "benchmarks" / "tasks.jsonl"
Run = dict[str, Any]


def demos_of(task: Task, folder: Path) -> Path | None:
    path = Path(os.path.normpath(folder / task.file))
    if not path.exists() and task.expert is not None:
        with warnings.catch_warnings(action="ignore"):  # Some of the experts are poor on purpose.
            gailkit.collect_demos(task.env, task.expert, episodes=task.recorded, out=path)
    return path if path.exists() else None


def measure(run: Path, row: Row) -> Run:
    """A run's two checkpoints on fresh episodes, and what the trials of cloning chose."""
    settings = RunFolder(run).read_settings()
    result: Run = {"fit": settings.cloning.fit, "anchor": settings.cloning.anchor, "machine": describe_machine()}
    for checkpoint in ("best",) if settings.run.algo == "bc" else ("best", "last"):
        wrappers = [MarkSuccess] if row.task.marks_success else []
        found = gailkit.evaluate(
            run, env=row.task.env, wrappers=wrappers, episodes=EPISODES, seed=settings.run.seed, checkpoint=checkpoint
        )
        result[checkpoint] = {
            "success": found.success_rate,
            "return": found.return_mean,
            "score": found.normalized_score,
        }
    return result | {"expert_return": found.expert_return}


def _line(row: Row, gail: list[Run], cloning: list[Run]) -> list[object]:
    def shown(value: float) -> str:
        return f"{value:.0%}" if row.is_rate else f"{value:.2f}" if abs(row.floor) < 10 else f"{value:.0f}"

    def figures(runs: list[Run], checkpoint: str, key: str = "success" if row.is_rate else "return") -> np.ndarray:
        return np.array([run[checkpoint][key] for run in runs], float)

    best = figures(gail, "best")
    is_missed = (best.min() if row.by_worst_seed else best.mean()) < row.floor
    floor = shown(row.floor) + ", worst seed" * row.by_worst_seed + ", **missed**" * bool(is_missed)
    gain = (
        min(figures(gail, each, "score").mean() for each in ("best", "last")) - figures(cloning, "best", "score").mean()
    )
    return [
        row.name,
        row.episodes,
        f"{row.steps // 1000}k",
        f"**{shown(best.mean())}** ({', '.join(map(shown, best))})",
        shown(figures(gail, "last").mean()),
        shown(figures(cloning, "best").mean()),
        floor,
        f"{gain:+.2f}" + ", **missed**" * bool(gain < -MOST_BELOW_CLONING),
    ]


def write_table() -> None:
    """A row needs all its seeds, because a mean over those that finished first would mislead."""
    results, lines = {run["name"]: run for run in read_lines(RESULTS)}, []
    for row in ROWS:
        gail, cloning = ([results.get(row.run_name(algo, seed), {}) for seed in row.seeds] for algo in ("gail", "bc"))
        if all(gail + cloning):
            lines.append(_line(row, gail, cloning))
    header = "Task", "Episodes", "Steps", "`best` (each seed)", "`last`", "`--algo bc`", "Floor", "Gain on cloning"
    fill_page(DOCS / "benchmarks.md", {"tasks": markdown_table(header, lines)})


@click.command(help=__doc__)
@click.option(
    "--demos",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: Path(os.environ.get("GAILKIT_REFERENCE_DATA", "runs"), "tasks"),
    help="The folder of demonstrations. Default: tasks under $GAILKIT_REFERENCE_DATA, or else under runs.",
)
@click.option("--out", type=click.Path(path_type=Path), default="runs/tasks-benchmark", show_default=True)
@click.option("--jobs", type=int, help="Runs at a time, each on one core. Default: one for each core.")
@click.option("--only", metavar="TEXT", multiple=True, help="Only runs whose name holds this. Repeatable.")
def main(demos: Path, out: Path, only: tuple[str, ...], jobs: int | None) -> None:
    done = {run["name"] for run in read_lines(RESULTS)}
    for row in ROWS:
        runs = {row.run_name(algo, seed): row.settings_of(algo, seed) for algo in ("gail", "bc") for seed in row.seeds}
        wanted = [name for name in runs if name not in done and any(text in name for text in only or [""])]
        if not wanted:
            continue
        if (path := demos_of(row.task, demos)) is None:
            click.echo(f"Left out {row.name}: there is nothing at {demos / row.task.file}.", err=True)
            continue
        missing = {name: runs[name] | {"demos.files": [str(path)]} for name in wanted}
        for name, outcome in swept(missing, out / re.sub(r"\W+", "-", row.name), jobs=jobs, env=row.task.env):
            result = {"name": name, "warnings": outcome.warnings, **measure(outcome.run, row)}
            append_line(RESULTS, result)
            click.echo(f"{name}: {result['best']}")
    write_table()


if __name__ == "__main__":
    main()
