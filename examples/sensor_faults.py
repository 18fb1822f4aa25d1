"""Identify a plant from a record in which the sensor sometimes reads nonsense."""

import numpy as np
from scipy.signal import lfilter

import certest as ce

rng = np.random.default_rng(0)
samples, faults = 1000, 12
taps = np.array([0.5, 0.8, 0.3])  # y[t] = 0.5 u[t-1] + 0.8 u[t-2] + 0.3 u[t-3]
noise = 0.01

u = rng.choice([-1.0, 1.0], samples)
y = lfilter([0, *taps], [1], u) + rng.uniform(-noise, noise, samples)
y[rng.choice(samples, faults, replace=False)] = 999  # what the logger writes for "no signal"

model = ce.identify(u, y, na=0, nb=3, nk=1)
print(model.summary())

lagged = np.column_stack([u[2:-1], u[1:-2], u[:-3], np.ones(samples - 3)])
least_squares = np.linalg.lstsq(lagged, y[3:])[0][:3]
bounds = model.certificate().coefficient_bounds(noise=noise, outliers=faults)[:3]
print(f"\nTrue taps:       {taps}")
print(f"Least squares:   {least_squares.round(4)}")
print(f"Robust estimate: {model.b.ravel().round(4)}")
print(f"Certified to:    {np.ceil(1e4 * bounds) / 1e4}, wherever the {faults} faults lie")
