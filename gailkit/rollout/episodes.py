"""Playing whole episodes, to judge a policy."""

from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from gailkit.envs.actions import ActionLayout
from gailkit.envs.observations import ObservationLayout, Observations
from gailkit.maths.seeds import stream
from gailkit.policies.actor import Actor
from gailkit.rollout import stepping


@dataclass
class Played:
    """One episode. `observations` and `samples` have a row for each step, where they were asked for."""

    env_return: float = 0.0
    length: int = 0
    terminated: bool = False
    observations: list[Observations[np.ndarray]] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class Player:
    observations: ObservationLayout
    actions: ActionLayout
    max_steps: int
    stochastic: bool = False
    keep_every: int | None = None
    """Keep every Kth observation and sample."""

    def play(
        self, actor: Actor, envs: list[gym.Env], seeds: list[int], on_step: Callable[[], None] = lambda: None
    ) -> list[Played]:
        """An episode for each seed, as many at a time as there are environments."""
        groups = (seeds[start : start + len(envs)] for start in range(0, len(seeds), len(envs)))
        return [episode for group in groups for episode in self._play_group(actor, envs, group, on_step)]

    def _play_group(
        self, actor: Actor, envs: list[gym.Env], seeds: list[int], on_step: Callable[[], None]
    ) -> list[Played]:
        episodes = [Played() for _ in seeds]
        generators = [stream(seed, "episode noise") for seed in seeds]
        live = np.arange(len(seeds))
        observations = stepping.reset(envs[: len(seeds)], seeds, self.observations)
        state = np.zeros((len(seeds), actor.state_size), np.float32)
        for step in range(self.max_steps):
            outputs, state = actor(observations, state)
            noise = np.concatenate([self.actions.noise(generators[i], 1) for i in live]) if self.stochastic else None
            samples = self.actions.choose(outputs, noise)
            following, rewards, terminated, truncated = stepping.step(
                [envs[index] for index in live], self.actions.to_env(samples), self.observations
            )
            for row, index in enumerate(live):
                episode = episodes[index]
                episode.env_return += float(np.sum(rewards[row]))
                episode.length, episode.terminated = step + 1, bool(terminated[row])
                if self.keep_every and (step == 0 or (step + seeds[index]) % self.keep_every == 0):
                    episode.observations.append(observations[row])
                    episode.samples.append(samples[row])
            going = ~np.logical_or(terminated, truncated)
            live, observations, state = live[going], following[going], state[going]
            on_step()
            if not len(live):
                break
        return episodes
