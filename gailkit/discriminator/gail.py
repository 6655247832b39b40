"""GAIL's reward (Ho and Ermon, 2016): pay the policy for being taken for the expert."""

import numpy as np

from gailkit.discriminator.adversary import Adversary
from gailkit.discriminator.network import Discriminator


def reward_from_logit(logits: np.ndarray | float) -> np.ndarray:
    """-log(1 - D) = softplus(logit). It is finite for every finite logit."""
    return np.logaddexp(0.0, logits)


class GAILReward(Adversary):
    def make_discriminator(self) -> Discriminator:
        actions = self.policy.actions if self.demos.has_actions else None
        return Discriminator(self.policy.observations, actions, bool(self.settings.motion), self.settings.width)

    def rewards(self, logits: np.ndarray, ending: float) -> tuple[np.ndarray, float]:
        return reward_from_logit(logits), float(reward_from_logit(ending))
