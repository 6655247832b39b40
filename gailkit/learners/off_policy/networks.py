"""The networks of an off-policy critic."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

NORM_EPSILON = 1e-5


class Ensemble(nn.Module):
    """K networks with two hidden layers each, which run as one batched product: [N, I] -> [K, N, O].

    Layer normalisation bounds their values on actions that they have not seen, which a policy would otherwise chase
    (Ball and others, 2023, https://arxiv.org/abs/2302.02948). It can also keep a policy from better states that it has
    not seen, so it is left out where no demos show them.
    """

    gain: Tensor
    shift: Tensor

    def __init__(self, members: int, inputs: int, width: int, outputs: int = 1, layer_norm: bool = True) -> None:
        super().__init__()
        self.layer_norm = layer_norm
        # They change nothing, but torch's layer_norm is twice as fast on a CPU when it is given both.
        self.register_buffer("gain", torch.ones(width), persistent=False)
        self.register_buffer("shift", torch.zeros(width), persistent=False)
        self.layers: Any = nn.ModuleList(_Layer(members, *shape) for shape in pairwise([inputs, width, width, outputs]))

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, last = self.layers
        values = inputs.expand(len(last.weight), -1, -1)
        for layer in hidden:
            values = layer.forward(values)
            if self.layer_norm:
                values = nn.functional.layer_norm(values, self.gain.shape, self.gain, self.shift, NORM_EPSILON)
            values = values.relu_()
        return last.forward(values)


class _Layer(nn.Module):
    """The weights of K linear layers, which start as those of `nn.Linear` do."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight
        if weight.shape[-1] == 1:  # A batched product with one column is several times slower than with one row.
            return torch.baddbmm(self.bias, weight.flatten(1)[:, None], inputs.mT).mT
        return torch.baddbmm(self.bias, inputs, weight)
