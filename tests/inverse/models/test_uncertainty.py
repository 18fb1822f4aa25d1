import numpy as np
import pytest
from scipy.signal import convolve2d

import certest as ce
from certest.inverse.models.uncertainty import dropout_scale
from tests.inverse.oracle import expanded
from tests.inverse.problems import SETS, UNCERTAINTIES, form, small

RNG = np.random.default_rng(0)


def stack_of(uncertainty, A, noise=None):
    signals, noise = ce.Ellitope.ball(A.shape[1]), noise or ce.SubGaussian(1)
    return expanded(ce.InverseProblem(A, uncertainty=uncertainty, noise=noise, signals=signals))


def covariance_of(stack):
    flat = stack.reshape(len(stack), -1)
    return flat.T @ flat


@pytest.mark.parametrize("shape", [(5, 5), (7, 4), (2, 6)])
def test_a_convolution_is_its_shifts(shape):
    sd = RNG.random(5)
    shifts = np.array([size * np.eye(*shape, k=1 - a) for a, size in enumerate(sd)])
    uncertainty = ce.Uncertainty.convolution(shape, sd, origin=1)
    np.testing.assert_allclose(stack_of(uncertainty, np.ones(shape)), shifts)
    np.testing.assert_allclose(ce.convolution_matrix(shape, sd, origin=1), shifts.sum(axis=0))


@pytest.mark.parametrize("kernel_shape", [(3, 3), (2, 4)])
def test_a_two_dimensional_convolution_is_scipys(kernel_shape):
    kernel, image = RNG.random(kernel_shape), RNG.random((4, 5))
    A = ce.convolution2d_matrix(image.shape, kernel)
    np.testing.assert_allclose(A @ image.ravel(), convolve2d(image, kernel, "same").ravel())
    stack = stack_of(ce.Uncertainty.convolution2d(image.shape, kernel), A)
    assert len(stack) == kernel.size
    np.testing.assert_allclose(stack.sum(axis=0), A)


def test_entrywise_errors_are_independent():
    sd = RNG.random((3, 2))
    stack = stack_of(ce.Uncertainty.entrywise(sd), sd)
    np.testing.assert_allclose(covariance_of(stack), np.diag(sd.ravel() ** 2))


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.5, 0.9])
def test_dropouts_sub_gaussian_scale_is_the_least_that_holds(rate):
    t = np.linspace(-40, 40, 8000)
    log_mgf = np.log(rate * np.exp(t * (rate - 1)) + (1 - rate) * np.exp(t * rate))
    assert dropout_scale(rate, True) == pytest.approx(np.sqrt(2 * log_mgf / t**2).max(), rel=1e-5)


def test_dropout_takes_the_scale_of_the_noise_class():
    A = RNG.random((3, 2))
    for noise, scale in [
        (ce.FiniteVariance(1), np.sqrt(0.1 * 0.9)),
        (ce.SubGaussian(1), np.sqrt(0.8 / (2 * np.log(9)))),
    ]:
        expected = [scale * A * unit for unit in np.eye(2)]
        np.testing.assert_allclose(stack_of(ce.Uncertainty.dropout(0.1), A, noise), expected)


@pytest.mark.parametrize("kind", list(UNCERTAINTIES)[1:])
def test_structured_products_equal_the_expanded_ones(kind):
    problem = small(uncertainty=kind)
    stack, families = expanded(problem), problem.families
    G, X, x = RNG.standard_normal((2, 3, 6)), np.array([form(RNG, 5), form(RNG, 5)]), RNG.random(5)
    covariance = np.einsum("aij,ljk,amk->lim", stack, X, stack)
    np.testing.assert_allclose(
        sum(each.covariance(X, np) for each in families), covariance, atol=1e-15
    )
    np.testing.assert_allclose(sum(each.pull_gram(G, X, np) for each in families), G @ covariance)
    gram = np.einsum("aij,lik,akm->ljm", stack, G.mT @ G, stack)
    np.testing.assert_allclose(sum(each.gram(G, np) for each in families), gram, atol=1e-15)
    effects = np.hstack([each.sensitivities(G[0], x) for each in families])
    np.testing.assert_allclose(effects, G[0] @ (stack @ x).T, atol=1e-15)


@pytest.mark.parametrize("signals", SETS)
@pytest.mark.parametrize("kind", ["dense", "entrywise", "rank-one columns"])
def test_the_envelope_lies_above_every_signals_covariance(signals, kind):
    problem = small(signals=signals, uncertainty=kind)
    x = problem.signals.boundary_points(np.random.default_rng(2), 300)
    directions = np.einsum("aij,kj->kia", expanded(problem), x)
    assert np.linalg.eigvalsh(problem.envelope - directions @ directions.mT).min() > -1e-15


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ce.Uncertainty.entrywise([[-1.0]]), "sd holds standard deviations"),
        (lambda: ce.Uncertainty.dropout(1), "rate must lie strictly between"),
        (lambda: ce.Uncertainty.replicates(np.ones((2, 2, 2))), "at least 3 replicates"),
        (lambda: ce.Uncertainty.convolution((4, 4), [1, 1], origin=2), "origin must be"),
        (lambda: ce.Uncertainty.dropout(0.1).scaled(2), "change its rate"),
    ],
)
def test_bad_uncertainty_is_refused_with_the_reason(build, message):
    with pytest.raises(ValueError, match=message):
        build()
