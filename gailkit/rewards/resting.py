"""GAIL's reward for demos that stop at the goal. `data/resting.py` gives the reasons."""

from dataclasses import replace
from functools import partial

import numpy as np

from gailkit.config.schema import Settings
from gailkit.data.expert_data import ExpertData
from gailkit.data.history import with_history
from gailkit.data.replay import ReplayBuffer
from gailkit.data.resting import at_rest, with_rests
from gailkit.data.trajectories import Trajectories
from gailkit.models.policy import Policy
from gailkit.rewards.base import Rewards
from gailkit.rewards.gail import RANKED_STEPS, GAILReward


class RestingReward(GAILReward):
    """On both sides, an episode that ends early rests in its last state until `discriminator.rest_until`.

    That state takes the absorbing state's place, so the discriminator itself tells the goal from a crash.
    """

    def __init__(self, policy: Policy, demos: ExpertData, settings: Settings) -> None:
        super().__init__(policy, demos, settings)
        demos = replace(demos, steps=with_history(demos.steps, self.settings))
        steps, self.chances = with_rests(demos, self.expert_rows, self.settings.rest_until)
        self.expert, self.expert_rows = self._as_stored(steps), np.arange(len(steps))

    def _policy_steps(self, count: int) -> Trajectories:
        return _sample_with_rests(self.replay, count, self.generator)

    def _style(self, steps: Trajectories) -> Rewards:
        rewards, ends = super()._style(steps), steps.terminated & steps.valid
        metrics = {"learned_reward": rewards.metrics["learned_reward"]}
        absorbing = np.zeros_like(rewards.steps)
        if ends.any():
            absorbing[ends] = super()._style(at_rest(steps[ends][None])).steps[0]
            metrics["ending_reward"] = float(absorbing[ends].mean())
        paid = np.append(rewards.steps[steps.valid], absorbing[ends])
        times = np.append(np.ones(steps.valid.sum()), self._rests(steps)[ends])
        return Rewards(rewards.steps, absorbing, metrics, partial(self._evidence_with_rests, paid, times))

    def _evidence_with_rests(self, paid: np.ndarray, times: np.ndarray) -> float:
        """2 AUC - 1 against states that are `paid` so much [N], each for so many steps [N]."""
        generator = np.random.default_rng(0)
        rows = generator.choice(self.expert_rows, RANKED_STEPS, p=self.chances)
        return max(0.0, self._ranking(rows, generator.choice(paid, RANKED_STEPS, p=times / times.sum())))

    def _rests(self, steps: Trajectories) -> np.ndarray:
        """[T, B] the number of steps for which an episode rests after each of these."""
        lengths = steps.extras.get("episode_lengths", np.full(steps.first.shape, np.nan))
        return np.where(steps.terminated, np.fmax(self.settings.rest_until - lengths, 0), 0)

    def _as_stored(self, steps: Trajectories) -> Trajectories:
        stored, rest = super()._as_stored(steps), self._rests(steps)
        return replace(
            stored, next_observations=steps.viewed().next_observations, extras=stored.extras | {"rest": rest}
        )


def _sample_with_rests(replay: ReplayBuffer, count: int, generator: np.random.Generator) -> Trajectories:
    """[count] steps, some of them at rest."""
    held = replay.ring[: replay.added].flat()
    ends = np.flatnonzero(held.valid & (held.extras["rest"] > 0))
    times = held.extras["rest"][ends]
    resting = generator.binomial(count, times.sum() / (times.sum() + held.valid.sum()))
    rows = generator.choice(ends, resting, p=times / times.sum()) if resting else ends[:0]
    return Trajectories.join(np.concatenate, [replay.sample(count - resting, generator)[0], at_rest(held[rows])])
