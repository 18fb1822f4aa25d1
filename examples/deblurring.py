"""
Deblurring a photograph
=======================

We undo camera shake whose kernel is known only roughly, with a certified bound on the error.
"""

import imageio.v3 as iio
import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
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

# %%
# A bound needs a limit on the scene's roughness. We state that neighbouring pixels differ by at
# most 0.07 in root mean square, along each of the two axes.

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

# %%
# The bound covers the region whose estimates do not depend on what lies past the frame.

pictures = {"truth": truth, "blurred": blurred, "estimate": estimator.recover(blurred)}
errors = {
    name: np.sqrt(np.mean((picture - truth)[estimator.region] ** 2))
    for name, picture in pictures.items()
}
figure = Figure(figsize=(9, 3.8), layout="constrained")
for axes, (name, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
    axes.set_title(f"{name}, r.m.s. error {errors[name]:.3f}" if errors[name] else name)
    axes.set_axis_off()
figure.savefig("deblurring.png", dpi=150)
