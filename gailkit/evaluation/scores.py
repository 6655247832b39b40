"""Scoring a run's policy on the environment's own reward."""

import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gailkit.envs.source import EnvLike, EnvSource, time_limit
from gailkit.envs.spaces import describe
from gailkit.errors import GailkitError, warn
from gailkit.maths.seeds import derived_seed
from gailkit.policies.policy import Policy
from gailkit.rollout.episodes import Player
from gailkit.runs.checkpoints import read_policy
from gailkit.runs.folder import CheckpointName, RunFolder, RunRecord

_PARALLEL_ENVS = 10
_STEPS_WITHOUT_LIMIT = 10_000
_RANDOM_EPISODES = range(5, 100)
_RANDOM_STEPS = 5_000


@dataclass(frozen=True)
class Evaluation:
    """Every return is the environment's own. What cannot be known is None."""

    episodes: int
    return_mean: float | None
    return_std: float | None
    length_mean: float
    expert_return: float | None
    """The mean return of the episodes trained on."""
    random_return: float | None
    normalized_score: float | None
    """(return - random) / (expert - random)."""
    returns: list[float | None]
    lengths: list[int]


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int = 20,
    seed: int = 0,
    stochastic: bool = False,
    checkpoint: CheckpointName = "best",
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Play fresh episodes with the run's policy: greedy ones, unless `stochastic`."""
    if episodes < 1 or seed < 0:
        raise GailkitError(f"Cannot evaluate {episodes} episodes with seed {seed}. Give episodes >= 1 and seed >= 0.")
    folder = RunFolder(run)
    record, policy = folder.read_record(), read_policy(folder.existing_checkpoint(checkpoint))
    source = run_environment(record, env, env_kwargs)
    with ExitStack() as stack:
        envs = [stack.enter_context(source.make()) for _ in range(min(episodes, _PARALLEL_ENVS))]
        check_policy_fits(policy, envs[0], source.name)
        max_steps = time_limit(envs[0]) or _STEPS_WITHOUT_LIMIT
        seeds = [derived_seed(seed, "evaluation", index) for index in range(episodes)]
        played = Player(policy.observations, policy.actions, max_steps, stochastic).play(policy.actor(), envs, seeds)
        random_return = _finite(random_policy_return(envs[0], max_steps))
    returns, lengths = [episode.env_return for episode in played], [episode.length for episode in played]
    if time_limit(envs[0]) is None and max_steps in lengths:
        warn(f"{source.name} has no time limit, so episodes were cut at {max_steps:,} steps. Give it a TimeLimit.")
    mean = _finite(np.mean(returns))
    return Evaluation(
        episodes=episodes,
        return_mean=mean,
        return_std=None if mean is None else _finite(np.std(returns)),
        length_mean=float(np.mean(lengths)),
        expert_return=record.expert_return,
        random_return=random_return,
        normalized_score=normalized_score(mean, record.expert_return, random_return),
        returns=[_finite(value) for value in returns],
        lengths=lengths,
    )


def normalized_score(value: float | None, expert: float | None, random: float | None) -> float | None:
    if value is None or expert is None or random is None or math.isclose(expert, random):
        return None
    return (value - random) / (expert - random)


def random_policy_return(env: gym.Env, max_steps: int) -> float:
    """The mean return of random actions. Its seeds are fixed, so all scores on an environment share a scale."""
    env.action_space.seed(0)
    total, steps, episodes = 0.0, 0, 0
    while episodes < _RANDOM_EPISODES.start or (steps < _RANDOM_STEPS and episodes < _RANDOM_EPISODES.stop):
        env.reset(seed=derived_seed(0, "random policy", episodes))
        for _ in range(max_steps):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total, steps = total + float(np.sum(np.asarray(reward))), steps + 1
            if terminated or truncated:
                break
        episodes += 1
    return total / episodes


def run_environment(record: RunRecord, env: EnvLike | None, kwargs: Mapping[str, Any] | None) -> EnvSource:
    if env is None and record.env_id is None:
        raise GailkitError("The run was trained with an environment factory. Pass that as env=, or an id as --env.")
    return EnvSource.choose(env, kwargs, record.env_id, record.env_kwargs)


def check_policy_fits(policy: Policy, env: gym.Env, name: str) -> None:
    pairs = {
        "observations": (policy.observations.space, env.observation_space),
        "actions": (policy.actions.space, env.action_space),
    }
    for kind, (trained, given) in pairs.items():
        if describe(trained) != describe(given):
            raise GailkitError(
                f"The policy has {kind} {describe(trained)}, and {name} has {describe(given)}. "
                "Use the environment that it was trained in."
            )


def _finite(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None
