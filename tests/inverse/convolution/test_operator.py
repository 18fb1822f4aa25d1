import numpy as np
import pytest
from scipy import ndimage, signal

import certest as ce
from tests.inverse.convolution.scenes import (
    blur_problem,
    gaussian,
    in_unit_range,
    roughness,
    scipy_convolution,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ((9,), (4,)),
        ((1_100_000,), (31,)),
        ((6, 7), (2, 3)),
        ((1300, 450), (9, 4)),
        ((1, 30), (1, 5)),
    ],
)
def test_a_convolution_is_scipy_s_at_each_boundary(shape, taps):
    x, kernel = RNG.standard_normal((2, *shape)), RNG.standard_normal(taps)
    origin = [(size - 1) // 2 - size // 2 for size in taps]
    for boundary, mode in (("periodic", "wrap"), ("unknown", "reflect")):
        expected = [ndimage.convolve(each, kernel, mode=mode, origin=origin) for each in x]
        assert np.allclose(scipy_convolution(kernel, shape, boundary) @ x, expected)
    assert np.allclose(
        scipy_convolution(kernel, shape, "zero") @ x[0], signal.convolve(x[0], kernel, "same")
    )


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
@pytest.mark.parametrize(("shape", "taps"), [((9,), (4,)), ((5, 6), (3, 2)), ((3, 4), (5, 7))])
def test_its_matrix_does_the_same(boundary, shape, taps):
    A, x = scipy_convolution(RNG.standard_normal(taps), shape, boundary), RNG.standard_normal(shape)
    assert np.allclose(A.toarray() @ x.ravel(), (A @ x).ravel())


def test_an_even_kernel_on_scikit_image_s_centre_is_asked_about():
    kernel, x = np.pad(np.outer([1, 2, 1], [1, 2, 1]), (1, 0)), RNG.random((8, 8))
    with pytest.raises(ValueError, match=r"peaks at \[2, 2\]"):
        ce.Convolution(kernel, x.shape)
    padded = ce.Convolution(np.pad(kernel, [(0, 1), (0, 1)]), x.shape, "periodic")
    assert np.allclose(padded @ x, ndimage.convolve(x, kernel, mode="wrap"))
    with pytest.raises(ValueError, match="3-D kernels"):
        ce.Convolution(np.ones((3, 3, 3)), (8, 8, 8))


def test_a_kernel_that_peaks_far_from_its_middle_needs_an_origin():
    bell, x = gaussian(1.0), RNG.random((20, 20))
    cropped = np.pad(bell, [(0, 8), (4, 0)])
    with pytest.raises(ValueError, match=r"`origin` as \[3, 7\] or \[7, 5\]"):
        ce.Convolution(cropped, x.shape)
    assert np.allclose(
        ce.Convolution(cropped, x.shape, origin=(3, 7)) @ x, ndimage.convolve(x, bell)
    )
    causal = ce.Convolution([0.6, 0.3, 0.1], 20, "zero", origin=0)
    assert np.allclose(causal @ x[0], signal.lfilter([0.6, 0.3, 0.1], 1, x[0]))
    for origin in (3, (3, 11), (-1, 2), (0.5, 1)):
        with pytest.raises(ValueError, match="must index the kernel"):
            ce.Convolution(cropped, x.shape, origin=origin)


@pytest.mark.parametrize("offset", [100, 1000, -20])
@pytest.mark.parametrize("rows", [slice(None), 13])
def test_a_kernel_on_an_offset_needs_a_background(rows, offset):
    counts = np.pad(30_000 * gaussian(1.0), 10)[rows]
    measured, shape = counts + RNG.normal(offset, 3, counts.shape), (30,) * counts.ndim
    with pytest.raises(ValueError, match="does not fall to 0"):
        ce.Convolution(measured / measured.sum(), shape)
    assert np.allclose(ce.Convolution(measured, shape, background=offset).kernel, counts, atol=15)
    assert np.array_equal(ce.Convolution(measured, shape, background=0).kernel, measured)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("reach", [1, 2, 4, 8, 30])
def test_the_usual_kernels_are_not_taken_to_lie_on_an_offset(reach, dimensions):
    distances = np.linalg.norm(np.indices((2 * reach + 1,) * dimensions) - reach, axis=0)
    for width in np.geomspace(0.3, 100, 20):
        r = distances / width
        for kernel in (np.exp(-(r**2)), np.exp(-r), 1 / (1 + r**2), np.sinc(r) ** 2, 1.0 * (r < 1)):
            assert np.array_equal(ce.Convolution(kernel, (99,) * dimensions).kernel, kernel)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_differences_run_along_every_axis(order):
    x = RNG.random((5, 7))
    signals = in_unit_range(x.shape, roughness(x, order) / 2, order=order)
    assert signals.gauge(x) == pytest.approx(2)
    assert signals.dense.gauge(x.ravel()) == pytest.approx(2)
    assert not signals.contains(x)
    assert signals.contains(x / 2.01)


def test_periodic_differences_cross_the_seam():
    ramp = np.arange(5.0)
    assert ce.Ellitope.differences(5, 1).gauge(ramp) == pytest.approx(2)
    assert ce.Ellitope.differences(5, 1, periodic=True).gauge(ramp) == pytest.approx(20**0.5)


def test_a_small_dense_estimator_takes_and_returns_pictures():
    kernel, shape = np.array([[0.1, 0.7, 0.2]]), (4, 5)
    problem = ce.InverseProblem(
        ce.convolution2d_matrix(shape, kernel),
        uncertainty=ce.Uncertainty.convolution2d(shape, 0.01 * kernel),
        noise=ce.Gaussian(0.01),
        signals=in_unit_range(shape, 2.0),
    )
    estimator, pictures = ce.design_linear(problem), np.full((3, *shape), 0.4)
    flat = estimator.recover(pictures.reshape(3, -1))
    assert flat.shape == (3, 20)
    assert np.array_equal(estimator.recover(pictures), flat.reshape(pictures.shape))
    assert estimator.recover(pictures[0]).shape == shape


def test_what_the_fourier_basis_cannot_state_becomes_dense_if_it_is_small():
    A = ce.Convolution([0.2, 0.7, 0.1], 6, "periodic")
    options = {"noise": ce.Gaussian(0.01), "signals": ce.Ellitope.ball(6)}
    problem = ce.InverseProblem(
        A, np.eye(6)[:2], ce.Uncertainty.convolution(6, [0, 0, 1]), **options
    )
    assert np.array_equal(problem.A, A.toarray())
    assert problem.B.shape == (2, 6)
    assert np.array_equal(problem.families[0].members()[0], np.roll(np.eye(6), 1, axis=0))


def stated(shape=(100, 100), kernel=((0.5, 0.5),), **changes):
    options = {"noise": ce.Gaussian(0.1), "signals": ce.Ellitope.ball(shape)} | changes
    return ce.InverseProblem(ce.Convolution(kernel, shape), **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ce.Convolution([1, 2], (8, 8)), "as many dimensions as the data"),
        (lambda: ce.Convolution([[1.0]], (8, 8, 3)), "one channel's shape"),
        (lambda: ce.Convolution([0, 0], 8), "kernel is zero"),
        (lambda: ce.Convolution([1], 8, "mirror"), "boundary must be one of"),
        (lambda: ce.Convolution([[1]], (10**5, 10**5)), "past the limit.*overlapping pieces"),
        (lambda: ce.convolution2d_matrix((512, 512), [[1]]), "Use Convolution"),
        (lambda: stated((3, 3), np.ones((5, 5))), "every reading depends"),
        (lambda: stated(signals=ce.Ellitope.differences((100, 100), 1)), "unbounded"),
        (lambda: stated(signals=ce.Ellitope.ball((50, 200))), "the data's shape"),
        (lambda: stated(signals=in_unit_range(10**4, 1)), "the data's shape"),
        (lambda: stated(noise=ce.Poisson()), "cannot handle Poisson"),
        (lambda: stated(uncertainty=ce.Uncertainty.dropout(0.1)), "errors other than"),
        (lambda: stated(uncertainty=ce.Uncertainty.convolution2d((9, 9), [[1]])), "data's shape"),
        (lambda: stated(B=np.ones((1, 10**4))), "cannot handle B"),
        (lambda: ce.design_linear(stated(), solver="scs"), "no other solver"),
        (lambda: ce.design_polyhedral(stated()), "design_linear alone"),
        (
            lambda: blur_problem(
                [1.0], 9000, [0], ce.Gaussian(1), ce.Ellitope.ball(9000), "zero"
            ).dense(),
            "past the limit",
        ),
    ],
)
def test_bad_input_is_refused_with_the_reason(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_an_example_gives_its_roughest_channel_s_limits_at_any_size():
    example = np.random.default_rng(0).normal(size=(3, 200, 300)) * np.reshape([1, 3, 2], (3, 1, 1))
    signals = ce.Ellitope.as_rough_as(example, (50, 40), margin=1.5)
    # White noise has differences of variance 2, and second differences of variance 6.
    expected = 1.5 * 3 * np.sqrt([2 * (49 * 40 + 50 * 39), 6 * (48 * 40 + 50 * 38)])
    assert [limit.radius for limit in signals.limits] == pytest.approx(expected, rel=0.01)
    same = ce.Ellitope.as_rough_as(example[0, 0], 300)
    assert same.gauge(example[0, 0]) == pytest.approx(1 / 1.2)
    wave = np.sin(np.arange(64) * np.pi / 32)
    wrapping = ce.Ellitope.as_rough_as(wave, 64, periodic=True)
    assert wrapping.gauge(np.roll(wave, 9)) == pytest.approx(1 / 1.2)
    with pytest.raises(ValueError, match="colour channels first"):
        ce.Ellitope.as_rough_as(np.moveaxis(example, 0, -1), (50, 40))
    with pytest.raises(ValueError, match="differences of order 2, are 0"):
        ce.Ellitope.as_rough_as(np.arange(9), 9)
