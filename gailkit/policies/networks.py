"""The plain network of the critic and the discriminator."""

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
