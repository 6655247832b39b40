"""AIRL's reward (Fu, Luo and Levine, 2018).

    D = exp(f) / (exp(f) + pi(a | s)),  so  logit = f(s, a, s') - log pi(a | s)

The policy's own likelihood stands in the discriminator, so f need not describe the policy, and stays of use as a
reward after training. The policy is paid the logit, which is f with a bonus for entropy.

The last f only separates the expert from a policy that is nearly as good, and has forgotten what is wrong with worse
ones. The reward that is kept for later use is therefore the average of its weights over the whole run.
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gailkit.demos.selection import DemoSteps
from gailkit.discriminator.adversary import Adversary
from gailkit.discriminator.network import ShapedDiscriminator
from gailkit.discriminator.transitions import Transitions
from gailkit.envs.actions import ContinuousActions
from gailkit.policies.distributions import Categorical, Gaussian
from gailkit.policies.policy import Policy
from gailkit.rollout.rollout import Rollout

LOGIT_CLIP = 10.0


class AIRLReward(Adversary):
    SAVED = (*Adversary.SAVED, "average", "updates", "latest_ending", "average_ending")
    always_needs_next = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.average, self.updates = copy.deepcopy(self.discriminator), 0
        self.latest_ending = self.average_ending = 0.0

    def make_discriminator(self) -> ShapedDiscriminator:
        policy, settings = self.policy, self.settings
        return ShapedDiscriminator(
            policy.observations, policy.actions, bool(settings.motion), settings.width, self.gamma
        )

    def logits(self, outputs: Tensor, transitions: Transitions) -> Tensor:
        return outputs - log_likelihood(self.policy, transitions)

    def rewards(self, logits: np.ndarray, ending: float) -> tuple[np.ndarray, float]:
        """Where the expert never terminates, the logit of doing so is -inf. It is paid as the worst of steps."""
        rewards = logits.clip(-LOGIT_CLIP, LOGIT_CLIP)
        self.latest_ending = max(ending, min(float(rewards.min()), 0.0))
        return rewards, self.latest_ending

    def update(self, rollout: Rollout) -> dict[str, float]:
        if self.policy.state_size:
            self.expert.states[:] = states_along(self.policy, self.demos)[self.expert_rows]
        metrics = super().update(rollout)
        self.updates += 1
        self.average_ending += (self.latest_ending - self.average_ending) / self.updates
        for average, latest in zip(self.average.parameters(), self.discriminator.parameters(), strict=True):
            average.detach().lerp_(latest.detach(), 1 / self.updates)
        return metrics

    def policy_states(self, steps: Rollout | DemoSteps) -> np.ndarray:
        if isinstance(steps, Rollout):
            return steps.states_before
        return np.zeros((len(steps), self.policy.state_size), np.float32)

    def pack(self) -> dict[str, Any]:
        """All that `load_reward` needs beside the policy's spaces."""
        if not self.updates:
            return {}
        reward = {
            "motion": bool(self.settings.motion),
            "width": self.settings.width,
            "gamma": self.gamma,
            "ending_reward": self.average_ending,
            "weights": {name: value.cpu() for name, value in self.average.state_dict().items()},
        }
        return {"reward": reward}


@torch.no_grad()
def log_likelihood(policy: Policy, transitions: Transitions) -> Tensor:
    """log pi(a | s) [N] of each action as the environment received it."""
    first = policy.tensor(np.zeros((1, len(transitions)), bool))
    distribution, _ = policy(transitions.observations[None], first, transitions.states)
    actions, layout = transitions.actions[None], policy.actions
    if isinstance(layout, ContinuousActions):
        assert isinstance(distribution, Gaussian)
        return distribution.clipped_log_prob(actions, policy.tensor(layout.low), policy.tensor(layout.high))[0]
    assert isinstance(distribution, Categorical)
    choices = [one_hot.argmax(-1) for one_hot in actions.split(layout.counts.tolist(), dim=-1)]
    return distribution.log_prob(torch.stack(choices, dim=-1))[0]


@torch.no_grad()
def states_along(policy: Policy, demos: DemoSteps) -> np.ndarray:
    """[N, S] the state that the policy would have before each demonstrated step. Episodes run side by side."""
    starts = np.flatnonzero(demos.first)
    lengths = np.diff([*starts, len(demos)])
    steps = np.arange(lengths.max())[:, None]
    rows = starts + np.minimum(steps, lengths - 1)
    zeros = policy.tensor(np.zeros((len(starts), policy.state_size), np.float32))
    _, after = policy(demos.observations[rows].map(policy.tensor), policy.tensor(demos.first[rows]), zeros)
    before = torch.cat([zeros[None], after[:-1]]).cpu().numpy()
    return before.swapaxes(0, 1)[(steps < lengths).T]
