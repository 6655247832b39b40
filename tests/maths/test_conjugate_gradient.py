import math

import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose

from gailkit.maths.conjugate_gradient import conjugate_gradient


@pytest.fixture
def system():
    torch.manual_seed(0)
    root = torch.randn(6, 6, dtype=torch.float64)
    return root @ root.T + torch.eye(6), torch.randn(6, dtype=torch.float64)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_it_solves_a_positive_system_at_any_scale(system, scale):
    matrix, target = system
    target *= scale
    expected = scipy.linalg.solve(matrix.numpy(), target.numpy())
    assert_allclose(conjugate_gradient(matrix.mv, target, 6)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("steps", [1, 3, 6])
def test_the_curvature_is_that_of_the_solution_so_far(system, steps):
    matrix, target = system
    solution, curvature = conjugate_gradient(matrix.mv, target, steps)
    assert curvature == pytest.approx(float(solution @ matrix @ solution))


def test_it_stops_once_converged_and_leaves_the_target_alone():
    calls, target = [], torch.tensor([2.0, 4.0])
    solution, _ = conjugate_gradient(lambda vector: calls.append(vector) or 2 * vector, target, 10)
    assert (solution.tolist(), target.tolist(), len(calls)) == ([1, 2], [2, 4], 1)


@pytest.mark.parametrize(("factor", "target"), [(1, 0), (1, math.nan), (-1, 1), (0, 1), (math.nan, 1)])
def test_no_target_or_no_positive_curvature_gives_no_solution(factor, target):
    solution, curvature = conjugate_gradient(lambda vector: factor * vector, torch.full((2,), float(target)), 5)
    assert (solution.tolist(), curvature) == ([0, 0], 0)


def test_negative_curvature_in_a_later_direction_keeps_the_solution_so_far():
    # The first direction (1, 1) has curvature 1 and length 2. The second, (6, 12), has curvature -72.
    solution, curvature = conjugate_gradient(torch.diag(torch.tensor([2.0, -1.0])).mv, torch.ones(2), 5)
    assert (solution.tolist(), curvature) == ([2, 2], 4)
