"""GAIL's reward (Ho and Ermon, 2016, https://arxiv.org/abs/1606.03476): pay the policy for being taken for the expert.

    D(s, a) = sigmoid(logit)        the chance that a transition is the expert's
    r(s, a) = -log(1 - D(s, a))     the policy's reward

Those are the defaults. `terms.py` has them, and the other choices.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gailkit.common.errors import GailkitError
from gailkit.config.schema import Settings
from gailkit.data.expert_data import ExpertData, sampled
from gailkit.data.history import History, history_blocks, with_history
from gailkit.data.replay import ReplayBuffer
from gailkit.data.trajectories import Trajectories
from gailkit.maths.descent import Adam
from gailkit.maths.seeds import stream
from gailkit.models.policy import Policy
from gailkit.rewards.absorbing import TerminationRate, absorbing_logit, best_output
from gailkit.rewards.base import Rewards
from gailkit.rewards.network import Discriminator
from gailkit.rewards.task import TaskReward
from gailkit.rewards.terms import LOSSES, REGULARIZERS, REWARDS
from gailkit.runs.metrics import Metrics

RANKED_STEPS = 512


class GAILReward:
    """A discriminator between the expert's transitions and a replay of the policy's recent ones."""

    SAVED: tuple[str, ...] = ("discriminator", "adam", "replay", "terminations", "absorbing_reward", "generator")

    def __init__(self, policy: Policy, demos: ExpertData, settings: Settings) -> None:
        self.policy, self.demos, self.settings = policy, demos, settings.discriminator
        self.generator, self.gamma = stream(settings.run.seed, "discriminator"), settings.critic.gamma
        self.loss, self.regularizer = LOSSES[self.settings.loss], REGULARIZERS[self.settings.regularizer]
        self.reward = REWARDS[self.settings.reward]
        self.view = policy.observations.view
        self.layout = self.view.layout if self.view else policy.observations
        self.discriminator = self._make_discriminator(settings)
        self.history = self.task = None
        if history_blocks(self.settings):
            self.history = History(self.settings, settings.rollout.envs, self.layout.vector_size)
        if settings.run.task_weight:
            self.task = TaskReward(settings.run.task_weight)
        self.SAVED += tuple(name for name in ("history", "task") if getattr(self, name))
        steps = self._as_stored(with_history(demos.steps, self.settings))
        usable = demos.steps.valid & (demos.steps.extras["has_next"] | (not self.discriminator.reads_next))
        # A window that reaches back beyond a clip's start would show a motion that begins from nothing.
        if (whole := usable & (_ages(demos.steps) >= self.settings.frames - 2)).any():
            usable = whole
        if not usable.any():
            raise GailkitError(
                "No demonstrated step has a next observation, so the discriminator cannot see motion. "
                "Use longer episodes, or GAIL with --set discriminator.motion=false."
            )
        self.expert, self.expert_rows = steps.flat(), np.flatnonzero(usable)
        self.chances = None
        if demos.weights is not None:
            episodes = demos.steps.extras["episode"][usable]
            self.chances = demos.weights[episodes] / np.bincount(episodes)[episodes]
            self.chances /= self.chances.sum()
        shown = self.expert[sampled(self.expert_rows)]
        scaling = shown if demos.surroundings is None else demos.for_scaling.viewed()
        self.discriminator.standardize_by(scaling, shown.raw_actions)
        self.adam = Adam(self.discriminator.to(policy.device).eval(), "discriminator")
        # A replay that the run could never fill is made smaller.
        envs = settings.rollout.envs
        capacity = min(self.settings.replay * settings.rollout.steps, settings.step_budget // envs)
        self.replay = ReplayBuffer(capacity, envs, like=steps)
        self.terminations, self.absorbing_reward = TerminationRate(self.settings.replay), 0.0

    def observe(self, rollout: Trajectories) -> None:
        """Add a rollout to the policy's side. Older ones stay, or the discriminator would forget what it rejected."""
        is_first = not self.replay.added
        if self.history:  # The summaries travel with the steps, so that any of them can be labelled later.
            rollout.extras["history"] = self.history.advance(rollout.viewed().observations.vector, rollout.first)
        if self.task:
            self.task.observe(rollout)
        self.replay.add(self._as_stored(rollout))
        self.terminations.add((rollout.terminated * self._likeness(rollout))[rollout.valid])
        if is_first:  # An untrained discriminator would label this rollout at random.
            self.fit()
        logit = absorbing_logit(self.demos.endings.terminations_per_step, self.terminations.value)
        self.absorbing_reward = float(self._rewards(torch.tensor(best_output(self.loss, logit))))
        if self.absorbing_reward < 0:  # An end that the expert never reaches pays as the worst step does, or 0.
            worst = float(self._style(rollout).steps[rollout.valid].min())
            self.absorbing_reward = max(self.absorbing_reward, min(worst, 0))

    def fit(self) -> Metrics:
        """Descend  loss + weight x regularizer,  on equal batches from the two sides."""
        settings, size = self.settings, self.settings.batch_size
        self.discriminator.train()  # Dropout, in a network that has it, has no part in a reward.
        for _ in range(settings.updates):
            expert = self.expert[self.generator.choice(self.expert_rows, size, p=self.chances)]
            policy = self._policy_steps(size)
            expert_inputs, policy_inputs = self._inputs(expert), self._inputs(policy)
            if settings.noise:  # It blurs the two sides into each other, so that no trifle tells them apart.
                noise = self.generator.standard_normal((2, *expert_inputs.shape), np.float32) * settings.noise
                expert_inputs = expert_inputs + self.policy.tensor(noise[0])
                policy_inputs = policy_inputs + self.policy.tensor(noise[1])
            expert_logits, policy_logits = self._logits(torch.cat([expert_inputs, policy_inputs]), expert, policy)
            loss = self.loss(expert_logits, policy_logits)
            # The penalty's second derivative is the expensive part, so it gets half the batch.
            mix = self.policy.tensor(self.generator.random((max(1, size // 2), 1)))
            penalty = self.regularizer(self.discriminator, expert_inputs[: len(mix)], policy_inputs[: len(mix)], mix)
            self.adam.descend(loss + settings.gradient_penalty * penalty, settings.learning_rate)
        self.discriminator.eval()
        return {
            "discriminator_loss": loss.item(),
            "discriminator_accuracy": torch.cat([expert_logits > 0, policy_logits < 0]).float().mean().item(),
            "gradient_penalty": penalty.item(),
        }

    def __call__(self, steps: Trajectories) -> Rewards:
        return self.task.mixed_into(self._style(steps), steps) if self.task else self._style(steps)

    @torch.no_grad()
    def _style(self, steps: Trajectories) -> Rewards:
        transitions = steps.viewed().flat()
        logits = self._logits(self._inputs(transitions), transitions)[0]
        if not logits.isfinite().all():
            raise GailkitError(
                "The discriminator's output is not finite, so nothing was learned from it. "
                "Look for extreme values in the environment, or lower discriminator.learning_rate."
            )
        rewards = self._rewards(logits).cpu().numpy().reshape(steps.first.shape)
        metrics = {"learned_reward": float(rewards[steps.valid].mean()), "ending_reward": self.absorbing_reward}
        evidence = partial(self._evidence, steps, rewards[steps.valid])
        return Rewards(rewards, self.absorbing_reward * self._likeness(steps), metrics, evidence)

    def _evidence(self, steps: Trajectories, rewards: np.ndarray) -> float:
        """2 AUC - 1 of the reward, for the expert's steps against these, plus the gap in how the two sides terminate.

        The discriminator sees only single steps, so it may be at chance while the policy still falls now and then.
        """
        ranking = self._ranking(sampled(self.expert_rows, RANKED_STEPS), sampled(rewards, RANKED_STEPS))
        unusual = (steps.terminated * (1 - self._likeness(steps)))[steps.valid].mean()
        gap = abs(self.demos.endings.terminations_per_step - self.terminations.value) + unusual
        return float(np.clip(ranking + gap / (1 - self.gamma), 0, 1))

    @torch.no_grad()
    def _ranking(self, expert_rows: np.ndarray, rewards: np.ndarray) -> float:
        """2 AUC - 1: how much more often the expert's step is paid more than the policy's than less, over all pairs."""
        expert = self.expert[expert_rows]
        theirs = self._rewards(self._logits(self._inputs(expert), expert)[0]).cpu().numpy()
        return float(np.sign(theirs[:, None] - rewards).mean())

    def pack(self) -> dict[str, Any]:
        """What the `last` checkpoint keeps, for `load_reward`."""
        weights = {name: value.cpu() for name, value in self.discriminator.state_dict().items()}
        actions = self.discriminator.action_layout is not None
        view = {"view": self.view.pack()} if self.view else {}
        return {"reward": {"weights": weights, "actions": actions, **view}} if self.replay.added else {}

    def _policy_steps(self, count: int) -> Trajectories:
        return self.replay.sample(count, self.generator)[0]

    def _inputs(self, steps: Trajectories) -> Tensor:
        inputs = self.discriminator.inputs(steps.observations, steps.raw_actions, steps.next_observations)
        return torch.cat([inputs, self.discriminator.recalled(steps.extras["history"])], -1) if self.history else inputs

    # AIRL differs in the methods below.

    def _make_discriminator(self, settings: Settings) -> Discriminator:
        actions = self.policy.actions if self.demos.has_actions and self.settings.actions else None
        return Discriminator(self.layout, actions, self.settings)

    def _logits(self, inputs: Tensor, *sides: Trajectories) -> tuple[Tensor, ...]:
        """log(D / (1 - D)) [N] for each side. Their inputs come joined, because one pass is quicker than two."""
        return self.discriminator(inputs).chunk(len(sides))

    def _rewards(self, logits: Tensor) -> Tensor:
        return self.reward(logits)

    def _likeness(self, steps: Trajectories) -> np.ndarray | float:
        """[T, B] the share of the absorbing state's reward that each step earns if it terminates."""
        usual_end = self.demos.usual_end
        return usual_end.likeness(steps.next_observations.vector) if usual_end else 1.0

    def _as_stored(self, steps: Trajectories) -> Trajectories:
        """The steps without the arrays that the discriminator never reads, to save memory."""
        steps = steps.viewed()
        return replace(
            steps,
            raw_actions=steps.raw_actions[..., : None if self.demos.has_actions else 0],
            next_observations=steps.next_observations[..., : None if self.discriminator.reads_next else 0],
            states=steps.states[..., :0],
            next_states=steps.next_states[..., :0],
            extras={"history": steps.extras["history"]} if self.history else {},
        )


def _ages(steps: Trajectories) -> np.ndarray:
    """[N, 1] how many steps of its episode come before each of the demos'."""
    rows = np.arange(len(steps))[:, None]
    return rows - np.maximum.accumulate(np.where(steps.first, rows, 0))
