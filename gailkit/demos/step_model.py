"""A rough model of how observations move from one row to the next, by which a reset is told from a step."""

from dataclasses import dataclass, replace

import numpy as np

_SAMPLED_STEPS = 20_000
_MOST_COLUMNS = 32
_CHUNK_ROWS = 4096
_MOST_EVIDENCE = 4.0
"""What one column can add to a score. A bounce upsets a few columns wildly, and a reset upsets nearly all."""


@dataclass(frozen=True)
class StepModel:
    """x' = x + W [x, a, 1] + error, over the K columns that move smoothly, each in units of its deviation."""

    observations: np.ndarray
    actions: np.ndarray
    """[N, A], where A is 0 without actions."""
    choices: np.ndarray | None
    """The values of a discrete action, which enters one-hot."""
    columns: np.ndarray
    center: np.ndarray
    deviation: np.ndarray
    period: np.ndarray
    """[K]: a full turn for a column that may be an angle, and otherwise infinity."""
    weights: np.ndarray
    usual_error: np.ndarray
    least_error: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.observations)

    @classmethod
    def fit(cls, observations: np.ndarray, actions: np.ndarray | None) -> "StepModel | None":
        """None where no column moves smoothly."""
        count = len(observations)
        most = min(_SAMPLED_STEPS, max(1000, 2_000_000 // observations.shape[1]))
        rows = np.random.default_rng(0).choice(count - 1, min(count - 1, most), replace=False)
        now, following = observations[rows].astype(float), observations[rows + 1].astype(float)
        # Flags and goals stand still on most steps, and may change at any time without a reset.
        moving = np.flatnonzero(((now != following).mean(0) > 0.4) & (now.std(0) > 0))
        if not (now[:, moving] % 1).any():
            return None
        step = np.quantile(np.abs(following - now)[:, moving], 0.75, axis=0) / now[:, moving].std(0)
        smoothest = np.argsort(step)[:_MOST_COLUMNS]
        now, step = now[:, moving[smoothest]], step[smoothest]
        usable = actions is not None and len(actions) == count
        actions = np.asarray(actions).reshape(count, -1) if usable else np.zeros((count, 0))
        values = np.unique(actions[rows])
        choices = values if actions.shape[1] == 1 and len(values) <= 16 else None
        model = cls(
            observations, actions, choices, moving[smoothest], now.mean(0), now.std(0), _periods(now) / now.std(0),
            np.zeros(0), step, 0.1 * step,
        )  # fmt: skip
        weights, errors = _trimmed_fit(model._inputs(rows), model._wrap(model._at(rows + 1) - model._at(rows)), step)
        model = replace(model, weights=weights, usual_error=np.quantile(np.abs(errors), 0.75, axis=0))
        return model if (model.usual_error < 0.5).any() else None

    def start_spread(self, starts: np.ndarray) -> np.ndarray:
        """[K]: how far these starts lie from the first row. The fewer they are, the nearer it stays to 1."""
        squares = (self._at(starts[:_SAMPLED_STEPS]) - self._at(np.zeros(1, int))) ** 2
        count = len(squares) + 1
        return np.maximum(np.sqrt((squares.sum(0) + 1 / count) / count), 2 * self.usual_error + self.least_error)

    def scores(self, spread: np.ndarray) -> np.ndarray:
        """[N - 1]: the evidence that each step is a reset."""
        parts = []
        for first in range(0, self.rows - 1, _CHUNK_ROWS):
            last = min(first + _CHUNK_ROWS, self.rows - 1)
            parts.append(self._evidence(*self._expect(first, last), self._at(slice(first + 1, last + 1)), spread))
        return np.concatenate(parts)

    def spliced(self, end: int, starts: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The scores of steps from the row `end` to each of the rows `starts`."""
        step = min(end, self.rows - 2)
        expected = self._at(slice(end, end + 1)) + self._inputs(slice(end, end + 1)) @ self.weights
        return self._evidence(expected, self._expect(step, step + 1)[1], self._at(starts), spread)

    def _expect(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """For steps first to last - 1: the next row as predicted, and the error that would be no surprise there."""
        low, high = max(first - 2, 0), min(last + 2, self.rows - 1)
        expected = self._at(slice(low, high)) + self._inputs(slice(low, high)) @ self.weights
        errors = np.abs(self._wrap(self._at(slice(low + 1, high + 1)) - expected))
        errors = np.pad(errors, ((low - first + 2, last + 2 - high), (0, 0)), mode="reflect")
        # Rough motion lasts and a reset does not, so a step is held against the second worst of its four neighbours.
        a, b, c, d = errors[:-4], errors[1:-3], errors[3:-1], errors[4:]
        nearby = np.sort([a, b, c, d], axis=0)[2]
        tolerance = 2 * np.maximum(nearby, self.usual_error) + self.least_error
        return expected[first - low : last - low], np.minimum(tolerance, 1)

    def _evidence(
        self, expected: np.ndarray, tolerance: np.ndarray, seen: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """log p(seen | reset) - log p(seen | step) for each column, summed and divided by sqrt(K).

        Both are Cauchy densities, whose heavy tails forgive: one around the first row, one around the prediction.
        """
        surprise = self._wrap(seen - expected) / tolerance
        distance = (seen - self._at(slice(0, 1))) / spread
        evidence = np.log(tolerance * (1 + surprise**2) / (spread * (1 + distance**2)))
        smooth = self.usual_error < 0.5
        return np.minimum(evidence, _MOST_EVIDENCE) @ smooth / np.sqrt(smooth.sum())

    def _at(self, rows: np.ndarray | slice) -> np.ndarray:
        return (self.observations[rows][:, self.columns] - self.center) / self.deviation

    def _inputs(self, rows: np.ndarray | slice) -> np.ndarray:
        actions = self.actions[rows] if self.choices is None else self.actions[rows] == self.choices
        return np.column_stack([self._at(rows), np.nan_to_num(actions, posinf=0, neginf=0), np.ones(len(actions))])

    def _wrap(self, changes: np.ndarray) -> np.ndarray:
        """An angle that passes from pi to -pi has hardly moved."""
        angles = np.isfinite(self.period)
        changes[:, angles] -= self.period[angles] * np.round(changes[:, angles] / self.period[angles])
        return changes


def _periods(values: np.ndarray) -> np.ndarray:
    """A column may be an angle if it fills most of [-pi, pi] or [0, 2 pi], or the same in degrees, and stays inside."""
    low, high, periods = values.min(0), values.max(0), np.full(values.shape[1], np.inf)
    for turn in (2 * np.pi, 360):
        inside = (np.maximum(-low, high) < 0.501 * turn) | ((low >= 0) & (high < 1.001 * turn))
        periods[inside & (high - low > 0.8 * turn)] = turn
    return periods


def _trimmed_fit(inputs: np.ndarray, changes: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression without the worst fifth of the steps, so that resets do not bend it: weights and errors."""
    errors = changes
    for _ in range(3):
        badness = np.log1p((errors / (np.quantile(np.abs(errors), 0.75, axis=0) + 0.1 * step)) ** 2).sum(1)
        kept = badness <= np.quantile(badness, 0.8)
        inverse = np.linalg.pinv(inputs[kept].T @ inputs[kept] + 0.01 * np.eye(inputs.shape[1]), hermitian=True)
        weights = inverse @ inputs[kept].T @ changes[kept]
        errors = changes - inputs @ weights
        # Each error as it would be had the fit not seen its step, or a short file would look perfectly predictable.
        errors[kept] /= np.maximum(1 - (inputs[kept] @ inverse * inputs[kept]).sum(1, keepdims=True), 1e-3)
    return weights, errors
