"""Radii and intervals for readings that were rounded after the noise."""

from itertools import product

import numpy as np
import pytest

import certest as ce

A = np.random.default_rng(0).uniform(0.5, 1.5, (10, 2))


@pytest.mark.parametrize("norm", [None, ce.ErrorNorm.linf(2)])
def test_the_radius_adds_the_worst_pattern_of_rounding(norm, tmp_path):
    noise, box = ce.Gaussian(1e-3, resolution=0.01), ce.Ellitope.box(0, np.ones(2))
    estimator = ce.design_linear(
        problem := ce.InverseProblem(A, noise=noise, signals=box, norm=norm)
    )
    patterns = np.array(list(product([-0.005, 0.005], repeat=10)))
    worst = problem.norm(patterns @ estimator.contrast).max()
    assert worst <= estimator.radius - estimator.core.radius <= 1.1 * worst
    found = estimator.recover_checked(A @ [0.3, 1] + patterns)
    assert not found.contradicts.any()
    assert (np.abs(found.estimate - [0.3, 1]) <= estimator.radii).all()
    estimator.save(tmp_path / "e.npz")
    assert ce.load(tmp_path / "e.npz").certified_radius() == pytest.approx(estimator.radius)


def test_rounding_does_not_average_out_over_equal_readings():
    def problem(noise):
        return ce.InverseProblem(np.ones((400, 1)), noise=noise, signals=ce.Ellitope.ball(1, 10))

    omega = np.rint(np.random.default_rng(1).normal(3.4, 0.02, 400))
    as_noise = ce.design_linear(problem(ce.Gaussian(0.3)))
    assert abs(as_noise.recover(omega) - 3.4) > 10 * as_noise.radius
    rounded = ce.compare(problem(ce.Gaussian(0.02, resolution=1))).best
    assert abs(rounded.recover(omega) - 3.4) < rounded.radius < 0.55


@pytest.mark.parametrize(
    "attempt",
    [
        ce.design_polyhedral,
        lambda problem: ce.design_repeated(problem, 9, True),
        lambda problem: ce.certify_linear(problem, A),
        lambda problem: ce.certify_polyhedral(problem, A),
    ],
)
def test_other_radii_refuse_rounding(attempt):
    noise = ce.FiniteVariance(0.1, resolution=0.1)
    with pytest.raises(ValueError, match="Rounded readings need"):
        attempt(ce.InverseProblem(A, noise=noise, signals=ce.Ellitope.ball(2)))


@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral, ce.design_intervals])
def test_undeclared_rounding_above_the_noise_rejects_the_model(design):
    rng, box = np.random.default_rng(2), ce.Ellitope.box(0, np.ones(2))
    estimator = design(ce.InverseProblem(A, noise=ce.Gaussian(0.03), signals=box))
    omega = rng.uniform(size=(20, 2)) @ A.T + rng.normal(0, 0.03, (20, 10))
    for sound in (omega, omega.round(2), np.tile(omega[0], (5, 1))):
        assert not estimator.recover_checked(sound).batch_test.rejects_model
    found = estimator.recover_checked(omega.round(1))
    assert found.contradicts.all()
    assert (found.upper - found.lower > 0.999).all()
    with pytest.warns(ce.ModelContradictionWarning, match="steps of 0.1, .*`resolution`"):
        estimator.recover(omega.round(1))


@pytest.mark.parametrize(
    "stated",
    [
        {"noise": ce.Gaussian(0.03, resolution=0.1)},
        {"noise": ce.SubGaussian(0.06)},
        {"noise": ce.Gaussian(0.03), "uncertainty": ce.Uncertainty.entrywise(0.3 * A)},
    ],
    ids=["declared", "allowed by the class", "below the errors of the matrix"],
)
def test_rounding_that_the_model_allows_is_not_flagged(stated):
    omega = np.random.default_rng(3).uniform(0.5, 1, (20, 2)) @ A.T
    problem = ce.InverseProblem(A, signals=ce.Ellitope.box(0, np.ones(2)), **stated)
    assert not ce.design_linear(problem).recover_checked(omega.round(1)).contradicts.any()


def test_a_progress_that_is_no_function_is_named():
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(2))
    with pytest.raises(TypeError, match="progress must be a function"):
        ce.design_linear(problem).recover_checked(A[:, 0], progress=True)
