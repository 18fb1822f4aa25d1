"""For each estimator, a law that its radius covers and that a radius 20% smaller does not."""

from itertools import product

import numpy as np
import pytest

import certest as ce
from tests.inverse.coverage import assert_covers, least_miss_rate, misses

SMALLER, SIGMA, ONE = 0.8, 1e-3, np.ones(1)


def scalar(noise, uncertainty=None):
    return ce.InverseProblem(
        [[1.0]], uncertainty=uncertainty, noise=noise, signals=ce.Ellitope.ball(1)
    )


def assert_tight(estimator, x, omega):
    assert_covers(estimator, x, omega)
    missed = misses(estimator, x, omega, SMALLER * estimator.radius)
    assert least_miss_rate(missed) > estimator.epsilon


def draws(noise, shape):
    """Of unit scale in the class, and with as much weight far out as it allows."""
    rng, rate = np.random.default_rng(0), 0.065
    if noise is ce.Gaussian:
        return rng.standard_normal(shape)
    size = 2.4 if noise is ce.SubGaussian else rate**-0.5
    if noise is ce.SubGaussian:
        t = np.linspace(0, 30, 3001)
        assert (1 - rate + rate * np.cosh(size * t) <= np.exp(t**2 / 2)).all()
    return size * rng.choice([-1, 0, 1], shape, p=[rate / 2, 1 - rate, rate / 2])


@pytest.mark.parametrize("in_matrix", [False, True])
@pytest.mark.parametrize("noise", [ce.Gaussian, ce.SubGaussian, ce.FiniteVariance])
def test_a_linear_radius_is_nearly_attained(noise, in_matrix):
    problem = scalar(noise(0), [[[SIGMA]]]) if in_matrix else scalar(noise(SIGMA))
    assert_tight(ce.design_linear(problem), ONE, 1 + SIGMA * draws(noise, (20000, 1)))


@pytest.mark.parametrize("bound", ["best", "paper"])
def test_a_radius_that_is_mostly_bias_is_nearly_attained(bound):
    problem = ce.InverseProblem(
        [[1.0, 0.0]], noise=ce.SubGaussian(SIGMA), signals=ce.Ellitope.ellipsoid(np.diag([1, 100]))
    )
    omega = SIGMA * draws(ce.Gaussian, (2000, 1))
    assert_tight(ce.design_linear(problem, bound=bound), np.array([0, 0.1]), omega)


def test_a_sub_gaussian_radius_is_nearly_attained_in_many_dimensions():
    problem = ce.InverseProblem(
        np.eye(100), noise=ce.SubGaussian(SIGMA), signals=ce.Ellitope.ball(100)
    )
    x = np.eye(100)[0]
    assert_tight(ce.design_linear(problem), x, x + SIGMA * draws(ce.Gaussian, (2000, 100)))


def test_the_largest_error_pays_for_its_union_bound_and_no_more():
    problem = ce.InverseProblem(
        np.eye(8), noise=ce.Gaussian(SIGMA), signals=ce.Ellitope.ball(8), norm=ce.ErrorNorm.linf(8)
    )
    assert_tight(ce.design_linear(problem), np.zeros(8), SIGMA * draws(ce.Gaussian, (20000, 8)))


def test_a_polyhedral_radius_is_nearly_attained():
    """A faint second reading with the same noise drags the estimate to the slab's far side."""
    problem = ce.InverseProblem(
        [[1.0], [0.01]],
        noise=ce.Gaussian(SIGMA, covariance=np.ones((2, 2))),
        signals=ce.Ellitope.ball(1),
    )
    omega = SIGMA * draws(ce.Gaussian, (5000, 1)) * np.ones(2)
    assert_tight(ce.certify_polyhedral(problem, np.eye(2), 0.01), np.zeros(1), omega)


@pytest.mark.parametrize("noise", [ce.Gaussian, ce.SubGaussian, ce.FiniteVariance])
def test_half_of_a_designed_polyhedral_radius_is_nearly_attained(noise):
    """One column is fitted exactly, so the error is one of the two widths that (24) allows."""
    estimator = ce.design_polyhedral(scalar(noise(SIGMA)))
    omega = SIGMA * draws(noise, (20000, 1))
    whole, smaller = (
        least_miss_rate(misses(estimator, 0 * ONE, omega, part * estimator.radius / 2))
        for part in (1, SMALLER)
    )
    assert whole <= estimator.epsilon < smaller


@pytest.mark.parametrize("redrawn", [False, True])
def test_the_radius_of_a_mean_is_nearly_attained(redrawn):
    xi, eta = SIGMA * draws(ce.Gaussian, (2, 10000, 16, 1))
    estimator = ce.design_repeated(scalar(ce.Gaussian(SIGMA), [[[SIGMA]]]), 16, redrawn)
    assert_tight(estimator, ONE, 1 + xi + (eta if redrawn else eta[:, :1]))


@pytest.mark.parametrize(("kind", "widths"), [("linear", 1), ("polyhedral", 2)])
def test_the_radius_of_a_median_is_nearly_attained(kind, widths):
    """Rare shocks to one side, with every pattern of three repeats at its exact probability."""
    estimator = ce.design_repeated(scalar(ce.FiniteVariance(SIGMA)), 3, True, 3e-4, kind=kind)
    assert estimator.blocks == 3
    shocked = np.array(list(product([False, True], repeat=3)))

    def worst_miss_rate(radius):
        rates = []
        for rate in np.geomspace(1e-3, 0.1, 100):
            odds = np.sqrt((1 - rate) / rate)
            omega = SIGMA * np.where(shocked, odds, -1 / odds)[:, :, None]
            chances = np.where(shocked, rate, 1 - rate).prod(axis=1)
            rates.append(chances @ misses(estimator, 0 * ONE, omega, radius / widths))
        return max(rates)

    assert worst_miss_rate(estimator.radius) <= 3e-4 < worst_miss_rate(SMALLER * estimator.radius)
