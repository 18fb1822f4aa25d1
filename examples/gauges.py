"""
Sensors that drift or fail
==========================

Sixteen gauges read the three components of a force. The data sheet limits each sensitivity's error
to 1% and the noise to 0.01. All the gauges have drifted the same way, and two are broken.
"""

import numpy as np

import certest as ce

rng = np.random.default_rng(0)
sensitivities = rng.normal(size=(16, 3))
truth = np.array([1.0, -2.0, 0.5])
readings = 1.007 * sensitivities @ truth + rng.uniform(-0.01, 0.01, 16)
readings[[3, 11]] += 2.5, -1.5

# %%
# A tolerance allows any pattern of errors within its limits, and ``outliers`` allows that many
# readings to be arbitrary. Nothing here is random, so the intervals always hold.

problem = ce.InverseProblem(
    sensitivities,
    uncertainty=ce.Uncertainty.tolerance(0.01 * np.abs(sensitivities)),
    noise=ce.Bounded(0.01),
    signals=ce.Polyhedron.box(-10, [10] * 3),
)
found = ce.design_intervals(problem, outliers=2).recover_checked(readings)

least_squares = np.linalg.lstsq(sensitivities, readings)[0]
print(found.to_frame().assign(truth=truth, least_squares=least_squares).round(3))
print("Suspect gauges:", np.flatnonzero(found.suspects))
found.plot(["Fx", "Fy", "Fz"]).savefig("gauges.png", dpi=150)
