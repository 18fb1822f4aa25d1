"""
A plant with a faulty sensor
============================

A second-order plant with a delay is driven by a random binary input. Its sensor writes 999 when it
has no signal, and freezes for a while.
"""

import numpy as np
from scipy.signal import lfilter

import certest as ce

rng = np.random.default_rng(0)
u = np.repeat(rng.choice([-1.0, 1.0], 250), 4)
y = lfilter([0, 0, 1, 0.5], [1, -1.5, 0.7], u) + rng.uniform(-0.2, 0.2, 1000)
y[[60, 310, 720]] = 999
y[400:450] = y[399]

# %%
# ``identify`` chooses the orders and the delay. The last fifth of the record is kept back, to score
# the model's free run beside that of least-squares ARX.

model = ce.identify(u, y, holdout=0.2)
print(model.summary())
model.plot().savefig("plant.png", dpi=150)

# %%
# If you know the plant's orders and the limit of the sensor's ordinary error, the coefficients can
# be certified. Here we also state that only the listed faults pass that limit. The fit does not
# use the limit, so an estimate can lie just outside its interval.

found = ce.identify(u, y, na=2, nb=2, nk=2).error_bounds(noise=0.2, except_faults=True)
truth = [1.5, -0.7, 1, 0.5, 0]
print(found.to_frame().assign(truth=truth).round(4))
print(found.claim)
