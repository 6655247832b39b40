#!/usr/bin/env python
"""Run the learning benchmark, and write the tables and curves of docs/benchmarks.md.

Each finished run adds a line to the results file, and runs that are there already are skipped, so it can be stopped
and started again. Delete that file to measure afresh. It needs the `mujoco` and `benchmarks` extras.
"""

import json
import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmarking import describe_machine, reference_demos_option
from controllers import cart_runaway
from learning_page import RESULTS, read_results, write_page
from learning_protocol import EARLY_ENDING, EPISODES, ROWS, SEEDS, Row

import gailkit
from gailkit.evaluation.scores import normalized_score


def measure(row: Row, variant: str, seed: int, folder: Path) -> dict[str, Any]:
    """One run on one core, and its two checkpoints on fresh episodes."""
    log: list[dict[str, float]] = []
    with tempfile.TemporaryDirectory() as run, warnings.catch_warnings(record=True) as caught:
        if row.task == EARLY_ENDING:
            demos = gailkit.collect_demos("CartPole-v1", cart_runaway)
            caught.clear()
        else:
            demos = gailkit.load_demos(folder / f"{row.task}.h5")
        settings = row.settings_of(variant, seed) | {"rollout.workers": 0}
        start = time.perf_counter()
        gailkit.train(demos, out=run, settings=settings, callback=log.append)
        preparing = time.perf_counter() - start - log[-1]["seconds"]
        best = gailkit.evaluate(run, episodes=EPISODES, seed=seed)
        last = best if variant == "bc" else gailkit.evaluate(run, episodes=EPISODES, seed=seed, checkpoint="last")
    curve = [
        {
            "env_steps": check["env_steps"],
            "seconds": round(preparing + check["seconds"], 1),
            "score": _rounded(normalized_score(check["check_env_return"], best.expert_return, best.random_return)),
            "distance": _rounded(check["check_distance"]),
        }
        for check in log
        if "check_distance" in check
    ]
    return {
        "name": row.name(variant, seed),
        "score": _rounded(best.normalized_score),
        "last_score": _rounded(last.normalized_score),
        "length": best.length_mean,
        "expert_length": float(np.mean([each.steps for each in demos.episodes[: settings.get("demos.max_episodes")]])),
        "warnings": [str(each.message) for each in caught if each.category is gailkit.GailkitWarning],
        "machine": describe_machine(),
        "curve": curve,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


@click.command(help=__doc__)
@reference_demos_option
@click.option("--jobs", default=2, show_default=True, help="Runs at a time, each on one core.")
@click.option("--only", metavar="TEXT", default="", help="Only runs whose name holds this.")
def main(demos: Path, jobs: int, only: str) -> None:
    done = read_results()
    runs = [(row, variant, seed) for row in ROWS for variant in row.variants for seed in SEEDS]
    missing = [(row, *rest) for row, *rest in runs if only in row.name(*rest) and row.name(*rest) not in done]
    RESULTS.parent.mkdir(exist_ok=True)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for future in as_completed([pool.submit(measure, *run, demos) for run in missing]):
            result = future.result()
            with RESULTS.open("a") as file:
                file.write(json.dumps(result) + "\n")
            click.echo(f"{result['name']}: {result['score']}")
    write_page()


if __name__ == "__main__":
    main()
