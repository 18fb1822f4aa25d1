"""What a whole batch says about the model, and the shapes that a batch keeps."""

import numpy as np
import pytest
from scipy.stats import binom

import certest as ce
from certest.inverse.estimators.recovery import BatchTest

A = np.random.default_rng(0).normal(size=(8, 2))
X = np.array([0.3, 0.6])
PROBLEM = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.box([0, 0], [1, 1]))
DESIGNS = [ce.design_intervals, ce.design_linear, ce.design_polyhedral]


def batch(sound, wrong):
    return np.array([A @ X] * sound + [A @ X + 50 * np.arange(8)] * wrong)


@pytest.mark.parametrize("observations", [1, 3, 20, 1000])
def test_an_excess_is_the_binomial_tail(observations):
    for count in range(observations + 1):
        test = BatchTest(count, observations, 0.05)
        assert test.is_excessive == (binom.sf(count - 1, observations, 0.05) < 0.01)
        assert bool(str(test)) == test.is_excessive


@pytest.mark.parametrize("design", DESIGNS)
def test_a_minority_is_told_and_a_majority_rejects_the_model(design):
    estimator = design(PROBLEM)
    assert not estimator.recover_checked(batch(19, 1)).batch_test.is_excessive

    found = estimator.recover_checked(batch(10, 10))
    assert found.contradicts.sum() == 10
    assert (found.upper - found.lower)[:10].max() < 0.2
    assert "more than epsilon" in str(found.batch_test)

    found = estimator.recover_checked(batch(9, 11))
    assert found.contradicts.all()
    assert found.unexplained.sum() == 11
    assert (found.lower <= 1e-9).all()
    assert (found.upper >= 1 - 1e-9).all()
    with pytest.warns(ce.ModelContradictionWarning, match="11 of 20.*model is rejected"):
        np.testing.assert_allclose(estimator.recover(batch(9, 11))[0], X, atol=0.01)


@pytest.mark.parametrize("design", DESIGNS[:2])
def test_the_whole_batch_is_judged_and_no_chunk_of_it(design):
    reports = []
    found = design(PROBLEM).recover_checked(batch(2100, 1900), reports.append)
    assert len(reports) > 1
    assert found.contradicts.sum() == 1900


@pytest.mark.parametrize("design", DESIGNS)
def test_a_cube_keeps_its_shape(design):
    estimator, signals = design(PROBLEM), np.random.default_rng(1).uniform(size=(3, 4, 2))
    found, flat = (estimator.recover_checked(x @ A.T) for x in (signals, signals.reshape(-1, 2)))
    assert found.contradicts.shape == (3, 4)
    assert found.upper.shape == (3, 4, 2)
    np.testing.assert_array_equal(found.lower.reshape(-1, 2), flat.lower)
    np.testing.assert_array_equal(found[1, 2].estimate, flat.estimate[6])
    np.testing.assert_allclose(found.fitted, signals @ A.T, atol=0.03)
