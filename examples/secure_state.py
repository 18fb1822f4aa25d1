"""
A system's state under attack
=============================

Twelve sensors watch two undamped oscillators, and an attacker controls two of the sensors. We
estimate the first state.
"""

import numpy as np

import certest as ce

rng = np.random.default_rng(0)
sensors, steps, noise, attacked = 12, 25, 0.05, [2, 7]

# The state obeys x[t + 1] = A x[t], and sensor i reads C[i] x[t].
A = np.zeros((4, 4))
for at, angle in [(0, 0.3), (2, 0.8)]:
    A[at : at + 2, at : at + 2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
C = rng.normal(size=(sensors, 4))
C /= np.linalg.norm(C, axis=1, keepdims=True)

# %%
# Each reading is linear in the first state, so this is a regression with a group for each sensor.
# Before any reading is taken, its certificate says how many sensors may lie.

X = np.vstack([C @ np.linalg.matrix_power(A, step) for step in range(steps)])
sensor = np.tile(np.arange(sensors), steps)
print(ce.certify_outliers(X, fit_intercept=False, groups=sensor).explain())

# %%
# The attacked sensors agree on another state, so no reading looks odd by itself.

truth, pretended = np.array([1.0, -2.0, 0.5, 3.0]), np.array([4.0, 1.0, -3.0, 0.0])
readings = np.where(np.isin(sensor, attacked), X @ pretended, X @ truth)
readings += rng.uniform(-noise, noise, len(readings))

fit = ce.RobustRegressor(fit_intercept=False).fit(X, readings, groups=sensor)
fit.plot().savefig("secure_state.png", dpi=150)

# %%
# The intervals hold whichever two sensors lie. The fit does not use the limit on the noise, so its
# estimates can lie just outside them.

found = fit.certificate().coefficient_intervals(noise, outliers=len(attacked))
print(found.to_frame().assign(truth=truth, least_squares=np.linalg.lstsq(X, readings)[0]).round(3))
print("Sensors with outliers:", sorted(fit.summary().outlier_groups.index.tolist()))
