"""Generalised advantage estimation (Schulman and others, 2016)."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, ended: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    """All arrays are [T, B].

        delta_t = r_t + gamma V'_t - V_t
        A_t     = delta_t + gamma lambda A_{t+1}, where the sum stops at an episode's end

    `next_values` (V') is the value of the state that each step led to, so a time limit bootstraps from the final
    observation, and a termination from the value of the absorbing state.
    """
    advantages = rewards + gamma * next_values - values
    decay = gamma * lambda_ * ~ended
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += decay[step] * advantages[step + 1]
    return advantages
