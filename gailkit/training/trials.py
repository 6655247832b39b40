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
    fits = [requested.cloning.fit] if requested.is_given("cloning.fit") else fits
    full = {fit: resolve(with_changes(requested, common | {"cloning.fit": fit}), facts)[0] for fit in fits}
    brief = {
        fit: with_changes(each, hastened(requested, each.cloning.steps, each.cloning.learning_rate, _PLAIN_STEPS))
        for fit, each in full.items()
    }
    has_idle_core = resolve(requested, facts)[0].rollout.workers > 1
    fitted = partial(_try, demos=demos, held_out=hold_out(demos.steps))
    judged = partial(_played, demos=demos, facts=facts)
    compared_in = env if len(fits) > 1 else None

    trials: dict[str, Trial] = {}
    policies = {fit: new_policy(brief[fit]) for fit in fits}
    results: dict[str, Callable[[], tuple[Trial, Actor]]] = {
        fit: partial(fitted, brief[fit], policies[fit]) for fit in fits
    }
    with ExitStack() as stack:
        # The fit for memory takes as long as the other two together, and a worker's core is still idle.
        is_long = "whitened" in fits[1:] and brief["whitened"].cloning.steps >= _PLAIN_STEPS
        if is_long and policies["whitened"].is_built_in and has_idle_core:
            results["whitened"] = stack.enter_context(calling_aside(results["whitened"], "The whitened fit's trial"))
        for fit in fits:
            trials[fit] = judged(*results[fit](), policies[fit], compared_in)
            if not trials[fit].error:
                break
    chosen, first = resolve(requested, replace(facts, trials=trials))[0], fits[0]
    if chosen.policy.head == "flow" and brief[first].cloning.steps < full[first].cloning.steps:
        policy = new_policy(full[first])  # The brief fit may have missed much only for want of steps.
        trials[first] = judged(*fitted(full[first], policy), policy, compared_in)
        chosen = resolve(requested, replace(facts, trials=trials))[0]
    if env is not None and chosen.policy.head == "flow" and not facts.images:
        tried = with_changes(chosen, {"run.seed": 0, "cloning.steps": min(chosen.cloning.steps, _FLOW_STEPS)})
        policy = new_policy(tried)
        trials["flow"] = judged(*fitted(tried, policy), policy, env)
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


def _played(trial: Trial, actor: Actor, like: Policy, env: gym.Env | None, demos: ExpertData, facts: Facts) -> Trial:
    """The trial, with how far the actor's own episodes are from the demos, as the choice of `best` measures it."""
    if env is None:
        return trial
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
