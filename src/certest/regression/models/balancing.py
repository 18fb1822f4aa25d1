"""Row weights that depend on the design alone and keep far-out rows from dominating the fit."""

import numpy as np

from certest.common.checks import Array, choice
from certest.regression.models.basis import build_basis
from certest.regression.models.loss import lengths
from certest.regression.models.matrices import low_median, row_blocks, row_lengths

BALANCES = ("unit", "isotropic")
MOST_ROUNDS = 100
SETTLED = 1e-9
# A weight that sinks this far below its start is on its way to 0: there is no fixed point.
COLLAPSED = 1e-8
FLOOR_WITHOUT_FIXED_POINT = 0.25
FARTHEST = 1e305


def row_weights(design: Array, sample_weight: Array | None, kind: str | None) -> Array:
    """Return the (N,) weights of the loss: `sample_weight` times the balancing weights."""
    weights = balancing_weights(design, sample_weight, kind)
    return weights if sample_weight is None else sample_weight * weights


def balancing_weights(
    design: Array, sample_weight: Array | None, kind: str | None, tolerance: float = SETTLED
) -> Array:
    """Return the (N,) multiplier of `sample_weight` that balances the rows of `design`, (N, n).

    "unit" is Remark 1 of Bako's paper: 1 / |x_k|, which depends on the columns' units.
    "isotropic" gives every row the same least-squares leverage (Tyler's iteration), whatever the
    units, and has mean 1. Sample weights count as multiplicities. An intercept is the last column.
    Rows that are zero, or have no weight, get 1.
    """
    weights = np.ones(len(design))
    if kind is None:
        return weights
    choice("balance", kind, BALANCES)
    multiplicity = np.ones(len(design)) if sample_weight is None else sample_weight
    used = (multiplicity > 0) & design.any(axis=1)
    if kind == "unit":
        weights[used] = 1 / lengths(design[used], 2)
    elif used.any():
        weights[used] = _isotropic(
            design[used], multiplicity[used] / multiplicity[used].sum(), tolerance
        )
    return weights


def _isotropic(design: Array, mass: Array, tolerance: float) -> Array:
    # Starting from unit rows in robust units disposes of far-out rows in one step.
    intercept = bool((design[:, -1] == 1).all())
    rows = in_robust_units(design, intercept, mass)
    if intercept:
        rows[:, -1] = 1
    start = 1 / lengths(rows, 2)
    rows *= start[:, None]
    whitened = build_basis(rows, np.sqrt(mass), intercept=False).whitener.T @ rows.T
    del rows

    factor = _tyler_factors(whitened, mass, tolerance)
    weights: Array = start * factor / (mass @ (start * factor))
    return weights


def _tyler_factors(columns: Array, mass: Array, tolerance: float) -> Array:
    """Return the multipliers (N,) that level the leverages of unit rows, given as (n, N)."""
    factor, settled = _tyler(columns, mass, tolerance, COLLAPSED)
    if not settled:
        # A rare category has a high leverage at any weight; starving it would only add error.
        factor, _ = _tyler(columns, mass, tolerance, FLOOR_WITHOUT_FIXED_POINT)
    return factor


def _tyler(columns: Array, mass: Array, tolerance: float, floor: float) -> tuple[Array, bool]:
    """Iterate w_k = 1 / |x_k|, in the metric that whitens the weighted rows, with w >= floor."""
    factor, change = np.ones(len(mass)), np.inf
    columns, parts = columns.copy(), row_blocks(len(mass), len(columns))
    for _ in range(MOST_ROUNDS):
        roots = factor * np.sqrt(mass)
        weighted = (columns[:, part] * roots[part] for part in parts)
        spread, axes = np.linalg.eigh(sum(block @ block.T for block in weighted))
        if spread[0] < 1e-14 * spread[-1]:
            break
        whitener, update = (axes / np.sqrt(spread)).T, np.empty(len(mass))
        for part in parts:
            block = columns[:, part] = whitener @ columns[:, part]
            update[part] = 1 / row_lengths(block.T)
        update = np.maximum(update / (mass @ update), floor)
        change, factor = np.abs(update / factor - 1).max(), update
        if factor.min() <= COLLAPSED:
            break
        if change < tolerance:
            return factor, True
    return factor, bool(change < 1e-4 and factor.min() > floor)


def in_robust_units(design: Array, centre: bool, mass: Array | None = None) -> Array:
    """Divide each column by its median nonzero size, after subtracting its median if `centre`."""
    middles, units = robust_units(design, centre, mass)
    rows: Array = np.subtract(design, middles, order="F")
    with np.errstate(over="ignore"):
        rows /= units
    return rows.clip(-FARTHEST, FARTHEST, out=rows)


def robust_units(design: Array, centre: bool, mass: Array | None = None) -> tuple[Array, Array]:
    """Return each column's median, or 0 unless `centre`, and the median nonzero distance to it."""
    middles, units = np.zeros(design.shape[1]), np.ones(design.shape[1])
    mass = None if mass is None or (mass == mass[0]).all() else mass
    for at, column in enumerate(design.T):
        if centre:
            middles[at] = _median(column, mass)
        sizes = np.abs(column - middles[at])
        if (nonzero := sizes != 0).any():
            units[at] = _median(sizes[nonzero], None if mass is None else mass[nonzero])
    return middles, units


def _median(values: Array, mass: Array | None) -> float:
    if mass is None:
        return float(low_median(values))
    # Just off one half, so that rounding in the weights cannot choose between two middle values.
    return float(np.quantile(values, 0.5 - 1e-9, weights=mass, method="inverted_cdf"))
