"""The loop that the off-policy learners share.

- A share of each batch is demonstrated steps, so the critic knows the worth of states that the policy has not reached.
- Targets look several steps ahead, by Peng's Q(lambda), so a fall reaches the actions that caused it sooner.
- Target networks move fast, because slow ones lag behind a reward that keeps changing, and the score swings.
- The critic's layers are normalised, which bounds its values on unseen actions.
- The cloning term is heavier than TRPO's. With no trust region, the policy follows every error of the critic.
- For the same reason, a policy that began as a clone is pulled towards a reference in its own states, as under TRPO.
- A rollout uses the policy from one update before, so the environments can step while the update runs.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gailkit.config.schema import Settings
from gailkit.data.trajectories import Trajectories
from gailkit.envs.actions import ActionLayout, ContinuousActions
from gailkit.envs.observations import Observations
from gailkit.learners.cloning import cloning_weight
from gailkit.learners.kl_penalty import following
from gailkit.learners.off_policy.batches import ReplayBatch, RewardScale, td_targets, traced
from gailkit.learners.off_policy.sampler import Sampler
from gailkit.learners.on_policy import step_scale
from gailkit.maths.descent import Adam, polyak_update
from gailkit.maths.seeds import stream
from gailkit.models.actor import Actor
from gailkit.models.heads import LinearHead
from gailkit.models.policy import Policy
from gailkit.models.sequences import Sequences
from gailkit.rewards.base import Reward
from gailkit.runs.metrics import Metrics

Meanwhile: TypeAlias = Callable[[Actor, Callable[[], Metrics]], Metrics]
"""Do some work, and return its result, while an actor collects the next rollout."""

# Longer rounds make arrays that outgrow the processor's cache, and are slower.
_MOST_UPDATES_IN_A_ROUND = 16
_UPDATES_TO_FOLLOW = 1000


class OffPolicyLearner:
    """Fits a critic Q(s, a) to  r + gamma V(s')  on replayed steps, and moves the policy towards the best action.

    Rewards are labelled when steps are drawn, so old steps are paid by the present discriminator. Updates come in
    rounds. The target networks stand still during a round, so one large pass computes all its rewards and targets.
    A subclass gives the critic, V(s'), and one gradient step.
    """

    ACTIONS: ClassVar[type[ActionLayout]] = ContinuousActions
    LEAST_PULL: ClassVar[float] = 0.0
    """The least weight of the pull towards the reference, `first_policy`, when GAIL starts from a clone."""
    SAVED: tuple[str, ...] = (
        *("critic", "target_critic", "target_policy", "acting_policy", "first_policy", "critic_adam", "policy_adam"),
        *("draws", "reward_scale", "generator", "iterations", "updates", "progress"),
    )

    def __init__(
        self, policy: Policy, settings: Settings, demos: Trajectories | None, pays_demos: bool, meanwhile: Meanwhile
    ) -> None:
        """`demos` [N, 1] make up a share of each batch. The critic learns from them only if the reward `pays_demos`."""
        self.policy, self.settings, self.pays_demos, self.meanwhile = policy, settings, pays_demos, meanwhile
        assert isinstance(policy.head, LinearHead)
        self.head = policy.head
        self.head.forgives_clipping = settings.cloning.fit != "broad"
        self.is_fast = policy.device.type == "cpu"
        """Whether to take the steps in `fast/`, which are written for a CPU."""
        self.has_plain_mlp = policy.is_built_in and not policy.state_size
        self.generator = stream(settings.run.seed, "optimizer")
        self.draws = Sampler(policy, settings, demos, stream(settings.run.seed, "replay"))
        is_cloned = settings.run.algo == "gail" and settings.cloning.enabled and self.draws.demo_windows
        self.pull = max(settings.cloning.anchor, self.LEAST_PULL if is_cloned else 0.0)
        self.reward_scale = RewardScale()
        self.critic = self.make_critic(policy.encoder.size + policy.memory_size, demos).to(policy.device)
        self.target_critic = copy.deepcopy(self.critic)
        self.target_policy, self.acting_policy, self.first_policy = (copy.deepcopy(policy) for _ in range(3))
        self.critic_adam, self.policy_adam = Adam(self.critic, "critic"), Adam(policy, "policy")
        self.iterations, self.updates, self.progress = 0, 0, 0.0

    def make_critic(self, feature_size: int, demos: Trajectories | None) -> nn.Module:
        raise NotImplementedError

    def next_values(self, features: Tensor, sequences: Sequences) -> Tensor:
        """V(s') [N] by the target networks, from the critic's features [N, F] and the policy's inputs [1, N]."""
        raise NotImplementedError

    def descend(self, batch: ReplayBatch) -> Tensor:
        """One gradient step. It returns the critic's loss."""
        raise NotImplementedError

    def actor(self) -> Actor:
        """The policy from before the latest update, since a rollout is collected while that update runs."""
        return (self.acting_policy if self.iterations else self.policy).actor()

    def update(self, fresh: Trajectories, reward: Reward, progress: float) -> Metrics:
        if not self.iterations:  # Cloning has fitted the policy since these were copied.
            polyak_update(self.target_policy, self.policy, 1.0)
            polyak_update(self.first_policy, self.policy, 1.0)
        polyak_update(self.acting_policy, self.policy, 1.0)
        self.iterations, self.progress = self.iterations + 1, progress
        rewards = reward(fresh)
        metrics = rewards.metrics
        if self.pull:
            metrics = metrics | {"evidence": rewards.evidence()}
            share = self.settings.off_policy.updates_per_step * fresh.valid.size / _UPDATES_TO_FOLLOW
            speed = following(self.settings, metrics["evidence"])
            polyak_update(self.first_policy, self.policy, min(1.0, share) * speed)
        self.draws.add(fresh)
        updates = max(1, round(self.settings.off_policy.updates_per_step * fresh.valid.size))
        return self.meanwhile(self.actor(), partial(self._learn, updates, reward)) | metrics

    def _learn(self, updates: int, reward: Reward) -> Metrics:
        for done in range(0, updates, _MOST_UPDATES_IN_A_ROUND):
            count = min(updates - done, _MOST_UPDATES_IN_A_ROUND)
            with torch.no_grad():
                batches = list(self._labelled(*self.draws(count), reward).split(count))
            for batch in batches:
                self.updates += 1
                loss = self.descend(batch)
            rate = 1 - (1 - self.settings.off_policy.target_rate) ** count
            polyak_update(self.target_critic, self.critic, rate)
            polyak_update(self.target_policy, self.policy, rate)
        return {"critic_loss": loss.item()} | self.metrics

    @property
    def metrics(self) -> Metrics:
        return {}

    @property
    def is_warm(self) -> bool:
        """Whether the policy may learn. An untrained critic would undo a policy that is already good."""
        return self.iterations > self.settings.critic.warmup

    @property
    def policy_rate(self) -> float:
        return self.settings.off_policy.learning_rate * step_scale(self.progress)

    @property
    def clones(self) -> bool:
        return bool(self.pull or (self.settings.cloning.enabled and self.draws.demo_windows))

    def cloning_term(self, outputs: Tensor, batch: ReplayBatch) -> Any:
        """The weighted cloning loss of the policy's outputs [L x W, K], or 0."""
        if not self.clones:
            return 0.0
        return (batch.cloning_weights.flatten() * self.head.errors(outputs, batch.cloned_actions.flatten(0, 1))).mean()

    def _labelled(self, steps: Trajectories, is_demo: np.ndarray, reward: Reward) -> ReplayBatch:
        tensor, has_target = self.policy.tensor, steps.valid & steps.extras["has_next"] & (self.pays_demos | ~is_demo)
        rewards = reward(steps)
        if has_target.any():
            self.reward_scale.track(rewards.steps[has_target])
        after = steps.flat()[None]
        successors = Sequences(
            after.next_observations.map(tensor), tensor(np.zeros_like(after.first)), tensor(after.next_states)
        )
        values = self.next_values(self._features(successors.observations, successors.states)[0], successors)
        next_values, gamma = values.cpu().numpy().reshape(has_target.shape), self.settings.critic.gamma
        targets = td_targets(self.reward_scale(rewards), next_values, steps.terminated, gamma)
        if trace := self.settings.off_policy.trace:
            ahead = steps.extras["ahead"] * ~steps.ended
            targets = traced(targets, next_values, ahead, has_target, gamma * trace)
        sequences = Sequences(steps.observations.map(tensor), tensor(steps.first), tensor(steps.states))
        return ReplayBatch(
            sequences,
            self._features(sequences.observations, sequences.states),
            tensor(steps.raw_actions),
            tensor(np.where(has_target, targets, 0.0)),
            tensor(_weights(has_target)),
            *map(tensor, self._cloning_targets(steps, sequences, is_demo)),
        )

    def _features(self, observations: Observations[Tensor], states: Tensor) -> Tensor:
        return torch.cat([self.policy.encoder(observations), self.policy.memory_features(observations, states)], -1)

    def _cloning_targets(
        self, steps: Trajectories, sequences: Sequences, is_demo: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The demonstrated actions in the demos' states. With a pull, also the reference's in the policy's own."""
        cloning = self.settings.cloning
        weights = cloning.enabled * cloning_weight(cloning, self.progress) * _weights(steps.valid & is_demo)
        if not self.pull:
            return steps.raw_actions, weights
        clones = self.head.from_outputs(sequences.distribution(self.first_policy).outputs).mode().cpu().numpy()
        weights = weights + self.pull * _weights(steps.valid & ~is_demo)
        return np.where(is_demo[:, None], steps.raw_actions, clones), weights


def _weights(chosen: np.ndarray) -> np.ndarray:
    """The weights that turn a mean over all the steps into a mean over the chosen ones."""
    return chosen * (chosen.size / max(1, chosen.sum()))
