"""From a request to a checked task: the policy, the demonstrated steps, and settings with nothing left open."""

import math
from dataclasses import dataclass, replace
from importlib.metadata import version
from platform import python_version
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from gailkit.demos.episode import Episode
from gailkit.demos.selection import DemoSteps, Endings, first_episodes, select_steps, settle_endings
from gailkit.demos.validation import conform
from gailkit.envs.observations import is_frame_stack
from gailkit.envs.source import EnvSource, time_limit
from gailkit.envs.spaces import leaf_spaces
from gailkit.errors import GailkitError, warn
from gailkit.maths.seeds import derived_seed
from gailkit.optimizers import OPTIMIZERS
from gailkit.policies.policy import Policy
from gailkit.rollout.episodes import random_episodes
from gailkit.runs.checkpoints import check_policy_fits
from gailkit.runs.folder import RunRecord
from gailkit.settings.schema import Settings
from gailkit.settings.toml import with_changes
from gailkit.training.defaults import with_defaults
from gailkit.training.memory import check_memory
from gailkit.training.request import Request
from gailkit.version import __version__

_SUMMARY_STEPS = 1000


@dataclass(frozen=True)
class Task:
    settings: Settings
    source: EnvSource
    time_limit: int | None
    policy: Policy
    """Another run's, or else untrained, with its inputs and outputs scaled to the demos."""
    demos: DemoSteps | None
    """None, like `endings`, only under `--algo rl`."""
    endings: Endings | None
    record: RunRecord
    demo_summary: dict[str, Any] | None
    """What a report shows of the demos, so that it does not need their files."""


def prepare_task(request: Request, workers_are_local: bool = True) -> Task:
    """Everything that can be refused is refused here, before any work."""
    settings, source = _settle_actions(request), request.source
    OPTIMIZERS[settings.run.optimizer]
    with source.make() as env:
        settings = _settle_frames(request, settings, env)
        limit, episodes = time_limit(env), _episodes(request, settings, env)
        check_memory(settings, env, workers_are_local)  # Now for the networks, and below for the settled rollouts.
        policy = _new_policy(request, settings, env)
        steps = _select(episodes, policy, settings) if episodes else None
        if request.start is None:
            _scale(policy, steps or _select(random_episodes(env, settings.run.seed), policy, Settings()))
        endings = settle_endings(episodes, limit, settings.demos.unknown_ends) if episodes else None
        settings = with_defaults(settings, source, policy, env, steps, endings)
        check_memory(settings, env, workers_are_local)
    summary = _summary(episodes, steps, policy) if steps else None
    return Task(settings, source, limit, policy, steps, endings, _record(request, episodes), summary)


def _settle_actions(request: Request) -> Settings:
    settings, algo = request.settings, request.settings.run.algo
    if algo == "bc" and settings.cloning.enabled is False:
        raise GailkitError("--algo bc with --no-bc would learn nothing. Leave out one of them.")
    lacks_actions = request.demos is not None and not request.demos.has_actions
    if (lacks_actions or settings.demos.state_only) and algo in ("bc", "airl"):
        cause = f"{request.demos_name} has none" if lacks_actions else "--state-only hides them"
        raise GailkitError(f"--algo {algo} needs the demonstrated actions, and {cause}. Use --algo gail.")
    if lacks_actions and not settings.demos.state_only:
        warn(f"{request.demos_name} has no actions, so training matches states alone, as with --state-only.")
        return with_changes(settings, {"demos.state_only": True})
    return settings


def _settle_frames(request: Request, settings: Settings, env: gym.Env) -> Settings:
    """A new policy sees stacked frames as an image. Saved weights go on seeing them as they were trained to."""
    is_open = settings.policy.frames_as_channels is None and request.start is None and not request.resumes
    if is_open and any(is_frame_stack(leaf) for _, leaf in leaf_spaces(env.observation_space)):
        return with_changes(settings, {"policy.frames_as_channels": True})
    return settings


def _episodes(request: Request, settings: Settings, env: gym.Env) -> list[Episode]:
    if (demos := request.demos) is None:
        return []
    if settings.demos.state_only:
        demos = replace(demos, episodes=[replace(each, actions=None) for each in demos.episodes], action_space=None)
    episodes = conform(demos, env.observation_space, env.action_space, request.demos_name).episodes
    _check_same_task(request, (demos.env_id or "").rpartition(":")[2])
    return first_episodes(episodes, settings.demos.max_episodes)


def _check_same_task(request: Request, recorded_in: str) -> None:
    """Equal spaces do not make equal tasks. A user's own environment may well be a variant of the demos', though."""
    env_id = request.source.id
    if not env_id or recorded_in in ("", env_id) or request.settings.demos.other_env:
        return
    problem = f"{request.demos_name} was recorded in {recorded_in}, not in {env_id}."
    specs = [gym.registry.get(name) for name in (recorded_in, env_id)]
    if len({spec.name for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.")}) == 2:
        raise GailkitError(f"{problem} Leave out --env, or pass --set demos.other_env=true if you mean it.")
    warn(f"{problem} Their spaces fit, so training goes on.")


def _new_policy(request: Request, settings: Settings, env: gym.Env) -> Policy:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derived_seed(settings.run.seed, "policy"))
        policy = Policy(env.observation_space, env.action_space, settings.policy)
    if request.start is not None:
        check_policy_fits(request.start, env, request.source.name)
        noise = {} if settings.policy.log_std is None else {"head.constants": policy.head.constants.clone()}
        policy.load_state_dict(request.start.state_dict() | noise)
    return policy


def _select(episodes: list[Episode], policy: Policy, settings: Settings) -> DemoSteps:
    steps = select_steps(episodes, policy.observations, policy.actions, settings.demos.subsample, settings.run.seed)
    return steps if policy.state_size else steps[steps.chosen]


def _scale(policy: Policy, steps: DemoSteps) -> None:
    policy.encoder.fit(steps.observations)
    policy.motion.fit(steps.changes, policy.observations.continuous)
    policy.head.fit(steps.samples[steps.chosen] if steps.has_actions else None)
    if not policy.is_finite:
        raise GailkitError("The demos hold values too large to standardise. Look at them with `gailkit inspect-demos`.")


def _summary(episodes: list[Episode], steps: DemoSteps, policy: Policy) -> dict[str, Any]:
    rows = np.flatnonzero(steps.chosen)
    rows = np.random.default_rng(0).permutation(rows)[:_SUMMARY_STEPS]
    return {
        "observations": steps.observations.vector[rows],
        "actions": policy.actions.features(steps.samples[rows]) if steps.has_actions else None,
        "returns": [each.total_reward for each in episodes],
        "lengths": [each.steps for each in episodes],
    }


def _record(request: Request, episodes: list[Episode]) -> RunRecord:
    """A run without demos is judged against the expert of the run that it starts from."""
    source, origin = request.source, request.start_record
    expert_return = origin.expert_return if origin and origin.env_id == source.id else None
    if episodes:
        mean = float(np.array([each.total_reward for each in episodes], float).mean())  # None becomes NaN.
        expert_return = mean if math.isfinite(mean) else None
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy")}
    return RunRecord(
        env_id=source.id,
        env_kwargs=source.kwargs,
        env_module=source.module,
        expert_return=expert_return,
        demos_hash=request.demos_hash,
        versions={"gailkit": __version__, "python": python_version(), **libraries},
    )
