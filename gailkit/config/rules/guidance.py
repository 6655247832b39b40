"""How a flow head is improved. These are parts of the decisions on the head and on the off-policy updates."""

from typing import Any

import numpy as np

from gailkit.config.decision import Decision
from gailkit.config.facts import Facts
from gailkit.config.rules.budget import evaluation_horizon
from gailkit.config.schema import Settings

_ENOUGH_UPDATES = 16_000
_JUDGED_STEPS = 400_000
_WIDEST_SHIFT = 0.15


def of_the_head(settings: Settings, facts: Facts) -> dict[str, Any]:
    """What a flow head brings with it in a run that learns from a reward.

    The discriminator judges states alone. A person's actions are easy to tell from a clone's, and say little of
    progress. Its logit is the reward, since that still slopes towards the demos where the policy is far from them.

    A chunk's variants bridge the gaps between the demos, but the widest also find the critic's errors. The more
    episodes there are, the smaller the gaps, and so the variants.
    """
    if not settings.run.has_optimizer or settings.given("run.optimizer", "guided") != "guided":
        return {}
    chosen: dict[str, Any] = {"run.optimizer": "guided", "policy.candidates": 4}
    if facts.demos and facts.demos.steps:
        episodes = facts.demos.steps / facts.demos.mean_length
        chosen["policy.candidate_shift"] = round(min(_WIDEST_SHIFT, episodes**-0.5), 3)
    if settings.run.algo == "gail":
        chosen |= {"discriminator.actions": False, "discriminator.motion": False, "discriminator.reward": "logit"}
    return chosen


def updates(settings: Settings, facts: Facts) -> Decision:
    """The critic looks half a demonstration ahead, and a short run fits it more often."""
    run, demos = settings.run, facts.demos
    rollout = settings.rollout.envs * settings.rollout.steps
    reach = float(np.clip((demos.mean_length if demos else 200) / 2, 20, 200))
    per_step = float(np.clip(_ENOUGH_UPDATES / run.steps, 1 / 128, 1 / 16))
    chosen: dict[str, Any] = {
        "off_policy.updates_per_step": float(f"{per_step:.3g}"),
        "off_policy.batch_size": 256,
        "off_policy.replay_size": _JUDGED_STEPS,
        "critic.gamma": round(1 - 1 / reach, 4),
        "critic.gae_lambda": round(1 - 7 / reach, 3),
        "critic.learning_rate": 1e-3,
        "critic.warmup": min(round(8 * reach * settings.rollout.envs / rollout), run.steps // rollout // 10),
    }
    reason = f"A critic that looks {reach:.0f} steps ahead learns to choose among the clone's chunks"
    if run.algo == "gail":
        chosen["discriminator.replay"] = max(1, _JUDGED_STEPS // rollout)
        # One that lags behind the policy sends it back and forth past the demos.
        chosen["discriminator.updates"] = max(1, round(per_step * rollout / 4))
        chosen["discriminator.batch_size"] = 128
        # The more entries a state has, the more easily a few demos are known by heart.
        size = facts.observation_size + (settings.policy.image_features if facts.images else 0)
        chosen["discriminator.gradient_penalty"] = round(size / 40, 3)
        limit = facts.time_limit or evaluation_horizon(settings, facts)
        if demos and demos.stop_at_goal and settings.demos.usual_end and settings.demos.endings != "bad":
            chosen["discriminator.rest_until"] = limit
            reason += f". The demos stop at a goal, so they count as resting there until step {limit:,}"
    return Decision("off-policy updates", f"{reason}.", chosen)
