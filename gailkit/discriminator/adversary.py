"""What GAIL and AIRL share: fitting a discriminator to the expert's transitions and the policy's recent ones."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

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


class Adversary:
    """A subclass says what the network is, and how a logit becomes a reward."""

    SAVED: tuple[str, ...] = ("discriminator", "adam", "replay", "terminations", "generator")
    always_needs_next = False

    def __init__(
        self, policy: Policy, demos: DemoSteps, expert_rate: float, settings: Settings, generator: np.random.Generator
    ) -> None:
        """`expert_rate` is the expert's terminations per step."""
        self.policy, self.demos, self.expert_rate, self.generator = policy, demos, expert_rate, generator
        self.settings, self.gamma = settings.discriminator, settings.critic.gamma
        self.needs_next = self.always_needs_next or bool(self.settings.motion)
        self.expert_rows = demos.chosen & (demos.has_next | (not self.needs_next))
        if not self.expert_rows.any():
            raise GailkitError(
                "No demonstrated step has a next observation, so the discriminator cannot see motion. "
                "Use longer episodes, or GAIL with --set discriminator.motion=false."
            )
        self.expert = self.transitions(demos[self.expert_rows])
        self.discriminator = self.make_discriminator()
        self.discriminator.fit(self.expert)
        self.adam = Adam(self.discriminator.to(policy.device), "discriminator")
        # The first rollout is added twice, so no run fills more than twice its steps.
        most = 2 * settings.total_steps if settings.run.steps else math.inf
        self.replay = Replay(int(min(self.settings.replay * settings.rollout.size, most)), self.expert)
        self.terminations = TerminationRate(self.settings.replay)

    def make_discriminator(self) -> Discriminator:
        raise NotImplementedError

    def rewards(self, logits: np.ndarray, ending: float) -> tuple[np.ndarray, float]:
        """From the logits of the steps and of a termination to their rewards."""
        raise NotImplementedError

    def logits(self, outputs: Tensor, transitions: Transitions) -> Tensor:
        """From the network's outputs [N] to log(D / (1 - D))."""
        return outputs

    def update(self, rollout: Rollout) -> dict[str, float]:
        self.replay.add(self.transitions(rollout))
        self.terminations.add(rollout.terminated)
        size, network = self.settings.batch_size, self.discriminator.network
        for _ in range(self.settings.updates):
            drawn = self.expert[self.generator.integers(len(self.expert), size=size)]
            sides = [side.map(self.policy.tensor) for side in (drawn, self.replay.sample(size, self.generator))]
            expert, policy = map(self.discriminator.inputs, sides)
            expert_logits, policy_logits = map(self.logits, network(torch.cat([expert, policy])).chunk(2), sides)
            loss = classification_loss(expert_logits, policy_logits)
            # The penalty's second derivative is the dear part, so it gets half the batch.
            mix = self.policy.tensor(self.generator.random((max(1, size // 2), 1)))
            penalty = gradient_penalty(network, expert[: len(mix)], policy[: len(mix)], mix)
            self.adam.descend(loss + (self.settings.gradient_penalty or 0.0) * penalty, self.settings.learning_rate)
        return {
            "discriminator_loss": loss.item(),
            "discriminator_accuracy": torch.cat([expert_logits > 0, policy_logits < 0]).float().mean().item(),
            "gradient_penalty": penalty.item(),
        }

    @torch.no_grad()
    def score(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        """The reward of each step [T, B], and that of each step after a termination."""
        transitions = self.transitions(rollout).map(self.policy.tensor)
        logits = self.logits(self.discriminator(transitions), transitions).cpu().numpy()
        if not np.isfinite(logits).all():
            raise GailkitError(
                "The discriminator's output is not finite, so nothing was learned from it. "
                "Look for extreme values in the environment, or lower discriminator.learning_rate."
            )
        ending = ending_logit(self.expert_rate, self.terminations.with_latest(rollout.terminated))
        return self.rewards(logits.reshape(rollout.first.shape), ending)

    def metrics(self, rewards: np.ndarray, ending_reward: float) -> dict[str, float]:
        return {"learned_reward": float(rewards.mean()), "ending_reward": ending_reward}

    def pack(self) -> dict[str, Any]:
        """A discriminator that has been fooled says nothing about the task, so none of it is kept."""
        return {}

    def transitions(self, steps: Rollout | DemoSteps) -> Transitions:
        transitions = Transitions(
            steps.observations,
            self.policy.actions.features(steps.samples) if self.demos.has_actions else _no_entries(steps),
            steps.next_observations if self.needs_next else steps.next_observations[..., :0],
            self.policy_states(steps),
        )
        return transitions.map(lambda array: array.reshape(steps.first.size, array.shape[-1]))

    def policy_states(self, steps: Rollout | DemoSteps) -> np.ndarray:
        return _no_entries(steps)


def _no_entries(steps: Rollout | DemoSteps) -> np.ndarray:
    return np.empty((*steps.first.shape, 0), np.float32)
