#!/usr/bin/env python
"""Measure gailkit's speed and memory against baselines, and print the tables of docs/performance.md.

Every measurement runs in a fresh process. Repeats take turns, so that a slow spell of the machine hits all alike.
It needs the `mujoco` and `benchmarks` extras, and a quiet machine.
"""

import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import psutil
from benchmarking import describe_machine, markdown_table, reference_demos_option

import gailkit

Figures = dict[str, float]
TASKS = ("Hopper-v5", "Walker2d-v5")
PHASES = ("collect", "score", "policy", "fits", "check")
STEPS = 300_000


def bare_stepping(env_id: str, steps: int = 20_000) -> float:
    """Steps per second of two processes that only step the environment, with random actions drawn beforehand."""
    context = multiprocessing.get_context("spawn")
    together, rates = context.Barrier(2), context.SimpleQueue()
    processes = [context.Process(target=_step_alone, args=(env_id, steps, seed, together, rates)) for seed in (0, 1)]
    for process in processes:
        process.start()
    return sum(rates.get() for _ in processes)


def _step_alone(env_id: str, steps: int, seed: int, together: Any, rates: Any) -> None:
    env = gym.make(env_id)
    env.reset(seed=seed)
    env.action_space.seed(seed)
    actions = [env.action_space.sample() for _ in range(steps)]
    together.wait()
    start = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    rates.put(steps / (time.perf_counter() - start))


def training(demos: list[Path], steps: int = STEPS, settings: Any = None, **arguments: Any) -> Figures:
    """The whole loop after the cloning start. Every evaluation counts in the time, and not in the steps."""
    log, worker_bytes, start = [], [0], time.perf_counter()

    def observe(metrics: Figures) -> None:
        log.append(metrics)
        if "check_distance" in metrics:
            worker_bytes.extend(child.memory_info().rss for child in psutil.Process().children())

    with tempfile.TemporaryDirectory() as folder:
        gailkit.train(demos, out=folder, steps=steps, settings=settings, callback=observe, **arguments)
    seconds = log[-1]["seconds"] - log[0]["seconds"] + log[0]["seconds_check"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "steps_per_second": log[-1]["env_steps"] / seconds,
        "start_seconds": time.perf_counter() - start - seconds,
        "learner_mb": peak / 1e6,
        "worker_mb": max(worker_bytes) / 1e6,
        **{phase: sum(each.get(f"seconds_{phase}", 0) for each in log) / seconds for phase in PHASES},
    }


def beside_bare_stepping(demos: Path, core: str) -> Figures:
    """A shared machine's speed drifts, so the baseline is measured just before and just after each run."""
    before, figures, after = bare_stepping(demos.stem), training([demos], policy=core), bare_stepping(demos.stem)
    bare = (before + after) / 2
    whole = STEPS / (figures["start_seconds"] + STEPS / figures["steps_per_second"])
    return figures | {"bare": bare, "share": figures["steps_per_second"] / bare, "whole_share": whole / bare}


def recurrent_ppo(env_id: str, threads: int) -> Figures:
    """sb3-contrib with the layers, rollout, minibatches and epochs of gailkit's LSTM + PPO."""
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class InputLayer(BaseFeaturesExtractor):
        def __init__(self, space: gym.spaces.Box) -> None:
            super().__init__(space, 64)
            self.layer = torch.nn.Linear(space.shape[0], 64)

        def forward(self, observations: torch.Tensor) -> torch.Tensor:
            return torch.tanh(self.layer(observations))

    torch.set_num_threads(threads)
    env = make_vec_env(env_id, 32, seed=0)  # A process for each environment is slower.
    network = {
        "features_extractor_class": InputLayer,
        "lstm_hidden_size": 64,
        "enable_critic_lstm": False,
        "net_arch": {"pi": [64], "vf": [128, 128]},
    }
    model = RecurrentPPO("MlpLstmPolicy", env, n_steps=128, batch_size=512, n_epochs=5, policy_kwargs=network, seed=0)
    model.learn(4096)
    start = time.perf_counter()
    model.learn(2 * 4096, reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    env.close()
    return {"steps_per_second": 2 * 4096 / seconds}


def fisher_product(window: int) -> Figures:
    """Milliseconds for one product of a GRU policy on 4,096 steps, on one thread."""
    import numpy as np
    import torch

    from gailkit.config.schema import PolicySettings
    from gailkit.envs.observations import Observations
    from gailkit.learners.optimizers.batch import Batch
    from gailkit.learners.optimizers.fisher import GeneralFisher
    from gailkit.models.fast.fisher import FastFisher
    from gailkit.models.policy import Policy

    class CellCore(gailkit.Core):
        def __init__(self, input_size: int, size: int) -> None:
            super().__init__(input_size, size)
            self.cell = torch.nn.GRUCell(input_size, size)

        def step(self, inputs: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
            return self.cell(inputs, state)

    torch.set_num_threads(1)
    gailkit.register_core("cell", CellCore)
    spaces = gym.spaces.Box(-np.inf, np.inf, (11,)), gym.spaces.Box(-1, 1, (3,))
    policy, cell_policy = (Policy(*spaces, PolicySettings(core=core, width=64, memory=64)) for core in ("gru", "cell"))
    shape = window, 4096 // window
    observations = Observations(torch.randn(*shape, 11), torch.zeros(*shape, 0, dtype=torch.uint8))
    unused = [torch.zeros(shape)] * 5
    batch = Batch(observations, torch.rand(shape) < 0.002, torch.zeros(*shape, policy.state_size), *unused)
    vector = torch.randn(sum(each.numel() for each in policy.parameters()))
    fast, kept = FastFisher(policy, batch), GeneralFisher(cell_policy, batch)
    routes = {"fast": lambda: fast, "kept": lambda: kept, "rebuilt": lambda: GeneralFisher(cell_policy, batch)}
    times: dict[str, list[float]] = {name: [] for name in routes}
    # An update takes its products in a row. The routes take turns at that, so that drift hits all alike.
    for _ in range(max(1, 200 // window)):
        for name, route in routes.items():
            for _ in range(4):
                start = time.perf_counter()
                route()(vector)
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def measurements(demos: Path) -> dict[str, Callable[[], Figures]]:
    hopper, found = [demos / "Hopper-v5.h5"], {}
    for task in TASKS:
        for core in ("mlp", "gru"):
            found[f"{core} {task}"] = partial(beside_bare_stepping, demos / f"{task}.h5", core)
    equal = {
        "rollout.steps": 128,
        "ppo.max_kl": 1e9,
        "ppo.epochs": 5,
        "ppo.batch_size": 512,
        "critic.epochs": 5,
        "policy.width": 64,
        "policy.memory": 64,
        "selection.checks": 1,
    }
    found["lstm ppo"] = partial(training, hopper, 75_000, equal, policy="lstm", optimizer="ppo")
    for threads in (1, 2):
        found[f"peer, {threads}"] = partial(recurrent_ppo, "Hopper-v5", threads)
    for window in (32, 1000):
        found[f"fisher {window}"] = partial(fisher_product, window)
    found["10x environments"] = partial(
        training, hopper, settings={"rollout.envs": 320, "rollout.steps": 128}, policy="gru"
    )
    found["10x demos"] = partial(training, 10 * hopper, policy="gru")
    return found


def tables(figures: dict[str, Figures]) -> list[str]:
    def rate(name: str) -> float:
        return figures[name]["steps_per_second"]

    loop, peers, fisher, scaling = [], [], [], []
    for core in ("mlp", "gru"):
        for task in TASKS:
            run = figures[f"{core} {task}"]
            rates = [f"{run[key]:,.0f}" for key in ("steps_per_second", "bare")]
            shares = [f"{run[key]:.0%}" for key in ("share", "whole_share", *PHASES)]
            loop.append([f"{core.upper()} + TRPO, {task}", *rates, *shares])
    for name, each in figures.items():
        if name.startswith("peer"):
            peers.append(
                [name[6:], f"{rate(name):,.0f}", f"{rate('lstm ppo'):,.0f}", f"{rate('lstm ppo') / rate(name):.1f}x"]
            )
        if name.startswith("fisher"):
            times = [f"{each[route]:.1f} ms" for route in ("rebuilt", "kept", "fast")]
            fisher.append([name[7:], *times, f"{each['rebuilt'] / each['fast']:.1f}x"])
        if name.startswith(("10x", "gru Hopper")):
            memory = [f"{each[process]:.0f} MB" for process in ("learner_mb", "worker_mb")]
            label = name if name.startswith("10x") else "32 environments, 10,000 demonstrated steps"
            scaling.append([label, f"{1e6 / rate(name):.0f} µs", f"{each['start_seconds']:.1f} s", *memory])
    return [
        markdown_table(["Run", "Steps/s", "Bare steps/s", "Share of bare", "With the start", *PHASES], loop),
        markdown_table(["RecurrentPPO's threads", "Its steps/s", "gailkit's steps/s", "Ratio"], peers),
        markdown_table(["Window", "GRUCell, rebuilt", "GRUCell, graph kept", "Fast route", "Ratio"], fisher),
        markdown_table(["GRU + TRPO, Hopper-v5", "Time per step", "Start", "Learner", "Each worker"], scaling),
    ]


@click.command(help=__doc__)
@reference_demos_option
@click.option("--repeats", default=3, show_default=True, help="Each figure is the median of this many.")
@click.option("--only", metavar="TEXT", help="Only measurements whose name holds this; prints JSON.")
def main(demos: Path, repeats: int, only: str | None) -> None:
    chosen = {name: measure for name, measure in measurements(demos).items() if (only or "") in name}
    samples: dict[str, list[Figures]] = {name: [] for name in chosen}
    for _ in range(repeats):
        for name, measure in chosen.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                samples[name].append(pool.submit(measure).result())
            click.echo(f"{name}: { {key: round(value, 2) for key, value in samples[name][-1].items()} }", err=True)
    medians = {
        name: {key: statistics.median(each[key] for each in runs) for key in runs[0]} for name, runs in samples.items()
    }
    click.echo(json.dumps(medians, indent=2) if only else "\n\n".join([describe_machine(), *tables(medians)]))


if __name__ == "__main__":
    main()
