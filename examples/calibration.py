"""
Calibrating an instrument
=========================

A spectrometer sees three overlapping peaks. We know their shapes, but the instrument responds to
each with a gain that we do not know. Such an error leaves no residual, so no test can find it.
"""

import numpy as np

import certest as ce

rng = np.random.default_rng(0)
wavelengths = np.linspace(0, 1, 40)
peaks = np.exp(-(((wavelengths[:, None] - [0.3, 0.5, 0.7]) / 0.15) ** 2))


def measure(amounts):
    spectra = (amounts * [1.15, 1.0, 0.85]) @ peaks.T
    return spectra + rng.normal(0, 0.01, spectra.shape)


truths = rng.uniform(0.2, 1, (500, 3))
spectra = measure(truths)


def coverage(found):
    return ((found.lower <= truths) & (truths <= found.upper)).all(axis=1).mean()


# %%
# Intervals that trust the model are narrow, and wrong.

problem = ce.InverseProblem(peaks, noise=ce.Gaussian(0.01), signals=ce.Polyhedron.nonnegative(3))
estimator = ce.design_intervals(problem)
print(f"The model's intervals hold in {coverage(estimator.recover_checked(spectra)):.0%}.")

# %%
# Forty standards of known composition correct the estimates. The new intervals assume only that
# later samples are like the standards.

standards = rng.uniform(0.2, 1, (40, 3))
calibrated = estimator.calibrate(measure(standards), standards)
print(calibrated.summary())
calibrated.plot().savefig("calibration.png", dpi=150)

# %%
# The level of 95% is an average over sets of standards, so one calibration covers a little more or
# less.

print(f"The calibrated intervals hold in {coverage(calibrated.recover_checked(spectra)):.0%}.")
