#!/usr/bin/env python
"""The whole training loop on Gymnasium's natively vectorised CartPole, against the same task through workers."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
from benchmarking import DOCS, describe_machine, fill_page, markdown_table

import gailkit
from gailkit.runs.folder import RunFolder
from gailkit.settings.toml import flattened

TASK = "CartPole-v1"
DEMOS = Path(__file__).parents[1] / "demos" / f"{TASK}.h5"
BATCH_DEFAULTS = ("rollout.envs", "rollout.steps", "selection.checks", "critic.epochs", "trpo.fisher_fraction")


def measure(env: Any, steps: int, seed: int, settings: dict[str, Any]) -> tuple[float, float, dict[str, Any]]:
    """Steps per second after the run's start, the score in single environments, and the settings that it ran with."""
    with tempfile.TemporaryDirectory() as folder:
        changes = {"cloning.enabled": False, **settings}
        run = RunFolder(
            gailkit.train(DEMOS, env=env, out=Path(folder, "run"), steps=steps, seed=seed, settings=changes)
        )
        first, *_, last = run.metrics.read()
        score = gailkit.evaluate(run.path, env=TASK).normalized_score
        assert score is not None
        return last["env_steps"] / (last["seconds"] - first["seconds"]), score, flattened(run.read_settings())


@click.command()
@click.option("--envs", default=1024, show_default=True, help="Environments in the batch.")
@click.option("--steps", default=409_600, show_default=True, help="Steps of each run.")
@click.option("--seeds", default=3, show_default=True, help="Rounds, each of which runs every row once.")
@click.option("--write", is_flag=True, help="Put the table into docs/benchmarks.md.")
def main(envs: int, steps: int, seeds: int, write: bool) -> None:
    names = (f"One batch of {envs:,}", "Workers, with their defaults", "Workers, with the batch's settings")
    rounds = []
    for seed in range(seeds):
        batch = measure(partial(gym.make_vec, TASK, envs, "vector_entry_point"), steps, seed, {})
        same = {name: batch[2][name] for name in BATCH_DEFAULTS}
        rounds.append([batch, measure(TASK, steps, seed, {}), measure(TASK, steps, seed, same)])
        click.echo(f"seed {seed}: " + ", ".join(f"{speed:,.0f} steps/s" for speed, *_ in rounds[-1]), err=True)
    rows = []
    for name, runs in zip(names, zip(*rounds, strict=True), strict=True):
        ratios = [each[0][0] / run[0] for each, run in zip(rounds, runs, strict=True)]
        ratio = f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        speed, scores = statistics.median(run[0] for run in runs), ", ".join(f"{run[1]:.2f}" for run in runs)
        rows.append((name, f"{speed:,.0f}", "" if name == names[0] else ratio, scores))
    table = markdown_table(("Environments", "Steps/s", "The batch is faster by", "Score for each seed"), rows)
    text = f"{table}\n\nRuns of {steps:,} steps, on {describe_machine()}."
    click.echo(text)
    if write:
        fill_page(DOCS / "benchmarks.md", {"vector": text})


if __name__ == "__main__":
    main()
