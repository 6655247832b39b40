"""The part of the demonstrations that a run learns from, as flat arrays."""

from dataclasses import dataclass

import numpy as np

from gailkit.demos.episode import Episode
from gailkit.envs.actions import ActionLayout
from gailkit.envs.observations import ObservationLayout, Observations, concatenate_fields
from gailkit.errors import warn
from gailkit.maths.seeds import stream


@dataclass(frozen=True)
class DemoSteps:
    """N demonstrated steps, episode after episode."""

    observations: Observations[np.ndarray]
    samples: np.ndarray
    """[N, A] the actions, as a policy would have sampled them. A is 0 where the demos have none."""
    next_observations: Observations[np.ndarray]
    has_next: np.ndarray
    """[N] False where an episode's final observation was not kept. That row of `next_observations` is filler."""
    first: np.ndarray
    """[N] True at an episode's start."""
    chosen: np.ndarray
    """[N] True for the transitions that subsampling picked. The other rows only feed a policy's memory."""

    def __len__(self) -> int:
        return len(self.first)

    @property
    def has_actions(self) -> bool:
        return bool(self.samples.shape[-1])

    @property
    def changes(self) -> np.ndarray:
        """[M, D] how the observation's vector changed, over each step that has a next one."""
        return (self.next_observations.vector - self.observations.vector)[self.has_next]

    def __getitem__(self, rows: np.ndarray) -> "DemoSteps":
        return DemoSteps(**{name: value[rows] for name, value in vars(self).items()})


@dataclass(frozen=True)
class Endings:
    """How long some episodes were, and which of them ended by termination and not by a time limit."""

    lengths: np.ndarray
    terminated: np.ndarray

    @property
    def terminations_per_step(self) -> float:
        return float(self.terminated.sum() / self.lengths.sum())


def select_steps(
    episodes: list[Episode], observations: ObservationLayout, actions: ActionLayout, every: int, seed: int
) -> DemoSteps:
    """Encode the episodes, and choose every `every`th transition from a seeded offset in each."""
    parts = []
    for index, episode in enumerate(episodes):
        encoded, steps = observations.encode(episode.observations), np.arange(episode.steps)
        offset = stream(seed, "subsample", index).integers(min(every, episode.steps))
        following = np.minimum(steps + 1, len(encoded) - 1)
        samples = np.empty((episode.steps, 0)) if episode.actions is None else actions.from_env(episode.actions)
        parts.append(
            DemoSteps(
                encoded[steps], samples, encoded[following], following > steps, steps == 0, steps % every == offset
            )
        )
    return concatenate_fields(parts, axis=0)


def settle_endings(episodes: list[Episode], limit: int | None, unknown_ends: str) -> Endings:
    """Decide, for training alone, how the episodes that do not say so ended.

    One that reaches the time limit was cut off by it. Shorter ones count as terminated, unless they all have one
    length, which is the mark of a recording cut to size.
    """
    lengths = np.array([episode.steps for episode in episodes])
    terminated = np.array([episode.ending == "terminated" for episode in episodes])
    unknown = np.array([episode.ending == "unknown" for episode in episodes])
    if unknown_ends != "auto":
        return Endings(lengths, terminated | (unknown & (unknown_ends == "terminated")))
    short = unknown & (lengths < (limit or lengths.max() + 1))
    if short.any():
        cut_to_size = len(lengths) > 1 and len(set(lengths)) == 1
        assumed, other = ("truncated", "terminated") if cut_to_size else ("terminated", "truncated")
        warn(
            f"{short.sum()} of {len(episodes)} episodes stop before any time limit and do not say why. They count as "
            f"{assumed}. If that is wrong, pass --set demos.unknown_ends={other}."
        )
        terminated |= short & (not cut_to_size)
    return Endings(lengths, terminated)


def first_episodes(episodes: list[Episode], count: int | None) -> list[Episode]:
    if count is not None and count > len(episodes):
        warn(f"--max-episodes asks for {count} episodes, and the demos hold {len(episodes)}. All of them are used.")
    return episodes[:count]
