"""Bounds on data that were rounded, clipped or masked."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

import certest as ce
from certest.inverse.convolution.data_checks import affected, unusable
from certest.inverse.models.filters import Filter
from tests.inverse.convolution.scenes import (
    blur_problem,
    blurred,
    framed,
    gaussian,
    in_unit_range,
    photograph,
    problem_of,
)

STEP = 1 / 255


def test_rounding_of_a_smooth_signal_is_covered(tmp_path):
    n, kernel = 20_000, np.hanning(13)[1:-1] / 6
    x = 0.41 + 0.02 * np.sin(np.arange(n + 10) / 30_000 + 1)
    data, signals = (
        np.rint(fftconvolve(x, kernel, "valid") / STEP) * STEP,
        in_unit_range(n, 0.024 / 30_000, p=np.inf),
    )

    def designed(noise):
        return ce.design_linear(blur_problem(kernel, (n,), 0 * kernel, noise, signals))

    def ratio(estimator):
        errors = estimator.recover_checked(data).estimate - x[5:-5]
        return np.linalg.norm(errors[estimator.region]) / estimator.radius

    as_noise = designed(ce.Gaussian(STEP / 12**0.5))
    assert ratio(as_noise) > 5
    with pytest.warns(ce.ModelContradictionWarning, match=r"with_resolution\(0.00393\)"):
        as_noise.recover(data)
    for undeclared in (as_noise, designed(ce.Gaussian(2 * STEP))):
        found = undeclared.recover_checked(data)
        errors = (found.estimate - x[5:-5])[undeclared.region]
        assert undeclared.rms_radius < np.sqrt(np.mean(errors**2)) < found.rms_radius < 2 * STEP
    for estimator in (designed(ce.Gaussian(0, resolution=STEP)), as_noise.with_resolution(STEP)):
        assert 0.3 < ratio(estimator) <= 1
        found = estimator.recover_checked(data)
        assert found.certified[estimator.region].all()
        assert ((found.lower <= x[5:-5]) & (x[5:-5] <= found.upper)).all()
        estimator.save(tmp_path / "filter.npz")
        assert ce.load(tmp_path / "filter.npz").problem.noise.resolution == STEP


@pytest.mark.parametrize("boundary", ["unknown", "periodic"])
def test_the_worst_patterns_of_rounding_nearly_attain_what_is_added(boundary):
    n, kernel = 600, np.array([0.3, 0.4, 0.3])
    problem = blur_problem(
        kernel, (n,), 0 * kernel, ce.Gaussian(0.01), in_unit_range(n, 1), boundary
    )
    plain = ce.design_linear(problem)
    rounded, (region,) = plain.with_resolution(0.1), plain.region
    H = (plain.recover_checked(np.eye(n)).estimate - plain.offset)[:, region].T
    worst = np.linalg.norm(H @ (0.05 * np.sign(np.linalg.svd(H)[2][0])))
    assert worst <= rounded.radius - plain.radius < 1.3 * worst
    assert rounded.band() - plain.band() == pytest.approx(0.05 * np.abs(H).sum(axis=1).max())


def test_the_bound_on_an_8_bit_photograph_is_useful():
    scene, kernel = photograph("camera")[100:300, 150:350], gaussian(1.5)
    x, data = framed(scene, kernel), blurred(scene, kernel, 0, 0.005, np.random.default_rng(0))
    problem = problem_of(x, kernel, 0, 0.005, lambda sigma: ce.Gaussian(sigma, resolution=STEP))
    found = ce.design_linear(problem).recover_checked(np.rint(data / STEP) * STEP)
    error = np.sqrt(np.mean((found.estimate - x)[found.certified] ** 2))
    assert error < found.rms_radius < 4 * error


@pytest.mark.parametrize("white", [1, 0.8125])
def test_a_saturated_highlight_leaves_the_rest_certified(white):
    rng, kernel = np.random.default_rng(1), gaussian(1.0)
    scene = 0.4 + 0.2 * np.sin(np.indices((126, 126)).sum(axis=0) / 5)
    estimator = ce.design_linear(problem_of(framed(scene, kernel), kernel, 0, 0.005))
    scene[60:63, 60:63] = 40
    x, data = framed(scene, kernel), blurred(scene, kernel, 0, 0.005, rng)
    found = estimator.recover_checked(np.minimum(data, white))
    assert np.array_equal(found.unusable, data >= white)
    assert not found.contradicts
    assert found.certified[estimator.region].mean() > 0.5
    errors = found.estimate - x
    assert np.linalg.norm(errors[found.certified]) < estimator.radius
    assert np.linalg.norm(errors[estimator.region]) > estimator.radius
    assert (found.upper[~found.certified] == 1).all()


def test_masked_samples_are_missing_whatever_they_hold():
    x, kernel = photograph("camera")[:64, :64], gaussian(1.0)
    estimator = ce.design_linear(problem_of(x, kernel))
    mask = np.zeros((2, 64, 64), bool)
    mask[1, 30, 30] = True
    data = estimator.problem.A @ x + np.random.default_rng(2).normal(0, 0.01, mask.shape)
    found = estimator.recover_checked(np.ma.array(np.where(mask, 1e9, data), mask=mask))
    assert np.abs(found.estimate - estimator.recover(data)).max() < 0.05
    assert estimator.rms_radius == found.rms_radius[0] < found.rms_radius[1]
    assert estimator.recover_checked(np.full(x.shape, np.nan)).rms_radius == np.inf


@pytest.mark.parametrize("is_periodic", [False, True])
@pytest.mark.parametrize("origin", [(0, 0), (1, 2), (3, 1), (2, 4)])
def test_the_affected_outputs_are_those_that_read_a_marked_sample(origin, is_periodic):
    marked = np.random.default_rng(3).random((20, 23)) < 0.02
    reached = np.zeros((40, 43), bool)
    for place in np.argwhere(marked):
        for delay in np.argwhere(np.ones((4, 5))) - origin:
            reached[tuple((place + delay) % marked.shape if is_periodic else place + delay)] = True
    found = affected(marked, Filter(np.ones((4, 5)), origin), is_periodic)
    assert np.array_equal(found, reached[:20, :23])


def test_noise_and_smooth_peaks_are_not_taken_for_clipping():
    rng, wave = np.random.default_rng(4), 100 + 40 * np.sin(np.arange(10**5) / 97)
    for sigma in (0, 0.6, 3):
        noise = ce.Gaussian(sigma, resolution=1)
        for scene in (wave, np.full(10**5, 100.3), *[np.minimum(wave, 120)] * (sigma > 0)):
            assert unusable(np.rint(rng.normal(scene, sigma)), (0, 255), noise) is None


def test_clipping_is_found_under_noise_that_is_less_than_the_step():
    wave = 200 + 40 * np.sin(np.arange(10**4) / 97)
    data = np.rint(np.random.default_rng(5).normal(wave, 0.3)).clip(max=235)  # video's white
    assert np.array_equal(unusable(data, (0, 255), ce.Gaussian(0.3, resolution=1)), data == 235)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_a_few_clipped_samples_are_found_at_any_level(count):
    n, kernel, rng = 2000, np.array([0.02, 0.96, 0.02]), np.random.default_rng(6)
    signals, x = ce.Ellitope.box(0, np.ones(n)), np.full(n, 0.2)
    x[300 : 300 * count + 1 : 300] = 1
    problem = ce.InverseProblem(ce.Convolution(kernel, n), noise=ce.Gaussian(1e-3), signals=signals)
    estimator = ce.design_linear(problem)
    found = estimator.recover_checked(np.minimum(rng.normal(problem.A @ x, 1e-3), 0.62))
    errors = found.estimate - x
    assert np.linalg.norm(errors[found.certified]) < estimator.radius < np.abs(errors).max()
    assert found.certified.mean() > 0.95


@pytest.mark.parametrize("fill", [-9999, 1e15, 9.97e36])
def test_a_repeated_fill_value_does_not_reach_the_certified_estimates(fill):
    x, kernel = photograph("camera")[:128, :128], gaussian(1.0)
    estimator = ce.design_linear(problem_of(x, kernel))
    data = estimator.problem.A @ x + np.random.default_rng(2).normal(0, 0.01, x.shape)
    whole = estimator.recover(data)
    data[60:63, 60:63] = fill
    found = estimator.recover_checked(data)
    assert found.certified.mean() > 0.4
    np.testing.assert_allclose(found.estimate[found.certified], whole[found.certified], atol=1e-9)


def test_a_dense_estimator_marks_a_clipped_picture():
    blur, rng = ce.Convolution([[0.1, 0.8, 0.1]], (5, 6), "zero"), np.random.default_rng(0)
    box = ce.Ellitope.box(0, np.ones((5, 6)))
    problem = ce.InverseProblem(blur, noise=ce.Gaussian(0.01), signals=box).dense()
    data = blur @ rng.uniform(0.2, 0.9, (5, 6)) + rng.normal(0, 0.01, (5, 6))
    found = ce.design_linear(problem).recover_checked([data, data.clip(max=0.6)])
    assert found.contradicts.tolist() == [False, True]
