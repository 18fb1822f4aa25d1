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
