"""Each step of a certificate errs on the safe side, as exact rational arithmetic shows."""

from fractions import Fraction

import numpy as np
import pytest

import certest as ce
from certest.inverse.certificates.disturbance import Disturbance
from certest.inverse.intervals.certificates.counts import DevianceBall
from certest.inverse.intervals.certificates.residuals import Compression
from certest.inverse.intervals.certificates.shared_errors import CommonGain
from certest.ranges.duality import Minorant
from certest.ranges.gross import gross_ranges
from certest.ranges.programs import Ball
from certest.ranges.propagation import implied_ends, implied_range
from tests.inverse.intervals.models import A, M, N

P, U, exact = ce.Polyhedron, ce.Uncertainty, np.vectorize(Fraction, otypes=[object])


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape)


def acceptance_of(noise, **options):
    problem = ce.InverseProblem(A, noise=noise, signals=P.simplex(N))
    return ce.design_intervals(problem, **options)._procedure._search.acceptance


def test_weak_duality(draw):
    c, G, h, y, u = draw(30, 4), draw(6, 4), draw(6), np.abs(draw(30, 6)), draw(4)
    found = Minorant.of(c).given(G, h, y)
    error = exact(found.slope) - exact(c) - exact(y) @ exact(G)
    assert (abs(error) <= found.slope_roundoff).all()
    assert (abs(exact(found.constant) + exact(y) @ exact(h)) <= found.constant_roundoff).all()
    assert (Minorant.of(c).least(u, u) <= exact(c) @ exact(u)).all()
    lowered = Minorant.of(c).lowered(y[:, 0]).lowered(y[:, 1])
    error = exact(lowered.constant) + exact(y[:, :2]).sum(axis=1)
    assert (error <= lowered.constant_roundoff).all()


def test_the_support_of_a_ball(draw):
    y, ball = draw(1, 30, 5), Ball(np.eye(5)[None], np.zeros((1, 5)), np.ones(1))
    assert (exact(ball.support(y)) ** 2 >= np.sum(exact(y) ** 2, axis=2)).all()


def test_what_a_row_implies(draw):
    rows, limits, u = np.abs(draw(30, 4)), draw(30), draw(4)
    values, (least, greatest) = exact(rows) @ exact(u), implied_range(rows, u, u)
    assert ((least <= values) & (values <= greatest)).all()
    ends = exact(u)[:, None] + (exact(limits) - values) / exact(rows).T
    assert (implied_ends(rows, limits, u, u)[1] >= ends).all()


def test_a_row_that_is_met_is_not_taken_for_an_outlier(draw):
    X, u = draw(60, 8), draw(8)
    values = (exact(X) @ exact(u)).astype(float)
    limits = np.nextafter(values, -np.inf), np.nextafter(values, np.inf)
    assert not gross_ranges(X, limits, 1, (u, np.nextafter(u, np.inf)), np.eye(8)).outlying.any()


def test_the_observed_sides_of_the_tests(draw):
    acceptance, repeats = acceptance_of(ce.Gaussian(1e-3), samples=3, redrawn=True), draw(9, 3, M)
    tests, mean = acceptance.tests(repeats, draw(9, N)), exact(repeats).sum(axis=1) / 3
    assert (tests.readings.observed <= np.hstack([mean, -mean])).all()
    assert (tests.contrasts.observed <= mean @ exact(acceptance.contrasts).T).all()


def test_the_rows_of_the_contrasts(draw):
    acceptance, u = acceptance_of(ce.Gaussian(1e-3)), 1e9 * draw(9, N)
    bands = acceptance.tests(np.zeros((9, 1, M)), u).contrasts
    rows, limits = bands.on_box(u, u, u[:, None])
    errors = exact(u) @ (exact(rows[0]) + exact(acceptance.contrasts) @ exact(A)).T
    assert (errors <= exact(limits) - exact(bands.limits)).all()


def test_a_nearly_singular_covariance(draw):
    factor = draw(M, 2)
    covariance = factor @ factor.T + 1e-11 * np.eye(M)
    noise = ce.Gaussian(1, covariance=covariance)
    W = acceptance_of(noise)._whitener[0]
    variances = np.sum(exact(W) @ exact(noise.scale_matrix(M)) * exact(W), axis=1)
    assert (variances <= 1).all()
    problem = ce.InverseProblem(A, noise=noise, signals=P.simplex(N))
    found = Disturbance.along(problem, W, 0.5 - 1e-9, 1).noise
    assert (found >= variances * problem.tails.factor(0.5 - 1e-9) ** 2 * (1 - 1e-12)).all()


@pytest.mark.parametrize("cause", ["matrix", "readings"])
def test_the_ball_of_residuals(cause, draw):
    """A signal far from 0 passes, whether its readings are large or cancel."""
    matrix, u = np.column_stack([A, A.sum(axis=1)]), 1e13 * draw(30, 1) * [1, 1, 1, -1]
    u = u * (1 if cause == "matrix" else [1, 2, 3, 4])
    means = (values := exact(u) @ exact(matrix).T).astype(float)
    limits = np.sum((exact(means) - values) ** 2, axis=1).astype(float) * (1 + 1e-9)
    test = Compression.of(matrix, np.ones((1, M))).ball(means, limits, np.full(30, M))
    ball = test.on_box(np.abs(u) * (cause == "matrix"), None)
    residuals = exact(u) @ exact(ball.rows[0]).T - exact(ball.centre)
    assert (np.sum(residuals**2, axis=1) <= exact(ball.radius) ** 2).all()


def test_the_chord_of_a_tolerance(draw):
    problem = ce.InverseProblem(A, None, U.tolerance(A), noise=ce.Bounded(0), signals=P.simplex(N))
    lower, upper = np.sort(draw(2, 9, N), axis=0)
    a, b = Disturbance.along(problem, None, 0.1, 2).majorant(lower, upper, lower[:, None])
    chords = exact(a) + np.sum(exact(b) * exact(upper)[:, None], axis=2)
    assert (chords >= exact(np.abs(upper)) @ exact(A).T).all()


def test_the_division_by_a_gain(draw):
    ratios, least = np.abs(draw(2, 30))
    found = CommonGain(0, 0.9, 1.1, False).least_ratio(ratios, least)
    assert (found <= exact(ratios) + exact(least) / Fraction(1.1)).all()


def test_the_support_of_the_deviance_ball(draw):
    """Above a count k, the mean k + 1 + sqrt(limit k) passes, and is nearly the last that does."""
    counts, y = np.rint(1e15 * (1 + np.abs(draw(30, 1)))), np.abs(draw(30, 1, 1))
    ones, limits = np.ones((30, 1)), np.full(30, 0.01)
    ball = DevianceBall(ones[..., None], ones, limits, counts, ones, counts, limits, 0 * limits)
    assert (ball.support(y) >= y[:, 0] * (1 + np.sqrt(0.01 * counts))).all()
