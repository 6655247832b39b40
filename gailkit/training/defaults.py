"""The defaults that depend on the spaces and the machine. None depends on an environment's name."""

import math
import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scipy.spatial.distance import pdist

from gailkit.demos.selection import DemoSteps, Endings
from gailkit.envs.actions import ContinuousActions
from gailkit.envs.source import EnvSource
from gailkit.errors import GailkitError
from gailkit.maths.moments import center_and_scale
from gailkit.policies.policy import Policy
from gailkit.processes.machine import usable_cores
from gailkit.rollout.stepping import calling
from gailkit.settings.schema import Settings
from gailkit.settings.toml import flattened, with_changes

# A worker's own cost for each step of its environments is some tens of microseconds. It is worth having
# when they take several times that.
_SECONDS_WORTH_A_WORKER = 150e-6
_LONGEST_WARMUP = 8
_FEW_STEPS, _MANY_STEPS = 4000, 8000
_CLONING = {"noise": (0.25, 0.05), "steps": (1000, 3000), "weight": (0.5, 3.0), "half_life": (0.25, 1.0)}
"""Each setting with few demonstrated steps, and with many."""
_LEAST_SPACING = 0.03


def with_defaults(
    settings: Settings,
    source: EnvSource,
    policy: Policy,
    env: gym.Env,
    demos: DemoSteps | None,
    endings: Endings | None,
) -> Settings:
    run, envs = settings.run, settings.rollout.envs
    has_images, continuous = bool(policy.observations.images), isinstance(policy.actions, ContinuousActions)
    steps = run.steps or (min(200_000 * policy.actions.size, 1_000_000) if continuous else 100_000)
    rollout_steps = settings.rollout.steps or min(128, max(16, steps // (24 * envs) // 16 * 16))
    protects_start = run.init_from is not None or (run.algo == "rl" and demos is not None)
    is_vector_control = continuous and not has_images
    trusts_demos = is_vector_control and run.algo in ("gail", "bc") and settings.cloning.enabled is not False
    trust = trust_in_cloning(demos) if trusts_demos else 0.0
    cloning = {name: few ** (1 - trust) * many**trust for name, (few, many) in _CLONING.items()}
    warmup = _LONGEST_WARMUP if protects_start else round(trust * _LONGEST_WARMUP / 2)
    seeks_an_end = endings is not None and endings.terminated.mean() > 0.5
    penalty = 1.0 if has_images else 0.3 if continuous else 0.1
    defaults: dict[str, Any] = {
        "run.steps": steps,
        "run.threads": max(1, min(4, usable_cores() // 2)) if has_images else 1,
        "run.entropy_bonus": 0.0 if continuous or run.algo == "airl" else 0.1,
        "rollout.steps": rollout_steps,
        "cloning.enabled": run.algo != "airl",
        "discriminator.gradient_penalty": 0.1 if run.algo == "airl" else penalty,
        "cloning.noise": round(min(cloning["noise"], spacing(demos, policy)), 3) if continuous else 0.05,
        "cloning.steps": round(cloning["steps"]),
        "cloning.weight": round(cloning["weight"], 3),
        "cloning.half_life": round(cloning["half_life"], 3),
        "critic.learning_rate": 4e-3 if is_vector_control and not seeks_an_end else 1e-3,
        "critic.warmup": min(warmup, steps // (10 * envs * rollout_steps)),
        "discriminator.motion": bool(policy.state_size or settings.policy.keep_obs or settings.demos.state_only),
    }
    given = flattened(settings)
    settled = {
        "env.id": source.id,
        "env.kwargs": source.kwargs,
        "run.device": choose_device(run.device, has_images),
        "rollout.workers": _choose_workers(settings, policy, env),
    }
    return with_changes(settings, {name: value for name, value in defaults.items() if given[name] is None} | settled)


def trust_in_cloning(demos: DemoSteps | None) -> float:
    """From 0 with few demonstrated actions to 1 with many.

    From many, cloning finds the expert's own way of doing the task. GAIL's first updates would lose it, and might
    settle on another that the discriminator can hardly tell from it.
    """
    count = demos.chosen.sum() if demos is not None and demos.has_actions else 0
    return float(np.interp(count, [_FEW_STEPS, _MANY_STEPS], [0, 1]))


def spacing(demos: DemoSteps | None, policy: Policy) -> float:
    """The distance, per standardised entry, within which a tenth of all pairs of demonstrated steps lie.

    Cloning's noise stays below it. An expert that holds a balance spends most of its time in one tiny region, where
    more noise would blur away the very corrections that keep it there.
    """
    if demos is None or demos.chosen.sum() < 2 or not policy.observations.continuous.any():
        return math.inf
    points = demos.observations.vector[demos.chosen][:, policy.observations.continuous]
    points = np.random.default_rng(0).permutation(points)[:500] / center_and_scale(points)[1]
    return max(_LEAST_SPACING, float(np.quantile(pdist(points), 0.1) / np.sqrt(points.shape[1])))


def choose_device(wish: str, has_images: bool) -> str:
    if wish == "auto":
        return "cuda" if has_images and torch.cuda.is_available() else "cpu"
    if wish == "cuda" and not torch.cuda.is_available():
        raise GailkitError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. Use --device cpu."
        )
    return wish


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


def suitable_workers(step_seconds: float, envs: int) -> int:
    """As many workers as the cores and the environment's cost repay, with equal shares of the environments."""
    most = max(1, min(usable_cores(), envs, round(envs * step_seconds / _SECONDS_WORTH_A_WORKER)))
    share = -(-envs // most)
    return -(-envs // share)


def seconds_per_step(env: gym.Env) -> float:
    """The least of a few steps' times, which a busy machine inflates least."""
    with calling("reset"):
        env.reset(seed=0)
    env.action_space.seed(0)
    times: list[float] = []
    while len(times) < 10 and sum(times) < 0.05:
        action, start = env.action_space.sample(), time.perf_counter()
        with calling("step"):
            _, _, terminated, truncated, _ = env.step(action)
        times.append(time.perf_counter() - start)
        if terminated or truncated:
            break
    return min(times)
