"""Whether a finished run is poor, and if so the likely causes, each with its evidence and a command to try.

It may read the environment's reward and success, because it steers nothing. A good run costs it almost no time.
"""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from gailkit.common.errors import GailkitWarning
from gailkit.data.expert_data import ExpertData
from gailkit.evaluation.action_error import action_errors
from gailkit.evaluation.arena import Arena
from gailkit.evaluation.behaviour import compare_entries, observation_names
from gailkit.evaluation.distance import DemoDistance
from gailkit.evaluation.offline import own_values
from gailkit.evaluation.probes import LEAST_ROWS, Predictability, other_dynamics, other_start, own_distance
from gailkit.evaluation.summary import Evaluation, Scale, percent
from gailkit.learners.off_policy import learner_of
from gailkit.maths.intervals import is_clearly_above, share_interval
from gailkit.models.heads import HEADS
from gailkit.models.policy import Policy
from gailkit.rollout.episodes import EpisodeResult, kept_steps
from gailkit.runs.findings import Diagnosis, Finding
from gailkit.runs.folder import RunFolder
from gailkit.runs.metrics import Metrics, best_evaluation
from gailkit.training.task import Task

_EPISODES = 20
GOOD_SHARE = 0.8
"""A run that reaches this share of the expert's score or success is not poor."""
_FAR = 0.5
"""A distance to the demos that lies this much above the distance between their own two halves."""
_FEW_UPDATES, _FEW_CLONING_STEPS = 10, 100
_SATURATED_ACCURACY = 0.98
_SURE_ENTROPY = 0.01


@dataclass
class Examination:
    USUAL_STEPS: ClassVar[int] = 50_000

    task: Task
    demos: ExpertData
    folder: RunFolder
    policy: Policy
    """The `best` one."""
    distance: DemoDistance | None
    log: list[Metrics]
    greedy: list[EpisodeResult] = field(default_factory=list)
    noisy: list[EpisodeResult] = field(default_factory=list)
    """Fresh episodes of the policy, with all their steps, where some were played."""

    def diagnosis(self) -> Diagnosis | None:
        if not (self._best and (shortfall := self._shortfall())):
            return None
        if self._has_barely_trained:
            return Diagnosis(shortfall, [self._more_steps("That is too short to show any other cause.")])
        if unweighted := self._unweighted():
            return Diagnosis(shortfall, unweighted)
        findings = list(self._first_causes())
        is_short = (
            "run.steps" in (self.task.record.requested or {}) and 0 < self.log[-1]["env_steps"] < self.USUAL_STEPS
        )
        if (trend := self._trend()) or is_short:
            findings.append(self._more_steps(trend or f"Such a run usually takes at least {self.USUAL_STEPS:,}."))
        findings += [*self._poor_updates(), *self._poor_demos()]
        return Diagnosis(
            shortfall, findings or [self._more_steps("Nothing in the demos or the log shows another cause.")]
        )

    def warning(self) -> str | None:
        """During training, once two evaluations have gained nothing: the causes that the log alone shows."""
        if len(checks := self._checks) < 3 or self._trend():
            return None
        saturation = self._saturation([each for each in self.log if each["iteration"] > checks[-3]["iteration"]])
        findings = self._unweighted() or [*self._stillness(), *([saturation] if saturation else [])]
        if not (findings and (shortfall := self._logged_shortfall())):
            return None
        return Diagnosis(shortfall, findings).text(self.folder)

    # Is it poor?

    def _shortfall(self) -> str | None:
        """The log's few episodes raise a suspicion, which fresh ones settle. One instance has no steps to spare."""
        best, rate = self._best, self.task.record.expert_success_rate
        if self.task.settings.run.offline:
            share = best["action_error"] / (best["baseline_error"] or np.inf)
            most = 1.0 if self.task.policy.has_deep_head else 0.5  # A sample has twice the squared error of a mean.
            return f"The held-out action error is {share:.0%} of a constant action's." if share > most else None
        is_suspect = self._far or (self._lag or 0) > 0.05 or best.get("check_success_rate", 1) < 0.9 * (rate or 0)
        if not is_suspect or self._has_barely_trained or self.task.record.single_env:
            return self._logged_shortfall()
        result = self._play()
        if result.success_rate is not None and rate:
            return _failing(result.success_rate, result.episodes, rate)
        return self._far if result.normalized_score is None else _scoring_low(result)

    def _logged_shortfall(self) -> str | None:
        best, record = self._best, self.task.record
        if "check_success_rate" in best and record.expert_success_rate:
            episodes = self.task.settings.selection.episodes
            return _failing(best["check_success_rate"], episodes, record.expert_success_rate)
        if self._lag is None:
            return self._far
        earned, theirs = best["check_env_return"], np.array(self.demos.returns, float)
        if self._lag > 1 - GOOD_SHARE and (self._far or is_clearly_above(theirs, np.array([earned]))):
            return f"The best evaluation's return is {earned:.4g}, and that of the demos is {record.expert_return:.4g}."
        return None

    @cached_property
    def _best(self) -> Metrics:
        return best_evaluation(self.log)

    @property
    def _lag(self) -> float | None:
        """The share of the demos' return that the best evaluation lacks."""
        expert, earned = self.task.record.expert_return, self._best.get("check_env_return")
        return None if not expert or earned is None else (expert - earned) / abs(expert)

    @cached_property
    def _far(self) -> str | None:
        if self.distance is None or (distance := self._best.get("check_distance", 0)) <= _FAR:
            return None
        if distance <= (floor := own_distance(self.distance)) + _FAR:
            return None
        return f"Its distance to the demos is {distance:.2f}, and that between their two halves is {floor:.2f}."

    @property
    def _has_barely_trained(self) -> bool:
        settings = self.task.settings
        return (
            len(self.log) <= _FEW_UPDATES if settings.run.takes_steps else settings.cloning.steps < _FEW_CLONING_STEPS
        )

    def _play(self) -> Evaluation:
        task, keep_every = self.task, None if self.policy.observations.images else 1
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore", GailkitWarning)  # Training has given these already.
            env = task.instance or stack.enter_context(task.source.make())
            arena = Arena(task.source, _EPISODES, task.settings.run.seed, opened=env)
            self.greedy = arena.play(self.policy, keep_every=keep_every)
            result = Scale(self.folder, arena).summarize(self.policy, self.greedy)
            if keep_every and self.demos.has_actions and (result.normalized_score or 0) < GOOD_SHARE:
                self.noisy = arena.play(self.policy, stochastic=True, keep_every=keep_every)
        return result

    # Why?

    def _first_causes(self) -> Iterator[Finding]:
        """Those that no number of steps would mend."""
        yield from (*self._other_environment(), *self._hidden_state(), *self._poor_choice())

    def _unweighted(self) -> list[Finding]:
        """No other cause matters while the discriminator has no say in the reward."""
        if self.task.settings.run.task_weight < 1:
            return []
        evidence = "The task has all of the reward."
        return [Finding("the demos have no weight", evidence, "Give them a share:", {"run.task_weight": 0.4})]

    def _stillness(self) -> list[Finding]:
        """Only a motion prior measures it."""
        return []

    @property
    def _has_plain_inputs(self) -> bool:
        """Pixels cannot be probed, and demos that hold only the discriminator's view have filler for the rest."""
        return not (self.policy.observations.images or self.task.policy.observations.view)

    def _other_environment(self) -> Iterator[Finding]:
        if not (self.greedy and self._has_plain_inputs) or self.policy.has_images:
            return
        cause, layout = "the environment cannot reproduce the demos", self.policy.observations
        names = observation_names(layout, self.task.record.entry_names)
        origin = own_values(layout, np.zeros((1, layout.vector_size)))[0]
        if start := other_start(self.demos.steps, self.greedy, layout.real):
            theirs, ours = np.add([start.demos, start.environment], origin[start.entry])
            evidence = f"They start with {names[start.entry]} at about {theirs:.3g}, and the environment at {ours:.3g}."
            cure = "Check their units, the order of their entries, and the environment's version and arguments:"
            yield Finding(cause, evidence, cure, action="inspect")
            return
        if not self.noisy or self.policy.settings.keep_obs or self.policy.state_size or self._needs_memory:
            return  # Where the policy does not see all, one observation may stand for two states.
        if step := other_dynamics(self.demos.steps, self.noisy, self.policy.actions, layout.real):
            evidence = (
                f"In one of many such steps, {names[step.entry]} changes by {step.demos:.3g}, and the environment "
                f"answers that state and action with {step.environment:.3g}."
            )
            cure = (
                "Check the environment's version and arguments, and that each action is on its observation's row. "
                "If the two really differ, let the policy find its own actions:"
            )
            yield Finding(cause, evidence, cure, {"run.algo": "gail", "demos.state_only": True})

    def _poor_choice(self) -> Iterator[Finding]:
        record, best = self.task.record, self._best
        by, expert = ("success", rate) if (rate := record.expert_success_rate) else ("return", record.expert_return)
        key = "check_success_rate" if rate else "check_env_return"
        if expert is None or key not in best or self.task.settings.selection.by not in ("auto", "distance"):
            return
        other = max(self._checks, key=lambda each: each.get(key, -np.inf))
        if other[key] - best[key] > GOOD_SHARE * (expert - best[key]) > 0.2 * abs(expert):
            evidence = (
                f"The evaluation at {other['env_steps']:,} steps had a {by} of {other[key]:.3g}, and the one that is "
                f"nearest to the demos has {best[key]:.3g}."
            )
            yield Finding("the distance chose a poor checkpoint", evidence, "Choose by result:", {"selection.by": by})

    @cached_property
    def _predictability(self) -> Predictability | None:
        return Predictability.of(self.demos.steps, self.policy.actions) if self._has_plain_inputs else None

    @property
    def _needs_memory(self) -> bool:
        return bool(self._predictability and self._predictability.past and not self.policy.state_size)

    def _hidden_state(self) -> Iterator[Finding]:
        if self._needs_memory and (found := self._predictability) and found.past:
            evidence = (
                f"The observation leaves {min(found.present.held_out, 1):.0%} of what the demonstrator does "
                f"unexplained, and with the episode's past that falls to {found.past.held_out:.0%}."
            )
            yield Finding("a hidden state", evidence, "Give the policy a memory:", {"policy.core": "gru"})

    def _poor_demos(self) -> Iterator[Finding]:
        found, steps = self._predictability, len(self.demos.transitions)
        if steps < LEAST_ROWS:
            yield self._more_demos(f"They hold only {steps} steps.")
        if found is None or self._needs_memory:
            return
        fit = found.past or found.present
        if fit.held_out > max(0.1, 2 * fit.seen):
            yield self._more_demos(
                f"A fit to their {steps:,} steps leaves {fit.seen:.0%} of what the demonstrator does unexplained "
                f"where it has seen them, and {min(fit.held_out, 1):.0%} where they are held out."
            )
        elif self.demos.has_actions and min(fit.seen, action_errors(self.policy, self.demos.steps).relative) > 0.25:
            evidence = (
                f"The demonstrator acts differently where all looks alike: {min(fit.held_out, 1):.0%} of the action is "
                "explained neither by the observation nor by the episode's past."
            )
            yield Finding("inconsistent demos", evidence, *self._cure_for_inconsistency())

    def _more_demos(self, evidence: str) -> Finding:
        own = self.task.settings.demos
        if (own.max_episodes and own.max_episodes < self.task.episodes_at_hand) or own.subsample > 1:
            everything = {"demos.max_episodes": None, "demos.subsample": None}
            return Finding("too few demos", evidence, "Use all that there are:", everything)
        more = {"demos.files": [*own.files, "MORE.h5"], "demos.max_episodes": None} if own.files else {}
        return Finding("too few demos", evidence, "Record more, from other starts, and add them:", more)

    def _cure_for_inconsistency(self) -> tuple[str, dict[str, object]]:
        run, returns = self.task.settings.run, np.array(self.demos.returns, float)
        if len(returns) >= 4 and np.median(returns) - returns.min() > 0.2 * np.abs(returns).max():
            return "Keep the better half:", {"demos.min_return": float(np.median(returns))}
        if (
            type(head := self.policy.head) is HEADS["gaussian"]
            and head.modes == 1
            and not learner_of(self.task.settings)
        ):
            return "Keep their ways apart, and take the likeliest:", {"policy.head": "mixture", "policy.modes": 4}
        if run.offline:
            return "Plan several steps at once, so that the policy keeps to one way:", {"policy.chunk": 8}
        if not run.takes_steps:
            return "A clone takes the commonest action, even a pause. Let the policy practise:", {"run.algo": "gail"}
        return "Imitate where they went, and not how:", {"run.algo": "gail", "demos.state_only": True}

    def _poor_updates(self) -> Iterator[Finding]:
        recent = self.log[len(self.log) * 3 // 4 :]
        if saturation := self._saturation(recent):
            yield saturation
        # A policy that is sure of every action has no gradient. It has converged, and no setting would move it.
        rejected = sum(each.get("step_fraction") == 0 and abs(each["entropy"]) > _SURE_ENTROPY for each in recent)
        if 2 * rejected >= len(recent):
            evidence = f"TRPO rejected {rejected} of its last {len(recent)} steps, so the policy hardly changed."
            yield Finding(
                "rejected updates", evidence, "Use an optimizer with no line search:", {"run.optimizer": "ppo"}
            )

    def _saturation(self, rows: list[Metrics]) -> Finding | None:
        accuracies = [each["discriminator_accuracy"] for each in rows if "discriminator_accuracy" in each]
        if not accuracies or np.mean(accuracies) < _SATURATED_ACCURACY:
            return None
        evidence = (
            f"It was right {np.mean(accuracies):.1%} of the time over {len(accuracies)} iterations, so its reward "
            "gives the policy little direction."
        )
        if self.greedy and self._has_plain_inputs and not self.policy.has_images:
            (seen, taken), shown = kept_steps(self.greedy), self.demos.transitions[:10_000]
            features = self.policy.actions.features
            theirs = shown.observations.vector, features(shown.raw_actions) if shown.has_actions else None
            entries = compare_entries(self.policy, (seen.vector, features(taken)), theirs, self.task.record.entry_names)
            widest = max(entries, key=lambda each: each.gap)
            evidence += f" The two sides differ most in {widest.name}, by {widest.gap:.2g} of the demos' deviations."
        cure = "If an entry such as a clock gives the demos away, hide it with --keep-obs. Otherwise smooth the reward:"
        penalty = max(10.0, 3 * self.task.settings.discriminator.gradient_penalty)
        return Finding("a saturated discriminator", evidence, cure, {"discriminator.gradient_penalty": penalty})

    @property
    def _checks(self) -> list[Metrics]:
        return [each for each in self.log if "check_distance" in each]

    def _trend(self) -> str | None:
        """The evidence that the run was still gaining in its second half."""
        if len(checks := self._checks) < 2:
            return None
        middle = (len(checks) + 1) // 2
        before, after = (min(each["check_distance"] for each in part) for part in (checks[:middle], checks[middle:]))
        return (
            f"In the second half, the distance still fell from {before:.2f} to {after:.2f}."
            if after < 0.9 * before
            else None
        )

    def _more_steps(self, evidence: str) -> Finding:
        settings = self.task.settings
        if settings.run.takes_steps:
            steps = int(self.log[-1]["env_steps"])
            more = max(3 * steps, 4 * _FEW_UPDATES * settings.rollout.envs * settings.rollout.steps)
            return Finding(
                "too few steps", f"It learned from {steps:,}. {evidence}", "Go on:", {"run.steps": more}, "resume"
            )
        given = f"Cloning was given {settings.cloning.steps:,} gradient steps. {evidence}"
        if self._has_barely_trained:
            return Finding("too few steps", given, "Leave their number to gailkit:", {"cloning.steps": None})
        if settings.run.offline:
            longer = {"cloning.steps": 3 * settings.cloning.steps, "cloning.patience": 3 * settings.cloning.patience}
            return Finding("too few steps", given, "Let it fit for longer:", longer)
        evidence = f"Cloning takes none in the environment, so it never learns to undo its own mistakes. {evidence}"
        return Finding("too few steps", evidence, "Let the policy practise:", {"run.algo": "gail"})


def _failing(rate: float, episodes: int, expert: float) -> str | None:
    low, high = share_interval(rate, episodes)
    if rate >= GOOD_SHARE * expert or high >= expert:
        return None
    return (
        f"The best policy succeeds in {percent(rate)} of {episodes} episodes ({percent(low)} to {percent(high)}), and "
        f"the demos in {percent(expert)}."
    )


def _scoring_low(result: Evaluation) -> str | None:
    score = result.normalized_score or 0.0
    if score >= GOOD_SHARE or (result.score_interval or (score, score))[1] >= 1:
        return None
    return f"The best policy scores {score:.2f} over {result.episodes} episodes, where random is 0 and the demos are 1."
