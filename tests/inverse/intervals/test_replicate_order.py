"""With three replicates, no order gives narrower intervals than another."""

import numpy as np
import pytest

import certest as ce


@pytest.mark.parametrize("simultaneous", [True, False])
def test_the_order_of_three_replicates_does_not_matter(simultaneous):
    rng, results = np.random.default_rng(0), []
    columns = rng.random((3, 1, 12)) + 0.003 * rng.normal(size=(3, 3, 12))
    for _ in range(4):
        known = ce.Uncertainty.column_replicates([rng.permutation(each) for each in columns])
        noise, simplex = ce.Gaussian(1e-4), ce.Polyhedron.simplex(3)
        problem = ce.InverseProblem(known.replicate_mean, None, known, noise=noise, signals=simplex)
        estimator = ce.design_intervals(problem, simultaneous=simultaneous)
        found = estimator.recover_checked(problem.A @ [0.5, 0.3, 0.2])
        results.append([found.lower, found.estimate, found.upper])
    assert np.ptp(results, axis=0).max() < 1e-6
    assert (found.upper - found.lower).max() < 0.25
