#!/usr/bin/env python
"""Time gailkit to its first score of 0.95 on Hopper, from 200 pairs, and write those tables of docs/performance.md.

Each run has a fresh process and one core. It adds a line to the results file, and is not made again.
It needs the `mujoco` extra. `benchmark_imitation.py` measures the peer.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mean, median
from typing import Any

import click
import gymnasium as gym
from benchmarking import (
    DOCS,
    append_line,
    describe_machine,
    fill_page,
    markdown_table,
    read_lines,
    reference_demos_option,
)
from learning_protocol import FRESH_SEEDS, SEEDS

import gailkit

RESULTS, PEER_RESULTS = DOCS / "benchmarks" / "time.jsonl", DOCS / "benchmarks" / "imitation.jsonl"
GOAL, SLOW_STEP_SECONDS = 0.95, 0.005
STEPS = {"trpo": 600_000, "sac": 30_000}
"""As in each optimizer's benchmark of scores."""
SLOW_CHECKS = {"sac": 12, "trpo": 24}
SLOW_SEEDS = {"sac": (31, 32, 33), "trpo": SEEDS}
"""TRPO's had a part in tuning SAC."""
Run = dict[str, Any]


class _Slow(gym.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(SLOW_STEP_SECONDS)
        return super().step(action)


class _GoalReachedError(Exception):
    pass


def time_to_goal(demos: Path, optimizer: str, seed: int, is_slow: bool) -> Run:
    """The clock starts before torch is imported. It stops for evaluations only in the slow simulator."""
    start = time.perf_counter()
    from gailkit.envs.source import EnvSource
    from gailkit.evaluation.arena import Arena
    from gailkit.evaluation.summary import normalized_score
    from gailkit.runs.folder import RunFolder

    random_return = mean(each.env_return for each in Arena(EnvSource.from_user("Hopper-v5"), 1, 0).random)
    settings = {"demos.max_episodes": 4, "demos.subsample": 20, "run.threads": 1}
    options: dict[str, Any] = {"optimizer": optimizer, "steps": STEPS[optimizer], "seed": seed}
    if is_slow:
        settings |= {"selection.checks": SLOW_CHECKS[optimizer], "selection.episodes": 8}
        options |= {"wrappers": [_Slow], "single_env": True}
    else:
        settings["rollout.workers"] = 0
    curve, checking = [], 0.0

    def watch(metrics: dict[str, Any]) -> None:
        nonlocal checking
        checking += metrics.get("seconds_check", 0.0)
        if "check_env_return" in metrics:
            seconds = metrics["seconds"] - checking if is_slow else time.perf_counter() - start
            expert_return = RunFolder(out).read_record().expert_return
            score = normalized_score(metrics["check_env_return"], expert_return, random_return)
            curve.append({"env_steps": metrics["env_steps"], "seconds": round(seconds, 1), "score": round(score, 4)})
            if score >= GOAL:
                raise _GoalReachedError

    with tempfile.TemporaryDirectory() as out, suppress(_GoalReachedError):
        gailkit.train(demos, out=out, callback=watch, settings=settings, **options)
    return {"curve": curve, "machine": describe_machine()}


def times_table(title: str, groups: dict[str, list[Any]]) -> str:
    """The time to the goal of each group's runs, against the first group's. A group that lacks a run is left out."""
    lines, medians = [], []
    whole = {name: runs for name, runs in groups.items() if runs and all(runs)}
    for name, runs in whole.items():
        ends = [run["curve"][-1] for run in runs]
        steps = [f"{end['env_steps'] / 1000:,.0f}k" if end["score"] >= GOAL else "never" for end in ends]
        times = [f"{'' if end['score'] >= GOAL else 'over '}{end['seconds']:.0f} s" for end in ends]
        medians.append(median(end["seconds"] for end in ends))
        ratio = f"{medians[-1] / medians[0]:.1f}x"
        lines.append([name, ", ".join(steps), ", ".join(times), f"{medians[-1]:.0f} s", ratio])
    header = [title, "Steps, each seed", "Time, each seed", "Median", "Against the first row"]
    return markdown_table(header, lines)


def write_tables() -> None:
    results = {run["name"]: run for run in read_lines(RESULTS)}
    toolkits = {
        label: [results.get(f"{optimizer} / plain / {seed}") for seed in FRESH_SEEDS]
        for optimizer, label in (("trpo", "gailkit"), ("sac", "gailkit, `--optimizer sac`"))
    }
    slowed = {name: [results.get(f"{name} / slow / {seed}") for seed in seeds] for name, seeds in SLOW_SEEDS.items()}
    blocks = {
        "peer": times_table("Toolkit", toolkits | {"imitation 1.0.1": read_lines(PEER_RESULTS)}),
        "slow": times_table("Optimizer", slowed),
    }
    fill_page(DOCS / "performance.md", blocks)


@click.command(help=__doc__)
@reference_demos_option
@click.option("--only", metavar="TEXT", default="", help='Only runs whose name, such as "sac / slow / 31", holds this.')
def main(demos: Path, only: str) -> None:
    runs = [(optimizer, "plain", seed) for optimizer in STEPS for seed in FRESH_SEEDS]
    runs += [(optimizer, "slow", seed) for optimizer, seeds in SLOW_SEEDS.items() for seed in seeds]
    done = {run["name"] for run in read_lines(RESULTS)}
    for optimizer, kind, seed in runs:
        if only in (name := f"{optimizer} / {kind} / {seed}") and name not in done:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                result = pool.submit(time_to_goal, demos / "Hopper-v5.h5", optimizer, seed, kind == "slow").result()
            append_line(RESULTS, {"name": name, **result})
            click.echo(f"{name}: {result['curve'][-1]}")
    write_tables()


if __name__ == "__main__":
    main()
