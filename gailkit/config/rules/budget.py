"""How many steps a run takes, how it is evaluated, and where it runs."""

import math
from typing import Any

import numpy as np

from gailkit.config.decision import Decision
from gailkit.config.facts import Facts
from gailkit.config.schema import Settings

_ENVS, _ROLLOUT_STEPS = 32, 128
_OFF_POLICY_ENVS, _OFF_POLICY_ROLLOUT = 4, 64
_LEAST_UPDATES = 24
_STEPS_OF_A_GAIT = 1000
_EVALUATION_STEPS, _EVALUATION_SHARE = 4000, 0.1
# A worker's own cost for each step of its environments is some tens of microseconds. It is worth having
# when they take several times that.
_SECONDS_WORTH_A_WORKER = 150e-6


def evaluation_horizon(settings: Settings, facts: Facts) -> int | None:
    """The steps after which an episode of an evaluation during training is cut. None if nothing limits them."""
    if settings.run.algo == "amp":  # A clip shows a few strides, and the policy must keep them up.
        return facts.time_limit or max(_STEPS_OF_A_GAIT, facts.demos.longest if facts.demos else 0)
    # A success or a return belongs to a whole episode.
    if facts.demos and settings.run.imitates and settings.selection.by not in ("success", "return"):
        return int(min(facts.time_limit or math.inf, 2 * facts.demos.longest))
    return facts.time_limit


def steps(settings: Settings, facts: Facts) -> Decision | None:
    """More steps for more action dimensions, in rollouts short enough that a short run still has its updates."""
    if settings.run.asks_expert:
        reason = "The expert is asked in one environment, in rounds of whole episodes."
        return Decision("budget", reason, {"run.steps": 20_000, "rollout.envs": 1, "rollout.steps": 500})
    if settings.run.offline:
        return None
    size, reason = facts.action_size, "Discrete actions"
    total = 50_000 if facts.is_off_policy else 100_000
    if facts.continuous:
        total = min(size, 5) * (20_000 if facts.is_off_policy else 200_000)
        reason = f"Continuous actions of size {size}"
    envs = max(_OFF_POLICY_ENVS, settings.rollout.workers) if facts.is_off_policy else _ENVS
    if facts.batch:
        envs, reason = facts.batch, f"{reason}, in a vector environment of {facts.batch}"
    elif settings.rollout.single_env:
        envs, total, reason = 1, 50_000, f"{reason}, in one instance"
    total, envs = settings.given("run.steps", total), settings.given("rollout.envs", envs)
    length = max(2, _OFF_POLICY_ROLLOUT // envs)
    if not facts.is_off_policy:
        # Whatever the number of environments, a rollout is at least as large as that of the usual number.
        usual = int(np.clip(total // (_LEAST_UPDATES * _ENVS) // 16 * 16, 16, _ROLLOUT_STEPS))
        length = max(math.ceil(usual * _ENVS / envs), min(usual, 32))
    if facts.batch:  # Each of a large batch's environments must still see its updates, and two whole episodes.
        episode = min(evaluation_horizon(settings, facts) or 1000, 1000)
        total = max(total, envs * max(_LEAST_UPDATES * settings.given("rollout.steps", length), 2 * episode))
    chosen: dict[str, Any] = {"run.steps": total, "rollout.envs": envs, "rollout.steps": length}
    # A larger rollout gives a better gradient, but the critic and the Fisher matrix need no more of it than usual.
    scale = envs * settings.given("rollout.steps", length) / (_ENVS * _ROLLOUT_STEPS)
    if facts.batch and scale > 1:
        chosen["critic.fraction"] = float(f"{1 / scale:.4g}")
        chosen["trpo.fisher_fraction"] = float(f"{settings.trpo.fisher_fraction / scale:.4g}")
        chosen["ppo.batch_size"] = round(settings.ppo.batch_size * scale)
    # Any other run has a goal beyond the demos, or in one instance, no steps to spare for making sure.
    run = settings.run
    only_imitates = run.algo == "gail" and not run.task_weight and settings.selection.by in ("auto", "distance")
    if only_imitates and not (settings.is_given("run.steps") or settings.rollout.single_env):
        chosen["selection.stop_when_matched"] = True
    return Decision("budget", f"{reason}.", chosen)


def evaluations(settings: Settings, facts: Facts) -> Decision | None:
    """Each episode shows one end, so more are played where they are short. All should cost a tenth of the run."""
    run, own = settings.run, settings.selection
    if run.offline:
        source = "The file's mask 'valid'" if facts.has_validation_mask else "Every fifth episode"
        chosen: dict[str, Any] = {"demos.validation": "valid" if facts.has_validation_mask else 0.2}
        return Decision("evaluations", f"{source} is held out, since nothing can be played.", chosen)
    horizon = evaluation_horizon(settings, facts) or 10_000
    length = facts.demos.mean_length if facts.demos and run.algo != "amp" else horizon
    episodes, checks = 4 if run.asks_expert else own.episodes, own.checks
    if facts.demos and not (facts.images or run.asks_expert):
        episodes = settings.given("selection.episodes", int(np.clip(_EVALUATION_STEPS / length, 8, 48)))
    if facts.batch:  # An evaluation resets the batch, so there must be time for whole episodes between two.
        checks = int(np.clip(run.steps // facts.batch // (2 * horizon), 1, checks))
        if run.algo == "amp":  # The whole batch steps through each, so its episodes are free and its steps are dear.
            episodes = min(facts.batch, 64)
            checks = min(checks, max(2, round(_EVALUATION_SHARE * run.steps / (facts.batch * horizon))))
    elif settings.rollout.single_env and not run.asks_expert:
        affordable = int(_EVALUATION_SHARE * (run.steps if run.takes_steps else 0) / horizon)
        checks = settings.given("selection.checks", int(np.clip(affordable // 3, 1, checks)))
        episodes = int(np.clip(affordable // (checks + 1), 1, episodes))
    elif run.is_guided:  # It gains steadily, so telling its checkpoints apart matters more than having many.
        checks = settings.given("selection.checks", 4)
        episodes = int(np.clip(_EVALUATION_SHARE * run.steps / ((checks + 1) * horizon), episodes, 96))
    elif facts.demos and facts.learner == "on-policy":
        checks = int(np.clip(round(_EVALUATION_SHARE * run.steps / (episodes * length)), 4, checks))
    # Where the last policy is the best, it is meant itself, and not an average that trails it.
    averaged = 1 if own.by == "last" or run.asks_expert else 16 if facts.is_off_policy else own.averaged_updates
    chosen = {"selection.checks": checks, "selection.episodes": episodes, "selection.averaged_updates": averaged}
    return Decision(
        "evaluations", f"An episode takes {'about' if facts.demos else 'up to'} {length:,.0f} steps.", chosen
    )


def hardware(settings: Settings, facts: Facts) -> Decision:
    """Small networks are faster on a CPU, and on one thread."""
    machine, envs = facts.machine, settings.rollout.envs
    gains_from_gpu = machine.has_cuda and (facts.images or machine.env_is_on_gpu)
    device = settings.given("run.device", "cuda" if gains_from_gpu else "cpu")
    reason = f"{machine.cores} core{'s' * (machine.cores != 1)}"
    most = min(machine.cores, envs)
    if machine.step_seconds is not None:
        most = int(np.clip(round(envs * machine.step_seconds / _SECONDS_WORTH_A_WORKER), 1, most))
        reason += f", and a step takes {machine.step_seconds * 1e3:.2g} ms"
    workers = math.ceil(envs / math.ceil(envs / most))  # Each gets an equal share.
    is_one_instance = facts.batch or settings.rollout.single_env or settings.run.asks_expert or settings.run.offline
    if is_one_instance or (settings.policy.frozen_encoder and device != "cpu"):
        workers = 0  # On a GPU, the frames of all the environments go through the encoder together.
    threads = int(np.clip(machine.cores // 2, 1, 4)) if facts.images else 1
    return Decision(
        "hardware", f"{reason}.", {"run.device": device, "run.threads": threads, "rollout.workers": workers}
    )
