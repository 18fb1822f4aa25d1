"""Kernels, photographs and blurred data."""

import numpy as np
from scipy.signal import fftconvolve
from skimage import color, data

import certest as ce


def gaussian(width):
    taps = np.exp(-0.5 * (np.arange(-round(3 * width), round(3 * width) + 1) / width) ** 2)
    return np.outer(taps, taps) / taps.sum() ** 2


def disc(radius):
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    inside = np.hypot(rows, columns) <= radius + 0.1
    return inside / inside.sum()


def streak(length, angle, fading=1.5):
    """Lopsided motion blur: it starts at the centre, and fades on one side only."""
    kernel, along = np.zeros((2 * length + 1,) * 2), np.linspace(0, length - 1, 200)
    places = (np.rint(length + along * f(angle)).astype(int) for f in (np.sin, np.cos))
    np.add.at(kernel, tuple(places), np.exp(-fading * along / length))
    return kernel / kernel.sum()


def photograph(name):
    picture = getattr(data, name)()
    picture = picture[0] if isinstance(picture, tuple) else picture
    return color.rgb2gray(picture) if picture.ndim == 3 else picture / 255


def roughness(x, order=1):
    return np.sqrt(sum(np.sum(np.diff(x, order, axis) ** 2) for axis in range(x.ndim)))


def framed(scene, kernel):
    """The part of `scene` that the data are of. The rest lies past the edge."""
    return scene[
        tuple(
            slice(k // 2, n - (k - 1) // 2) for k, n in zip(kernel.shape, scene.shape, strict=True)
        )
    ]


def blurred(scene, kernel, sd, sigma, rng):
    exact = fftconvolve(scene, kernel + sd * rng.standard_normal(kernel.shape), "valid")
    return exact + sigma * rng.standard_normal(exact.shape)


def in_unit_range(shape, rough, **options):
    return ce.Ellitope.box(0, np.ones(shape)) & ce.Ellitope.differences(shape, rough, **options)


def scipy_convolution(kernel, shape, boundary="unknown"):
    """Centred as in SciPy, whatever the taps are."""
    origin = (np.array(np.shape(kernel)) - 1) // 2
    return ce.Convolution(kernel, shape, boundary, origin=origin, background=0)


def blur_problem(kernel, shape, sd, noise, signals, boundary="unknown"):
    return ce.InverseProblem(
        scipy_convolution(kernel, shape, boundary),
        uncertainty=ce.Uncertainty.convolution2d(shape, sd),
        noise=noise,
        signals=signals,
    )


def problem_of(x, kernel, share=0.03, sigma=0.01, noise=ce.Gaussian):
    """The problem that the picture x obeys, with a margin of a fifth on its roughness."""
    signals = ce.Ellitope.box(0, np.ones(x.shape)) & ce.Ellitope.as_rough_as(x, x.shape)
    return blur_problem(kernel, x.shape, share * kernel, noise(sigma), signals)
