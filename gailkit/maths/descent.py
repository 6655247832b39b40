"""Gradient descent with Adam."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from gailkit.common.errors import GailkitError

_DEFAULTS: dict[str, Any] = {"beta1": 0.9, "eps": 1e-8, "weight_decay": 0.0}
_DEFAULTS |= {"amsgrad": False, "maximize": False}


class Adam:
    """torch's fused Adam, with clipping and a guard against non-finite steps.

    It calls the functional form, because `torch.optim.Adam` imports torch's compiler, which costs seconds and 100 MB.
    """

    SAVED = ("means", "squares", "counts")

    def __init__(self, module: nn.Module, name: str, max_grad_norm: float = math.inf, beta2: float = 0.999) -> None:
        self.name, self.max_grad_norm = name, max_grad_norm
        self.options: dict[str, Any] = _DEFAULTS | {"beta2": beta2}
        self.parameters: list[Tensor] = [each for each in module.parameters() if each.requires_grad and each.numel()]
        for each in self.parameters:
            each.data = each.data.contiguous()
        self.means = [torch.zeros_like(each) for each in self.parameters]
        self.squares = [torch.zeros_like(each) for each in self.parameters]
        self.counts = [torch.zeros((), device=each.device) for each in self.parameters]

    def descend(self, loss: Tensor, learning_rate: float, extra_gradient: Tensor | None = None) -> None:
        """One step down `loss`. If the gradient is not finite, it raises and leaves the weights as they are."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        if extra_gradient is not None:
            gradients = tuple(map(torch.add, gradients, unflatten(extra_gradient, self.parameters)))
        self._step(gradients, learning_rate, loss.item())

    def apply(self, gradients: dict[Tensor, Tensor], learning_rate: float) -> None:
        """The same, given the gradient of each weight."""
        self._step([gradients[each] for each in self.parameters], learning_rate)

    @torch.no_grad()
    def _step(self, gradients: Sequence[Tensor], learning_rate: float, loss: float = 0.0) -> None:
        # The fused kernel reads memory in order, whatever a tensor's strides.
        dense = [each.contiguous() for each in gradients]
        norm = math.hypot(*torch.stack(torch._foreach_norm(dense)).tolist())
        if not math.isfinite(norm + loss):
            raise GailkitError(
                f"The {self.name}'s loss or gradient is not finite, so its weights were left as they were. "
                "Look for extreme values in the demos and the environment, or lower its learning rate."
            )
        if norm > self.max_grad_norm:
            dense = list(torch._foreach_mul(dense, self.max_grad_norm / norm))
        moments = self.means, self.squares
        adam(self.parameters, dense, *moments, [], self.counts, fused=True, lr=learning_rate, **self.options)


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Views of a flat vector, shaped like the tensors."""
    pieces = vector.split([tensor.numel() for tensor in like])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


def flat_gradient(output: Tensor, parameters: Sequence[Tensor], create_graph: bool = False) -> Tensor:
    """The gradient of a scalar, as one vector. A parameter that has no effect, or is frozen, gets zeros."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    found = iter(
        torch.autograd.grad(output, trainable, retain_graph=True, create_graph=create_graph, materialize_grads=True)
    )
    return torch.cat([(next(found) if each.requires_grad else torch.zeros_like(each)).ravel() for each in parameters])


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging:  target <- (1 - rate) target + rate online."""
    for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
        slow.lerp_(fast, rate)
