"""
Shares of a mixture
===================

Which share of a river's sediment comes from each of three sources? Twelve specimens of each source
were analysed for eight elements. They vary, so the matrix of their compositions is uncertain.
"""

import numpy as np

import certest as ce

rng = np.random.default_rng(0)
names = ["topsoil", "river bank", "road"]
compositions = np.array(
    [
        [62, 140, 21, 6, 4.2, 0.4, 24, 0.06],
        [30, 95, 9, 88, 1.9, 1.1, 15, 0.10],
        [78, 60, 7, 14, 9.5, 2.3, 71, 0.32],
    ]
)
specimens = [source * rng.normal(1, 0.05, (12, 8)) for source in compositions]

truth = np.array([0.6, 0.3, 0.1])
sigma = 0.01 * compositions.mean(axis=0)  # the laboratory's error in each element
sediment = truth @ (compositions * rng.normal(1, 0.05 / np.sqrt(20), (3, 8))) + rng.normal(0, sigma)

# %%
# The specimens give both the matrix and its error. The sediment pools about 20 fresh specimens of
# each source, and its shares are non-negative and add up to 1.

uncertainty = ce.Uncertainty.column_replicates(specimens, averaged=20)
problem = ce.InverseProblem(
    uncertainty.replicate_mean,
    uncertainty=uncertainty,
    noise=ce.Gaussian(1, covariance=sigma**2),
    signals=ce.Polyhedron.simplex(3),
)
estimator = ce.design_intervals(problem)
print(estimator.summary())

# %%
# The intervals allow for the specimens being few.

found = estimator.recover_checked(sediment)
print(found.to_frame().set_axis(names).assign(truth=truth).round(3))
found.plot(names).savefig("mixture.png", dpi=150)

# %%
# The folder ``examples/unmixing`` does such a job on the command line, from CSV files.
