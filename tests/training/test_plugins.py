"""A user's own optimizer or core in a whole run: its state, and the settings that it declares."""

import numpy as np
import pytest
import torch

import gailkit
from gailkit import GailkitError
from gailkit.optimizers import OPTIMIZERS
from tests.toy_envs import Stop, log_without_times, outcome, stop_after, tiny_run


class Lazy(gailkit.Optimizer):
    """Gradient ascent with momentum. It makes its state in its first update."""

    def update(self, batch, extra_loss, step_scale):
        parameters = [self.policy.input_layer.weight, self.policy.hidden_layer.weight]
        if not hasattr(self, "velocities"):
            self.velocities, self.gains, self.seen = tuple(map(torch.zeros_like, parameters)), np.zeros(0), set()
        gain = (batch.ratios(batch.distribution(self.policy)) * batch.advantages).mean()
        for parameter, velocity, slope in zip(
            parameters, self.velocities, torch.autograd.grad(gain, parameters), strict=True
        ):
            parameter.data += 0.1 * velocity.mul_(0.9).add_(slope)
        self.gains = np.append(self.gains.astype(float), gain.item())
        self.seen.add(len(self.gains))
        return {"seen": sum(self.seen)}


class Tally:
    count = 0


class Forgetful(Lazy):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tally = Tally()


class Selective(Forgetful):
    SAVED = ()


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for optimizer in (Lazy, Forgetful, Selective):
        monkeypatch.setitem(OPTIMIZERS._parts, optimizer.__name__.lower(), optimizer)


def stopped_run(out, **arguments):
    with pytest.raises(Stop):
        tiny_run(out, callback=stop_after(2), **arguments)
    return out


def test_state_that_an_optimizer_makes_in_its_first_update_is_resumed(tmp_path):
    run = gailkit.train(resume=stopped_run(tmp_path / "run", optimizer="lazy"))
    assert outcome(run) == outcome(tiny_run(tmp_path / "whole", optimizer="lazy"))
    assert log_without_times(run)[-1]["seen"] == 1 + 2 + 3


def test_state_that_cannot_be_saved_is_refused_before_any_training_and_the_cure_works(tmp_path):
    with pytest.raises(GailkitError, match=r"Forgetful\.tally has the type Tally.*SAVED"):
        tiny_run(tmp_path / "run", optimizer="forgetful")
    assert not any(tmp_path.iterdir())
    assert len(log_without_times(tiny_run(tmp_path / "run", optimizer="selective"))) == 4
