"""Undo a blur whose kernel is known only roughly, with a certified bound on the error."""

import numpy as np

import certest as ce

n, tap_error, sigma = 64, 0.003, 0.002
kernel = np.array([0.05, 0.2, 0.5, 0.2, 0.05])
second_differences = np.diff(np.eye(n), 2, axis=0)

problem = ce.InverseProblem(
    ce.convolution_matrix((n, n), kernel, origin=2),
    uncertainty=ce.Uncertainty.convolution((n, n), np.full(len(kernel), tap_error), origin=2),
    noise=ce.Gaussian(sigma),
    signals=ce.Ellitope.intersection(
        [ce.Ellitope.ball(n, radius=3), ce.Ellitope.lp_ellipsoid(second_differences / 1.5, p=2)]
    ),
)
estimator = ce.design_linear(problem, epsilon=0.05)
print(estimator.summary())

# Two peaks, seen through a kernel that is not quite the nominal one.
rng, t = np.random.default_rng(0), np.arange(n)
signal = np.exp(-(((t - 24) / 2) ** 2)) + 0.8 * np.exp(-(((t - 31) / 2) ** 2))
assert problem.signals.gauge(signal) <= 1, "the radius covers only signals in the declared set"
actual_kernel = kernel + tap_error * rng.normal(size=len(kernel))
blurred = np.convolve(signal, actual_kernel, "same") + sigma * rng.normal(size=n)

error = np.linalg.norm(estimator.recover(blurred) - signal)
print(f"\nError of the blurred signal: {np.linalg.norm(blurred - signal):.3f}")
print(f"Error of the estimate:       {error:.3f}")
