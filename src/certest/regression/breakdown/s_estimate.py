"""The S-estimate: the fit whose residuals have the least bisquare M-scale.

The search is that of Salibian-Barrera and Yohai (2006), with all candidates in one array: exact
fits through few rows, and reweighting steps on the best of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.breakdown.standard import StandardisedResponse, Subset
from certest.regression.models.balancing import balancing_weights
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import (
    MEDIAN_SIZE,
    add_ridge,
    row_lengths,
    solve_columns,
    weighted_grams,
)
from certest.regression.solvers.minimiser import minimise

ROUGH = 0.01  # the tolerance of the isotropic weights
GROSS = 4  # in scales, for a row of length 1 and one coefficient
MOST_SUBSETS = 500  # as in lmrob
SUBSETS_FOR_HALF = 5  # times 2^n: with half of the rows bad, one is clean with probability 99%
SUBSET_OPERATIONS = 6e7
FINALISTS = 4
FINAL_STEPS = 3  # on the whole sample; the scale's error is then the square of the fit's
S_TUNING = 1.547645  # E rho(Z / c) = 1/2 for a standard normal Z: a breakdown point of one half
MM_TUNING = 4.685061  # 95% Gaussian efficiency
MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class ScaledFit:
    """A fit in the standard coordinates, with the scale of its residuals."""

    fit: Array  # (rank,)
    scale: float


def s_estimate(output: StandardisedResponse, steps: int) -> ScaledFit:
    """Search the sample, giving the finalists at most `steps` steps."""
    design = output.design
    isotropic, gross = _isotropic_fit(output)
    searched = _descent(output, design.searched, gross)
    total, rank = searched.rows.shape

    affordable = FINALISTS + SUBSET_OPERATIONS / (total * rank**2)
    wanted = SUBSETS_FOR_HALF * 2 ** min(rank, 20)
    lengths = row_lengths(searched.rows)
    count = int(min(wanted, MOST_SUBSETS, affordable))
    fits = _exact_fits(searched.rows / lengths[:, None], searched.targets / lengths, count)
    starts = [isotropic, *fits.T[np.argsort(searched.rough_scales(fits))[:FINALISTS]]]
    if count < wanted:  # no subset may be free of bad rows
        starts.append(_central_fit(output, gross))
    fits = np.column_stack(starts)
    fits, scales = searched.descend(fits, searched.rough_scales(fits), steps)
    scales = searched.scales(fits, scales)
    fits, scales = fits[:, [scales.argmin()]], scales[[scales.argmin()]]

    if len(design.searched.rows) < len(gross):
        whole = _descent(output, Subset(np.arange(len(gross)), design.sample.mass), gross)
        fits, scales = whole.descend(fits, scales, FINAL_STEPS)
        scales = whole.scales(fits, scales)
    return ScaledFit(fits[:, 0], float(scales[0]))


def _isotropic_fit(output: StandardisedResponse) -> tuple[Array, NDArray[np.bool_]]:
    """Return the sample's isotropic least-absolute-deviation fit, and its gross outliers.

    A minority that agrees exactly with a wrong fit can have the least scale, as within one
    category. The search may not follow these outliers, so it survives the count that is proved for
    this fit. If this fit is dragged, it misses a sound row only in proportion to the row's length.
    """
    design, (rows, shrinkage) = output.design, output.design.sampled
    (total, rank), mass, lengths = rows.shape, design.sample.mass, row_lengths(rows)
    picked = design.sample.rows
    weights = balancing_weights(
        design.design[picked], design.weights_at(picked), "isotropic", ROUGH
    )
    weights *= mass / shrinkage
    found = minimise(rows, output.targets[:, None], weights, Loss(1, 0, 1), intercept=False)
    fit = found.coefficients[:, 0]
    sizes = np.abs(output.targets - rows @ fit)
    middle = (total + rank - 1) // 2  # the fit passes through `rank` rows
    scale = max(np.partition(sizes, middle)[middle] / MEDIAN_SIZE, output.floor)
    return fit, sizes / (GROSS * np.sqrt(rank) * np.maximum(lengths, 1)) > scale


def _descent(output: StandardisedResponse, subset: Subset, gross: NDArray[np.bool_]) -> "Descent":
    """Pose the problem for `subset`, with the loss of its `gross` rows fixed at the maximum."""
    rows, total = output.design.sampled[0], len(output.design.design)
    kept = ~gross[subset.rows]
    picked, share = subset.rows[kept], subset.mass[kept].sum()
    # The scale stays finite even if the gross rows fill the half that it can resist.
    level = max((1 - rows.shape[1] / total) / 2 - (1 - share), 0.5 / len(kept)) / share
    rows, mass = np.asfortranarray(rows[picked]), subset.mass[kept] / share
    return Descent(rows, output.targets[picked], mass, level, output.floor)


def _central_fit(output: StandardisedResponse, gross: NDArray[np.bool_]) -> Array:
    """Return the least-squares fit of the half of the rows that is least far out in X.

    The columns' medians measure that, since a large cluster of bad rows does not move them.
    """
    design = output.design
    picked = design.searched.rows[~gross[design.searched.rows]]
    with np.errstate(over="ignore"):
        sizes = np.abs(design.design[design.sample.rows[picked]] - design.centre) / design.units
    rows, distances = design.sampled[0][picked], sizes.max(axis=1)
    # The other rows decide only what the central ones leave open, such as a rare category.
    weights = np.where(distances <= np.median(distances), 1, 1e-8)[:, None]
    grams = add_ridge(weighted_grams(rows, weights), 1e-14)
    return solve_columns(grams, rows.T @ (weights * output.targets[picked, None]))[:, 0]


@dataclass(frozen=True, eq=False)
class Descent:
    """Lowers the M-scale of some rows. Fits are the columns of a (rank, K) array."""

    rows: Array
    targets: Array
    mass: Array
    level: float
    floor: float

    def residuals(self, fits: Array) -> Array:
        fitted: Array = (fits.T @ self.rows.T).T
        return np.subtract(self.targets[:, None], fitted, out=fitted)

    def rough_scales(self, fits: Array) -> Array:
        sizes = self.residuals(fits)
        np.abs(sizes, out=sizes)
        middle = min(int(len(sizes) * (1 - self.level) + 1e-6), len(sizes) - 1)
        sizes.partition(middle, axis=0)
        scales: Array = np.clip(sizes[middle] / MEDIAN_SIZE, self.floor, 1e300)
        return scales

    def scales(self, fits: Array, start: Array | None = None) -> Array:
        start = self.rough_scales(fits) if start is None else start
        return m_scale(self.residuals(fits), self.mass, self.level, self.floor, start)

    def descend(self, fits: Array, scales: Array, steps: int) -> tuple[Array, Array]:
        """Take reweighted least-squares steps; return the fits, and their scales roughly."""
        residuals = self.residuals(fits)
        for _ in range(steps):
            weights = closeness(residuals, S_TUNING * scales)
            weights *= weights
            weights *= self.mass[:, None]
            grams = add_ridge(weighted_grams(self.rows, weights), 1e-14)
            moves = solve_columns(grams, self.rows.T @ (weights * residuals))
            fits = fits + moves
            residuals = self.residuals(fits)
            scales = m_scale(residuals, self.mass, self.level, self.floor, scales, steps=1)
            if (np.abs(moves) < 1e-5 * scales).all():
                break
        return fits, scales


def _exact_fits(units: Array, targets: Array, count: int) -> Array:
    """Return `count` fits, (rank, count), each through `rank` independent rows drawn at random."""
    total, rank = units.shape
    random = np.random.default_rng(0)
    fits, axes = np.zeros((count, rank)), np.zeros((count, rank, rank))

    def remainders(vectors: Array, subsets: slice | np.ndarray, known: int) -> Array:
        span = axes[subsets, :known]
        return vectors - ((span @ vectors[..., None]).mT @ span)[:, 0]

    for known, drawn in enumerate(random.integers(total, size=(rank, count))):
        fresh = remainders(units[drawn], slice(None), known)
        # With categories most draws add nothing; those are drawn again among the rows that do.
        if len(again := np.flatnonzero(row_lengths(fresh) < 1e-6)):
            free = remainders(random.normal(size=(len(again), rank)), again, known)
            useful = np.abs(free @ units.T) > 1e-7
            drawn[again] = (useful * random.random(useful.shape, np.float32)).argmax(axis=1)
            fresh[again] = remainders(units[drawn[again]], again, known)
        sizes = np.maximum(row_lengths(fresh), 1e-9)
        axes[:, known] = fresh / sizes[:, None]
        misses = targets[drawn] - np.einsum("kj,kj->k", units[drawn], fits)
        fits += axes[:, known] * (np.clip(misses, -1e200, 1e200) / sizes)[:, None]
    return fits.T


def closeness(residuals: Array, width: Array | float) -> Array:
    """Return max(0, 1 - u^2) for u = residuals / width. Its square is the weight of a row."""
    with np.errstate(over="ignore"):
        result: Array = residuals / width
        result *= result
    np.minimum(result, 1, out=result)
    return np.subtract(1, result, out=result)


def rho(near: Array) -> Array:
    """Return the loss, from the `closeness`."""
    return 1 - near * near * near


def psi_slope(near: Array) -> Array:
    """Return the derivative of psi(u) = u (1 - u^2)^2, from the `closeness`."""
    return near * (5 * near - 4)


def m_scale(
    residuals: Array, mass: Array, level: float, floor: float, start: Array, steps: int = MOST_STEPS
) -> Array:
    """Solve sum_k mass_k rho(r_k / (c s)) = `level` for s >= `floor`, in each column of (M, K).

    Newton's method on log s, from `start`, (K,), with steps limited to a factor e.
    """
    scale = start
    for _ in range(steps):
        near = closeness(residuals, S_TUNING * scale)
        squares = near * near
        cubes = mass @ (squares * near)
        move = (1 - cubes - level) / np.maximum(6 * (mass @ squares - cubes), 0.3)
        scale, before = np.maximum(scale * np.exp(np.clip(move, -1, 1)), floor), scale
        if steps == 1 or np.abs(scale / before - 1).max() < 1e-7:
            break
    return scale
