"""Memory over a long run."""

from pathlib import Path

import numpy as np
import psutil

import gailkit
from stressing.children import DEMOS, expect


def growth(folder: Path, count: int, generator: np.random.Generator) -> str:
    """The default networks with a GRU, on rollouts of 256 steps."""
    learner, sizes = psutil.Process(), []

    def observe(metrics: dict[str, float]) -> None:
        sizes.append([process.memory_info().rss / 1e6 for process in (learner, *learner.children())])

    settings = {"rollout.envs": 8, "rollout.steps": 32, "rollout.workers": 1, "cloning.steps": 50}
    gailkit.train(
        DEMOS / "Pendulum-v1.h5", out=folder, policy="gru", steps=256 * count, settings=settings, callback=observe
    )
    settled = min(100, count // 2)
    before, highest = np.array(sizes[settled]), np.max(sizes[settled:], axis=0)
    parts = [
        f"the {name} from {early:.0f} to at most {late:.0f} MB ({late / early - 1:+.1%})"
        for name, early, late in zip(("learner", "worker"), before, highest, strict=True)
    ]
    expect((highest < 1.05 * before).all(), f"Memory grew: {parts}")
    return f"{count:,} iterations: after the first {settled}, {' and '.join(parts)}"
