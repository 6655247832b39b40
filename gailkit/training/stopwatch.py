"""Where the learner's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """Each phase's time since the last call, as metrics."""
        metrics = {f"seconds_{phase}": round(seconds, 4) for phase, seconds in self._seconds.items()}
        self._seconds.clear()
        return metrics
