#!/usr/bin/env python
"""Measure cloning on Push-T, from people's episodes, and write the table of docs/cloning.md.

Each finished run adds a line to the results file. Started again, it skips those.
It needs gym-pusht 0.1.8, installed with --no-deps, and pymunk 6.11, shapely and OpenCV.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import click
import numpy as np
import torch
import two_passes
import zarr
from benchmarking import (
    DOCS,
    append_line,
    describe_machine,
    fill_page,
    markdown_table,
    read_lines,
    reference_data_option,
)
from tasks import push_t

import gailkit

RESULTS = DOCS / "benchmarks" / "manipulation.jsonl"
FILE = "wild/pusht_cchi_v7_replay.zarr"
EPISODES = 200


@dataclass(frozen=True)
class Row:
    label: str
    seeds: tuple[int, ...] = (61,)
    obs_type: str = "state"
    settings: dict[str, Any] = field(default_factory=dict)


ROWS = {
    "states": Row("States", seeds=(64, 65, 66)),
    "images": Row("Images and the hand's position", seeds=(64,), obs_type="pixels_agent_pos"),
    "mip": Row("States, MIP's two passes in place of the flow"),
    "mixture": Row("States, `--head mixture`", settings={"policy.head": "mixture"}),
}


def image_demos(file: Path) -> gailkit.Demos:
    """Diffusion Policy's file, as `pixels_agent_pos` observes it: the image and the hand, without the block's pose."""
    content: Any = zarr.open(file, mode="r")
    ends = content["meta/episode_ends"][:]
    spans = [slice(*each) for each in zip([0, *ends], ends, strict=False)]
    images, states, actions = (content[f"data/{name}"] for name in ("img", "state", "action"))
    seen = [{"pixels": images[span].astype(np.uint8), "agent_pos": states[span, :2]} for span in spans]
    return gailkit.demos_from_arrays(seen, [actions[span] for span in spans])


def measure(row: Row, data: Path, seed: int, out: Path) -> dict[str, Any]:
    started = time.process_time()
    demos = data / FILE if row.obs_type == "state" else image_demos(data / FILE)
    gailkit.train(demos, algo="bc", offline=True, seed=seed, out=out, settings=row.settings | {"run.threads": 1})
    seconds = time.process_time() - started
    torch.set_num_threads(1)
    predict = partial(gailkit.load_policy(out).predict, deterministic=True)
    acting = _acting_seconds(predict, push_t.PushT(row.obs_type).reset(seed=0)[0])
    return {"seconds": seconds, "acting_seconds": acting, "score": push_t.score(predict, EPISODES, row.obs_type)}


def _acting_seconds(predict: Callable[..., Any], observation: Any, calls: int = 200) -> float:
    """The CPU time of the dearest kind of step: one that plans a chunk."""
    started = time.process_time()
    for _ in range(calls):
        predict(observation)
    return (time.process_time() - started) / calls


def table(results: list[dict[str, Any]]) -> str:
    lines = []
    for label in dict.fromkeys(each["row"] for each in results):
        runs = [each for each in results if each["row"] == label]
        scores = [each["score"] for each in runs]
        each_seed = f" ({', '.join(f'{each:.2f}' for each in scores)})" if len(runs) > 1 else ""
        minutes, acting = (mean(each[key] for each in runs) for key in ("seconds", "acting_seconds"))
        lines.append([label, f"**{mean(scores):.2f}**{each_seed}", f"{minutes / 60:.1f}", f"{1e3 * acting:.1f}"])
    return markdown_table(["Policy", "Score (each seed)", "CPU minutes", "ms to plan"], lines)


@click.command(help=__doc__)
@reference_data_option
@click.option("--row", "names", type=click.Choice(list(ROWS)), multiple=True, help="Default: all.")
@click.option("--seed", "seeds", type=int, multiple=True, help="Default: the row's own.")
@click.option("--keep", type=click.Path(path_type=Path), help="A folder that keeps the runs.")
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS)
def main(data: Path, names: tuple[str, ...], seeds: tuple[int, ...], keep: Path | None, results: Path) -> None:
    done = {(each["row"], each["seed"]) for each in read_lines(results)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in names or ROWS:
            row = ROWS[name]
            for seed in (each for each in seeds or row.seeds if (row.label, each) not in done):
                with two_passes.in_place_of_flow() if name == "mip" else nullcontext():
                    result = measure(row, data, seed, (keep or Path(temporary)) / f"{name}-{seed}")
                append_line(results, {"row": row.label, "seed": seed} | result)
                click.echo(f"{name}, seed {seed}: {result}")
    fill_page(DOCS / "cloning.md", {"push-t": table(read_lines(results)), "machine": f"{describe_machine()}."})


if __name__ == "__main__":
    main()
