#!/usr/bin/env python
"""Time `gailkit import-demos` on large generated files, and print the table of docs/performance.md.

Steps have 17 observations and 6 actions of random float32, which do not compress. It needs about 3 GB of free disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import h5py
import numpy as np
from benchmarking import describe_machine, markdown_table

_BLOCK = 100_000


def _block(episode_steps: int) -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).standard_normal((_BLOCK, 24), np.float32)
    ends = np.arange(1, _BLOCK + 1) % episode_steps == 0
    return {"observations": values[:, :17], "actions": values[:, 17:23], "rewards": values[:, 23], "timeouts": ends}


def write_hdf5(path: Path, steps: int, episode_steps: int) -> None:
    with h5py.File(path, "w") as file:
        for name, values in _block(episode_steps).items():
            dataset = file.create_dataset(name, (steps, *values.shape[1:]), values.dtype)
            for start in range(0, steps, _BLOCK):
                dataset[start : start + _BLOCK] = values


def write_npz(path: Path, steps: int, episode_steps: int) -> None:
    with path.open("wb") as file:
        arrays = {name: np.concatenate([each] * (steps // _BLOCK)) for name, each in _block(episode_steps).items()}
        np.savez(file, **arrays)


def write_csv(path: Path, steps: int, episode_steps: int) -> None:
    np.savetxt(path, np.column_stack(list(_block(episode_steps).values())), "%.7g", ",")
    rows = path.read_text()
    with path.open("w") as file:
        print(
            *(f"obs_{i}" for i in range(17)), *(f"action_{i}" for i in range(6)), "reward,timeout", sep=",", file=file
        )
        file.writelines([rows] * (steps // _BLOCK))


CASES = (
    ("D4RL HDF5", write_hdf5, 1_000_000, 1000),
    ("D4RL HDF5", write_hdf5, 10_000_000, 1000),
    ("D4RL HDF5", write_hdf5, 1_000_000, 50),
    ("npz", write_npz, 1_000_000, 1000),
    ("CSV", write_csv, 1_000_000, 1000),
)


def measure(write: Callable[[Path, int, int], None], steps: int, episode_steps: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        # A child's peak memory starts from its parent's, so this process never holds the data.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, source, steps, episode_steps).result()
        start = time.perf_counter()
        command = [sys.executable, "-m", "gailkit", "import-demos", source, "--out", Path(folder, "out.h5")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status or f"{steps // episode_steps:,} episodes, {steps:,} steps" not in process.communicate()[0]:
                raise click.ClickException("The import failed, or gave the wrong totals.")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return [f"{source.stat().st_size / 1e6:,.0f} MB", f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB"]


@click.command(help=__doc__)
def main() -> None:
    rows = [[name, f"{steps:,}", f"{length:,}", *measure(write, steps, length)] for name, write, steps, length in CASES]
    click.echo(describe_machine() + "\n")
    click.echo(markdown_table(["Format", "Steps", "Steps per episode", "File", "Time", "Peak memory"], rows))


if __name__ == "__main__":
    main()
