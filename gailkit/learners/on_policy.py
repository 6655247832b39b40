"""The on-policy learner: advantages from a critic, and one update by TRPO, PPO or A2C for each rollout."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gailkit.common.errors import GailkitError
from gailkit.config.schema import Settings
from gailkit.data.trajectories import Trajectories
from gailkit.learners.cloning import Cloning
from gailkit.learners.critic import Critic
from gailkit.learners.kl_penalty import LEAST_WEIGHT, KLPenalty, following
from gailkit.learners.optimizers import OPTIMIZERS
from gailkit.learners.optimizers.batch import Batch
from gailkit.maths.descent import polyak_update
from gailkit.maths.seeds import stream
from gailkit.models.actor import Actor
from gailkit.models.heads.linear import GaussianHead
from gailkit.models.policy import Policy
from gailkit.rewards.base import Reward
from gailkit.runs.metrics import Metrics

Work: TypeAlias = Callable[[], Metrics]

_LEAST_STEP_SCALE = 0.1
_EXPLORING_SHARE = 0.6


class OnPolicyLearner:
    """Maximises  E[A(s, a) pi(a | s) / pi_old(a | s)] + lambda H(pi) - w L_clone(pi),  where A is the advantage."""

    def __init__(
        self,
        policy: Policy,
        settings: Settings,
        cloning: Cloning | None,
        publish: Callable[[Actor], None],
        begin: Callable[[Work], Work] = lambda work: work,
    ) -> None:
        """`publish` gets each new policy at once, so that the next rollout need not wait for the critic's fit.

        `begin` may start that fit early, on an idle core. It returns a function that finishes it.
        """
        self.policy, self.settings, self.cloning = policy, settings, cloning
        self.publish, self.begin = publish, begin
        run = settings.run
        self.critic = Critic(policy, settings.critic, stream(run.seed, "critic"))
        self.optimizer = OPTIMIZERS[run.optimizer](policy, settings, stream(run.seed, "optimizer"))
        self.updates = 0
        weight = max(settings.cloning.anchor, LEAST_WEIGHT if run.algo == "gail" else 0)
        self.anchor = KLPenalty(policy, weight) if weight else None
        self.SAVED = ("critic", "optimizer", "updates", *(["anchor"] if self.anchor else []))

    def actor(self) -> Actor:
        return self.policy.actor()

    def update(self, fresh: Trajectories, reward: Reward, progress: float) -> Metrics:
        rewards = reward(fresh)
        advantages, value_targets = self.critic.advantages(fresh, rewards)
        fit_critic = self.begin(lambda: self.critic.fit(fresh, value_targets))
        metrics = self._improve_policy(fresh, advantages, rewards.evidence(), progress)
        self._lower_noise(fresh.first.size / self.settings.step_budget)
        self.publish(self.actor())
        return metrics | fit_critic() | rewards.metrics

    def _lower_noise(self, share_of_run: float) -> None:
        """A gait that is learned under noise comes to lean on it, and the greedy policy then moves at another speed."""
        if isinstance(head := self.policy.head, GaussianHead):
            head.constants.data -= share_of_run * math.log(self.settings.run.noise_decay)

    def _improve_policy(
        self, rollout: Trajectories, advantages: np.ndarray, evidence: float, progress: float
    ) -> Metrics:
        """Advantages are standardised, so an update would take a full step even when they are only noise, and wear a
        good policy away. The step therefore shrinks with the `evidence` that there is something to gain.
        """
        run, metrics = self.settings.run, {}
        if self.anchor and not self.updates:
            self.anchor.copy(self.policy)
        entropy_bonus = run.entropy_bonus * entropy_scale(progress)
        batch = Batch.from_rollout(rollout, advantages, self.policy, entropy_bonus, self.anchor)
        self.updates += 1
        # An untrained critic's advantages are noise, which would undo a policy that is already good.
        if self.updates > self.settings.critic.warmup:
            cloning_term = self.cloning.term(progress) if self.cloning else lambda: 0.0
            sureness = float(np.clip(evidence / run.clear_evidence, _LEAST_STEP_SCALE, 1))
            metrics = self.optimizer.update(batch, cloning_term, sureness * step_scale(progress))
            if self.anchor:
                polyak_update(self.anchor.clone, self.policy, following(self.settings, evidence))
        if not self.policy.is_finite:
            raise GailkitError(
                f"The optimizer '{run.optimizer}' made a weight NaN or infinite in iteration {self.updates}. "
                "No checkpoint holds it. Lower the optimizer's step size."
            )
        metrics = {**metrics, "entropy": batch.old_entropies.mean().item(), "evidence": evidence}
        return {name: value if isinstance(value, int) else float(value) for name, value in metrics.items()}


def step_scale(progress: float) -> float:
    """The factor on the policy's step size: 1 for the first half of the run, and then falling to 0.1.

    At a constant step size, policy and discriminator circle each other and the score swings.
    """
    return min(1.0, max(_LEAST_STEP_SCALE, 2 * (1 - progress)))


def entropy_scale(progress: float) -> float:
    """The share of the entropy bonus that is left.

    Near the expert the reward is almost flat, so a lasting bonus keeps the policy random. The discriminator then
    judges episodes that are unlike the greedy ones, whose faults go uncorrected.
    """
    return max(0.0, 1 - progress / _EXPLORING_SHARE)
