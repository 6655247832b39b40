#!/usr/bin/env python
"""Measure what GAIL adds to a clone on manipulation tasks, and write the table of docs/manipulation.md.

Each finished run adds a line to the results file. Started again, it skips those.
It needs gym-pusht 0.1.8 and metaworld 3.1.2, both installed with --no-deps, and pymunk 6.11, shapely, OpenCV and the
`robotics` extra. Meta-World's scripted demos are recorded if the data's folder lacks them.
"""

import shutil
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import click
import torch
from benchmarking import (
    DOCS,
    append_line,
    describe_machine,
    fill_page,
    markdown_table,
    read_lines,
    reference_data_option,
)

import gailkit
from gailkit.config.toml import parse_assignment
from gailkit.runs.folder import RunFolder

RESULTS = DOCS / "benchmarks" / "guided.jsonl"
PUSH_T, META_WORLD = "tasks.push_t:PushT-v0", "tasks.meta_world:MetaWorld-v0"
PEOPLE = "wild/pusht_cchi_v7_replay.zarr"


@dataclass(frozen=True)
class Row:
    label: str
    file: str
    env: str
    settings: dict[str, Any]
    seeds: tuple[int, ...] = (64, 65, 66)
    """Seed 62 chose a default."""


def _meta_world(task: str) -> Row:
    settings = {"run.steps": 200_000, "env.kwargs": {"task": f"{task}-v3"}}
    return Row(f"Meta-World {task}, 10 scripted", f"tasks/meta_world_{task.replace('-', '_')}.h5", META_WORLD, settings)


ROWS = {
    "push-t-30": Row("Push-T, 30 by people", PEOPLE, PUSH_T, {"demos.max_episodes": 30, "run.steps": 1_000_000}),
    "push-t": Row("Push-T, 206 by people", PEOPLE, PUSH_T, {}),
    "push": _meta_world("push"),
    "pick-place": _meta_world("pick-place"),
    "door": Row(
        "Adroit door, 25 by people",
        "wild/minari_door_human",
        "gymnasium_robotics:AdroitHandDoor-v1",
        {"run.steps": 500_000, "env.kwargs": {"max_episode_steps": 300}},
    ),
}


def score(row: Row, run: Path) -> float | None:
    """Push-T's own score on 200 fresh greedy episodes, or else the share of successes in 100."""
    if row.env != PUSH_T:
        return gailkit.evaluate(run, env=row.env, episodes=100, seed=9000).success_rate
    from tasks import push_t

    return push_t.score(partial(gailkit.load_policy(run).predict, deterministic=True), 200)


def measure(row: Row, demos: Path, out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """The clone is the run's own start."""
    if row.env == META_WORLD and not demos.exists():
        recording = {"env_kwargs": row.settings["env.kwargs"], "episodes": 10, "successful_only": True}
        gailkit.collect_demos(row.env, "tasks.meta_world:expert", out=demos, **recording)
    started = time.process_time()
    gailkit.train(demos, env=row.env, out=out, settings=row.settings | settings | {"rollout.workers": 0})
    seconds, used = time.process_time() - started, RunFolder(out).read_settings()
    with tempfile.TemporaryDirectory() as temporary:
        clone = shutil.copytree(out, Path(temporary, "clone"))
        (clone / "checkpoints/start.pt").replace(clone / "checkpoints/best.pt")
        scores = {"best": score(row, out), "clone": score(row, clone)}
    return scores | {"steps": used.run.steps, "optimizer": used.run.optimizer, "seconds": round(seconds)}


def table(results: list[dict[str, Any]]) -> str:
    def shown(values: list[float]) -> str:
        return f"{mean(values):.2f}" + (f" ({', '.join(f'{each:.2f}' for each in values)})" if len(values) > 1 else "")

    lines = []
    for name, row in ROWS.items():
        if runs := [each for each in results if each["row"] == name and not each["changes"]]:
            figures = [shown([each[key] for each in runs]) for key in ("clone", "best")]
            minutes = f"{mean(each['seconds'] for each in runs) / 60:.0f}"
            lines.append([row.label, f"{runs[0]['steps'] // 1000:,}k", len(runs), *figures, minutes])
    return markdown_table(["Task and episodes", "Steps", "Seeds", "Clone", "After GAIL", "CPU minutes"], lines)


@click.command(help=__doc__)
@reference_data_option
@click.option("--row", "names", type=click.Choice(list(ROWS)), multiple=True, help="Default: all.")
@click.option("--seed", "seeds", type=int, multiple=True, help="Default: the row's own.")
@click.option("--set", "assignments", multiple=True, help="A setting for the runs, which then stay out of the table.")
@click.option("--keep", type=click.Path(path_type=Path), help="A folder that keeps the runs.")
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS)
def main(
    data: Path,
    names: tuple[str, ...],
    seeds: tuple[int, ...],
    assignments: tuple[str, ...],
    keep: Path | None,
    results: Path,
) -> None:
    torch.set_num_threads(1)
    changes = dict(map(parse_assignment, assignments))
    done = {(each["row"], each["seed"]) for each in read_lines(results) if each["changes"] == changes}
    with tempfile.TemporaryDirectory() as temporary:
        wanted = [(name, seed) for name in names or ROWS for seed in seeds or ROWS[name].seeds]
        for name, seed in (each for each in wanted if each not in done):
            out = (keep or Path(temporary)) / f"{name}-{seed}"
            result = measure(ROWS[name], data / ROWS[name].file, out, changes | {"run.seed": seed})
            append_line(results, {"row": name, "seed": seed, "changes": changes} | result)
            click.echo(f"{name}, seed {seed}: {result}")
    fill_page(DOCS / "manipulation.md", {"guided": table(read_lines(results)), "machine": f"{describe_machine()}."})


if __name__ == "__main__":
    main()
