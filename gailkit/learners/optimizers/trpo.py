"""Trust region policy optimization (Schulman and others, 2015), in the paper's order:
gradient, solve, scale, backtrack, restore.
"""

import math

import torch
from torch import Tensor

from gailkit.learners.optimizers.base import CloningTerm, ExtraLoss, Optimizer
from gailkit.learners.optimizers.batch import Batch
from gailkit.learners.optimizers.fisher import GeneralFisher
from gailkit.maths.conjugate_gradient import conjugate_gradient
from gailkit.maths.descent import flat_gradient, unflatten
from gailkit.models.distributions import Distribution
from gailkit.models.fast.fisher import FastFisher

_BACKTRACK_RATIO = 0.7
# A Fisher matrix from part of the rollout understates a step's KL. Aiming below the bound avoids most backtracking.
AIM = 0.7
# The Fisher matrix at the demonstration states is weighted by this times the cloning weight.
_DEMONSTRATION_CURVATURE = 4.0


class TRPO(Optimizer):
    def update(self, batch: Batch, extra_loss: ExtraLoss, step_scale: float) -> dict[str, float]:
        """Maximise  mean(r A) - extra loss  subject to  mean KL(old || new) <= max_kl.

        With gradient g and Fisher matrix F, the step is  x sqrt(2 AIM max_kl / x^T F x),  where F x = g.
        """
        max_kl = self.settings.trpo.max_kl * step_scale**2
        windows = batch.windows(self.policy.window)
        extra = extra_loss()
        objective = _surrogate(windows, windows.distribution(self.policy)) - extra
        gradient = flat_gradient(objective, list(self.policy.parameters()))
        direction, curvature = self._solve(gradient, windows, extra_loss)
        if not 0 < curvature < math.inf:
            return {"kl": 0.0, "step_fraction": 0.0}
        # Before the step every ratio is 1.
        start = (batch.advantages.mean() - extra).item()
        return self._line_search(direction * math.sqrt(2 * AIM * max_kl / curvature), batch, extra_loss, start, max_kl)

    def _solve(self, gradient: Tensor, windows: Batch, extra_loss: ExtraLoss) -> tuple[Tensor, float]:
        """The direction x, and x^T F x with F damped.

        F covers only the states that the policy visits, so a step of small KL can ruin the fit to demos elsewhere, and
        the line search would cut it to almost nothing. With the Fisher matrix F' at the demonstration states,
        (F + c F') x = g finds a direction that keeps that fit.
        """
        settings = self.settings.trpo
        count = math.ceil(settings.fisher_fraction * windows.sequences)
        subset = windows.take(self.generator.permutation(windows.sequences)[:count])
        route = FastFisher if settings.fisher == "auto" and self.policy.is_built_in else GeneralFisher
        fisher = route(self.policy, subset)

        def damped(vector: Tensor) -> Tensor:
            return fisher(vector) + settings.damping * vector

        if not isinstance(extra_loss, CloningTerm):
            return conjugate_gradient(damped, gradient, settings.cg_steps)
        at_demos = route(self.policy, extra_loss.demonstration_states)
        weight = _DEMONSTRATION_CURVATURE * extra_loss.weight
        direction, _ = conjugate_gradient(
            lambda vector: damped(vector) + weight * at_demos(vector), gradient, settings.cg_steps
        )
        return direction, float(direction @ damped(direction))

    @torch.no_grad()
    def _line_search(
        self, full_step: Tensor, batch: Batch, extra_loss: ExtraLoss, start: float, max_kl: float
    ) -> dict[str, float]:
        """Take the longest step that improves the objective and stays in the trust region, or else none.

        It unrolls the whole rollout, because windows start from the old weights' states and so underestimate the KL.
        """
        old_weights = torch.cat([parameter.ravel() for parameter in self.policy.parameters()])
        for attempt in range(self.settings.trpo.backtracks):
            fraction = _BACKTRACK_RATIO**attempt
            self._assign(old_weights + fraction * full_step)
            distribution = batch.distribution(self.policy)
            kl = distribution.kl_from(batch.old_outputs).mean().item()
            if kl <= max_kl and start < (_surrogate(batch, distribution) - extra_loss()).item() < math.inf:
                return {"kl": kl, "step_fraction": fraction}
        self._assign(old_weights)
        return {"kl": 0.0, "step_fraction": 0.0}

    def _assign(self, weights: Tensor) -> None:
        parameters = list(self.policy.parameters())
        for parameter, value in zip(parameters, unflatten(weights, parameters), strict=True):
            parameter.copy_(value)


def _surrogate(batch: Batch, distribution: Distribution) -> Tensor:
    return (batch.ratios(distribution) * batch.advantages).mean()
