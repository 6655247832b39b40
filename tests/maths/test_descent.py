import copy
import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from gailkit import GailkitError
from gailkit.maths.descent import Adam, flat_gradient, unflatten
from tests.synthetic import flat_weights


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


@pytest.mark.parametrize("max_grad_norm", [math.inf, 0.1])
def test_adam_takes_the_steps_of_torchs_own(network, max_grad_norm):
    twin = copy.deepcopy(network)
    adam, reference = Adam(network, "network", max_grad_norm), torch.optim.Adam(twin.parameters())
    for step, inputs in enumerate(torch.randn(6, 8, 3), start=1):
        reference.param_groups[0]["lr"] = 0.1 / step
        adam.descend(step**2 * network(inputs).square().mean(), 0.1 / step)
        reference.zero_grad()
        (step**2 * twin(inputs).square().mean()).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), max_grad_norm)
        reference.step()
    assert_close(flat_weights(network), flat_weights(twin), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "spoil",
    [lambda loss: loss * math.nan, lambda loss: loss + math.inf, lambda loss: (loss - loss.detach()).sqrt()],
    ids=["both", "loss", "gradient"],
)
def test_a_step_that_is_not_finite_is_refused_and_leaves_no_trace(network, spoil):
    twin, inputs = copy.deepcopy(network), torch.randn(8, 3)
    adam = Adam(network, "critic")
    with pytest.raises(GailkitError, match="critic's loss or gradient is not finite"):
        adam.descend(spoil(network(inputs).sum()), 0.1)
    assert torch.equal(flat_weights(network), flat_weights(twin))
    adam.descend(network(inputs).sum(), 0.1)
    Adam(twin, "twin").descend(twin(inputs).sum(), 0.1)
    assert torch.equal(flat_weights(network), flat_weights(twin))


def test_adam_moves_only_what_is_used_and_not_frozen():
    module = nn.ParameterList([torch.ones(1), torch.ones(1), torch.ones(1), torch.ones(0)])
    used, frozen, _, _ = module
    frozen.requires_grad_(False)
    Adam(module, "module").descend((used * frozen).sum(), 0.25)
    assert flat_weights(module).tolist() == pytest.approx([0.75, 1, 1])


def test_a_flat_gradient_has_zeros_for_frozen_and_unused_parameters():
    used, frozen, unused = nn.Parameter(torch.tensor([[1.0, 2.0]])), torch.tensor([3.0]), nn.Parameter(torch.ones(2))
    assert flat_gradient((frozen * used**2).sum(), [frozen, used, unused]).tolist() == [0, 6, 12, 0, 0]


def test_unflatten_restores_shapes_in_order():
    pieces = unflatten(torch.arange(5), [torch.empty(2, 2), torch.empty(0), torch.empty(())])
    assert [piece.tolist() for piece in pieces] == [[[0, 1], [2, 3]], [], 4]
