"""Estimate a system's state while an attacker controls whole sensors."""

import numpy as np

import certest as ce

rng = np.random.default_rng(0)
sensors, steps, noise, attacked = 12, 25, 0.05, [2, 7]

# Two undamped oscillators: x[t + 1] = A x[t]. Sensor i reads C[i] x[t].
A = np.zeros((4, 4))
for at, angle in [(0, 0.3), (2, 0.8)]:
    A[at : at + 2, at : at + 2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
C = rng.normal(size=(sensors, 4))
C /= np.linalg.norm(C, axis=1, keepdims=True)

# Each reading is linear in the first state, so this is a regression with a group for each sensor.
X = np.vstack([C @ np.linalg.matrix_power(A, step) for step in range(steps)])
sensor = np.tile(np.arange(sensors), steps)
print(ce.certify_outliers(X, fit_intercept=False, groups=sensor).explain())

# The attacked sensors agree on another state, so no reading looks odd by itself.
state, pretended = np.array([1.0, -2.0, 0.5, 3.0]), np.array([4.0, 1.0, -3.0, 0.0])
readings = np.where(np.isin(sensor, attacked), X @ pretended, X @ state)
readings += rng.uniform(-noise, noise, len(readings))

fit = ce.RobustRegressor(fit_intercept=False).fit(X, readings, groups=sensor)
lower, upper = fit.certificate().coefficient_intervals(noise, outliers=len(attacked)).T
print(f"\nSensors with outliers: {sorted(fit.summary().outlier_groups.index.tolist())}")
print(f"True state:      {state}")
print(f"Least squares:   {np.linalg.lstsq(X, readings)[0].round(4)}")
print(f"Robust estimate: {fit.coef_.round(4)}")
print(f"At least:        {np.floor(1e4 * lower) / 1e4}")
print(f"At most:         {np.ceil(1e4 * upper) / 1e4}, whichever {len(attacked)} sensors lie")
