"""Q-learning in which the policy is part of the critic:  Q(s, a) = V(s) + A(s, a).

The advantage A is 0 at the policy's greedy action and negative elsewhere, so that action is the best one, and its value
is V(s). One squared error trains both networks. A cloned policy is thus also a start for Q. NAF and DQN differ in A.
"""

from torch import Tensor

from gailkit.learners.off_policy.base import OffPolicyLearner
from gailkit.learners.off_policy.batches import Batch
from gailkit.maths.descent import gradients_for
from gailkit.policies.distributions import Distribution


class Dueling(OffPolicyLearner):
    def values(self, distribution: Distribution, batch: Batch) -> Tensor:
        """Q(s, a) of the batch's own actions, [L x W]."""
        raise NotImplementedError

    def descend(self, batch: Batch) -> Tensor:
        distribution = batch.sequences.distribution(self.policy)
        loss = (batch.weights.flatten() * (self.values(distribution, batch) - batch.targets.flatten()).square()).mean()
        whole = self.with_cloning(loss, distribution, batch)
        of_critic, of_policy = gradients_for(whole, self.critic_adam, self.policy_adam)
        self.critic_adam.step(of_critic, loss, self.settings.critic.learning_rate)
        if self.is_warm:
            self.policy_adam.step(of_policy, whole, self.policy_rate)
        return loss
