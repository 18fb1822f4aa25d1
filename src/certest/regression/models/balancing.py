"""Row weights that depend on the design alone and keep far-out rows from dominating the fit."""

import numpy as np

from certest.common.checks import Array, choice

BALANCES = ("unit", "isotropic")
MOST_ROUNDS = 100
SETTLED = 1e-9
# A weight that sinks this far below its start is on its way to 0: there is no fixed point.
COLLAPSED = 1e-8
FLOOR_WITHOUT_FIXED_POINT = 0.25


def balancing_weights(design: Array, sample_weight: Array | None, kind: str | None) -> Array:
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
        weights[used] = 1 / _lengths(design[used])
    elif used.any():
        weights[used] = _isotropic(design[used], multiplicity[used] / multiplicity[used].sum())
    return weights


def _lengths(rows: Array) -> Array:
    largest = np.abs(rows).max(axis=1)
    lengths: Array = largest * np.linalg.norm(rows / largest[:, None], axis=1)
    return lengths


def _isotropic(design: Array, mass: Array) -> Array:
    # Starting from unit rows in robust units disposes of far-out rows in one step.
    rows = _in_robust_units(design, mass)
    start = 1 / _lengths(rows)
    rows *= start[:, None]
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows * np.sqrt(mass)[:, None], mode="r"))
    rank = np.count_nonzero(singular > 1e-13 * singular[0])
    whitened = (axes[:rank] / singular[:rank, None]) @ rows.T

    factor, settled = _tyler(whitened, mass, COLLAPSED, stop_at_floor=True)
    if not settled:
        # A rare category has a high leverage at any weight; starving it would only add error.
        factor, _ = _tyler(whitened, mass, FLOOR_WITHOUT_FIXED_POINT, stop_at_floor=False)
    weights: Array = start * factor / (mass @ (start * factor))
    return weights


def _tyler(columns: Array, mass: Array, floor: float, stop_at_floor: bool) -> tuple[Array, bool]:
    """Iterate w_k = 1 / |x_k|, in the metric that whitens the weighted rows, with w >= floor."""
    factor, change = np.ones(len(mass)), np.inf
    for _ in range(MOST_ROUNDS):
        weighted = columns * (factor * np.sqrt(mass))
        spread, axes = np.linalg.eigh(weighted @ weighted.T)
        if spread[0] < 1e-14 * spread[-1]:
            break
        columns = (axes / np.sqrt(spread)).T @ columns
        update = 1 / np.sqrt(np.maximum(np.einsum("jk,jk->k", columns, columns), 1e-300))
        update = np.maximum(update / (mass @ update), floor)
        change, factor = np.abs(update / factor - 1).max(), update
        if stop_at_floor and factor.min() <= floor:
            break
        if change < SETTLED:
            return factor, True
    return factor, bool(change < 1e-4 and factor.min() > floor)


def _in_robust_units(design: Array, mass: Array) -> Array:
    """Centre on the medians if there is an intercept, and divide by the typical nonzero size."""
    columns = np.array(design.T, order="C")
    if (columns[-1] == 1).all():
        for column in columns[:-1]:
            column -= _median(column, mass)
    for column in columns:
        nonzero = column != 0
        if nonzero.any():
            column /= _median(np.abs(column[nonzero]), mass[nonzero])
    return columns.T


def _median(values: Array, mass: Array) -> float:
    weights = None if (mass == mass[0]).all() else mass
    # Just off one half, so that rounding in the weights cannot choose between two middle values.
    return float(np.quantile(values, 0.5 - 1e-9, weights=weights, method="inverted_cdf"))
