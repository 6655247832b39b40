#!/usr/bin/env python
"""Measure the off-policy learners, and write their tables in docs/benchmarks.md and docs/performance.md.

Each finished run adds a line to the results file. Started again, a command skips those.
"""

import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import click
from benchmark_learning import measure
from benchmarking import (
    DOCS,
    append_line,
    describe_machine,
    fill_page,
    markdown_table,
    read_lines,
    reference_data_option,
    swept,
)
from learning_protocol import POSITIONS, SEEDS, Row

import gailkit

RESULTS = DOCS / "benchmarks" / "off_policy.jsonl"
PAIRS = {"demos.max_episodes": 4, "demos.subsample": 20}
ALONE = {"cloning.enabled": False}
HARD_GAIT, PENALTY = {"policy.width": 128, "policy.log_std": -1.8}, "discriminator.gradient_penalty"
BLIND = {"demos.max_episodes": 10, "policy.core": "gru", "policy.keep_obs": POSITIONS["Hopper-v5"]}


def _row(optimizer: str, label: str, task: str, steps: int, settings: dict[str, Any]) -> Row:
    return Row(f"{optimizer.upper()}, {label}", task, steps, settings={"run.optimizer": optimizer} | settings)


ROWS = (
    *(_row("sac", "200 pairs", f"paper-demos/{task}-v5", 30_000, PAIRS) for task in ("Hopper", "HalfCheetah")),
    *(
        _row("sac", "200 pairs, no cloning", f"paper-demos/{task}-v5", 30_000, PAIRS | ALONE)
        for task in ("Hopper", "HalfCheetah")
    ),
    *(
        _row("sac", "200 pairs", f"paper-demos/{task}-v5", 200_000, PAIRS | HARD_GAIT | {PENALTY: penalty})
        for task, penalty in (("Walker2d", 1.0), ("Ant", 1.29))
    ),
    _row("sac", "GRU, no velocities, 10 episodes", "paper-demos/Hopper-v5", 60_000, BLIND),
    _row("sac", "3 episodes", "tasks/lander_continuous", 100_000, {"demos.max_episodes": 3}),
    *(_row(name, "no cloning", "Pendulum-v1", 30_000, ALONE) for name in ("td3", "ddpg", "naf")),
    _row("dqn", "4 episodes, no cloning", "paper-demos/MountainCar-v0", 100_000, {"demos.max_episodes": 4} | ALONE),
)
PEERS = {"sac": "Pendulum-v1", "td3": "Pendulum-v1", "ddpg": "Pendulum-v1", "dqn": "CartPole-v1"}
PEER_STEPS, WIDTH, BATCH, RATE, GAMMA, TARGET_RATE = 8000, 128, 128, 1e-3, 0.98, 0.01


def _results() -> dict[str, dict[str, Any]]:
    return {run["name"]: run for run in read_lines(RESULTS)}


def write_tables() -> None:
    """A row needs all its seeds, because a mean over those that finished first would mislead."""
    results, scores, peers = _results(), [], []
    for row in ROWS:
        if all(runs := [results.get(row.name("gail", seed), {}) for seed in row.seeds]):
            best, last = (f"{mean(run[key] for run in runs):.2f}" for key in ("score", "last_score"))
            scores.append([row.setting, Path(row.task).name, f"{row.steps // 1000}k", f"**{best}**", last])
    for name, task in PEERS.items():
        if all(runs := [results.get(f"{name} / peer / {seed}", {}) for seed in SEEDS]):
            (ours, our_time), (theirs, their_time) = (
                [mean(run[side][key] for run in runs) for key in ("return", "seconds")] for side in ("ours", "theirs")
            )
            times = f"{our_time:.0f} s", f"{their_time:.0f} s", f"{their_time / our_time:.1f}"
            peers.append([name.upper(), task, f"{ours:.0f}", f"{theirs:.0f}", *times])
    table = markdown_table(("Setting", "Task", "Steps", "`best`", "`last`"), scores)
    fill_page(DOCS / "benchmarks.md", {"off-policy": table})
    table = markdown_table(("Learner", "Task", "Return", "SB3's", "CPU time", "SB3's", "Times as fast"), peers)
    fill_page(DOCS / "performance.md", {"sb3": table})


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@reference_data_option
@click.option("--out", type=click.Path(path_type=Path), default="runs/off-policy-benchmark", show_default=True)
@click.option("--jobs", type=int, help="Runs at a time, each on one core. Default: one for each core.")
@click.option("--only", metavar="TEXT", multiple=True, help="Only runs whose name holds this. Repeatable.")
def scores(data: Path, out: Path, jobs: int | None, only: tuple[str, ...]) -> None:
    """Imitation, at the default settings unless a row names others."""
    done = _results()
    missing = {
        name: row.settings_of("gail", seed)
        | {"demos.files": [f"{(data if '/' in row.task else DOCS.with_name('demos')) / row.task}.h5"]}
        for row in ROWS
        for seed in row.seeds
        if (name := row.name("gail", seed)) not in done and any(text in name for text in only or [""])
    }
    for name, outcome in swept(missing, out, jobs=jobs):
        append_line(RESULTS, result := {"name": name, "warnings": outcome.warnings, **measure(outcome.run)})
        click.echo(f"{name}: {result['score']}")
    write_tables()


def _ours(name: str, seed: int) -> tuple[Any, float]:
    settings = {"policy.width": WIDTH, "critic.width": WIDTH, "off_policy.batch_size": BATCH, "critic.gamma": GAMMA}
    settings |= {"off_policy.learning_rate": RATE, "critic.learning_rate": RATE, "off_policy.target_rate": TARGET_RATE}
    settings |= {"off_policy.policy_delay": 2 if name == "td3" else 1, "critic.warmup": 0}
    settings |= {"off_policy.updates_per_step": 1, "off_policy.trace": 0, "off_policy.layer_norm": False}
    settings |= {"rollout.workers": 0, "run.threads": 1, "selection.checks": 1, "selection.episodes": 1}
    with tempfile.TemporaryDirectory() as folder:
        start, options = time.process_time(), {"optimizer": name, "steps": PEER_STEPS, "seed": seed, "out": folder}
        gailkit.train(env=PEERS[name], algo="rl", settings=settings, **options)
        return gailkit.load_policy(folder, "last"), time.process_time() - start


def _theirs(name: str, seed: int) -> tuple[Any, float]:
    import numpy as np
    import stable_baselines3
    from stable_baselines3.common.noise import NormalActionNoise

    own = {"target_update_interval": 1} if name == "dqn" else {}
    if name in ("td3", "ddpg"):
        own = {"action_noise": NormalActionNoise(np.zeros(1), np.exp([-1.0]))}
    shared = {"learning_rate": RATE, "batch_size": BATCH, "gamma": GAMMA, "tau": TARGET_RATE, "train_freq": 1}
    start, kind = time.process_time(), getattr(stable_baselines3, name.upper())
    model = kind("MlpPolicy", PEERS[name], policy_kwargs={"net_arch": [WIDTH] * 2}, seed=seed, **shared, **own)
    return model.learn(PEER_STEPS), time.process_time() - start


@main.command()
@click.option("--only", type=click.Choice(list(PEERS)), multiple=True)
def peer(only: tuple[str, ...]) -> None:
    """Plain reinforcement learning, beside Stable-Baselines3's with equal settings, on one thread."""
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    for name in only or PEERS:
        for seed in SEEDS:
            if (run := f"{name} / peer / {seed}") in _results():
                continue
            result: dict[str, Any] = {"name": run, "machine": describe_machine()}
            for side, train in (("ours", _ours), ("theirs", _theirs)):
                policy, seconds = train(name, seed)
                earned = evaluate_policy(policy, make_vec_env(PEERS[name], 10, seed=1000 + seed), 20)[0]
                result[side] = {"return": float(earned), "seconds": round(seconds, 1)}
            append_line(RESULTS, result)
            click.echo(result)
    write_tables()


if __name__ == "__main__":
    main()
