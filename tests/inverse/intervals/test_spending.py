"""The tests' chances of failing, calculated from their margins, add up to epsilon."""

import numpy as np
import pytest
from scipy.stats import chi2, norm, poisson, t

import certest as ce
from tests.inverse.intervals.models import STACK, A, M, N

P, U, EPSILON, X = ce.Polyhedron, ce.Uncertainty, 0.05, np.array([0.5, 0.3, 0.2])
BOTH_SIDES = np.vstack([np.eye(M), -np.eye(M)])


def margins_at(estimator, x, omega):
    """Each test, and the margins that it leaves to the errors of the readings and the contrasts."""
    repeats = np.tile(omega, (1, estimator.samples or 1, 1))
    tests = estimator._procedure._search.acceptance.tests(repeats, x[None])
    slack = [
        (b.disturbance.margin(x[None]) + b.disturbance.matrix @ x - b.observed).ravel() if b else []
        for b in (tests.readings, tests.contrasts)
    ]
    return tests, *slack


def designed(noise, uncertainty=None, matrix=A, normalised=False, **options):
    problem = ce.InverseProblem(
        matrix, uncertainty=uncertainty, noise=noise, signals=P.simplex(N), normalised=normalised
    )
    return ce.design_intervals(problem, EPSILON, **options)


def normal_spending(estimator, covariance, tail=norm.sf):
    tests, readings, contrasts = margins_at(estimator, X, estimator.problem.A @ X)
    H = estimator.contrasts
    deviations = [np.sqrt(np.vecdot(rows @ covariance, rows)) for rows in (BOTH_SIDES, H)]
    guards = tail(readings / np.resize(deviations[0], len(readings))).sum()
    return tests, guards, tail(contrasts / deviations[1])


@pytest.mark.parametrize("covariance", [np.eye(M), np.eye(M) + 4])
@pytest.mark.parametrize("simultaneous", [True, False])
def test_gaussian_noise(covariance, simultaneous):
    estimator = designed(ce.Gaussian(0.02, covariance=covariance), simultaneous=simultaneous)
    tests, guards, contrasts = normal_spending(estimator, 0.02**2 * covariance)
    groups = np.bincount(estimator.owners * (not simultaneous), contrasts)
    np.testing.assert_allclose(guards + chi2.sf(tests.ball.limit, M) + groups, EPSILON, 1e-6)


def test_sub_gaussian_noise():
    estimator = designed(ce.SubGaussian(0.02))
    tests, guards, contrasts = normal_spending(
        estimator, 4e-4 * np.eye(M), lambda z: np.exp(-z * z / 2)
    )
    root = (np.sqrt(2 * tests.ball.limit[0] - M) - np.sqrt(M)) / 2  # of m + 2 sqrt(m t) + 2 t
    assert guards + contrasts.sum() + np.exp(-(root**2)) == pytest.approx(EPSILON)


def test_noise_of_finite_variance():
    estimator = designed(ce.FiniteVariance(0.002))
    tests, readings, contrasts = margins_at(estimator, X, A @ X)
    two_sided = np.sum((0.002 / np.append(readings, contrasts)) ** 2) / 2
    assert two_sided + M / tests.ball.limit[0] == pytest.approx(EPSILON)


@pytest.mark.parametrize("size", [1, 0.03, 1e-4])
def test_a_random_matrix_of_any_size(size):
    estimator = designed(ce.Gaussian(0.02), U.entrywise(0.03 * size * A) + U.dense(size * STACK))
    errors = size**2 * (np.diag((0.03 * A) ** 2 @ X**2) + (STACK @ X).T @ (STACK @ X))
    tests, spent, contrasts = normal_spending(estimator, 4e-4 * np.eye(M) + errors)
    assert bool(tests.ball) == (size < 1)
    if tests.ball:
        spent += 2 * norm.sf(tests.matrix_errors.margin(X) / np.sqrt(np.diag(errors))).sum()
        spent += chi2.sf(tests.ball.limit[0], M)
    assert spent + contrasts.sum() == pytest.approx(EPSILON)


@pytest.mark.parametrize("redrawn", [True, False])
@pytest.mark.parametrize("outliers", [0, 1])
def test_repeats(redrawn, outliers):
    options = {"samples": 4, "redrawn": redrawn, "outliers": outliers}
    estimator = designed(ce.Gaussian(0.02), U.entrywise(0.03 * A), **options)
    noise, errors = 4e-4 * np.eye(M), np.diag((0.03 * A) ** 2 @ X**2)
    covariance = noise + errors if outliers else noise / 4 + errors / (4 if redrawn else 1)
    _, guards, contrasts = normal_spending(estimator, covariance)
    assert guards + contrasts.sum() == pytest.approx(EPSILON)


@pytest.mark.parametrize("kind", ["matrices", "columns", "summaries"])
@pytest.mark.parametrize("count", [3, 4, 12])
def test_replicates(kind, count):
    """At a corner and without noise, each test is Student's, which is exact."""
    stack, x = A + 0.02 * np.random.default_rng(0).normal(size=(count, M, N)), np.eye(N)[1]
    measured = {
        "matrices": U.replicates(stack, averaged=2, resolution=0),
        "columns": U.column_replicates(list(stack.transpose(2, 0, 1)), 2, resolution=0),
        "summaries": U.summaries(stack.mean(0), stack.std(0, ddof=1), count, 2, resolution=0),
    }[kind]
    estimator = designed(ce.Gaussian(0), measured, measured.replicate_mean)
    stack = stack if kind == "summaries" else np.stack(measured.measured.columns, axis=2)
    spent, held_out = 0, np.delete(stack, slice(2, None, 3), axis=0)
    for at, (rows, used) in enumerate([(BOTH_SIDES, stack), (estimator.contrasts, held_out)]):
        margins, seen = margins_at(estimator, x, used.mean(axis=0) @ x)[1 + at], used @ x @ rows.T
        error = seen.std(axis=0, ddof=1) * np.sqrt(1 / len(used) + 1 / 2)
        spent += t.sf(margins / error, len(used) - 1).sum()
    assert spent == pytest.approx(EPSILON)


def test_normalised_readings():
    shares = A / A.sum(axis=0)
    estimator = designed(ce.Gaussian(0.001), matrix=shares, normalised=True)
    tau = estimator._procedure._search.acceptance.sum_margin
    _, readings, contrasts = margins_at(estimator, X, shares @ X)
    seen = np.abs(np.vstack([BOTH_SIDES, estimator.contrasts]) @ shares @ X)
    spent = norm.sf((np.append(readings, contrasts) - tau * seen) / 0.001).sum()
    assert spent + 2 * norm.sf(tau / 0.001 / M**0.5) == pytest.approx(EPSILON)


def test_the_sum_of_each_normalised_repeat_has_its_own_test():
    options = {"matrix": A / A.sum(axis=0), "normalised": True, "samples": 4, "redrawn": True}
    tau = designed(ce.Gaussian(0.001), **options)._procedure._search.acceptance.sum_margin
    assert 4 * 2 * norm.sf(tau / 0.001 / M**0.5) == pytest.approx(0.1 * EPSILON)


@pytest.mark.parametrize("sd", [0, 1e-6, 0.03])
def test_counts(sd):
    """With so many counts, each bound is near the normal quantile, and none may be below it."""
    means = 1e5 * A @ X
    estimator = designed(ce.Poisson(), U.entrywise(sd * 1e5 * A), 1e5 * A)
    errors = (sd * 1e5 * A) ** 2 @ X**2
    tests, readings, contrasts = margins_at(estimator, X, np.rint(means))
    spent = 0.0
    for rows, margins, bands in [
        (BOTH_SIDES, readings, tests.readings),
        (estimator.contrasts, contrasts, tests.contrasts),
    ]:
        of_matrix = np.sqrt(bands.disturbance.variance(X))
        counting = margins + rows @ (np.rint(means) - means) - of_matrix
        spent += norm.sf(counting / np.sqrt(rows**2 @ means)).sum()
        spent += norm.sf(of_matrix / np.sqrt(rows**2 @ errors)).sum() if sd else 0
    spent += chi2.sf(tests.ball.limit[0], M) if tests.ball else 0
    assert 0.85 * EPSILON < spent <= EPSILON


def test_a_single_count():
    problem = ce.InverseProblem([[1.0]], noise=ce.Poisson(), signals=P.nonnegative(1))
    found = ce.design_intervals(problem).recover_checked(np.arange(80)[:, None])
    means = np.linspace(0.01, 30, 500)
    missed = (found.lower > means) | (found.upper < means)
    chances = np.sum(poisson.pmf(np.arange(80)[:, None], means) * missed, axis=0)
    assert 0.1 * EPSILON < chances.max() <= EPSILON


def test_gains():
    errors = U.gain(0.05) + U.source_gains([0.02, 0, 0.01])
    restated = designed(ce.Poisson(), errors)._procedure._restated
    gain, ties = restated.gain, restated.problem.signals.description.G[N : 3 * N]
    reach = (np.diag(ties[N:, N:]) - np.diag(-ties[:N, N:])) / -2 * gain.low
    spent = norm.sf((1 - gain.low) / 0.05) + norm.sf((gain.high - 1) / 0.05)
    spent += 2 * norm.sf(reach[[0, 2]] / [0.02, 0.01]).sum()
    assert spent + restated.epsilon == pytest.approx(EPSILON)


def test_own_error_bars_and_missing_readings():
    from certest.inverse.intervals.cells import Cells

    rng, procedure = np.random.default_rng(1), designed(ce.Gaussian(0.02))._procedure
    sigma, present = rng.uniform(0.005, 0.05, (4, M)), rng.random((4, M)) < [[1], [1], [0.7], [0.7]]
    cells = Cells(present, sigma**2)
    plan = procedure.designed(cells=cells)
    omega = (present * (A @ X))[:, None]
    tests = procedure._searching(plan, cells).acceptance.tests(omega, np.tile(X, (4, 1)))
    spent = chi2.sf(tests.ball.limit, present.sum(axis=1))
    for bands, rows in [(tests.readings, BOTH_SIDES), (tests.contrasts, plan.contrasts)]:
        margins = bands.disturbance.margin(X[None]) + bands.disturbance.matrix @ X - bands.observed
        spent += norm.sf(margins / np.sqrt(np.matvec(rows**2, sigma**2) + 1e-300)).sum(axis=1)
    assert not (plan.contrasts * ~present[:, None]).any()
    assert ((spent > 0.99 * EPSILON) & (spent < EPSILON * (1 + 1e-6))).all()
