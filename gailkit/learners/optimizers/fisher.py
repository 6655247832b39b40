"""Products with the Fisher matrix F, the Hessian of the mean KL divergence at the present weights.

Vectors are flat, in the order of `policy.parameters()`. `models.fast.fisher` has a faster route for the built-in
policies, and the two test each other. Neither differentiates a fused recurrent kernel twice.
"""

from torch import Tensor

from gailkit.maths.descent import flat_gradient
from gailkit.models.cores.base import twice_differentiable
from gailkit.models.policy import Policy
from gailkit.models.sequences import Sequences


class GeneralFisher:
    """F v = d/dw (dKL/dw . v): a double backward through plain operations. It serves any core or encoder."""

    def __init__(self, policy: Policy, batch: Sequences) -> None:
        self.parameters = list(policy.parameters())
        with twice_differentiable():
            distribution = batch.distribution(policy)
            kl = distribution.kl_from(distribution.outputs.detach()).mean()
            self.kl_gradient = flat_gradient(kl, self.parameters, create_graph=True)

    def __call__(self, vector: Tensor) -> Tensor:
        return flat_gradient(self.kl_gradient @ vector, self.parameters)
