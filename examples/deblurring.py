"""Undo camera shake whose kernel is known only roughly, with a certified bound on the error."""

import imageio.v3 as iio
import numpy as np
from matplotlib.cbook import get_sample_data
from scipy.signal import fftconvolve

import certest as ce

# The U.S. Navy's portrait of Grace Hopper, which ships with matplotlib.
scene = iio.imread(get_sample_data("grace_hopper.jpg", asfileobj=False)).mean(axis=2) / 255

# The camera rests, and then slides down and to the right. Each tap is known to 2%.
kernel = np.zeros((21, 21))
kernel[10 + np.arange(11) // 2, 10 + np.arange(11)] = [4, *np.linspace(1, 0.5, 10)]
kernel /= kernel.sum()
tap_error, sigma = 0.02 * kernel, 0.002

# The scene goes on past the frame, and the real kernel is not quite the nominal one.
rng = np.random.default_rng(0)
blurred = fftconvolve(scene, kernel + tap_error * rng.normal(size=kernel.shape), "valid")
blurred += sigma * rng.normal(size=blurred.shape)
truth, shape = scene[10:-10, 10:-10], blurred.shape

# Neighbouring pixels differ by at most 0.07 in r.m.s., along each of the two axes.
roughness = ce.Ellitope.differences(shape, 0.07 * np.sqrt(2 * blurred.size))
problem = ce.InverseProblem(
    ce.Convolution(kernel, shape),
    uncertainty=ce.Uncertainty.convolution2d(shape, tap_error),
    noise=ce.Gaussian(sigma),
    signals=ce.Ellitope.box(0, np.ones(shape)) & roughness,
)
assert problem.signals.contains(truth), "the radius covers only scenes in the declared set"
estimator = ce.design_linear(problem, epsilon=0.05)
print(estimator.summary())

sharp = estimator.recover(blurred)
signal, blurred, sharp = (picture[estimator.region] for picture in (truth, blurred, sharp))
error = np.linalg.norm(sharp - signal)
print(f"\nR.m.s. error of the blurred picture: {np.sqrt(np.mean((blurred - signal) ** 2)):.4f}")
print(f"R.m.s. error of the estimate:        {error / np.sqrt(signal.size):.4f}")
