"""Gains and counted backgrounds."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import norm

import certest as ce
from tests.inverse.coverage import least_miss_rate
from tests.inverse.intervals.models import A, M, N, missed

P, U, X = ce.Polyhedron, ce.Uncertainty, np.array([0.5, 0.3, 0.2])
GRID = np.linspace(0, 1, 16)
RESPONSE = np.exp(-(((GRID[:, None] - GRID) / 0.12) ** 2))
SPECTRUM, SUMS = 20 * np.exp(-5 * GRID), np.kron(np.eye(4), np.ones(4))
COUNTS = np.random.default_rng(0).poisson(RESPONSE @ SPECTRUM + 1)


def unfolded(uncertainty=None, epsilon=0.05, noise=None, readings=COUNTS, **options):
    signals, noise = P.nonnegative(16) & P.decreasing(16), noise or ce.Poisson(1)
    problem = ce.InverseProblem(RESPONSE, SUMS, uncertainty, noise=noise, signals=signals)
    found = ce.design_intervals(problem, epsilon, **options).recover_checked(readings)
    return np.array([found.lower, found.upper])


@pytest.mark.parametrize("stated", [U.gain(0.1), 0.1 * RESPONSE[None]], ids=["gain", "matrix"])
@pytest.mark.parametrize("typical", [None, SPECTRUM])
def test_a_common_gain_gives_the_intervals_that_rescaling_does(stated, typical):
    by_hand = unfolded(None, 0.025, typical=typical) / (1 + norm.isf(0.0125) * np.c_[[0.1, -0.1]])
    np.testing.assert_allclose(unfolded(stated, typical=typical), by_hand, 0.005, 0.01)


@pytest.mark.parametrize("noise", [ce.Poisson(1), ce.Gaussian(3)], ids=["counts", "gaussian"])
@pytest.mark.parametrize("typical", [None, SPECTRUM])
@pytest.mark.parametrize(
    "stated",
    [
        U.gain(1),
        U.source_gains(1),
        U.entrywise(RESPONSE),
        U.tolerance(RESPONSE),
        U.dense([RESPONSE**2]),
    ],
    ids=["gain", "sources", "entrywise", "tolerance", "dense"],
)
def test_intervals_are_continuous_as_an_uncertainty_vanishes(stated, noise, typical):
    exact = unfolded(noise=noise, typical=typical)
    for size in (1e-9, 1e-7):
        found = unfolded(stated.scaled(size), noise=noise, typical=typical)
        assert (np.abs(found - exact) < 0.02 * np.ptp(exact, axis=0)).all()


@pytest.mark.parametrize("signals", [P.simplex(N), P.box(0.1, [0.6] * N)], ids=["simplex", "box"])
def test_the_ends_under_a_common_gain_are_those_of_the_literal_program(signals):
    problem = ce.InverseProblem(A, None, U.gain(0.05), noise=ce.Bounded(0.02), signals=signals)
    omega, x, inverse = 1.06 * A @ X, cp.Variable(N), cp.Variable()
    found, stated = ce.design_intervals(problem).recover_checked(omega), signals.description
    reach = 0.05 * norm.isf(0.0125)
    literal = [cp.abs(inverse * omega - A @ x) <= 0.0204 * inverse, stated.G @ x <= stated.h]
    literal += [inverse >= 1 / (1 + reach), inverse <= 1 / (1 - reach)]
    literal += [row @ x == value for row, value in zip(stated.E, stated.e, strict=True)]
    ends = [
        [s * cp.Problem(cp.Minimize(s * u), literal).solve("CLARABEL") for u in x] for s in (1, -1)
    ]
    np.testing.assert_allclose([found.lower, found.upper], ends, atol=1e-5)


@pytest.mark.parametrize(
    "signals", [P.simplex(N), P.nonnegative(N), ce.Ellitope.ball(N, 0.7)], ids=repr
)
@pytest.mark.parametrize(("common", "own"), [(0.1, 0), (0, 0.05), (0.1, 0.05)])
@pytest.mark.parametrize("options", [{}, {"simultaneous": False}, {"outliers": 1}], ids=str)
def test_intervals_hold_under_gains(signals, common, own, options):
    rng = np.random.default_rng(1)
    stated = U.gain(common) + U.source_gains(own) + U.entrywise(0.005 * A)
    problem = ce.InverseProblem(A, None, stated, noise=ce.Gaussian(0.005), signals=signals)
    gains = 1 + common * rng.normal(size=(60, 1)) + own * rng.normal(size=(60, N))
    omega = rng.normal((gains * X) @ A.T, 0.005 * np.sqrt(1 + A**2 @ X**2))
    found = ce.design_intervals(problem, **options).recover_checked(omega)
    assert max(map(least_miss_rate, missed(found, X).T)) <= 0.05
    assert np.median(found.upper - found.lower) < 0.5
    assert signals.contains(found.estimate).all()


@pytest.mark.parametrize("one_count", [False, True])
def test_intervals_hold_with_a_background_that_is_counted_afresh(one_count):
    rng, shape, misses, naive = np.random.default_rng(2), 40 * A[:, 0], [], []
    widths, scale = [], shape / 8 if one_count else 10.0
    for _ in range(40):
        off = rng.poisson(8 if one_count else shape / 10)
        noise = ce.Poisson(background_counts=off, background_scale=scale)
        problem = ce.InverseProblem(100 * A, noise=noise, signals=P.nonnegative(N))
        counts = rng.poisson(100 * A @ X + shape)
        found = ce.design_intervals(problem, 0.2).recover_checked([counts])
        widths.append(found.upper - found.lower)
        misses.append(missed(found, X).any())
        known = replace(problem, noise=ce.Poisson(scale * off))
        naive.append(missed(ce.design_intervals(known, 0.2).recover_checked([counts]), X).any())
    assert np.median(widths) < 1.5
    assert np.mean(misses) <= 0.2
    assert np.mean(misses) < np.mean(naive)


def test_a_radius_takes_gains_as_errors_of_the_matrix():
    def radius(stated):
        problem = ce.InverseProblem(
            A, None, stated, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(N)
        )
        return ce.design_linear(problem, criterion="radius").radius

    members = np.array([0.03 * A, *(0.02 * A * unit for unit in np.eye(N))])
    assert radius(U.gain(0.03) + U.source_gains(0.02)) == pytest.approx(radius(members), 0.02)


def test_they_are_saved(tmp_path):
    noise = ce.Poisson(background_counts=np.arange(M), background_scale=0.5)
    stated = U.gain(0.1) + U.source_gains([0.01, 0.02, 0])
    problem = ce.InverseProblem(100 * A, None, stated, noise=noise, signals=P.nonnegative(N))
    estimator = ce.design_intervals(problem)
    estimator.save(tmp_path / "e.npz")
    np.testing.assert_array_equal(
        ce.load(tmp_path / "e.npz").preview(X).upper, estimator.preview(X).upper
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ce.Poisson(background_counts=3), "needs background_scale"),
        (lambda: U.gain(-1), "sd must be"),
        (lambda: U.source_gains(0.1) + U.source_gains(0.1), "once"),
        (lambda: unfolded(U.source_gains([0.1, 0.1])), "one for each column"),
        (lambda: ce.Poisson(background_counts=[1.5], background_scale=1), "whole numbers"),
        (lambda: ce.Poisson(3, background_counts=[1], background_scale=1), "not both"),
        (lambda: ce.Poisson(background_scale=0.2), "goes with background_counts"),
        (
            lambda: unfolded(noise=ce.Poisson(background_counts=[1, 2], background_scale=1)),
            "one for each row",
        ),
        (
            lambda: unfolded(
                U.dropout(0.01), noise=ce.Poisson(background_counts=5, background_scale=0.2)
            ),
            "does not go with dropout",
        ),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
