"""Solving a linear system whose matrix is known only by its products."""

from collections.abc import Callable

import torch
from torch import Tensor


def conjugate_gradient(product: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> tuple[Tensor, float]:
    """Approximate the x [N] with A x = target, where product(v) = A v. Returns x and its curvature x^T A x.

    It stops early, with the solution so far, once converged or where A shows no positive curvature.
    """
    solution = torch.zeros_like(target)
    residual, direction = target.clone(), target.clone()
    residual_norm = initial_norm = float(residual @ residual)
    curvature = 0.0
    for _ in range(steps):
        if not residual_norm > 1e-12 * initial_norm:
            break
        image = product(direction)
        direction_curvature = float(direction @ image)
        if not direction_curvature > 0:
            break
        length = residual_norm / direction_curvature
        solution += length * direction
        residual -= length * image
        curvature += length**2 * direction_curvature  # The directions are conjugate, so no cross terms arise.
        previous_norm, residual_norm = residual_norm, float(residual @ residual)
        direction = residual + residual_norm / previous_norm * direction
    return solution, curvature
