#!/usr/bin/env python
"""Measure offline cloning and DAgger, and write the tables of docs/cloning.md.

Each finished run adds a line to the results file. Started again, it skips those.
It needs the `mujoco` and `robotics` extras and the package Box2D.
"""

import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import click
from benchmarking import (
    DOCS,
    append_line,
    describe_machine,
    fill_page,
    markdown_table,
    read_lines,
    reference_data_option,
)
from learning_protocol import SEEDS
from paper_expert import EXPERT_FILES, PaperExpert

import gailkit
from gailkit.evaluation.summary import normalized_score
from gailkit.formats.importing import load_any
from gailkit.runs.folder import RunFolder

RESULTS = DOCS / "benchmarks" / "cloning.jsonl"
EPISODES, QUESTIONS, TARGET = 100, (5_000, 20_000), 0.95
Run = dict[str, Any]


@dataclass(frozen=True)
class Row:
    name: str
    file: str
    env: str | None
    figure: str
    """A field of the evaluation, or `relative_error`."""
    expert: str | None = None
    """Whom DAgger asks. Without one, the row is offline."""
    policy: str = "mlp"


OFFLINE = (
    Row("LunarLander continuous", "tasks/lander_continuous.h5", "LunarLanderContinuous-v3", "return_mean"),
    Row("Fork", str(DOCS.parent / "tests/data/imports/fork_robomimic.hdf5"), "tasks.fork:Fork-v0", "success_rate"),
    Row("Adroit door, by people", "wild/minari_door_human", None, "relative_error"),
)
_FETCH = "gymnasium_robotics:FetchPickAndPlace-v4"
DAGGER = (
    *(Row(env, f"paper-demos/{env}.h5", env, "normalized_score", "paper") for env in ("Hopper-v5", "Walker2d-v5")),
    Row("LunarLander-v3", "tasks/lander.h5", "LunarLander-v3", "return_mean", "tasks.experts:lander"),
    Row("Fetch pick-and-place", "tasks/fetch_pick_25.h5", _FETCH, "success_rate", "tasks.experts:fetch_pick"),
    Row("Gate, GRU", "tasks/gate.h5", "tasks.cued:Gate-v0", "success_rate", "tasks.cued:Expert", "gru"),
)
_FIGURES = {
    "return_mean": ("Return", "{:.0f}"),
    "success_rate": ("Success", "{:.0%}"),
    "normalized_score": ("Score", "{:.2f}"),
    "relative_error": ("Held-out error, as a share of a constant action's", "{:.2f}"),
}


def _offline(row: Row, data: Path, seed: int, out: Path) -> Run:
    nameless = replace(load_any(data / row.file, None), env_id=None, env_import=None)
    gailkit.train(nameless, algo="bc", offline=True, seed=seed, out=out)
    best = [each for each in RunFolder(out).metrics.read() if each["check_is_best"]][-1]
    result = {"relative_error": best["action_error"] / best["baseline_error"]}
    return result | (_played(row, seed, out) if row.env else {})


def _dagger(row: Row, data: Path, seed: int, out: Path, questions: int, settings: dict[str, Any] | None = None) -> Run:
    expert = PaperExpert(data / "paper-experts" / EXPERT_FILES[row.name]).mean_action if row.expert == "paper" else None
    options = {"env": row.env, "expert": expert or row.expert, "steps": questions, "seed": seed, "out": out}
    settings = {"demos.max_episodes": 1, "policy.core": row.policy} | (settings or {})
    gailkit.train(data / row.file, algo="dagger", settings=settings, **options)
    return _played(row, seed, out) | {"seconds": RunFolder(out).metrics.read()[-1]["seconds"]}


def _played(row: Row, seed: int, out: Path) -> Run:
    episodes = EPISODES // 2 if row.expert == "paper" else EPISODES
    found = gailkit.evaluate(out, env=row.env, episodes=episodes, seed=seed)
    return {name: getattr(found, name) for name in (row.figure, "expert_return", "random_return")}


def _timed(data: Path, seed: int, out: Path) -> Run:
    """The time to the first of the evaluations at the target, with those evaluations left out."""
    row = DAGGER[0]
    scale = _dagger(row, data, seed, out, QUESTIONS[0] * 2, {"selection.checks": 20, "selection.episodes": 8})
    seconds = 0.0
    for metrics in RunFolder(out).metrics.read():
        seconds += metrics.get("seconds_check", 0.0)
        score = normalized_score(metrics.get("check_env_return"), scale["expert_return"], scale["random_return"])
        if score is not None and score >= TARGET:
            return {"questions": metrics["questions"], "seconds": round(metrics["seconds"] - seconds, 1)}
    return {"questions": None, "seconds": None}


def write_tables() -> None:
    results = {run["name"]: run for run in read_lines(RESULTS)}

    def cell(row: Row, name: str) -> str:
        runs = [results.get(f"{name} / {seed}") for seed in SEEDS]
        found, shown = [run[row.figure] for run in runs if run], _FIGURES[row.figure][1].format
        return f"**{shown(mean(found))}** ({', '.join(map(shown, found))})" if all(runs) else ""

    def line(row: Row, names: list[str]) -> list[str]:
        return [row.name, _FIGURES[row.figure][0], *(cell(row, name) for name in names)]

    times = []
    for toolkit in ("gailkit", "imitation"):
        if all(runs := [results.get(f"{toolkit} / time / {seed}", {}) for seed in SEEDS]):
            seconds = [run["seconds"] or float("inf") for run in runs]
            asked = ", ".join(f"{run['questions']:,}" if run["questions"] else "never" for run in runs)
            times.append([toolkit, asked, ", ".join(f"{each:.0f} s" for each in seconds), median(seconds)])
    asked = [f"{count:,} questions" for count in QUESTIONS]
    blocks = {
        "offline": markdown_table(
            ("Demos", "Figure", "Mean (each seed)"), [line(row, [f"{row.name} / offline"]) for row in OFFLINE]
        ),
        "dagger": markdown_table(
            ("Task", "Figure", *asked),
            [line(row, [f"{row.name} / dagger {count}" for count in QUESTIONS]) for row in DAGGER],
        ),
        "peer": markdown_table(
            ("Toolkit", "Questions, each seed", "Time, each seed", "Median", "Against gailkit"),
            [[*each[:3], f"{each[3]:.0f} s", f"{each[3] / times[0][3]:.1f}x"] for each in times],
        ),
        "machine": "; ".join(sorted({run["machine"] for run in results.values() if "machine" in run})) + ".",
    }
    fill_page(DOCS / "cloning.md", blocks)


@click.command(help=__doc__)
@reference_data_option
@click.option("--only", metavar="TEXT", default="", help="Only runs whose name holds this.")
def main(data: Path, only: str) -> None:
    jobs: dict[str, Callable[..., Run]] = {f"{row.name} / offline": partial(_offline, row) for row in OFFLINE}
    for count in reversed(QUESTIONS):
        jobs |= {f"{row.name} / dagger {count}": partial(_dagger, row, questions=count) for row in DAGGER}
    jobs["gailkit / time"] = _timed
    done = {run["name"] for run in read_lines(RESULTS)}
    for stem, job in jobs.items():
        for seed in SEEDS:
            if only in (name := f"{stem} / {seed}") and name not in done:
                with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
                    result = {"name": name, **job(data, seed, Path(out)), "machine": describe_machine()}
                append_line(RESULTS, result)
                click.echo(result)
    write_tables()


if __name__ == "__main__":
    main()
