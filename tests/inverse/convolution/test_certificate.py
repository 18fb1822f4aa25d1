"""The Fourier certificate, against dense matrices and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.signal import convolve

import certest as ce
from certest.inverse.convolution.filter_bounds import decomposed
from tests.inverse.convolution.scenes import (
    blur_problem,
    framed,
    gaussian,
    in_unit_range,
    roughness,
    streak,
)
from tests.inverse.coverage import least_miss_rate

LOPSIDED = {1: np.array([0.5, 0.3, 0.15, 0.05]), 2: np.array([[0.05, 0.5, 0.15], [0.1, 0.2, 0]])}
NOISES = [
    ce.Gaussian(0.01),
    ce.SubGaussian(0.02),
    ce.SubGaussian(0.003, independent=True),
    ce.FiniteVariance(0.005),
]
SETS = {
    "ball": lambda shape: ce.Ellitope.ball(shape, 2.0, centre=1.0),
    "smooth": lambda shape: in_unit_range(shape, 0.8, periodic=True),
    "curvature": lambda shape: (
        ce.Ellitope.ball(shape, 3.0) & ce.Ellitope.differences(shape, 0.8, 2, periodic=True)
    ),
}


def contrast_of(estimator):
    """H, read off the estimates of unit impulses."""
    units = np.eye(np.prod(estimator.observation_shape))
    return estimator.recover_checked(units).estimate - estimator.offset


@pytest.mark.parametrize("noise", NOISES, ids=repr)
@pytest.mark.parametrize(
    ("shape", "signals"), [((12,), "smooth"), ((4, 5), "ball"), ((3, 4), "curvature")]
)
def test_small_periodic_problems_agree_with_the_dense_engine(shape, signals, noise):
    kernel = LOPSIDED[len(shape)]
    problem = blur_problem(kernel, shape, 0.03 * kernel, noise, SETS[signals](shape), "periodic")
    least, average = (ce.design_linear(problem, criterion=c) for c in ("radius", "average"))
    assert not least.vacuous
    assert least.radius == pytest.approx(
        ce.design_linear(problem.dense(), criterion="radius").radius, rel=5e-3
    )
    dense = ce.certify_linear(problem.dense(), contrast_of(average))
    assert average.radius == pytest.approx(dense, rel=5e-3)
    assert least.radius <= average.radius <= 1.25 * least.radius


def test_a_seam_that_the_set_does_not_limit_is_paid_for():
    kernel, shape = np.array([0.25, 0.5, 0.25]), (64,)
    signals = in_unit_range(shape, 0.13)
    problem = blur_problem(kernel, shape, 0 * kernel, ce.Gaussian(1e-3), signals, "periodic")
    estimator, ramp = ce.design_linear(problem), np.linspace(0, 1, 64)
    assert signals.contains(ramp)
    wrapping = replace(problem, signals=in_unit_range(shape, 0.13, periodic=True))
    error = np.linalg.norm(estimator.recover(problem.A @ ramp) - ramp)
    assert ce.design_linear(wrapping).radius < error <= estimator.radius
    dense = ce.certify_linear(problem.dense(), contrast_of(estimator))
    assert dense <= estimator.radius <= 2.2 * dense  # the price that the manual states


@pytest.mark.parametrize("shape", [(17,), (6, 9), (2, 7)])
def test_a_filter_s_parts_add_up_to_it(shape):
    rng = np.random.default_rng(1)
    taps, x = rng.standard_normal((2, *shape))
    (_, first), *parts = decomposed(taps, {0: 0.1, 1: 2.0, 3: 0.5})
    axes = [*range(len(shape))] * 2
    rest = [np.sum(g * np.diff(x, j, a)) for (j, g), a in zip(parts, axes, strict=True) if g.any()]
    assert np.abs(rest).min() > 0
    assert np.sum(first * x) + sum(rest) == pytest.approx(np.sum(taps * x))


def error_map(estimator, kernel):
    """The matrix from a scene that runs past the edge to the noiseless error in the region."""
    shape = tuple(np.add(estimator.observation_shape, kernel.shape) - 1)
    scenes = np.eye(np.prod(shape)).reshape(-1, *shape)
    data = np.array([convolve(scene, kernel, "valid") for scene in scenes])
    errors = estimator.recover_checked(data).estimate - estimator.offset
    errors -= [framed(scene, kernel) for scene in scenes]
    inside = framed(np.arange(len(scenes)).reshape(shape), kernel).ravel()
    return errors[:, *estimator.region].reshape(len(scenes), -1).T, inside


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("shape", [(300,), (24, 30)])
def test_the_bias_bound_is_the_worst_case_with_the_scene_past_the_edge(shape, order):
    """On a ball and one ellipsoid, the least over multipliers is the exact supremum."""
    kernel = np.array([0.2, 0.5, 0.3, 0]) if len(shape) == 1 else np.outer([1, 1], [1, 2, 1]) / 8
    rough = ce.Ellitope.differences(shape, 1.0, order)
    signals = ce.Ellitope.ball(shape, 5.0) & rough
    noisy = ce.design_linear(blur_problem(kernel, shape, 0 * kernel, ce.Gaussian(0.02), signals))
    exact = replace(noisy.problem, noise=ce.Gaussian(0))
    E, inside = error_map(noisy, kernel)
    assert np.abs(np.delete(E, inside, axis=1)).max() < 1e-12
    gram, T, n = E[:, inside].T @ E[:, inside], rough.rows.T @ rough.rows, len(inside)
    found, proved = [], []
    for logit in np.linspace(-1, 6, 8):
        form = (np.eye(n) / 25 + np.exp(logit) * T) / (1 + np.exp(logit))
        found.append(eigh(gram, form, eigvals_only=True, subset_by_index=[n - 1, n - 1])[0] ** 0.5)
        proof = replace(noisy.proof, logits=np.array([logit]))
        proved.append(replace(noisy, problem=exact, proof=proof).certified_radius())
    assert (np.array(proved) >= found).all()
    assert min(proved) <= 1.2 * min(found)


@pytest.mark.parametrize("noise", NOISES, ids=repr)
def test_the_windowed_radius_covers_the_dense_one_of_the_same_filter(noise):
    kernel, n = LOPSIDED[1], 60
    signals = ce.Ellitope.ball(n, 3.0, centre=0.5) & ce.Ellitope.differences(n, 0.7)
    problem = blur_problem(kernel, (n,), 0.1 * kernel, noise, signals, "zero")
    estimator = ce.design_linear(problem)
    (region,), dense = estimator.region, problem.dense()
    part = ce.InverseProblem(
        dense.A, np.eye(n)[region], dense.uncertainty, noise=noise, signals=signals
    )
    radius = ce.certify_linear(part, contrast_of(estimator)[:, region])
    assert 0.999 * radius <= estimator.radius <= 1.15 * radius


def draws(noise, rng, size):
    """Unit errors that are as bad as the class allows."""
    if isinstance(noise, ce.FiniteVariance):
        return rng.standard_normal(size) * (rng.random() < 0.05) / 0.05**0.5
    return (
        rng.standard_normal(size) if isinstance(noise, ce.Gaussian) else rng.choice([-1, 1], size)
    )


@pytest.mark.parametrize("noise", NOISES, ids=repr)
@pytest.mark.parametrize("kernel", [streak(4, 0.6), gaussian(1.0)], ids=["streak", "gaussian"])
def test_the_radius_holds_in_simulation_whatever_lies_past_the_edge(kernel, noise):
    rng, shape, rough = np.random.default_rng(2), (48, 56), 3.0
    problem = blur_problem(kernel, shape, 0.15 * kernel, noise, in_unit_range(shape, rough))
    estimator = ce.design_linear(problem)
    rows, columns = np.indices(shape)
    truths = [np.ones(shape)]
    for down, across in rng.uniform(-np.pi, np.pi, (6, 2)):
        wave = np.cos(down * rows + across * columns)
        wave *= min(rough / roughness(wave), 0.5)
        truths.append(1 - wave.max() + wave)
    worst = 0
    for x in truths:
        scene = 100 * rng.standard_normal(np.add(shape, kernel.shape) - 1)
        framed(scene, kernel)[...] = x
        data = [
            convolve(scene, kernel * (1 + 0.15 * draws(noise, rng, kernel.shape)), "valid")
            + noise.sigma * draws(noise, rng, shape)
            for _ in range(40)
        ]
        errors = (estimator.recover_checked(data).estimate - x)[:, *estimator.region]
        sizes = np.linalg.norm(errors, axis=(1, 2))
        assert least_miss_rate(sizes > estimator.radius) <= 0.05
        worst = max(worst, sizes.max())
    assert worst > 0.25 * estimator.radius


def test_the_radius_is_nearly_attained_by_a_gain_error():
    """A white scene, and one uncertain tap: the error is normal, and the bound is its quantile."""
    kernel, n = np.array([0.0, 1, 0]), 4000
    problem = blur_problem(kernel, (n,), 0.02 * kernel, ce.Gaussian(1e-5), in_unit_range(n, 1.0))
    assert ce.design_linear(problem).rms_radius == pytest.approx(1.96 * 0.02, rel=0.03)


@pytest.mark.parametrize("boundary", ["unknown", "periodic"])
@pytest.mark.parametrize("noise", NOISES[:2], ids=repr)
def test_the_band_holds_every_sample_of_a_long_signal(noise, boundary):
    rng, n, step, kernel = np.random.default_rng(3), 20_000, 0.01, np.hanning(13)[1:-1] / 6
    signals = in_unit_range(n, step, p=np.inf, periodic=True)
    problem = blur_problem(kernel, (n,), 0.03 * kernel, noise, signals, boundary)
    estimator = ce.design_linear(problem)
    x = 1 - step * np.abs(np.arange(n) % 100 - 50)  # as steep as the set allows
    A = (
        ce.Convolution(kernel * (1 + 0.03 * draws(noise, rng, 11)), n, "periodic")
        for _ in range(60)
    )
    data = np.array([each @ x + noise.sigma * draws(noise, rng, n) for each in A])
    out = estimator.recover_checked(data)
    assert least_miss_rate(((x < out.lower) | (x > out.upper)).any(axis=1)) <= 0.05
    errors = np.abs(out.estimate - x)[:, *estimator.region]
    assert (errors > estimator.band(simultaneous=False)).mean() <= 0.05
    assert estimator.band(simultaneous=False) < estimator.band() < 4 * errors.max()
    assert np.array_equal(out[1].lower, out.lower[1])
    assert np.array_equal(estimator.intervals(out.estimate), (out.lower, out.upper))
    assert (estimator.radii[estimator.region] == estimator.band()).all()
    assert np.isinf(estimator.radii[0]) == (boundary == "unknown")


@pytest.mark.parametrize("boundary", ["unknown", "periodic"])
@pytest.mark.parametrize("noise", NOISES, ids=repr)
def test_residuals_pass_for_the_worst_waves_and_fail_for_understated_noise(noise, boundary):
    rng, n, kernel = np.random.default_rng(4), 2000, np.hanning(13)[1:-1] / 6
    signals = in_unit_range(n, 1.0, periodic=True)
    problem = blur_problem(kernel, (n,), 0.02 * kernel, noise, signals, boundary)
    estimator, data = ce.design_linear(problem), []
    for cycles in range(20, n // 2, 5):
        wave = np.cos(2 * np.pi * cycles * np.arange(n) / n)
        wave /= np.linalg.norm(wave - np.roll(wave, 1))
        A = ce.Convolution(kernel * (1 + 0.02 * draws(noise, rng, 11)), n, "periodic")
        data.append(A @ (1 - wave.max() + wave) + noise.sigma * draws(noise, rng, n))
    assert least_miss_rate(estimator.recover_checked(data).contradicts) <= 0.005
    excess = 25 if isinstance(noise, ce.FiniteVariance) else 4
    noisy = 0.5 + excess * noise.sigma * rng.standard_normal(n)
    assert np.abs(estimator.recover(noisy) - 0.5).max() < 0.5  # so its range tells nothing
    assert estimator.recover_checked(noisy).contradicts
