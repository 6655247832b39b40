"""What the discriminator minimises."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus


def classification_loss(expert_logits: Tensor, policy_logits: Tensor) -> Tensor:
    """-E_expert[log D] - E_policy[log(1 - D)], with D = sigmoid(logit).

    At its minimum the logit is log(expert's density / policy's density).
    """
    return softplus(-expert_logits).mean() + softplus(policy_logits).mean()


def gradient_penalty(network: Callable[[Tensor], Tensor], expert: Tensor, policy: Tensor, mix: Tensor) -> Tensor:
    """E[|d logit / dx|^2] at x = mix expert + (1 - mix) policy. Inputs are [N, D], and mix is [N, 1].

    A few demos are easy to tell from a learner perfectly, and a perfect classifier gives no direction to improve in.
    Penalising its slope between the two sides keeps the reward smooth.
    """
    points = torch.lerp(policy, expert, mix).detach().requires_grad_()
    (slopes,) = torch.autograd.grad(network(points).sum(), points, create_graph=True)
    return slopes.square().sum(-1).mean()
