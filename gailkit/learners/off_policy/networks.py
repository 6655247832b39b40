"""The networks of an off-policy critic."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    """K networks with two hidden layers each, which run as one batched product: [N, I] -> [K, N, O].

    Layer normalisation bounds their values on actions that they have not seen, which a policy would otherwise chase
    (Ball and others, 2023, https://arxiv.org/abs/2302.02948).
    """

    gain: Tensor
    shift: Tensor

    def __init__(self, members: int, inputs: int, width: int, outputs: int = 1) -> None:
        super().__init__()
        # They change nothing, but torch's layer_norm is twice as fast on a CPU when it is given both.
        self.register_buffer("gain", torch.ones(width), persistent=False)
        self.register_buffer("shift", torch.zeros(width), persistent=False)
        self.layers: Any = nn.ModuleList(_Layer(members, *shape) for shape in pairwise([inputs, width, width, outputs]))

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, last = self.layers
        values = inputs.expand(len(last.weight), -1, -1)
        for layer in hidden:
            values = torch.baddbmm(layer.bias, values, layer.weight)
            values = torch.layer_norm(values, values.shape[-1:], self.gain, self.shift).relu_()
        if last.weight.shape[-1] == 1:  # A batched product with one column is slower than this.
            return (values * last.weight.mT).sum(-1, keepdim=True) + last.bias
        return torch.baddbmm(last.bias, values, last.weight)


class _Layer(nn.Module):
    """The weights of K linear layers, which start as those of `nn.Linear` do."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging:  target <- (1 - rate) target + rate online."""
    for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
        slow.lerp_(fast, rate)
