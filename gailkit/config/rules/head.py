"""Which head the policy gets, and the recipe of a flow head. It comes before the rules whose settings that changes."""

from typing import Any

import numpy as np

from gailkit.config.decision import Decision
from gailkit.config.facts import Facts
from gailkit.config.rules import between, guidance
from gailkit.config.rules.cloning import CLEAR_GAIN, best_fit, plain_trials, precision
from gailkit.config.schema import Settings

_LEAST_UNEXPLAINED = 1 / 6
_OF_ANOTHER_LEARNER = ("run.optimizer", "run.entropy_bonus", "cloning.anchor", "cloning.weight", "cloning.half_life")
_OF_A_PLAIN_HEAD = ("policy.head", "policy.modes", "policy.log_std", "cloning.fit")


def head(settings: Settings, facts: Facts) -> Decision | None:
    """A flow head where the demonstrator follows an intent that the observation does not show. Otherwise a Gaussian.

    With no environment, nothing corrects a Gaussian that averages two routes, so a mixture keeps those apart.
    """
    is_implied = settings.run.is_guided and not (settings.policy.head or settings.run.init_from)
    if (settings.policy.head == "flow" or is_implied) and facts.continuous:
        return _flow("A flow head was asked for", settings, facts)
    if may_take_flow(settings, facts) and (evidence := _evidence_for_flow(settings, facts)):
        return _flow(evidence, settings, facts)
    if not (settings.run.offline and facts.continuous):
        return None
    exactness, evidence = precision(settings.given("cloning.fit", best_fit(facts)), facts)
    return Decision("head", evidence, {"policy.modes": round(between(4, 1, exactness))})


def may_take_flow(settings: Settings, facts: Facts) -> bool:
    """Whether the run could learn with one, and the user has left that open."""
    has_chunks = facts.demos is not None and facts.demos.repeat_error is not None
    can_learn = settings.run.algo == "bc"
    if settings.run.algo == "gail":
        can_learn = not (settings.trpo.model_fields_set or any(map(settings.is_given, _OF_ANOTHER_LEARNER)))
    return can_learn and has_chunks and not any(map(settings.is_given, _OF_A_PLAIN_HEAD))


def flow_recipe(settings: Settings, facts: Facts) -> dict[str, Any]:
    """A chunk lasts a little longer than the demonstrator's moves, but an episode has at least ten.

    Where a critic chooses the chunks, it has twenty, because that gets to correct the clone only between two.
    DAgger's labels are each for a state that the policy chose, so in a row they are no plan.
    """
    demos, chunk = facts.demos, 1
    if demos is not None and not settings.run.asks_expert:
        longest = demos.mean_length / (20 if settings.run.has_optimizer else 10)
        chunk = max(1, round(min(1.5 * demos.persistence, longest)))
    thousands = max(demos.actions if demos else 0, 500) / 1000
    chosen: dict[str, Any] = {"policy.head": "flow", "policy.chunk": chunk, "policy.width": 256, "policy.depth": 3}
    chosen |= {"cloning.fit": "broad", "cloning.noise": 0.03, "cloning.batch_size": 128, "cloning.learning_rate": 2e-3}
    chosen["cloning.steps"] = int(np.round(2500 * thousands**0.6, -1))
    if facts.recurrent:
        chosen["policy.memory_span"] = 2 * (demos.longest if demos else 100)
    is_open = settings.given("policy.encoder", "keypoints") == "keypoints" and not settings.policy.frozen_encoder
    if facts.images and facts.machine.holds_frames and is_open and not settings.run.has_optimizer:
        chosen |= {"policy.encoder": "keypoints", "policy.frozen_encoder": False, "policy.image_features": 64}
        chosen["cloning.batch_size"] = 64
    if settings.run.algo == "bc":  # The fit anneals, so its end is its best.
        chosen["selection.by"] = "last"
    if settings.run.offline:  # The held-out episodes then only inform the user, so few are spent on that.
        chosen["demos.validation"] = "valid" if facts.has_validation_mask else 0.05
    elif settings.run.algo == "bc":
        chosen["selection.checks"] = 1
    return chosen | guidance.of_the_head(settings, facts)


def _evidence_for_flow(settings: Settings, facts: Facts) -> str | None:
    """A plain clone misses much of even the steps that it was fitted to, and the action before tells more of them.

    Noise that changes at every step loses to the clone, and is best averaged away. A script that reads the
    observation leaves the clone little to miss. A flow head that has played far worse than a plain one is not taken.

    On the way to a goal, GAIL also takes one where the action before tells about as much of the held-out steps as the
    clone does. Under noise at every step it would miss twice as much. The demos are then too few to show the intent,
    and a choice among chunks finds the goal from new starts sooner than noise at each step does.
    A recurrent clone's misses may instead be a cue that it has lost, which no such choice would bring back.
    """
    trials = plain_trials(facts).values()
    if not trials or facts.demos is None or (repeat := facts.demos.repeat_error) is None:
        return None
    unexplained = min(trial.unexplained for trial in trials)
    unforeseen = float(np.mean([trial.unforeseen for trial in trials]))
    is_seeking = settings.run.has_optimizer and facts.demos.stop_at_goal and not facts.recurrent
    if unexplained < _LEAST_UNEXPLAINED:
        return None
    if unexplained > repeat:
        missed = f"{unexplained:.0%} of the demonstrated moves"
    elif is_seeking and unforeseen > CLEAR_GAIN * repeat:
        missed = f"{unforeseen:.0%} of the held-out moves towards a goal"
    else:
        return None
    evidence = f"A plain clone misses {missed}, and repeating the last action {repeat:.0%}"
    distances = [trial.distance for trial in trials if trial.distance is not None]
    if "flow" not in facts.trials or (distance := facts.trials["flow"].distance) is None or not distances:
        return evidence
    if min(distances) < CLEAR_GAIN * distance:
        return None
    return f"{evidence}; in play its distance is {min(distances):.2g}, and a brief flow clone's {distance:.2g}"


def _flow(evidence: str, settings: Settings, facts: Facts) -> Decision:
    reasons = [evidence]
    if facts.demos is not None and facts.demos.persistence:
        reasons.append(f"A move lasts {facts.demos.persistence:.1f} steps")
    if facts.demos is not None and facts.demos.targets:
        reasons.append(f"Observed entries follow {facts.demos.targets} of the action's entries")
    if not facts.machine.holds_frames:
        reasons.append("The images would not fit in memory, so it reads a frozen encoder")
    return Decision("head", f"{'. '.join(reasons)}.", flow_recipe(settings, facts))
