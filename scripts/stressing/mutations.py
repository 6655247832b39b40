"""Damaged files. Each must load or be refused with a `GailkitError`, within limits on time and memory."""

import re
import resource
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

import gailkit
from gailkit.sweeps.plan import read_plan
from gailkit.training.api import prepare_run
from gailkit.training.request import gather_changes
from stressing.children import DEMOS, SMALL, Broken, Child, expect
from stressing.kills import write_table

_SECONDS, _MORE_BYTES, _REFUSED = 20, 2 * 10**9, 7
_WORDS = [
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"99999999999",
    b"9" * 30,
    b"true",
    b'"x"',
    b"[]",
    b"{}",
    b"null",
    b"\xff",
    b"1.5",
]
_VALUES = [None, -1, 10**12, 0.5, float("nan"), "x", [], {}, torch.zeros(0), torch.full((2, 2), float("nan"))]


def _mutate_bytes(path: Path, generator: np.random.Generator) -> None:
    content = bytearray(path.read_bytes())
    for _ in range(generator.integers(1, 4)):
        # Formats keep their structure at the two ends, so half the changes go there.
        at = (
            generator.integers(len(content))
            if generator.random() < 0.5
            else generator.integers(-3000, 3000) % len(content)
        )
        size = int(generator.integers(1, 17))
        match generator.integers(8):
            case 0:
                del content[max(at, 1) :]
            case 1:
                content[at:at] = generator.bytes(size)
            case 2:
                content[at : at + size] = bytes([generator.choice([0, 255])]) * size
            case 3:
                content[at : at + size] = generator.bytes(size)
            case _:
                content[at] ^= 1 << generator.integers(8)
    path.write_bytes(content)


def _mutate_text(path: Path, generator: np.random.Generator) -> None:
    if generator.random() < 0.4:
        return _mutate_bytes(path, generator)
    content = path.read_bytes()
    words = list(re.finditer(rb'"[^"\n]*"|-?\d[\w.+-]*|true|false', content))
    word = words[generator.integers(len(words))]
    path.write_bytes(content[: word.start()] + _WORDS[generator.integers(len(_WORDS))] + content[word.end() :])
    return None


def _mutate_checkpoint(path: Path, generator: np.random.Generator) -> None:
    """Half the time, a sound archive with one wrong value, which no checksum can catch."""
    if generator.random() < 0.5:
        return _mutate_bytes(path, generator)
    content = node = torch.load(path, weights_only=True)
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        deep = [key for key in keys if isinstance(node[key], dict | list) and node[key]]
        if not deep or generator.random() < 0.25:
            break
        node = node[deep[generator.integers(len(deep))]]
    node[keys[generator.integers(len(keys))]] = _VALUES[generator.integers(len(_VALUES))]
    torch.save(content, path)
    return None


def _make_originals(folder: Path) -> None:
    options = {"env_kwargs": {"max_episode_steps": 20}, "episodes": 3, "out": folder / "demos.h5"}
    demos = gailkit.collect_demos("Pendulum-v1", lambda seen: -seen[2:], **options)
    write_table(folder / "table.csv", demos.episodes)
    run = gailkit.train(
        folder / "demos.h5", out=folder / "run", policy="gru", steps=128, settings=SMALL | {"rollout.workers": 0}
    )
    for previous in run.glob("checkpoints/*.previous.pt"):  # A fallback would hide how the damage is met.
        previous.unlink()
    (folder / "sweep.toml").write_text(
        f'seeds = [1, 2]\n[demos]\nfiles = ["{DEMOS / "CartPole-v1.h5"}"]\n[grid]\npolicy.core = ["mlp", "gru"]\n'
        'trpo.max_kl = [0.01, 0.05]\n[[cases]]\nname = "wide"\npolicy.width = 128\n'
    )


def _uses(folder: Path) -> dict[str, tuple[Callable[..., None], Callable[[], Any]]]:
    run = folder / "run"

    def prepare(changes: dict[str, Any], demos: Path | None) -> None:
        prepare_run(changes, demos, None, folder / "new", None, False, None)

    def report() -> None:
        gailkit.report(run, folder / "report.md", episodes=1)

    return {
        "demos.h5": (
            _mutate_bytes,
            lambda: (gailkit.inspect_demos(folder / "demos.h5"), prepare(SMALL, folder / "demos.h5")),
        ),
        "table.csv": (
            _mutate_text,
            lambda: gailkit.import_demos(folder / "table.csv", folder / "out.h5", env="Pendulum-v1"),
        ),
        "run/config.toml": (_mutate_text, lambda: prepare(gather_changes(run / "config.toml", {}, {}), None)),
        "sweep.toml": (_mutate_text, lambda: read_plan(folder / "sweep.toml")),
        "run/checkpoints/best.pt": (_mutate_checkpoint, lambda: gailkit.evaluate(run, episodes=1)),
        "run/checkpoints/resume.pt": (_mutate_checkpoint, lambda: gailkit.train(resume=run, steps=192)),
        "run/checkpoints/start.pt": (_mutate_checkpoint, report),
        "run/run.json": (_mutate_text, report),
        "run/metrics.jsonl": (_mutate_text, report),
    }


def _cap_memory() -> None:
    limit = psutil.Process().memory_info().vms + _MORE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _attempt(use: Callable[[], Any]) -> None:
    try:
        use()
    except gailkit.GailkitError as error:
        raise SystemExit(_REFUSED) from error


def files(folder: Path, count: int, generator: np.random.Generator) -> str:
    originals, copy, outcomes, failures = folder / "originals", folder / "copy", Counter(), []
    _make_originals(originals)
    uses = _uses(copy)
    shutil.copytree(originals, copy)
    for _, use in uses.values():  # The sound files must load. This also imports, once, all that the children need.
        use()
        (copy / "report.md").unlink(missing_ok=True)
    shares = [*uses, "demos.h5", "demos.h5", "table.csv", "run/config.toml"]
    for number in range(count):
        shutil.rmtree(copy)
        shutil.copytree(originals, copy)
        name = shares[number % len(shares)]
        mutate, use = uses[name]
        mutate(copy / name, generator)
        child = Child(lambda: _attempt(use), folder / "log", _cap_memory)  # noqa: B023
        try:
            status = child.wait(_SECONDS)
            expect(status in (0, _REFUSED), f"status {status}: {child.output[-600:]}")
            outcomes[status] += 1
        except Broken as error:
            failures.append(f"Mutation {number}, of {name}: {error}")
    expect(not failures, "\n".join([f"{len(failures)} of {count} failed.", *failures]))
    return f"{count:,} mutations: {outcomes[0]:,} loaded and {outcomes[_REFUSED]:,} were refused; no traceback, no hang"
