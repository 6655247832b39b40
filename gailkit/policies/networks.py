"""The plain network and the gradient method that the critic and the discriminator share with the policy."""

import torch
from torch import nn


def scalar_network(input_size: int, width: int) -> nn.Sequential:
    """[..., input_size] -> [...], through two ReLU layers."""
    return nn.Sequential(
        nn.Linear(input_size, width),
        nn.ReLU(inplace=True),
        nn.Linear(width, width),
        nn.ReLU(inplace=True),
        nn.Linear(width, 1),
        nn.Flatten(-2),
    )


def adam(module: nn.Module, learning_rate: float) -> torch.optim.Adam:
    parameters = list(module.parameters())
    return torch.optim.Adam(parameters, learning_rate, fused=parameters[0].device.type in ("cpu", "cuda"))
