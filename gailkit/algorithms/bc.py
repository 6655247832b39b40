"""Behaviour cloning: supervised learning on the demonstrations, with no environment step to learn from.

    max over pi:   E_expert[log pi(a | s)]

The policy is only taught in the expert's states, so one mistake can lead it to states that it was never taught in.
GAIL corrects that weakness, so cloning is the baseline to compare it with.
"""

from gailkit.algorithms.base import Algorithm
from gailkit.runs.metrics import Metrics


class BehaviourCloning(Algorithm):
    def start(self) -> Metrics:
        assert self.parts.cloning is not None
        if self.parts.is_pretrained:
            self.parts.cloning.adopt_states()
        return self.parts.cloning.pretrain(self.parts.is_pretrained)
