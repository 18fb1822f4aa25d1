"""Each term of a test's margin, and each bound of it, against its formula or a worst case."""

import numpy as np
import pytest
from scipy.stats import chi2, norm, poisson, t

import certest as ce
from certest.inverse.certificates.disturbance import Disturbance, repeats_disagree
from certest.inverse.intervals import search
from certest.inverse.intervals.certificates import counts
from certest.inverse.intervals.certificates.residuals import Compression
from certest.inverse.intervals.certificates.shared_errors import with_gains_as_unknowns
from tests.inverse.intervals.models import STACK, A, M, N

P, U, X = ce.Polyhedron, ce.Uncertainty, np.array([0.5, -0.3, 0.2])
H, CUBE = np.random.default_rng(0).normal(size=(6, M)), P.box(-1, [1] * N)
ALL_KINDS = U.entrywise(0.03 * A) + U.dense(STACK) + U.tolerance(0.01 * A)


def problem_with(errors, noise, matrix=A, signals=CUBE):
    return ce.InverseProblem(matrix, None, errors, noise=noise, signals=signals)


@pytest.mark.parametrize("independent", [True, False])
def test_a_margin_is_its_formula(independent):
    noise = ce.SubGaussian(0.02, independent, resolution=0.1)
    found = Disturbance.along(problem_with(ALL_KINDS, noise), H, 0.01, 1).margin(X)
    of_noise = 0.02 * np.linalg.norm(H, axis=1)
    of_matrix = np.sqrt(H**2 @ (0.03 * A) ** 2 @ X**2 + np.sum((STACK @ X @ H.T) ** 2, axis=0))
    spread = np.hypot(of_noise, of_matrix) if independent else of_noise + of_matrix
    hard = np.abs(H) @ (0.05 + 0.01 * A @ np.abs(X))
    np.testing.assert_allclose(found, hard + np.sqrt(2 * np.log(100)) * spread)


def test_rounding_may_hide_the_whole_spread_of_replicates():
    hidden = 1 + 0.1 * np.array([0.499, -0.499] * 2)
    margins = [
        Disturbance.along(problem_with(errors, ce.Gaussian(0), [[1]], P.box(0, [1])), None, 0.01, 2)
        for errors in (
            U.replicates(np.ones((4, 1, 1)), resolution=0.1),
            U.replicates(hidden[:, None, None], resolution=0),
        )
    ]
    assert margins[0].margin(np.ones(1)) >= margins[1].margin(np.ones(1))


def test_the_rows_of_summaries_may_vary_together():
    problem = problem_with(U.summaries(A, 0.01 * A, 9, resolution=0), ce.Gaussian(0))
    found = Disturbance.along(problem, H, 0.01, 1).margin(np.eye(N)[0])
    np.testing.assert_allclose(found, t.isf(0.01, 8) * np.abs(H) @ A[:, 0] * 0.01 * (10 / 9) ** 0.5)


@pytest.mark.parametrize("errors", [U.entrywise(0.03 * A), U.dense(STACK), U.tolerance(0.01 * A)])
def test_each_bound_of_a_margin_holds_on_its_box(errors):
    rng = np.random.default_rng(1)
    stated = Disturbance.along(problem_with(errors, ce.Gaussian(1e-4)), H, 0.01, 1)
    for lower, upper in np.sort(rng.normal(size=(20, 2, 1, N)), axis=1):
        points = np.clip(rng.normal(size=(100, N)), lower, upper)
        margins = stated.margin(points) * (1 - 1e-12)
        a, b = stated.majorant(lower, upper, points[None, :1])
        assert (margins <= a + points @ b[0].T).all()
        assert (margins <= stated.largest(lower, upper)).all()
        assert (margins <= stated.growth[0] + np.abs(points) @ stated.growth[1].T).all()
        assert (margins <= stated.growth[0] + stated.joint_growth(np.abs(points))).all()


def test_a_margin_that_grows_along_an_open_side_gives_no_inequality():
    errors = U.entrywise(0.03 * A * (np.arange(M) < 4)[:, None])
    acceptance = ce.design_intervals(
        problem_with(errors, ce.Bounded(1))
    )._procedure._search.acceptance
    zero, upper = np.zeros((1, N)), np.array([[1, 1, np.inf]])
    limits = acceptance.readings(np.zeros((1, 1, M))).on_box(zero, upper, zero[None])[1]
    assert np.flatnonzero(np.isinf(limits)).tolist() == [0, 1, 2, 3, M, M + 1, M + 2, M + 3]


@pytest.mark.parametrize("shared", [0, 30])
def test_the_ball_holds_the_signal_under_the_worst_further_errors(shared):
    root = np.linalg.cholesky(np.eye(M) + shared * np.outer(H[0], H[0]))
    whitener, further = np.linalg.inv(root), np.full((1, M), 0.7)
    errors = further * np.sign(np.random.default_rng(2).normal(size=(50, M)))
    noise = 2 * errors / np.linalg.norm(errors @ whitener.T, axis=1, keepdims=True)
    test = Compression.of(A, whitener[None] if shared else np.ones((1, M))).ball(
        A @ X + noise + errors, np.full(50, 4.0), np.full(50, M)
    )
    ball = test.on_box(np.ones((50, N)), further)
    assert (np.linalg.norm(ball.residuals(np.tile(X, (50, 1))), axis=1) <= ball.radius).all()


def test_the_deviance_ball_holds_the_signal_under_further_errors():
    x, further = np.abs(X)[None], np.full((1, M), 40.0)
    seen, y = np.rint(x @ (100 * A).T + further), np.vstack([H, -np.ones(M)])[None]
    test = counts.DevianceTest(100 * A[None], 0 * seen, seen, x, np.ones(1), np.ones((1, M)))
    ball = test.on_box(x, further)
    assert (y @ ball.residuals(x)[0] <= ball.support(y)).all()


@pytest.mark.parametrize("z", [0.1, 1, 4])
def test_the_gain_over_chernoffs_bound_is_not_overstated_for_any_mean_in_the_interval(z):
    low, high, k = 100, 400, np.arange(600)
    ends = (np.exp(-z) * np.full((1, 1), mean) for mean in (low, high))
    bound = counts._overshoot(np.full((1, 1, 1), z), *ends).item()
    narrow = counts._overshoot(np.full((1, 1, 1), z), *np.full((2, 1, 1), low * np.exp(-z))).item()
    exact = max(poisson.pmf(k[q:], low) @ np.exp(-z * (k[q:] - q)) for q in range(60, 140))
    assert exact <= narrow <= bound


@pytest.mark.parametrize("sd", [0, 0.002, 0.2])
def test_a_contrast_of_counts_allows_for_the_largest_means_that_pass(sd):
    matrix, x = 300 * A, np.abs(X)
    problem = problem_with(U.entrywise(sd * matrix), ce.Poisson(50), matrix, P.simplex(N))
    estimator, seen = ce.design_intervals(problem), np.rint(matrix @ x + 50)
    acceptance, contrasts = estimator._procedure._search.acceptance, estimator.contrasts
    level = acceptance._reading_levels[0]
    low, high = chi2.ppf(level / 2, 2 * seen) / 2, chi2.isf(level / 2, 2 * seen + 2) / 2
    a, b = counts.quantile_majorant(
        contrasts, acceptance._contrast_levels[0], seen[None], low[None], high[None]
    )
    tests = acceptance.tests(seen[None, None], x[None])
    rates = tests.readings.disturbance.growth[1][:M]
    means = np.where(rates @ x < high - seen, matrix @ x + 50 + rates @ x, high)
    stated = tests.contrasts.disturbance
    slack = stated.hard_margin(x) + stated.matrix @ x - tests.contrasts.observed
    np.testing.assert_allclose(slack + contrasts @ (seen - matrix @ x - 50), a + b @ means)


def test_sound_repeats_are_found_to_disagree_with_at_most_the_stated_probability():
    limit = 2 * norm.isf(0.01 / (4 * 3 * M))  # for the range, by a union over repeats and readings
    repeats = np.array([0.99, 1.01])[:, None, None] * limit * np.eye(3, M)
    found = repeats_disagree(problem_with(None, ce.Gaussian(1)), True, repeats, 0.01, CUBE.bounds)
    assert found.any(axis=1).tolist() == [False, True]


def test_the_restated_problem_holds_the_signal_at_either_end_of_the_gain():
    x, errors = X / np.linalg.norm(X), U.entrywise(0.03 * A)
    problem = problem_with(errors + U.gain(0.1), ce.Gaussian(0), signals=ce.Ellitope.ball(N))
    restated = with_gains_as_unknowns(problem, 0.05, None)
    needed = Disturbance.along(problem_with(errors, ce.Gaussian(0)), H, 0.01, 1).margin(x)
    for gain in (restated.gain.low, restated.gain.high):
        point = gain * np.append(x, 1)
        assert restated.problem.signals.contains(point)
        margins = Disturbance.along(restated.problem, H, 0.01, 1).margin(point)
        assert (margins >= needed * (1 - 1e-12)).all()


def test_both_parts_of_a_complex_reading_may_be_wrong():
    problem = problem_with(None, ce.Bounded(0.1), np.full((5, 1), 1 + 1j), P.nonnegative(1))
    found = ce.design_intervals(problem, outliers=1).recover_checked((1 + 1j) * np.r_[9, [1] * 4])
    assert not found.contradicts


@pytest.mark.usefixtures("without_margin")
@pytest.mark.parametrize("kind", ["tolerance", "entrywise"])
@pytest.mark.parametrize("outliers", ["none", "branched", "relaxed"])
def test_large_errors_on_open_sets_cut_off_no_point_of_a_grid(kind, outliers, monkeypatch):
    """The grid reaches so far that it also shows a side that was closed wrongly."""
    if outliers == "relaxed":
        monkeypatch.setattr(search, "MOST_BRANCHES", 0)
    rng, wrong, m = np.random.default_rng(3), int(outliers != "none"), 8
    side = np.outer([-1, 1], np.append(np.geomspace(0.1, 100, 70), [1e3, 1e5, 1e7])).ravel()
    grid, z = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2), norm.isf(0.025 / m)
    for bound, size in [(np.inf, 0.3), (np.inf, 0.6), (3, 0.3), (3, 0.6), (np.inf, 3), (3, 3)] * 2:
        matrix = rng.normal(size=(m, 2)) * (rng.random((m, 2)) < 0.8)
        sizes = rng.uniform(0.5, 1, (m, 2)) * [0.2, size]
        errors = U.tolerance(sizes) if kind == "tolerance" else U.entrywise(sizes / z)
        problem = problem_with(
            errors, ce.Bounded(1), matrix, P.box([-np.inf, -bound], [np.inf, bound])
        )
        omega = matrix @ [5, 2] + 4 * wrong * np.eye(m)[0]
        found = ce.design_intervals(problem, outliers=wrong, time_limit=0).recover_checked(omega)
        margins = np.linalg.norm(grid[:, None] * sizes, 1 if kind == "tolerance" else 2, axis=2)
        failures = np.sum(np.abs(omega - grid @ matrix.T) > 1 + margins, axis=1)
        passed = grid[(failures <= wrong) & (np.abs(grid[:, 1]) <= bound)]
        assert ((found.lower <= passed) & (passed <= found.upper)).all()
