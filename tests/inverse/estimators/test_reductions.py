"""Radii from replicates and for normalised readings, with a fresh calibration in each trial."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t as student

import certest as ce
from certest.inverse.certificates.disturbance import sum_margin
from certest.inverse.certificates.held_out import student_factor
from tests.inverse.coverage import least_miss_rate, misses

pytestmark = pytest.mark.filterwarnings("ignore::certest.VacuousRadiusWarning")
GRID = np.linspace(0, 1, 20)
MODES = np.cos(np.pi * np.outer(GRID, np.arange(6)))
A = np.column_stack([1 + 0.5 * np.sin(7 * GRID + 0.3), 1 + 0.5 * np.cos(4 * GRID)])


def draw(errors, rng, count, n):
    smooth = MODES @ rng.normal(size=(count, 6, n)) * (errors == "smooth")
    return A[:, :n] + 2e-4 * smooth + 2e-5 * rng.normal(size=(count, len(A), n))


def from_replicates(matrices, resolution=None, **parts):
    measured = ce.Uncertainty.replicates(matrices, resolution=resolution)
    ball = ce.Ellitope.ball(matrices.shape[2])
    return ce.InverseProblem(
        matrices.mean(axis=0), uncertainty=measured, noise=ce.Gaussian(0), signals=ball, **parts
    )


@pytest.mark.parametrize("errors", ["smooth", "independent", "rounded"])
@pytest.mark.parametrize(("count", "epsilon"), [(3, 0.05), (5, 0.001), (10, 0.05), (30, 0.001)])
@pytest.mark.parametrize("n", [1, 2])
def test_linear_radii_cover(errors, count, epsilon, n):
    rng, rates, x = np.random.default_rng(count), [], np.ones(n) / np.sqrt(n)
    for _ in range(12):
        matrices = np.round(draw(errors, rng, count, n), 4 if errors == "rounded" else 16)
        problem = from_replicates(matrices, 1e-4 if errors == "rounded" else None)
        estimator = ce.design_linear(problem, epsilon, tol=0.02)
        assert estimator.radius < (0.1 if count < 10 else 0.01)
        found = estimator.recover_checked(draw(errors, rng, 200, n) @ x)
        missed = np.linalg.norm(found.estimate - x, axis=1) > estimator.radius
        rates.append(np.mean(missed | found.contradicts))
    # The chance is over the calibration too, so a rate has a variance of up to epsilon.
    assert np.mean(rates) <= epsilon + 2 * np.sqrt(epsilon / len(rates))


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
@pytest.mark.parametrize("count", [3, 7, 30])
@pytest.mark.parametrize("epsilon", [0.05, 0.001])
def test_one_channel_gets_student_s_interval(design, count, epsilon):
    """That interval misses with probability epsilon exactly, so any less would be false."""
    matrices = 1 + 1e-7 * np.random.default_rng(0).normal(size=(count, 1, 1))
    shuffled = from_replicates(matrices).uncertainty.measured.columns[0]
    held = np.delete(shuffled.ravel(), slice(2, None, 3))
    exact = student.isf(epsilon / 2, len(held) - 1) * held.std(ddof=1) * np.sqrt(1 + 1 / len(held))
    estimator = design(from_replicates(matrices), epsilon)
    if design is ce.design_linear:
        bias = abs(estimator.contrast.item() * held.mean() - 1)
        assert 1 <= (estimator.radius - bias) / (exact * estimator.contrast.item()) < 1.01
    else:  # the radius spans all signals that pass, and is floored by rounding
        assert 2 * exact <= estimator.radius < 2.02 * exact + 1e-6


@pytest.mark.parametrize("freedom", [1, 4, 19])
@pytest.mark.parametrize("variances", [[1, 1e-9], [1, 1], [1, 0.3, 0.1, 0.1], [1] * 12])
def test_the_factor_for_a_norm_holds_for_any_covariance(freedom, variances):
    rng, shape = np.random.default_rng(1), (100_000, len(variances))
    ratios = (rng.chisquare(1, shape) @ variances) / (rng.chisquare(freedom, shape) @ variances)
    for level in (0.2, 0.01):
        factor = student_factor(freedom, level, len(variances))
        assert np.mean(ratios * freedom > factor**2) <= level
        assert freedom == 1 or factor < 1.8 * student.isf(level / 2, freedom)


def test_the_error_of_the_replicates_mean_does_not_average_out():
    rng, missed, naive, x = np.random.default_rng(2), [], [], np.ones(1)
    for _ in range(25):
        problem = from_replicates(draw("smooth", rng, 10, 1))
        estimator = ce.design_repeated(problem, 2000, redrawn=True)
        omega = draw("smooth", rng, 2000, 1)[None, :, :, 0]
        missed += list(misses(estimator, x, omega))
        naive += list(misses(estimator, x, omega, ce.design_linear(problem).radius / np.sqrt(2000)))
    assert least_miss_rate(missed) <= 0.05 < least_miss_rate(naive)


def test_what_no_theorem_covers_is_refused_with_what_is_needed():
    matrices = draw("smooth", np.random.default_rng(5), 6, 1)
    problem = from_replicates(matrices)
    for attempt, message in [
        (lambda: from_replicates(matrices[:2]), "at least 3 replicates"),
        (lambda: from_replicates(np.ones((5, 2, 1))), "`resolution`"),
        (lambda: replace(problem, noise=ce.SubGaussian(1)), "only for normal errors"),
        (lambda: ce.certify_linear(problem, np.linalg.pinv(problem.A).T), "designed and certified"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


def shares_problem(levels):
    columns = np.random.default_rng(6).dirichlet(np.ones(len(levels)), 3).T
    noise, simplex = ce.Gaussian(1, covariance=levels**2), ce.Polyhedron.simplex(3)
    return ce.InverseProblem(columns, noise=noise, signals=simplex, norm=ce.ErrorNorm.linf(3))


@pytest.mark.parametrize("x", [[1, 0, 0], [0, 1, 0], [0.2, 0.3, 0.5]])
def test_dividing_by_a_noisy_sum_is_covered(x):
    levels, rng = np.where(np.arange(12) < 3, 1e-2, 1e-4), np.random.default_rng(7)
    problem = shares_problem(levels)
    raw = 40 * (problem.A @ x + levels * rng.normal(size=(2000, 12)))
    estimator = ce.design_linear(replace(problem, normalised=True))
    found = estimator.recover_checked(raw)
    assert least_miss_rate((np.abs(found.estimate - x) > estimator.radii).any(axis=1)) <= 0.05
    assert least_miss_rate(found.contradicts) <= 0.05
    assert estimator.radius < 0.1
    naive = misses(ce.design_linear(problem), np.array(x), raw / raw.sum(axis=1, keepdims=True))
    assert least_miss_rate(naive) > 0.3


@pytest.mark.parametrize("normalised", [False, True])
def test_a_saved_estimator_is_proved_again_from_its_replicates(tmp_path, normalised):
    matrices = draw("smooth", np.random.default_rng(8), 9, 2) / A.sum(axis=0)
    problem = replace(
        from_replicates(matrices, normalised=normalised), signals=ce.Polyhedron.simplex(2)
    )
    estimator, path, omega = ce.design_linear(problem), tmp_path / "e.npz", matrices[0] @ [0.3, 0.7]
    estimator.save(path)
    np.testing.assert_array_equal(ce.load(path).recover(omega), estimator.recover(omega))
    wider = replace(problem, uncertainty=problem.uncertainty.scaled(1.5))
    replace(estimator, problem=wider).save(path)
    with pytest.raises(ValueError, match="proves only"):
        ce.load(path)


def test_summaries_assume_nothing_of_how_the_readings_vary_together():
    columns = shares_problem(np.ones(8)).A
    measured = ce.Uncertainty.summaries(columns, 0.02 * columns, 10**6, resolution=0)
    simplex, x = ce.Polyhedron.simplex(3), np.array([0.9, 0.1, 0])
    problem = ce.InverseProblem(
        columns, None, measured, noise=ce.Gaussian(0), signals=simplex, normalised=True
    )
    tau = sum_margin(problem, 0.05, *simplex.bounds)
    assert tau == pytest.approx(1.96 * 0.02, rel=1e-3)  # as for one gain error in all readings
    assert not ce.design_intervals(problem).recover_checked(columns @ x).contradicts


def test_the_held_out_replicates_never_reach_the_design():
    matrices = np.round(draw("smooth", np.random.default_rng(9), 6, 2), 5)
    problem = from_replicates(matrices)
    measured = problem.uncertainty.measured
    columns = tuple(each + 4e-4 * (np.arange(6) == 0)[:, None] for each in measured.columns)
    measured = replace(measured, columns=columns, steps=2 * measured.steps)
    uncertainty = replace(problem.uncertainty, replicate_mean=measured.mean, measured=measured)
    changed = replace(problem, A=measured.mean, uncertainty=uncertainty)
    first, second = (ce.design_intervals(each).contrasts for each in (problem, changed))
    np.testing.assert_allclose(first, second, atol=1e-6)
