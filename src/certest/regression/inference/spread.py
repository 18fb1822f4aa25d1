"""How far a new response may lie from the fit, where the spread of the errors depends on x."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.regression.models.balancing import robust_units
from certest.regression.models.basis import build_basis
from certest.regression.models.design import design_matrix
from certest.regression.models.matrices import row_blocks

ROWS_PER_FEATURE = 10
SMALLEST = 0.02  # in standard deviations; the logarithm of a smaller residual is mostly noise
GROSS = 10  # in local standard deviations
MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Spread:
    """log sigma(x), linear in each column on either side of its median, and the errors over it."""

    middles: Array
    units: Array
    slopes: Array
    limits: tuple[float, float]  # of log sigma in the rows that were fitted
    standardised: Array  # |residual| / sigma(x), sorted, each with sigma from the other rows

    def deviations(self, design: Array) -> Array:
        """Return sigma(x) at each row of `design`, (B, n)."""
        logarithms = [
            _features(design[part], self.middles, self.units) @ self.slopes
            for part in row_blocks(*design.shape)
        ]
        local: Array = np.exp(np.clip(np.concatenate(logarithms), *self.limits))
        return local

    def margin(self, design: Array, level: float) -> Array:
        """Return the distance (B,) from the true fit that holds a new response with `level`."""
        sizes = self.standardised
        place = int(np.ceil(level * (len(sizes) + 1))) - 1
        if place < len(sizes):
            quantile = sizes[place]
        else:  # too few rows to show the tail, so it is taken to be normal
            normal = stdtrit(len(sizes), (1 + level) / 2) * np.sqrt(np.mean(sizes**2))
            quantile = max(sizes[-1], normal)
        margins: Array = quantile * self.deviations(design)
        return margins


def fit_spread(design: Array, residuals: Array, deviation: float) -> Spread:
    """Regress log |residual| on `design`, and shrink the result to what stands out from chance."""
    if len(design) > MOST_ROWS:
        picked = np.random.default_rng(0).choice(len(design), MOST_ROWS, replace=False)
        design, residuals = design[picked], residuals[picked]
    middles, units = robust_units(design, centre=True)
    features, sizes = _features(design, middles, units), np.abs(residuals)
    logarithms = np.log(np.maximum(sizes, SMALLEST * deviation))
    local = np.full(len(sizes), np.log(deviation))
    for _ in range(3):
        # The mean of log |error| is 0.635 below log sigma under normal noise.
        sound = logarithms <= local + np.log(GROSS)
        slopes, left_out = _shrunk_fit(features[sound], logarithms[sound] + 0.635)
        local = features @ slopes
    limits = float(local[sound].min()), float(local[sound].max())
    standardised = np.sort(sizes[sound] / np.exp(np.clip(left_out, *limits)))
    return Spread(middles, units, slopes, limits, standardised)


def _features(design: Array, middles: Array, units: Array) -> Array:
    # A spread that grows as a power of a skewed column is nearly linear in this.
    tamed = np.arcsinh((design - middles) / units)
    return design_matrix(np.hstack([tamed, np.abs(tamed)]), intercept=True)


def _shrunk_fit(features: Array, targets: Array) -> tuple[Array, Array]:
    """Return James and Stein's least squares, and its prediction of each row from the others."""
    basis, mean = build_basis(features, None, intercept=False), targets.mean()
    slopes = np.zeros(features.shape[1])
    slopes[-1] = mean
    if not 1 < basis.rank <= len(targets) / ROWS_PER_FEATURE:
        return slopes, np.full(len(targets), mean)
    rows = basis.whitened()
    fit = (targets - mean) @ rows
    errors = targets - mean - rows @ fit
    chance = (basis.rank - 1) * (errors @ errors) / (len(targets) - basis.rank)
    kept = max(0.0, 1 - chance / (fit @ fit + 1e-300))
    hats = np.minimum(basis.reach**2, 0.5)
    left_out = mean + kept * (rows @ fit - errors * hats / (1 - hats))
    return slopes + kept * (basis.whitener @ fit), left_out
