"""The learner of a flow policy: the clone stays as it is, and a critic learns to choose among its chunks.

A flow has no density for TRPO or PPO to follow. But a clone of a few demos often has a good chunk among its draws, and
only lacks the judgement to play it. Choosing the best of several is a step of policy improvement that stays near the
demos (Ghasemipour and others, 2021, https://arxiv.org/abs/2007.11091). With H steps to a chunk, the critic is fitted to

    f'(f_t, a_t ... a_t+H-1) -> f_t+H
    R(f_t, a_t ... a_t+H-1)  -> (1 - gamma) sum_k gamma^(k - H) r_t+k
    V(f_t)                   -> (1 - gamma) r_t + gamma ((1 - lambda) V(f_t+1) + lambda (the target at t + 1))

Any H consecutive steps serve as a chunk, so every step of the replay buffer is an example.

The best chunk wins however small its lead. Where the clone already matches the demos, the reward is mostly their luck:
if they paused somewhere, it pays for waiting there, and the best chunk would wait for ever. So the critic chooses only
a share of the chunks, which shrinks with the evidence against the replayed steps as an on-policy step does.
"""

import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, smooth_l1_loss

from gailkit.config.schema import Settings
from gailkit.data.replay import ReplayBuffer
from gailkit.data.trajectories import Trajectories
from gailkit.envs.observations import Observations
from gailkit.learners.off_policy.base import Meanwhile
from gailkit.learners.off_policy.sampler import blank_step
from gailkit.learners.on_policy import step_scale
from gailkit.maths.descent import Adam
from gailkit.maths.seeds import stream
from gailkit.models.actor import Actor
from gailkit.models.heads.guided import GuidedFlowHead
from gailkit.models.policy import Policy
from gailkit.rewards.base import Reward, Rewards
from gailkit.runs.metrics import Metrics

_EXAMPLES_IN_A_WINDOW = 24
_UPDATES_IN_A_ROUND = 48
_LEAST_SPREAD = 0.02
# Most steps touch nothing and a few collide. Beyond this error the loss is linear, so the few do not blur the rest.
_HUBER = 0.3


class Examples(NamedTuple):
    """N runs of H steps."""

    features: Tensor
    chunks: Tensor
    rewards: Tensor
    reached: Tensor
    """The features after the run."""
    values: Tensor
    """The target of V there."""


class GuidedLearner:
    """It trains a copy of the head's critic. The head follows one update behind, while a rollout is collected."""

    SAVED = ("critic", "adam", "replay", "generator", "iterations")

    def __init__(self, policy: Policy, settings: Settings, meanwhile: Meanwhile) -> None:
        assert isinstance(policy.head, GuidedFlowHead)
        self.policy, self.head, self.settings, self.meanwhile = policy, policy.head, settings, meanwhile
        self.critic = copy.deepcopy(self.head.critic).requires_grad_()
        self.adam = Adam(self.critic, "critic", max_grad_norm=1.0)
        self.generator = stream(settings.run.seed, "optimizer")
        envs, blank = settings.rollout.envs, blank_step(policy, settings)
        rows = max(min(settings.off_policy.replay_size, settings.step_budget) // envs, 2 * settings.rollout.steps)
        blank.extras["episode_lengths"] = np.zeros((1, 1))  # The evidence needs them, to count each episode's rest.
        self.replay = ReplayBuffer(rows, envs, like=replace(blank, next_states=blank.states))
        self.iterations = 0

    def actor(self) -> Actor:
        return self.policy.actor()

    def update(self, fresh: Trajectories, reward: Reward, progress: float) -> Metrics:
        self.iterations += 1
        if self.iterations > self.settings.critic.warmup:
            self.head.critic.load_state_dict(self.critic.state_dict())
        metrics, size = reward(fresh).metrics, self.policy.state_size
        kept = replace(fresh, states=fresh.states[..., :size], next_states=fresh.next_states[..., :size])
        self.replay.add(replace(kept, extras=fresh.extras | {"has_next": fresh.valid}))
        updates = max(1, round(self.settings.off_policy.updates_per_step * fresh.valid.size))
        return self.meanwhile(self.actor(), partial(self._learn, updates, reward, progress)) | metrics

    def _learn(self, updates: int, reward: Reward, progress: float) -> Metrics:
        """Rewards are labelled when steps are drawn, so old steps are paid by the present discriminator."""
        size, metrics = self.settings.off_policy.batch_size, {}
        for done in range(0, updates, _UPDATES_IN_A_ROUND):
            count = min(updates - done, _UPDATES_IN_A_ROUND)
            windows = -(-count * size // _EXAMPLES_IN_A_WINDOW)
            steps = self.replay.windows(windows, _EXAMPLES_IN_A_WINDOW + self.head.chunk, self.generator)
            if not steps.valid.any():
                continue
            paid = reward(steps)
            if (examples := self.examples(steps, paid)) is None:
                continue
            evidence = paid.evidence()
            self.critic.share.fill_(min(1.0, evidence / self.settings.run.clear_evidence))
            if not self.adam.counts[0] and not self.head.critic.is_trained:
                changes = examples.reached - examples.features
                self.critic.spread.copy_(changes.square().mean(dim=0).sqrt() + _LEAST_SPREAD)
            for rows in self.policy.tensor(self.generator.integers(len(examples.values), size=(count, size))):
                metrics = self._descend(Examples(*(each[rows] for each in examples)), step_scale(progress))
            metrics["evidence"] = evidence
        return metrics

    def _descend(self, batch: Examples, scale: float) -> Metrics:
        rewards, changes = self.critic.outcome(batch.features, batch.chunks)
        model_loss = smooth_l1_loss(changes, (batch.reached - batch.features) / self.critic.spread, beta=_HUBER)
        critic_loss = mse_loss(self.critic.value(batch.reached)[:, 0], batch.values) + mse_loss(rewards, batch.rewards)
        self.adam.descend(model_loss + critic_loss, scale * self.settings.critic.learning_rate)
        return {"critic_loss": critic_loss.item(), "model_loss": model_loss.item()}

    @torch.no_grad()
    def examples(self, steps: Trajectories, paid: Rewards) -> Examples | None:
        """From windows [L, B], each run of steps whose outcome is known. None if there is none."""
        gamma, tensor = self.settings.critic.gamma, self.policy.tensor
        # One shift and scale for all rewards, the absorbing state's included, changes no choice.
        mean, std = paid.steps[steps.valid].mean(), paid.steps[steps.valid].std() or 1.0
        rewards, absorbing = (
            (paid.steps - mean) / std,
            np.broadcast_to((paid.absorbing - mean) / std, steps.first.shape),
        )
        features = self._features(steps.observations, steps.states)
        reached = self._features(steps.next_observations, steps.next_states)
        values = self.critic.value(reached)[..., 0].cpu().numpy()
        goes_on = np.zeros_like(steps.valid)
        goes_on[:-1] = ~steps.ended[:-1] & steps.valid[1:] & ~steps.first[1:]
        values = np.where(steps.terminated, absorbing, values)
        targets = value_targets(rewards, values, goes_on, gamma, self.settings.critic.gae_lambda)

        rows, is_known = runs_of(goes_on, steps.terminated, self.head.chunk)
        starts, columns = np.nonzero(is_known & steps.valid)
        if not len(starts):
            return None
        rows, offsets = rows[starts, columns], np.arange(self.head.chunk)
        taken, last = (rows, columns[:, None]), (rows[:, -1], columns)
        earned = np.where(rows < starts[:, None] + offsets, absorbing[taken], rewards[taken])
        features = features[tensor(starts), tensor(columns)]
        return Examples(
            features,
            self.head.from_actions(features, tensor(steps.raw_actions[taken]).flatten(1)),
            tensor((1 - gamma) * earned @ gamma ** (offsets - self.head.chunk)),
            reached[tensor(last[0]), tensor(columns)],
            tensor(targets[last]),
        )

    def _features(self, observations: Observations[np.ndarray], states: np.ndarray) -> Tensor:
        """[L, B, F] as the head saw them. The clone never changes, so a stored recurrent state stays right."""
        seen = observations.map(lambda array: self.policy.tensor(array).flatten(0, 1)[None])
        before = self.policy.tensor(states).flatten(0, 1)
        first = before.new_zeros(1, len(before), dtype=torch.bool)
        return self.policy.trunk(seen, first, before)[0].reshape(*states.shape[:2], -1)


def value_targets(
    rewards: np.ndarray, values: np.ndarray, goes_on: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    """[L, B] the lambda-return from the state that each step leads to, as a mean reward.

    `values` are those states' own. They are all that is known where the next row does not continue the episode.
    """
    targets = values.copy()
    for step in reversed(range(len(values) - 1)):
        later = (1 - lambda_) * values[step + 1] + lambda_ * targets[step + 1]
        targets[step] = np.where(goes_on[step], (1 - gamma) * rewards[step + 1] + gamma * later, values[step])
    return targets


def runs_of(goes_on: np.ndarray, terminated: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows [L, B, length] of the run that begins at each step, and whether its outcome is known [L, B].

    A run that terminates repeats its last row. One that is cut off, or whose last state has no later step, is unknown.
    """
    rows = [np.indices(goes_on.shape)[0]]
    for _ in range(length - 1):
        rows.append(rows[-1] + np.take_along_axis(goes_on, rows[-1], axis=0))
    return np.stack(rows, axis=-1), np.take_along_axis(goes_on | terminated, rows[-1], axis=0)
