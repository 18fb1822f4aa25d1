import numpy as np
import pytest

import certest as ce
from certest.inverse.audit.laws import allowed_laws
from certest.inverse.certificates.consistency import ConsistencyTest
from tests.inverse.problems import small


@pytest.mark.parametrize(
    "noise", [ce.Gaussian(0.1), ce.SubGaussian(0.1), ce.FiniteVariance(0.1, independent=True)]
)
@pytest.mark.parametrize("uncertainty", ["dense", "entrywise", "dropout"])
def test_honest_observations_are_rarely_rejected(noise, uncertainty):
    rng = np.random.default_rng(0)
    problem = small(0, "off-centre ball", uncertainty=uncertainty, noise=noise, shape=(30, 2, 2))
    test, x = ConsistencyTest(problem, 0.05), problem.signals.boundary_points(rng, 1)[0]
    for law in allowed_laws(problem):
        omega = ce.simulate(problem, x, law, 2000, rng, spike_rate=0.02)
        assert test.rejects(omega).mean() <= 0.05


def test_readings_in_the_wrong_units_are_rejected_despite_a_rough_matrix():
    A = np.ones((8, 1))
    problem = ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.35 * A),
        noise=ce.Gaussian(0.01),
        signals=ce.Ellitope.box([0.9], [1.1]),
    )
    rejected = ConsistencyTest(problem, 0.05).rejects(np.array([A[:, 0], A[:, 0] / 100]))
    assert rejected.tolist() == [False, True]
