"""How far a policy's greedy actions are from the demonstrated ones. Nothing is played."""

from dataclasses import dataclass

import numpy as np
import torch

from gailkit.data.trajectories import Trajectories
from gailkit.envs.actions import ActionLayout, ContinuousActions
from gailkit.policies.policy import Policy
from gailkit.policies.sequences import states_along

_STEPS_AT_A_TIME = 1024


@dataclass(frozen=True)
class ActionErrors:
    """For each action entry [A]: the mean squared error, or the share of wrong choices."""

    policy: np.ndarray
    constant: np.ndarray
    """That of the best constant action."""

    @property
    def relative(self) -> float:
        """0 for a perfect policy, and 1 for one that is no better than a constant action."""
        policy, constant = float(self.policy.mean()), float(self.constant.mean())
        return policy / constant if constant else float(policy > 0)


def action_errors(policy: Policy, demos: Trajectories) -> ActionErrors:
    """Over the valid steps of the demonstrations [N, 1]."""
    layout, valid = policy.actions, demos.valid[:, 0]
    found, wanted = greedy_actions(policy, demos)[valid], demos.raw_actions[valid, 0]
    return ActionErrors(_errors(layout, found, wanted), _errors(layout, _best_constant(layout, wanted), wanted))


@torch.no_grad()
def greedy_actions(policy: Policy, demos: Trajectories) -> np.ndarray:
    """[N, A] the raw action that the policy would take at each step of the demonstrations [N, 1]."""
    steps, tensor, outputs = demos.flat(), policy.tensor, []
    states = states_along(policy, demos)[:, 0] if policy.state_size else steps.states
    for start in range(0, len(steps), _STEPS_AT_A_TIME):
        rows = slice(start, start + _STEPS_AT_A_TIME)
        part = steps[None, rows]
        distribution, _ = policy(part.observations.map(tensor), tensor(part.first), tensor(states[rows]))
        outputs.append(distribution.outputs[0].cpu().numpy())
    return policy.actions.choose(np.concatenate(outputs), None)


def _errors(layout: ActionLayout, found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if isinstance(layout, ContinuousActions):
        return np.square(layout.features(found) - layout.features(wanted)).mean(axis=0, dtype=np.float64)
    return (found != wanted).mean(axis=0)


def _best_constant(layout: ActionLayout, wanted: np.ndarray) -> np.ndarray:
    if isinstance(layout, ContinuousActions):
        return layout.features(wanted).mean(axis=0, keepdims=True)
    return np.array([[np.bincount(entry).argmax() for entry in wanted.T]])
