"""Behaviour cloning: supervised learning on the demonstrations, with no environment step to learn from.

    max over pi:   E_expert[log pi(a | s)]

The policy is only taught in the expert's states, so one mistake can lead it to where it knows nothing. That is the
fault that GAIL mends, which makes this the baseline.
"""

from gailkit.algorithms.base import Algorithm
from gailkit.runs.metrics import Metrics


class BehaviourCloning(Algorithm):
    def start(self) -> Metrics:
        assert self.parts.cloning is not None
        return self.parts.cloning.pretrain()
