"""From what the user gave to a checked task: the environment, the demos, and settings with nothing left open."""

import hashlib
import math
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from gailkit.demos.episode import Demos, Episode
from gailkit.demos.selection import DemoSteps, Endings, first_episodes, select_steps, settle_endings
from gailkit.demos.validation import conform
from gailkit.envs.actions import ContinuousActions
from gailkit.envs.source import EnvLike, EnvSource, time_limit
from gailkit.errors import GailkitError, warn
from gailkit.maths.seeds import derived_seed
from gailkit.optimizers import OPTIMIZERS
from gailkit.policies.policy import Policy
from gailkit.rollout.collector import seconds_per_step, suitable_workers, usable_cores
from gailkit.runs.folder import RunRecord
from gailkit.settings.schema import Settings
from gailkit.settings.toml import with_changes
from gailkit.version import __version__


@dataclass(frozen=True)
class Task:
    settings: Settings
    source: EnvSource
    time_limit: int | None
    policy: Policy
    """Untrained, with its inputs and outputs scaled to the demos."""
    demos: DemoSteps
    endings: Endings
    record: RunRecord


def prepare_task(settings: Settings, demos: Demos, demos_name: str, env: EnvLike | None) -> Task:
    """Everything that can be refused is refused here, before any work."""
    OPTIMIZERS[settings.run.optimizer]
    if settings.run.algo == "bc" and not settings.cloning.enabled:
        raise GailkitError("--algo bc with --no-bc would learn nothing. Leave out one of them.")
    source = _environment(settings, demos, demos_name, env)
    with source.make() as probe:
        limit, spaces_ = time_limit(probe), (probe.observation_space, probe.action_space)
        episodes = first_episodes(conform(demos, *spaces_, demos_name).episodes, settings.demos.max_episodes)
        _check_same_task(demos, demos_name, source, settings)
        policy = _new_policy(*spaces_, settings)
        workers = _choose_workers(settings, policy, probe)
    steps = select_steps(episodes, policy.observations, policy.actions, settings.demos.subsample, settings.run.seed)
    if not policy.state_size:
        steps = steps[steps.chosen]
    policy.encoder.fit(steps.observations)
    policy.motion.fit(steps.changes, policy.observations.continuous)
    policy.head.fit(steps.samples[steps.chosen])
    endings = settle_endings(episodes, limit, settings.demos.unknown_ends)
    settings = _resolved(settings, source, policy, workers)
    return Task(settings, source, limit, policy, steps, endings, _record(source, episodes, steps))


def _environment(settings: Settings, demos: Demos, demos_name: str, env: EnvLike | None) -> EnvSource:
    if env is None and not (settings.env.id or demos.env_id):
        raise GailkitError(f"{demos_name} does not name its environment. Pass --env ID.")
    recorded_in = (demos.env_id or "").rpartition(":")[2]
    stored_id = settings.env.id or demos.env_id
    recorded_kwargs = demos.env_kwargs if settings.env.id in (None, recorded_in) else {}
    return EnvSource.choose(env, settings.env.kwargs, stored_id, recorded_kwargs)


def _check_same_task(demos: Demos, demos_name: str, source: EnvSource, settings: Settings) -> None:
    """Equal spaces do not make equal tasks. A user's own environment may well be a variant of the demos', though."""
    recorded_in = (demos.env_id or "").rpartition(":")[2]
    if not source.id or recorded_in in ("", source.id) or settings.demos.other_env:
        return
    problem = f"{demos_name} was recorded in {recorded_in}, not in {source.id}."
    specs = [gym.registry.get(name) for name in (recorded_in, source.id)]
    if len({spec.name for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.")}) == 2:
        raise GailkitError(f"{problem} Leave out --env, or pass --set demos.other_env=true if you mean it.")
    warn(f"{problem} Their spaces fit, so training goes on.")


def _new_policy(observation_space: spaces.Space, action_space: spaces.Space, settings: Settings) -> Policy:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derived_seed(settings.run.seed, "policy"))
        return Policy(observation_space, action_space, settings.policy)


def _choose_workers(settings: Settings, policy: Policy, env: gym.Env) -> int:
    workers, envs = settings.rollout.workers, settings.rollout.envs
    if workers is None:
        # Only the NumPy actor rounds alike for any number of workers, so only there may a timing decide.
        return suitable_workers(seconds_per_step(env) if policy.is_built_in else 1.0, envs)
    if workers > envs:
        raise GailkitError(
            f"{workers} workers cannot share {envs} environments. Lower --workers, or raise rollout.envs with --set."
        )
    return workers


def _resolved(settings: Settings, source: EnvSource, policy: Policy, workers: int) -> Settings:
    """Fill in the defaults that depend on the spaces and the machine."""
    has_images, run = bool(policy.observations.images), settings.run
    continuous = isinstance(policy.actions, ContinuousActions)
    steps = run.steps or (min(200_000 * policy.actions.size, 1_000_000) if continuous else 100_000)
    changes: dict[str, Any] = {
        "env.id": source.id,
        "env.kwargs": source.kwargs,
        "run.steps": steps,
        "rollout.steps": settings.rollout.steps or min(128, max(16, steps // (24 * settings.rollout.envs) // 16 * 16)),
        "run.device": choose_device(run.device, has_images),
        "run.threads": run.threads or (max(1, min(4, usable_cores() // 2)) if has_images else 1),
        "rollout.workers": workers,
    }
    if settings.cloning.noise is None:
        changes["cloning.noise"] = 0.25 if continuous else 0.05
    if run.entropy_bonus is None:
        changes["run.entropy_bonus"] = 0.0 if continuous else 0.1
    if settings.discriminator.motion is None:
        changes["discriminator.motion"] = bool(policy.state_size or settings.policy.keep_obs)
    return with_changes(settings, changes)


def choose_device(wish: str, has_images: bool) -> str:
    if wish == "auto":
        return "cuda" if has_images and torch.cuda.is_available() else "cpu"
    if wish == "cuda" and not torch.cuda.is_available():
        raise GailkitError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. Use --device cpu."
        )
    return wish


def _record(source: EnvSource, episodes: list[Episode], steps: DemoSteps) -> RunRecord:
    returns = [math.nan if each.rewards is None else each.rewards.sum(dtype=np.float64) for each in episodes]
    digest = hashlib.sha256()
    for array in (steps.observations.vector, steps.observations.pixels, steps.samples, steps.first, steps.chosen):
        digest.update(array.tobytes())
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy")}
    return RunRecord(
        env_id=source.id,
        env_kwargs=source.kwargs,
        expert_return=float(np.mean(returns)) if np.isfinite(returns).all() else None,
        demos_hash=digest.hexdigest(),
        versions={"gailkit": __version__, "python": python_version(), **libraries},
    )
