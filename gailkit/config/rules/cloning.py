"""How the demos are cloned, and how firmly the policy is then held to the clone."""

from typing import Any

import numpy as np

from gailkit.config.decision import Decision
from gailkit.config.facts import Facts, Trial
from gailkit.config.rules import between
from gailkit.config.schema import Settings

_SHARP = {"cloning.noise": 0.02, "cloning.batch_size": 256, "cloning.learning_rate": 3e-3}
FITS: dict[str, dict[str, Any]] = {
    "broad": {},
    "sparse": _SHARP | {"cloning.steps": 2000, "cloning.sparsity": 0.002, "cloning.weight_decay": 1e-4},
    "whitened": _SHARP | {"cloning.steps": 1500, "cloning.memory_decay": 1e-3},
}
CLEAR_GAIN, _GAIN_OF_MEMORY = 0.7, 0.85
_SMALL_DISTANCE, _CLEAR_ENDING_GAP = 0.4, 0.25
_FULL_PENALTY = 0.3
_MOST_OFFLINE_STEPS = 20_000
_STEPS_OF_A_START = 1000
_HIGHEST_RATE = 1e-2
_SMALL_CORES, _SMALL_HEADS = ("mlp", "gru", "lstm"), (None, "gaussian", "mixture", "categorical")


def clones(settings: Settings, facts: Facts) -> bool:
    """Whether the run has demonstrated actions, and fits the policy to them."""
    is_wanted = settings.given("cloning.enabled", settings.run.algo != "airl")
    return is_wanted and (settings.run.asks_expert or bool(facts.demos and facts.demos.actions))


def abundance(settings: Settings, facts: Facts) -> float:
    """From 0 at 4,000 demonstrated continuous actions to 1 at 8,000, where cloning alone finds the expert's gait.

    GAIL's first updates would lose that gait, and might settle on another that looks the same to the discriminator.
    """
    if not (facts.demos and facts.continuous and settings.run.imitates and clones(settings, facts)):
        return 0.0
    return float(np.interp(facts.demos.actions, [4000, 8000], [0, 1]))


def trust(settings: Settings) -> float:
    """From 0 to 1: how firmly the KL penalty holds the policy to its clone."""
    return min(1.0, settings.cloning.anchor / _FULL_PENALTY)


def hastened(settings: Settings, steps: int, rate: float, most: int) -> dict[str, Any]:
    """A fit of at most so many steps, which are longer in proportion. A small network then ends nearly as well.

    A rate that the user gave stands, and so does the fit of their own network, which may not bear longer steps.
    """
    policy = settings.policy
    is_built_in = not policy.trunk and policy.core in _SMALL_CORES and policy.head in _SMALL_HEADS
    if not is_built_in or settings.is_given("cloning.learning_rate"):
        return {}
    raised = min(rate * steps / most, _HIGHEST_RATE)
    return {"cloning.steps": min(steps, most), "cloning.learning_rate": max(rate, round(raised, 6))}


def plain_trials(facts: Facts) -> dict[str, Trial]:
    return {name: trial for name, trial in facts.trials.items() if name in FITS}


def best_fit(facts: Facts) -> str:
    """Each fit takes the place of those before it if its  error x distance  is clearly less.

    Held-out episodes are still the expert's, so the error cannot show how a fit does in the states near them, where a
    policy soon finds itself. The distance of the clone's own episodes can, but a few of them are a noisy measure, so
    all small distances count alike, and a fit with a larger error must halve the product.

    The fit for memory needs a smaller gain. A cue bears on only a part of the error, and GAIL seldom brings it back.
    """
    best, its_error, its_cost = "broad", np.inf, np.inf
    for name, trial in plain_trials(facts).items():
        cost = trial.error * max(trial.distance or 0.0, _SMALL_DISTANCE)
        gain = _GAIN_OF_MEMORY if name == "whitened" else CLEAR_GAIN
        if cost < its_cost * (gain if trial.error < its_error else 0.5):
            best, its_error, its_cost = name, trial.error, cost
    return best


def fit(settings: Settings, facts: Facts) -> Decision | None:
    """The fit that did best in trials, with less noise and more steps the more demos there are."""
    if settings.run.algo == "airl" and not clones(settings, facts):
        reason = "AIRL's reward learns what is wrong with a behaviour only if the policy has shown it."
        return Decision("cloning", reason, {"cloning.enabled": False})
    if not clones(settings, facts):
        return None
    name, reason = "broad", "No trial was made"
    if settings.run.asks_expert:
        name = "whitened" if facts.recurrent and not facts.images else "sparse"
        reason = "The expert's labels cover the policy's own mistakes, so the fit needs no noise to imagine them"
    if facts.trials:
        name = best_fit(facts)
        reason = "; ".join(f"{each} has {_described(trial)}" for each, trial in facts.trials.items())
        reason = f"In trials, {reason}"
    name, share = settings.given("cloning.fit", name), abundance(settings, facts)
    noise = between(0.25, 0.05, share) if facts.continuous else 0.05  # More would blur the bounds between choices.
    if facts.continuous and facts.demos and facts.demos.spacing is not None:
        # An expert that holds a balance stays in one tiny region, where more noise would blur away its corrections.
        noise = min(noise, max(0.03, round(facts.demos.spacing, 3)))
    chosen: dict[str, Any] = {"cloning.fit": name, "cloning.noise": noise}
    chosen["cloning.steps"] = round(between(1000, 3000, share))
    chosen |= FITS[name]
    if name == "whitened" and facts.continuous and not settings.run.asks_expert:
        # No two continuous actions are alike, so a memory could tell the demos apart by any input that varies.
        chosen |= {"cloning.noise": min(noise, 0.05), "cloning.weight_decay": 3e-4, "cloning.sparsity": 0.003}
    if settings.run.offline:
        chosen["cloning.steps"] = _MOST_OFFLINE_STEPS
    if settings.run.has_optimizer and not (facts.images or settings.is_given("cloning.steps")):
        # The cloning term goes on with the fit.
        rate = chosen.get("cloning.learning_rate", settings.cloning.learning_rate)
        chosen |= hastened(settings, chosen["cloning.steps"], rate, _STEPS_OF_A_START)
    longest = facts.demos.longest if facts.demos else 100
    if facts.recurrent and name != "broad":
        chosen["policy.memory_span"] = 2 * longest
    if name == "whitened":
        chosen["policy.window"] = int(np.clip(longest, 32, 128))
    return Decision("cloning", f"{reason}.", chosen)


def kl_penalty(settings: Settings, facts: Facts) -> Decision | None:
    """Where the clone is nearly exact, an update can hardly do more than harm it."""
    if settings.run.is_guided or not ((settings.run.algo == "gail" and facts.trials) or settings.cloning.anchor):
        return None
    exactness, evidence = precision(settings.cloning.fit, facts)
    if exactness and (gap := facts.trials[settings.cloning.fit].ending_gap):
        # A few held-out episodes can be right by luck. A clone that gets stuck or falls in play is not exact.
        exactness *= max(0.0, 1 - gap / _CLEAR_ENDING_GAP)
        evidence += f" In play, {gap:.0%} of its episodes end unlike the demos."
    weight = settings.given("cloning.anchor", round(_FULL_PENALTY * exactness, 3))
    max_kl = between(settings.trpo.max_kl, 0.01, min(1.0, weight / _FULL_PENALTY))
    return Decision("KL penalty", evidence, {"cloning.anchor": weight, "trpo.max_kl": max_kl})


def term(settings: Settings, facts: Facts) -> Decision | None:
    """The cloning term is heavier, and fades more slowly, the better the clone can be."""
    if settings.run.is_guided or not (facts.learner and facts.demos and clones(settings, facts)):
        return None
    share = max(abundance(settings, facts), trust(settings))
    weight, half_life = between(0.5, 3, share), between(0.25, 1, share)
    if facts.is_off_policy and facts.continuous:  # No trust region limits a step, so the term must.
        weight, half_life = float(np.clip(facts.demos.actions / 100, 3, 100)), between(0.5, 1, trust(settings))
    chosen = {"cloning.weight": weight, "cloning.half_life": half_life}
    return Decision("cloning term", f"There are {facts.demos.actions:,} demonstrated actions.", chosen)


def _described(trial: Trial) -> str:
    played = "" if trial.distance is None else f" and distance {trial.distance:.2g}"
    return f"relative error {trial.error:.2g}{played}"


def precision(fit: str, facts: Facts) -> tuple[float, str]:
    """From 1 for a nearly exact clone to 0 for one with twice that held-out error, and the evidence."""
    if (trial := facts.trials.get(fit)) is None:
        return 0.0, "The clone was not tried on held-out episodes."
    if facts.continuous:
        exact, evidence = 0.05, f"The clone's held-out error is {trial.held_out:.2g} of a constant action's."
    else:
        exact, evidence = 0.5, f"The clone makes {trial.held_out:.2g} mistakes in a held-out episode."
    return float(np.interp(trial.held_out, [exact, 2 * exact], [1, 0])), evidence
