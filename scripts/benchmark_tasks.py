#!/usr/bin/env python
"""Run the learning benchmark beyond locomotion as a sweep, and write its tables in docs/benchmarks.md.

Demonstrations that the folder lacks are recorded into it from the scripted experts. Each finished run adds a line to
the results file. Started again, it skips those and resumes the runs that were under way.
It needs the `robotics` and `minigrid` extras, and the packages popgym, Box2D and metaworld.
"""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmarking import DOCS, append_line, describe_machine, fill_page, markdown_table, read_lines, swept
from tasks_protocol import EPISODES, MIXED, ROWS, UNSEEN, Row, Task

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
    preferred = RunFolder(run).read_record().preferred_episodes
    return result | {"expert_return": found.expert_return, "preferred": len(preferred) if preferred else row.episodes}


def _shown(row: Row, runs: list[Run], checkpoint: str) -> str:
    """The mean, and each seed's figure where there are several."""
    values = [run[checkpoint]["success" if row.is_rate else "return"] for run in runs]
    mean, *each = (
        f"{value:.0%}" if row.is_rate else f"{value:.2f}" if abs(value) < 10 else f"{value:.0f}"
        for value in (np.mean(values), *values)
    )
    return f"{mean} ({', '.join(each)})" if len(each) > 1 else mean


def write_tables() -> None:
    """A row needs all its seeds, because a mean over those that finished first would mislead."""
    results, tasks, unseen, mixed = {run["name"]: run for run in read_lines(RESULTS)}, [], [], []
    for row in (*ROWS, *UNSEEN):
        gail, cloning = ([results.get(row.run_name(algo, seed), {}) for seed in row.seeds] for algo in ("gail", "bc"))
        if all(gail + cloning):
            figures = _shown(row, gail, "best"), _shown(row, gail, "last"), _shown(row, cloning, "best")
            (tasks if row in ROWS else unseen).append(
                [row.name, row.episodes, f"{(row.steps or 0) // 1000}k", *figures]
            )
    for row in MIXED:
        if all(gail := [results.get(row.run_name("gail", seed), {}) for seed in row.seeds]):
            target = f"{gail[0]['preferred']} of {row.episodes}", f"{gail[0]['expert_return']:.0f}"
            mixed.append([row.name, *target, _shown(row, gail, "best"), _shown(row, gail, "last")])
    header = "Task", "Episodes", "Steps", "`best`", "`last`", "`--algo bc`"
    blocks = {
        "tasks": markdown_table(header, tasks),
        "unseen": markdown_table(header, unseen),
        "mixed": markdown_table(("Task", "Episodes preferred", "Their return", "`best`", "`last`"), mixed),
    }
    fill_page(DOCS / "benchmarks.md", blocks)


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
    for row in (*ROWS, *UNSEEN, *MIXED):
        algos = ("gail",) if row in MIXED else ("gail", "bc")
        runs = {row.run_name(algo, seed): row.settings_of(algo, seed) for algo in algos for seed in row.seeds}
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
    write_tables()


if __name__ == "__main__":
    main()
