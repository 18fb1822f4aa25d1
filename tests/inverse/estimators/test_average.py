"""The criterion of least average error, against its literal program."""

import cvxpy as cp
import numpy as np
import pytest

import certest as ce
from tests.inverse import oracle
from tests.inverse.problems import every_kind, example, small


def average_error(problem, H):
    """The mean squared error, for a signal on the axes of an ellipsoid or the corners of a box."""
    root = problem.signals.axes / np.sqrt(problem.signals.dimension)
    whole = np.column_stack([root, problem.signals.centre])
    parts = [(problem.B - H.T @ problem.A) @ root, problem.noise.sigma * H]
    return sum(map(cp.sum_squares, parts + [H.T @ A @ whole for A in oracle.expanded(problem)]))


@pytest.mark.parametrize("signals", ["ellipsoid", "box", "off-centre ball"])
def test_it_is_the_least_average_error_within_the_cap(signals):
    problem = small(7, signals, noise=ce.SubGaussian(0.03), shape=(5, 5, 3), size=0.02)
    least, found = (
        ce.design_linear(problem, bound="paper", criterion=c) for c in (None, "average")
    )
    H, constraints = cp.Variable((5, 3)), []
    [(bias, noise, matrix)] = oracle.linear_terms(problem, H, constraints)
    constraints.append(
        bias + (1 + np.sqrt(2 * np.log(40))) * (noise + matrix) <= 1.25 * least.radius
    )
    optimum = oracle.solved(average_error(problem, H), constraints)
    assert 1.15 * least.radius < found.radius <= 1.25 * least.radius
    assert average_error(problem, found.contrast).value == pytest.approx(optimum, rel=0.02)


def test_it_is_the_wiener_filter_when_that_is_within_the_cap():
    problem = example(1e-3, 16, noise=ce.Gaussian(1e-3))
    H, found = cp.Variable((16, 8)), ce.design_linear(problem, criterion="average")
    optimum = oracle.solved(average_error(problem, H), [])
    assert average_error(problem, found.contrast).value == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize(("index", "kinds"), list(enumerate(every_kind()))[::4])
def test_every_radius_stays_within_the_cap(index, kinds):
    problem = small(index, *kinds, noise=ce.FiniteVariance(0.02))
    least, found = (ce.design_linear(problem, criterion=c) for c in ("radius", "average"))
    assert (found.radii <= 1.25 * least.radii).all()
    assert found.radius > least.radius
    assert found.certified_radius() == pytest.approx(found.radius)
