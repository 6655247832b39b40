"""Keeping the policy near its start, or near where it was when the discriminator last had much against it."""

import copy

import torch
from torch import Tensor

from gailkit.config.schema import Settings
from gailkit.models.policy import Policy
from gailkit.models.sequences import Sequences

LEAST_WEIGHT = 0.15
_LARGEST_LOG_RATIO = 5.0


def following(settings: Settings, evidence: float) -> float:
    """From 0 to 1: how fast the reference follows the policy, which makes the policy's changes lasting.

    Below half of clear evidence it stays where it is, so that small steps cannot add up. So does a nearly exact clone.
    """
    looseness = max(0.0, 1 - settings.cloning.anchor / LEAST_WEIGHT)
    return looseness * max(0.0, 2 * min(1.0, evidence / settings.run.clear_evidence) - 1)


class KLPenalty:
    """A bonus of  weight x (log pi_clone(a | s) - log pi(a | s)),  whose mean is  -weight x KL(pi || pi_clone).

    Even a good policy differs a little from a few demos, by their luck: 11 of 20 went left. Small steps after such
    differences add up. The cloning term holds the policy in the demonstrated states, and this holds it in its own.
    """

    SAVED = ("clone",)

    def __init__(self, policy: Policy, weight: float) -> None:
        self.clone, self.weight = copy.deepcopy(policy), weight

    def copy(self, policy: Policy) -> None:
        """Take the policy as the clone, once cloning has fitted it."""
        self.clone.load_state_dict(policy.state_dict())

    @torch.no_grad()
    def __call__(self, sequences: Sequences, raw_actions: Tensor, log_probs: Tensor) -> Tensor:
        """The bonus [T, B], less its mean. A recurrent clone starts from the policy's state, which is near its own."""
        log_ratios = sequences.distribution(self.clone).log_prob(raw_actions) - log_probs
        bonus = self.weight * log_ratios.clamp(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        return bonus - bonus.mean()
