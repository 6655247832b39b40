#!/usr/bin/env python
"""Measure training from images, and write the table of docs/images.md.

Every run is a command in a process of its own, so that its time and memory are those that a user would see.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import mean, median
from typing import Any

import click
import numpy as np
from benchmarking import DOCS, append_line, describe_machine, fill_page, markdown_table, read_lines
from learning_protocol import FRESH_SEEDS, SEEDS

import gailkit
from gailkit.runs.folder import RunFolder

RESULTS = DOCS / "benchmarks" / "pixels.jsonl"
PENDULUM, PONG = "tasks.pixels:PixelPendulum-v0", "tasks.pixels:Pong84-v0"
POOR_CLONE = ["critic.gamma=0.97", "critic.epochs=10", "rollout.steps=64", "policy.log_std=-0.69"]
"""The settings that docs/defaults.md gives for continuous control from images."""
Run = dict[str, Any]
data_option = click.option(
    "--demos",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: Path(os.environ.get("GAILKIT_REFERENCE_DATA", "runs"), "tasks"),
    help="The folder with pixel_pendulum.h5, which is recorded if it is missing, and pong.h5.",
)


def train(out: str, *words: object) -> Run:
    """The wall time and the learner's peak memory."""
    command = [sys.executable, "-m", "gailkit", "train", "--out", out, *map(str, words)]
    start, paths = time.perf_counter(), [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parent)]
    process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException("Training failed.")
    return {"seconds": round(time.perf_counter() - start), "megabytes": usage.ru_maxrss // 1000}


def pendulum_demos(folder: Path) -> Path:
    if not (path := folder / "pixel_pendulum.h5").exists():
        with warnings.catch_warnings(action="ignore"):
            gailkit.collect_demos(PENDULUM, "tasks.pixels:expert", episodes=10, out=path)
    return path


def record(name: str, result: Run) -> None:
    append_line(RESULTS, {"name": name, **result, "machine": describe_machine()})
    results, rows = {run["name"]: run for run in read_lines(RESULTS)}, []

    def each(runs: list[Run], key: str, shown: str) -> str:
        found = [run[key] for run in runs]
        return f"**{shown.format(mean(found))}** ({', '.join(map(shown.format, found))})"

    if all(runs := [results.get(f"pendulum / {seed}", {}) for seed in FRESH_SEEDS]):
        rows += [["Pixel pendulum: score", each(runs, "score", "{:.2f}")]]
        rows += [["Its whole command, in seconds", each(runs, "seconds", "{:.0f}")]]
    if all(runs := [results.get(f"pong cloning / {seed}", {}) for seed in SEEDS]):
        rows += [["Pong: held-out error, as a share of a constant action's", each(runs, "error", "{:.2f}")]]
    if run := results.get("pong iteration"):
        rows += [["Pong: one GAIL iteration, in seconds", f"**{run['iteration']}**"]]
        rows += [["Its peak memory, in MB", f"**{run['megabytes']:,}**"]]
    if run := results.get("memory"):
        growth = f"**{run['large'] - run['small']:,}** ({run['large']:,} against {run['small']:,})"
        rows += [["Peak memory with 100,000 frames above that with 10,000, in MB", growth]]
    machines = "; ".join(sorted({run["machine"] for run in results.values()})) + "."
    fill_page(DOCS / "images.md", {"figures": markdown_table(("Measure", "Result"), rows), "machine": machines})


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@data_option
def pendulum(demos: Path) -> None:
    """GAIL for 100,000 steps from 10 episodes, scored on 50 fresh ones."""
    for seed in FRESH_SEEDS:
        with tempfile.TemporaryDirectory() as out:
            flags = "--env", PENDULUM, "--steps", 100_000, "--seed", seed, *(f"--set={each}" for each in POOR_CLONE)
            run = train(out, "--demos", pendulum_demos(demos), *flags)
            score = gailkit.evaluate(out, env=PENDULUM, episodes=50, seed=seed).normalized_score
        record(f"pendulum / {seed}", run | {"score": score})


@main.command()
@data_option
def pong_cloning(demos: Path) -> None:
    """Offline cloning from three episodes, judged on a fourth. The fifth repeats the first, so it is left out."""
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            episodes = "--max-episodes", 4, "--all-demos"  # One has a lower return, and would be set aside.
            run = train(out, "--demos", demos / "pong.h5", "--offline", "--seed", seed, *episodes)
            best = [each for each in RunFolder(out).metrics.read() if each["check_is_best"]][-1]
        record(f"pong cloning / {seed}", run | {"error": best["action_error"] / best["baseline_error"]})


@main.command()
@data_option
def pong_iteration(demos: Path) -> None:
    """Iterations of 32 x 128 steps, in one process. The encoder and the clone get few gradient steps."""
    short = ["rollout.steps=128", "cloning.steps=10", "selection.checks=1", "selection.episodes=1"]
    short += ["encoder.steps=10"]
    with tempfile.TemporaryDirectory() as out:
        words = "--demos", demos.absolute() / "pong.h5", "--env", PONG, "--steps", 3 * 4096, "--workers", 0
        run = train(out, *words, *(f"--set={each}" for each in short))
        log = RunFolder(out).metrics.read()
    seconds = np.diff([each["seconds"] for each in log]) - [each["seconds_check"] for each in log[1:]]
    record("pong iteration", run | {"iteration": round(median(seconds), 1)})


@main.command()
def memory() -> None:
    """Offline cloning from episodes of 1,000 frames of 84 x 84 x 4, with short fits."""
    frames = np.zeros((1000, 4, 84, 84), np.uint8)
    frames[:, :, ::4, ::4] = np.random.default_rng(0).integers(256, size=(1000, 4, 21, 21))
    episode, peaks = gailkit.Episode(1000, frames, frames[:, 0, 0, 0] // 64, ending="truncated"), {}
    for name, count in (("small", 10), ("large", 100)):
        with tempfile.TemporaryDirectory() as folder:
            gailkit.save_demos(gailkit.Demos([episode] * count), file := Path(folder, "frames.h5"))
            words = "--demos", file, "--offline", "--set=encoder.steps=20", "--set=cloning.steps=100"
            peaks[name] = train(f"{folder}/run", *words)["megabytes"]
    record("memory", peaks)


@main.command()
@data_option
def devices(demos: Path) -> None:
    """Print the time of one short run on the GPU, and on the CPU."""
    for device in ("cuda", "cpu"):
        with tempfile.TemporaryDirectory() as out:
            run = train(out, "--demos", pendulum_demos(demos), "--env", PENDULUM, "--steps", 20_000, "--device", device)
        click.echo(f"{device}: {run['seconds']} s")


if __name__ == "__main__":
    main()
