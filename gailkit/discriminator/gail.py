"""GAIL's reward (Ho and Ermon, 2016): fit a discriminator, and pay the policy for being taken for the expert."""

import numpy as np
import torch

from gailkit.demos.selection import DemoSteps
from gailkit.discriminator.endings import TerminationRate, ending_logit
from gailkit.discriminator.losses import classification_loss, gradient_penalty
from gailkit.discriminator.network import Discriminator
from gailkit.discriminator.transitions import Replay, Transitions
from gailkit.errors import GailkitError
from gailkit.maths.descent import Adam
from gailkit.policies.policy import Policy
from gailkit.rollout.rollout import Rollout
from gailkit.settings.schema import Settings


def reward_from_logit(logits: np.ndarray | float) -> np.ndarray:
    """-log(1 - D) = softplus(logit). It is finite for every finite logit."""
    return np.logaddexp(0.0, logits)


class GAILReward:
    def __init__(
        self, policy: Policy, demos: DemoSteps, expert_rate: float, settings: Settings, generator: np.random.Generator
    ) -> None:
        """`expert_rate` is the expert's terminations per step."""
        self.settings, self.generator, self.expert_rate = settings.discriminator, generator, expert_rate
        self.tensor, self.actions = policy.tensor, policy.actions
        self.expert = self._transitions(demos[demos.chosen & (demos.has_next | (not self.settings.motion))])
        if not len(self.expert):
            raise GailkitError(
                "No demonstrated step has a next observation, so the discriminator cannot see motion. "
                "Use longer episodes, or pass --set discriminator.motion=false."
            )
        self.discriminator = Discriminator(policy.observations, policy.actions, self.expert, self.settings.width)
        self.adam = Adam(self.discriminator.to(policy.device), "discriminator")
        self.replay = Replay(self.settings.replay * settings.rollout.size, self.expert)
        self.terminations = TerminationRate(self.settings.replay)

    def update(self, rollout: Rollout) -> dict[str, float]:
        """Fit the discriminator to tell the expert's transitions from the policy's recent ones."""
        self.replay.add(self._transitions(rollout))
        self.terminations.add(rollout.terminated)
        size, network = self.settings.batch_size, self.discriminator.network
        for _ in range(self.settings.updates):
            sides = (
                self.expert[self.generator.integers(len(self.expert), size=size)],
                self.replay.sample(size, self.generator),
            )
            expert, policy = (self.discriminator.inputs(side.map(self.tensor)) for side in sides)
            expert_logits, policy_logits = network(torch.cat([expert, policy])).chunk(2)
            loss = classification_loss(expert_logits, policy_logits)
            mix = self.tensor(self.generator.random((max(1, size // 2), 1)))  # Its second derivative is the dear part.
            penalty = gradient_penalty(network, expert[: len(mix)], policy[: len(mix)], mix)
            self.adam.descend(loss + self.settings.gradient_penalty * penalty, self.settings.learning_rate)
        return {
            "discriminator_loss": loss.item(),
            "discriminator_accuracy": torch.cat([expert_logits > 0, policy_logits < 0]).float().mean().item(),
            "gradient_penalty": penalty.item(),
        }

    @torch.no_grad()
    def score(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        """The reward of each step [T, B], and that of each step after a termination."""
        logits = self.discriminator(self._transitions(rollout).map(self.tensor)).cpu().numpy()
        ending = ending_logit(self.expert_rate, self.terminations.with_latest(rollout.terminated))
        return reward_from_logit(logits).reshape(rollout.first.shape), float(reward_from_logit(ending))

    def _transitions(self, steps: Rollout | DemoSteps) -> Transitions:
        following = steps.next_observations if self.settings.motion else steps.next_observations[..., :0]
        transitions = Transitions(steps.observations, self.actions.features(steps.samples), following)
        return transitions.map(lambda array: array.reshape(steps.first.size, array.shape[-1]))
