"""Measuring how well each way to clone does: fit it to most of the demos, and judge it on the rest."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np

from gailkit.common.processes.local import calling_aside
from gailkit.config.facts import Facts, Trial
from gailkit.config.resolve import resolve
from gailkit.config.rules.cloning import FITS, clones, hastened
from gailkit.config.rules.head import may_take_flow
from gailkit.config.schema import Settings
from gailkit.config.toml import with_changes
from gailkit.data.expert_data import ExpertData
from gailkit.data.tracking import Moves
from gailkit.data.trajectories import Trajectories
from gailkit.envs.actions import ContinuousActions
from gailkit.evaluation.action_error import action_errors
from gailkit.evaluation.distance import DemoDistance
from gailkit.learners.cloning import Cloning
from gailkit.maths.seeds import derived_seed, stream
from gailkit.models.actor import Actor
from gailkit.models.policy import Policy
from gailkit.models.torch_state import torch_seeded
from gailkit.rollout.episodes import EpisodeRunner

_HELD_OUT_EVERY = 5
_PLAYED_EPISODES = 4
_PLAIN_STEPS, _FLOW_STEPS = 500, 1000


def run_trials(
    requested: Settings,
    facts: Facts,
    demos: ExpertData | None,
    new_policy: Callable[[Settings], Policy],
    on_start: Callable[[str], None],
    env: gym.Env | None = None,
) -> dict[str, Trial]:
    """The fits in order, up to the first without error. The run's seed has no part in them.

    Where there is an `env` to spare, each clone also plays a few episodes in it. Its reward is not read.
    If the fits call for a flow head, a brief clone with one plays too.
    """
    if demos is None or not _are_needed(requested, facts):
        return {}
    on_start("Trying ways to clone the demos, on held-out episodes.")
    fits = [fit for fit in FITS if facts.recurrent or fit != "whitened"]
    if facts.images:  # The encoder has seen the held-out episodes, so only the head is at stake.
        fits = fits[:1]
    demos = demos.measured
    # Offline, the fit is tried as it would be for a run in an environment: briefly, and with one mode.
    common = {"run.seed": 0, "run.offline": False, "policy.modes": requested.given("policy.modes", 1)}
    has_idle_core = resolve(requested, facts)[0].rollout.workers > 1
    held_out, trials = hold_out(demos.steps), {}
    fits = [requested.cloning.fit] if requested.is_given("cloning.fit") else fits

    def fitting(fit: str, is_brief: bool = True) -> tuple[Policy, Callable[[], tuple[Trial, Actor]]]:
        tried, _ = resolve(with_changes(requested, common | {"cloning.fit": fit}), facts)
        if is_brief and not tried.policy.trunk:  # The user's own network may not bear longer steps.
            tried = with_changes(tried, hastened(tried.cloning.steps, tried.cloning.learning_rate, _PLAIN_STEPS))
        policy = new_policy(tried)
        result: Callable[[], tuple[Trial, Actor]] = partial(_try, tried, policy, demos, held_out)
        # The fit for memory takes as long as the other two together, and a worker's core is still idle.
        is_worth_a_process = fit == "whitened" and len(fits) > 1 and tried.cloning.steps >= _PLAIN_STEPS
        if is_worth_a_process and policy.is_built_in and has_idle_core:
            result = stack.enter_context(calling_aside(result, f"The trial of the {fit} fit"))
        return policy, result

    def judged(policy: Policy, result: Callable[[], tuple[Trial, Actor]]) -> Trial:
        trial, actor = result()
        if env is None or len(fits) == 1:
            return trial
        return _played(trial, actor, policy, env, demos, facts)

    with ExitStack() as stack:
        for fit, begun in {fit: fitting(fit) for fit in fits}.items():
            trials[fit] = judged(*begun)
            if not trials[fit].error:
                break
    if resolve(requested, replace(facts, trials=trials))[0].policy.head == "flow":
        trials[fits[0]] = judged(*fitting(fits[0], is_brief=False))  # It may have missed much only for want of steps.
    chosen = resolve(requested, replace(facts, trials=trials))[0]
    if env is not None and chosen.policy.head == "flow" and not facts.images:
        tried = with_changes(chosen, {"run.seed": 0, "cloning.steps": min(chosen.cloning.steps, _FLOW_STEPS)})
        trial, actor = _try(tried, policy := new_policy(tried), demos, held_out)
        trials["flow"] = _played(trial, actor, policy, env, demos, facts)
    return trials


def _are_needed(requested: Settings, facts: Facts) -> bool:
    """A resumed run has the result."""
    run = requested.run
    undecided = ["cloning.fit"]
    if run.algo == "gail":
        undecided.append("cloning.anchor")
    if all(map(requested.is_given, undecided)) or run.init_from or run.asks_expert:
        return False
    if requested.policy.head == "flow":
        return False
    if facts.images:  # A trial is cheap only on a frozen encoder's features.
        return run.algo == "bc" and may_take_flow(requested, facts) and requested.given("policy.frozen_encoder", True)
    return clones(requested, facts) and requested.cloning.steps > 0


def hold_out(steps: Trajectories) -> np.ndarray:
    """[N, 1] every fifth episode, and at least one. A single episode gives every fifth of 20 equal stretches."""
    groups = np.unique(steps.extras["episode"], return_inverse=True)[1].reshape(-1, 1)
    if not groups.any():
        return (np.arange(len(steps)) * 20 // len(steps) % _HELD_OUT_EVERY == 2)[:, None]
    return groups % _HELD_OUT_EVERY == min(_HELD_OUT_EVERY - 1, groups.max())


def _try(settings: Settings, policy: Policy, demos: ExpertData, held_out: np.ndarray) -> tuple[Trial, Actor]:
    seen, unseen = (_part(demos.steps, rows, policy) for rows in (~held_out, held_out))
    if not (seen.valid.any() and unseen.valid.any()):
        return Trial(1.0, np.inf), policy.actor()
    with torch_seeded(0):
        Cloning(policy, seen, settings.cloning, stream(0, "trial")).pretrain()
    fitted, fresh = action_errors(policy, seen), action_errors(policy, unseen)
    error = max(fitted.relative, fresh.relative)
    if not isinstance(policy.actions, ContinuousActions):
        return Trial(error, float(fresh.policy.sum() * demos.endings.lengths.mean())), policy.actor()
    share = Moves(demos.steps.flat()).relative
    return Trial(error, fresh.relative, None, share(fitted.policy), share(fresh.policy)), policy.actor()


def _played(trial: Trial, actor: Actor, like: Policy, env: gym.Env, demos: ExpertData, facts: Facts) -> Trial:
    """The trial, with how far the actor's own episodes are from the demos, as the choice of `best` measures it."""
    layouts = like.observations, like.actions
    horizon = int(min(facts.time_limit or np.inf, 2 * demos.endings.lengths.max()))
    seeds = [derived_seed(0, "trial episode", index) for index in range(_PLAYED_EPISODES)]
    played = EpisodeRunner(*layouts, horizon, keep_every=1).play(actor, [env], seeds)
    gap = abs(np.mean([episode.terminated for episode in played]) - demos.endings.terminated.mean())
    return trial._replace(distance=DemoDistance(demos, *layouts, horizon)(played), ending_gap=float(gap))


def _part(steps: Trajectories, rows: np.ndarray, policy: Policy) -> Trajectories:
    """A recurrent policy still needs the other steps of an episode that both parts share, for its memory."""
    episodes = steps.extras["episode"]
    kept = np.isin(episodes, episodes[rows]) if policy.state_size else rows
    return replace(steps, valid=steps.valid & rows)[kept[:, 0]]
