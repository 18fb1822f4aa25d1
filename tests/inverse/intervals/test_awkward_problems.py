"""Units that differ, sets that bind, and readings that are exact or absurd."""

import numpy as np
import pytest

import certest as ce
from certest.ranges import simplex
from tests.inverse.intervals.models import A, M, N

P, U, X = ce.Polyhedron, ce.Uncertainty, np.array([0.5, 0.3, 0.2])
GRID = np.linspace(0, 1, 40)
BLUR, SUMS = np.exp(-(((GRID[:, None] - GRID) / 0.06) ** 2)), np.kron(np.eye(2), np.ones(20))


def recovered(matrix, signals, noise, omega, uncertainty=None, B=None, **options):
    problem = ce.InverseProblem(matrix, B, uncertainty, noise=noise, signals=signals)
    return ce.design_intervals(problem, **options).recover_checked(omega)


def free(n):
    return P.box(-np.inf, [np.inf] * n)


@pytest.mark.parametrize("signals", [P.nonnegative(N), free(N)], ids=["cone", "free"])
@pytest.mark.parametrize("unit", [1e4, 1e8])
def test_the_estimate_is_least_squares_whatever_the_units_of_the_unknowns(signals, unit):
    units = np.array([unit, 1, 1 / unit])
    omega = A @ X + 0.01 * np.random.default_rng(0).normal(size=(20, M))
    found = recovered(A / units, signals, ce.Gaussian(0.01), omega)
    np.testing.assert_allclose(found.estimate / units, omega @ np.linalg.pinv(A).T, atol=0.003)


@pytest.mark.parametrize("sigma", [1e-3, 1e-5])
def test_a_signal_on_the_surface_of_a_ball_is_estimated_to_within_the_noise(sigma):
    x = X / np.linalg.norm(X)
    omega = A @ x + sigma * np.random.default_rng(0).normal(size=(40, M))
    found = recovered(A, ce.Ellitope.ball(N), ce.Gaussian(sigma), omega)
    assert np.abs(found.estimate - x).max() < 3 * sigma


@pytest.mark.parametrize("signals", [P.nonnegative(40), P.box(0, [5] * 40)], ids=["cone", "box"])
def test_the_penalty_does_not_blame_the_gain(signals):
    x = 1.1 + np.sin(9 * GRID)
    omega = BLUR @ x + 0.1 * np.random.default_rng(0).normal(size=(20, 40))
    found = recovered(BLUR, signals, ce.Gaussian(0.1), omega, U.gain(0.1), SUMS)
    assert np.abs(found.estimate / (SUMS @ x) - 1).max() < 0.05


def test_the_estimate_uses_the_gain_where_the_set_shows_it():
    omega = 1.1 * A @ X + 1e-3 * np.random.default_rng(0).normal(size=(20, M))
    found = recovered(A, P.simplex(N), ce.Gaussian(1e-3), omega, U.gain(0.1))
    assert np.abs(found.estimate - X).max() < 3e-3


def test_the_penalty_does_not_bias_a_sum_of_counts():
    matrix = 0.6 * np.eye(200) + 0.2 * (np.eye(200, k=1) + np.eye(200, k=-1))
    counts = np.random.default_rng(0).poisson(matrix @ (110 + 100 * np.sin(np.arange(200) / 9)))
    found = recovered(matrix, P.nonnegative(200), ce.Poisson(), counts, B=np.ones((1, 200)))
    assert abs(found.estimate[0] - counts.sum()) < np.sqrt(counts.sum())


@pytest.mark.parametrize("seed", [0, 2, 9])
def test_small_errors_of_the_matrix_leave_a_falling_signal_bounded(seed):
    matrix, signals = np.random.default_rng(seed).normal(size=(6, N)), P.nonnegative(N)
    errors, signals = U.entrywise(0.003 * np.abs(matrix)), signals & P.decreasing(N)
    matrix[0] = [-0.4, 1, -0.9]  # which alone keeps only the middle unknown away from 0
    found = recovered(matrix, signals, ce.Gaussian(1e-3), matrix @ [0.5, 0.45, 0.1], errors)
    assert (found.upper - found.lower < 0.1).all()


def test_the_first_box_does_not_depend_on_guessing_the_scales():
    matrix = np.eye(4) + np.diag([30, 0, 0], k=1)
    errors = U.entrywise(np.full((4, 4), 0.003) * [1, 1, 30, 1])
    found = recovered(matrix, free(4), ce.Gaussian(1e-3), matrix @ [1, 1, 0, 1], errors)
    assert np.isfinite(found.upper - found.lower).all()


def test_exact_readings_among_many_noisy_ones_fix_the_signal():
    matrix, x = np.random.default_rng(0).normal(size=(100, N)), 1e6 + X
    noise = ce.Gaussian(0.02, covariance=1.0 * (np.arange(100) > 9))
    found = recovered(matrix, P.box(1e6, [1e6 + 10] * N), noise, matrix @ x)
    assert (found.upper - found.lower < 1e-5).all()


def test_a_reading_in_large_units_is_not_taken_for_a_fill_value():
    units = np.where(np.arange(M) < 1, 1e8, 1)
    omega = np.tile(units * (A @ X), (3, 1))
    omega[2, 0] = 9.97e36
    plain, scaled = (
        recovered(
            A * u[:, None], free(N), ce.Bounded(0.01 * u), w, outliers=1, samples=3, redrawn=False
        )
        for u, w in [(np.ones(M), omega / units), (units, omega)]
    )
    np.testing.assert_allclose(scaled.estimate, X, atol=1e-6)
    np.testing.assert_allclose([scaled.lower, scaled.upper], [plain.lower, plain.upper], 1e-3)


@pytest.mark.parametrize("uncertainty", [None, U.gain(0.1)], ids=["exact", "gain"])
def test_a_reading_that_is_too_large_to_square_certifies_nothing(uncertainty):
    found = recovered(np.eye(2), free(2), ce.Gaussian(1), [[1e200, 0], [1, 0]], uncertainty)
    assert found.contradicts.tolist() == [True, False]


def test_many_counts_where_none_can_come_contradict_the_model():
    assert recovered([[1], [0]], P.nonnegative(1), ce.Poisson(), [5, 1e10]).contradicts


@pytest.mark.parametrize("noise", [ce.Poisson(), ce.Bounded(1)], ids=["counts", "bounded"])
@pytest.mark.parametrize("gain", [U(), U.gain(0.01)], ids=["alone", "gain"])
def test_dropout_goes_with_any_noise(noise, gain):
    omega = np.rint(1e3 * A @ X)
    found = recovered(1e3 * A, P.simplex(N), noise, omega, U.dropout(1e-3) + gain)
    assert ((found.lower <= X) & (found.upper >= X)).all()


def test_the_time_limit_also_stops_the_relaxation(monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(200, 10))
    problem = ce.InverseProblem(matrix, noise=ce.Gaussian(0.01), signals=free(10))
    estimator, runs = ce.design_intervals(problem, outliers=8), []
    monkeypatch.setattr(simplex.highspy.Highs, "run", runs.append)
    assert np.isinf(estimator.recover_checked(matrix[:, 0], time_limit=0).upper).all()
    assert not runs


@pytest.mark.parametrize("precise", [0, 1e-5])
def test_the_wrong_reading_is_named_even_if_the_others_just_contradict_the_model(precise):
    matrix = np.array([[9, 0], [0, 7], [-5, 5], [4, 4], [8, -3], [2, 6], [6, -4]])
    noise = ce.Gaussian(1, covariance=np.append([0.01] * 6, precise) ** 2)
    errors = 0.01 * np.random.default_rng(0).normal(size=(140, 7)) * (np.arange(7) < 6)
    wrong = np.resize(np.eye(7, dtype=bool), errors.shape)
    omega = matrix @ [0.02, 0.03] + 1.2 * errors + 0.5 * wrong
    found = recovered(matrix, P.box(-1, [1, 1]), noise, omega, outliers=1)
    assert found.contradicts.any()
    np.testing.assert_array_equal(found.suspects, wrong)
    assert np.abs(found.estimate - [0.02, 0.03]).max() < 0.005


@pytest.mark.parametrize("signals", [P.box(-2, [2] * 40), free(40)], ids=["box", "free"])
@pytest.mark.parametrize("precise", [0, 1e-6])
def test_an_exact_balance_does_not_spoil_the_estimate(signals, precise):
    matrix, x = np.vstack([BLUR, np.ones(40)]), np.sin(2 * np.pi * GRID)
    sigma = np.append([0.05] * 40, precise)
    omega = matrix @ x + sigma * np.random.default_rng(0).normal(size=(10, 41))
    found = recovered(matrix, signals, ce.Gaussian(1, covariance=sigma**2), omega, B=SUMS)
    assert np.std(found.signal - x) < 0.1


def test_counts_that_are_fitted_to_within_one_raise_no_warning():
    omega = 1e9 + np.arange(300)[:, None] * 997 + [0, 0, 2]
    found = recovered(np.ones((3, 1)), P.nonnegative(1), ce.Poisson(), omega)
    assert not found.contradicts.any()
