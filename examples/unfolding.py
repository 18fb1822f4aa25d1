"""
Unfolding a spectrum
====================

A detector smears a falling spectrum, and counts events in 30 channels. Single channels cannot be
recovered, so we ask for six sums of five.
"""

import numpy as np
import pandas as pd

import certest as ce

rng = np.random.default_rng(0)
edges = np.linspace(1, 16, 31)
energies = (edges[1:] + edges[:-1]) / 2
response = np.exp(-(((energies[:, None] - energies) / 0.8) ** 2) / 2)
response /= response.sum(axis=0)
sums = np.kron(np.eye(6), np.ones(5))

spectrum = 2e5 * energies**-2.5
counts = rng.poisson(response @ spectrum + 3)

# %%
# The problem states what is known: the counts are Poisson with a background of 3, and the spectrum
# is non-negative, falling and convex. A rough guess of it narrows the intervals. They stay valid if
# the guess is wrong, as it is here, provided that it does not come from these counts.

Polyhedron = ce.Polyhedron
shape = Polyhedron.nonnegative(30) & Polyhedron.decreasing(30) & Polyhedron.convex(30)
problem = ce.InverseProblem(response, sums, noise=ce.Poisson(background=3), signals=shape)
found = ce.design_intervals(problem, typical=1e5 * energies**-2.0).recover_checked(counts)

truth = sums @ spectrum
print(found.to_frame().assign(truth=truth).round())

# %%
# All six intervals hold together, at least 95% of the time. The residuals should show no pattern.

figure = found.plot(pd.Index(edges[::5], name="energy"), pd.Index(edges, name="measured energy"))
figure.savefig("unfolding.png", dpi=150)
