"""The gated recurrent unit. With a = W_ih x + b_ih and c = W_hh h + b_hh, each split in three:

r  = sigmoid(a_r + c_r)
z  = sigmoid(a_z + c_z)
n  = tanh(a_n + r c_n)
h' = (1 - z) n + z h
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from gailkit.policies.cores.gated import GatedCore, GateWeights, Scan


class _Slopes(NamedTuple):
    input_gates: Tensor
    """dh'/da [T, B, 3, H]."""
    hidden_gates: Tensor
    """dh'/dc [T, B, 3, H]."""
    per_step: list[tuple[Tensor, Tensor]]
    """dh'/dc [B, 3, H] and the direct dh'/dh [B, H], both zero at an episode's start."""


class GRUScan(Scan):
    def __init__(self, weights: GateWeights, inputs: Tensor, first: Tensor, state: Tensor) -> None:
        super().__init__(weights, inputs, first, state)
        parts = [2 * self.size, self.size]
        # Each step turns its slices of a into the gates, in place.
        a_rz, self.candidate = (
            linear(inputs, weight, bias)
            for weight, bias in zip(weights.weight_ih.split(parts), weights.bias_ih.split(parts), strict=True)
        )
        bias_rz, bias_n = weights.bias_hh.split(parts)
        a_rz += bias_rz
        weight_rz, weight_n = (weight.T.contiguous() for weight in weights.weight_hh.split(parts))
        self.reset, self.update = a_rz.chunk(2, dim=-1)
        self.c_n, self.states = torch.empty_like(self.candidate), torch.empty_like(self.candidate)
        steps = zip(a_rz, self.reset, self.update, self.candidate, self.c_n, self.keep, self.states, strict=True)
        for rz, r, z, n, c_n, keep, result in steps:
            state = state * keep
            rz.addmm_(state, weight_rz).sigmoid_()
            n.addcmul_(r, torch.addmm(bias_n, state, weight_n, out=c_n)).tanh_()
            state = torch.lerp(n, state, z, out=result)

    @cached_property
    def slopes(self) -> _Slopes:
        r, z, n = self.reset, self.update, self.candidate
        by_n = (1 - z) * (1 - n * n)
        by_c_n = by_n * r
        by_r = by_c_n * self.c_n * (1 - r)
        by_z = (self.previous - n) * z * (1 - z)
        hidden_gates = torch.stack([by_r, by_z, by_c_n], dim=2)
        per_step = list(zip(hidden_gates * self.keep.unsqueeze(-1), z * self.keep, strict=True))
        return _Slopes(torch.stack([by_r, by_z, by_n], dim=2), hidden_gates, per_step)

    def push_gates(self, input_gates: Tensor, hidden_gates: Tensor) -> Tensor:
        slopes, weight = self.slopes, self.weights.weight_hh.T.contiguous()
        shape = slopes.input_gates.shape
        changes = input_gates.view(shape).mul_(slopes.input_gates)
        changes = changes.addcmul_(hidden_gates.view(shape), slopes.hidden_gates).sum(2)
        gates = changes.new_empty(shape[1:])
        flat_gates, rows = gates.flatten(1), changes.unbind()
        for before, change, (by_gates, by_state) in zip(rows, rows[1:], slopes.per_step[1:], strict=False):
            torch.mm(before, weight, out=flat_gates)
            change.add_(gates.mul_(by_gates).sum(1)).addcmul_(before, by_state)
        return changes

    def pull_gates(self, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        slopes, weight = self.slopes, self.weights.weight_hh
        totals = torch.cat([torch.zeros_like(gradient[:1]), gradient])
        gates = gradient.new_empty(slopes.input_gates.shape[1:])
        flat_gates, rows, spread = gates.flatten(1), totals.unbind(), totals[1:].unsqueeze(2)
        steps = list(zip(rows, rows[1:], spread, slopes.per_step, strict=False))
        for before, total, spread_total, (by_gates, by_state) in reversed(steps):
            torch.mul(spread_total, by_gates, out=gates)
            before.addmm_(flat_gates, weight).addcmul_(total, by_state)
        return (spread * slopes.input_gates).flatten(2), (spread * slopes.hidden_gates).flatten(2), totals[0]


class GRU(GatedCore):
    gate_count = 3
    scan_type = GRUScan

    def step(self, inputs: Tensor, state: Tensor) -> Tensor:
        a_r, a_z, a_n = linear(inputs, self.weight_ih, self.bias_ih).chunk(3, dim=-1)
        c_r, c_z, c_n = linear(state, self.weight_hh, self.bias_hh).chunk(3, dim=-1)
        reset, update = torch.sigmoid(a_r + c_r), torch.sigmoid(a_z + c_z)
        return (1 - update) * torch.tanh(a_n + reset * c_n) + update * state
