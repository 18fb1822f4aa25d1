"""Every derivative that was worked out by hand, against central differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from certest.regression.breakdown.mm_estimate import BisquareLoss
from certest.regression.breakdown.s_estimate import closeness, rho
from certest.regression.models.loss import Loss
from certest.regression.outliers.proofs.zonotope import Zonotope
from certest.regression.solvers.newton import _Hessians, derivatives

NORMS = [1, 1.5, 2, 3, np.inf]
MU = 0.3


def differences(function, point, step=1e-5):
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([function(point + move) - function(point - move) for move in moves]) / (
        2 * step
    )


def barrier(terms, floor):
    """min over t > floor of t - MU sum log(terms(t))."""
    options = {"bounds": (floor + 1e-9, floor + 9), "options": {"xatol": 1e-12}}
    return minimize_scalar(lambda t: t - MU * np.log(terms(t)).sum(), **options).fun


def smoothed(residual, norm, zone):
    """The smoothed loss, from its definition."""

    def size(length):
        return barrier(lambda t: np.array([t * t - length**2]) / (4 * MU**2), length)

    if norm == np.inf:
        terms = np.concatenate([residual, -residual, [zone] if zone else []])
        return barrier(lambda t: t - terms, terms.max())
    if norm == 2:
        length = size(np.linalg.norm(residual))
    else:
        length = np.linalg.norm([size(abs(entry)) for entry in residual], norm)
    return (length - zone + size(abs(length - zone))) / 2 if zone else length


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("zone", [0, 0.7])
def test_the_smoothed_loss(norm, zone):
    residual = np.array([0.4, -1.1, 0.9])

    def at(point):
        return derivatives(point[:, None], norm, np.array([zone]) if zone else None, MU)

    slope = differences(lambda point: smoothed(point, norm, zone), residual, 1e-4)
    assert_allclose(at(residual).slope[:, 0], slope, atol=1e-6)
    hessian = at(residual).moved(np.eye(3)) - at(residual).slope
    assert_allclose(hessian, differences(lambda point: at(point).slope[:, 0], residual), atol=1e-4)


@pytest.mark.parametrize("norm", NORMS)
def test_the_hessian_of_coupled_outputs(norm):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(20, 2)), rng.normal(size=(3, 20))

    def at(fit):
        return derivatives(targets - fit @ rows.T, norm, None, MU)

    expected = differences(lambda fit: -(at(fit).slope @ rows).ravel(), np.zeros((3, 2)))
    assert_allclose(_Hessians(rows, 3).at(at(np.zeros((3, 2)))), expected, atol=1e-3)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("zone", [0, 0.7, 9])
def test_the_loss(norm, zone):
    loss, residual = Loss(norm, zone, 3), np.array([[0.4, -1.1, 0.9]])
    assert_allclose(loss.gradients(residual), differences(loss.values, residual).T, atol=1e-8)


def test_the_bisquare_loss():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(30, 3)), rng.normal(size=30)
    weights, widths = rng.uniform(0.5, 1, 30), rng.uniform(1, 3, 30)
    fit, equations = np.array([0.1, -0.2, 0.3]), BisquareLoss(rows, targets, weights, widths)

    def loss(fit):
        return np.mean(weights * widths**2 * rho(closeness(targets - rows @ fit, widths))) / 6

    hessian, pull = (each / 30 for each in equations.normal_equations(fit, newton=True))
    assert_allclose(-pull, differences(loss, fit), atol=1e-8)
    slopes = differences(lambda fit: -equations.normal_equations(fit, True)[1] / 30, fit)
    assert_allclose(hessian, slopes, atol=1e-7)


def test_the_zonotopes_points_are_the_gradient_of_hubers_loss():
    zonotope = Zonotope(np.random.default_rng(0).normal(size=(30, 3)))

    def huber(slope):
        sizes = np.abs(zonotope.units @ slope)
        return zonotope.lengths @ np.where(sizes < 1, sizes**2 / 2, sizes - 0.5)

    slope = np.array([1.0, -2, 0.5])
    assert_allclose(zonotope.points(slope[None])[0], differences(huber, slope), atol=1e-6)
