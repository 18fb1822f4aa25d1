"""The S-estimate: the fit whose residuals have the least bisquare M-scale.

The search is that of Salibian-Barrera and Yohai (2006), with all candidates in one array: exact
fits through few rows, one reweighting step on the better ones, and more on the best. The plain and
the isotropic least-absolute-deviation fits are candidates too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from certest.common.checks import Array
from certest.regression.breakdown.bisquare import S_TUNING, closeness, m_scale
from certest.regression.breakdown.standard import StandardDesign, StandardOutput
from certest.regression.models.balancing import tyler_factors
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import low_median, row_lengths
from certest.regression.solvers.fit import minimise
from certest.regression.solvers.grams import add_ridge, solve_columns, weighted_grams
from certest.regression.solvers.interior import FAR, solve_lad

MOST_SUBSETS = 500
SUBSETS_FOR_HALF = 5  # times 2^n: with half of the rows bad, one is clean with probability 99%
SUBSET_OPERATIONS = 6e7
MANY_COLUMNS = 8  # beyond it, a clean subset is not found for sure
SEMIFINALISTS, FINALISTS = 80, 4
MANY_ROWS = 20_000  # beyond it the exact solver, which folds rows, is the faster
ABSOLUTE = Loss(1, 0, 1)
MEDIAN_SIZE = 0.6745  # of a standard normal variable
GROSS, FITTED = 8, 3  # residuals, in scales
CONTESTED = 0.3  # the part of a direction's rows that the fit may miss without a closer look
UNMOVED = 0.05  # a cosine
EXPLOSION = 30
WELL_BELOW = 0.03  # of the mean distance between two fits
UNREPRESENTATIVE = 0.15  # a difference between the sample and all rows, in the part that is fitted


@dataclass(frozen=True, eq=False)
class ScaledFit:
    """A fit in the standard coordinates, with the scale of its residuals."""

    fit: Array  # (rank,)
    scale: float


@dataclass(frozen=True, eq=False)
class SEstimate(ScaledFit):
    """The S-estimate, and the sample's least-absolute-deviation fit."""

    plain: Array  # (rank,)


def s_estimate(output: StandardOutput, steps: int) -> SEstimate:
    """Search the sample, giving the finalists at most `steps` steps, and settle on all rows."""
    design = output.design
    best, isotropic, plain = _search(output, steps)
    sizes = np.abs(output.residuals(best.fit))
    if len(design.sample) < len(sizes):
        larger = design.including(_misjudged_rows(design, sizes / FITTED < best.scale))
        if len(larger.sample) > len(design.sample):
            return s_estimate(replace(output, design=larger), steps)

    if _is_vetoed(output, best, sizes, isotropic):
        best = isotropic
    refitted = _majority_of_each_category(output, best)
    if refitted is not best and not _has_more_gross_rows(output, refitted, best):
        best = refitted
    return SEstimate(best.fit, best.scale, plain)


def _has_more_gross_rows(output: StandardOutput, rival: ScaledFit, anchor: ScaledFit) -> bool:
    """Whether more of `rival`'s residuals than of `anchor`'s exceed some threshold.

    The thresholds run from gross for `anchor` to well below the distance between the fits. If every
    change of fit moves more than 2d rows, and `anchor` stays bounded under d outliers, then so does
    a rival for which this is false: one threshold would separate the noise from the rows it moves.
    """
    rows = output.design.rows
    lengths = np.maximum(row_lengths(rows), 1)
    lowest = GROSS * anchor.scale
    highest = WELL_BELOW * float(np.mean(np.abs(rows @ (rival.fit - anchor.fit)) / lengths))
    if highest <= lowest:
        return False
    theirs, ours = (
        np.sort(np.clip(np.abs(output.residuals(each.fit)) / lengths, lowest, highest))
        for each in (rival, anchor)
    )
    # The margin is for an outlier of both fits, whose two residuals differ by less.
    return bool((theirs > 2 * ours).any())


def _is_vetoed(output: StandardOutput, best: ScaledFit, sizes: Array, isotropic: ScaledFit) -> bool:
    """Whether `best`, with residuals of these `sizes`, follows a minority away from `isotropic`.

    A minority that agrees exactly can have the lesser scale, as in one category. It must not
    overrule the isotropic fit, whose count of outliers is proved.
    """
    design, gross = output.design, GROSS * isotropic.scale
    # A dragged isotropic fit misses sound far-out rows too, but only in proportion to their length.
    per_length = gross * max(1, np.sqrt(len(best.fit)) / 2)
    if np.abs(best.fit - isotropic.fit).sum() < per_length:
        return False
    if _has_more_gross_rows(output, best, isotropic):
        return True
    others = np.abs(output.residuals(isotropic.fit))
    adopted = np.flatnonzero((others > gross) & (sizes < FITTED * isotropic.scale))
    far = others[adopted] / per_length > row_lengths(design.rows[adopted])
    return bool(far.any() and design.mass @ (sizes > gross) >= design.mass @ (others > gross))


def _misjudged_rows(design: StandardDesign, fitted: np.ndarray) -> np.ndarray:
    """Mark the rows that the sample may misrepresent, given those that its best fit has `fitted`.

    They are all rows, if it fits another part of them than of the sample. Or they are the rows that
    some direction moves, such as a small category's, if many of those are not fitted.
    """
    if abs(design.mass @ fitted - design.sample_mass @ fitted[design.sample]) > UNREPRESENTATIVE:
        return np.ones_like(fitted)
    rows, marked = design.rows, np.zeros_like(fitted)
    lengths, missed = row_lengths(rows), np.flatnonzero(~fitted)
    weights = design.mass / np.maximum(lengths, 1e-100) ** 2
    sampled = design.sample_mass / design.mass[design.sample] * weights[design.sample]
    of_all = add_ridge(weighted_grams(rows[design.sample], sampled[:, None]), 1e-12)[0]
    of_missed = weighted_grams(np.take(rows.T, missed, axis=1).T, weights[missed, None])[0]
    parts, directions = eigh(of_missed, of_all)
    for direction in directions.T[parts > CONTESTED]:
        moved = np.abs(rows @ direction) > UNMOVED * np.linalg.norm(direction) * lengths
        if design.mass @ (moved & ~fitted) > CONTESTED * (design.mass @ moved):
            marked |= moved
    return marked


def _search(output: StandardOutput, steps: int) -> tuple[ScaledFit, ScaledFit, Array]:
    """Return the sample's best fit, the one reached from the isotropic fit, and the plain fit."""
    design = output.design
    rows, targets = np.asfortranarray(design.rows[design.sample]), output.targets[design.sample]
    sample = Descent(rows, targets, design.sample_mass, design.level, output.floor)
    mass, (total, rank) = design.sample_mass, rows.shape

    lengths = row_lengths(rows)
    unit = np.where(lengths > 1e-100, 1 / lengths, 0)
    moving = np.flatnonzero(unit)
    balanced = mass * unit
    balanced[moving] *= tyler_factors((rows * unit[:, None])[moving].T, mass[moving], 0.02)
    starts = [sample.least_deviations(balanced)]
    sizes = np.sort(np.abs(targets - rows @ starts[0]))
    middle = (total + rank) // 2
    if (total - rank) % 2 == 0 and sizes[middle] > EXPLOSION * max(sizes[middle - 1], output.floor):
        # Exactly (N - rank) / 2 outliers, which the usual level just fails to survive.
        sample = replace(sample, level=sample.level + 0.5 / total)
    if mass @ (targets == low_median(targets)) > 0.5:
        # A constant fits most of these responses exactly, whatever they depend on.
        fitted = rows @ starts[0]
        near = np.clip(targets, -np.abs(fitted), np.abs(fitted))
        starts[0] *= balanced @ (np.abs(near - fitted) - np.abs(near)) < 0  # or else the constant
        only = ScaledFit(starts[0], float(sample.scales(starts[0][:, None])[0]))
        return only, only, only.fit
    starts.append(sample.least_deviations(mass))
    if rank > MANY_COLUMNS:
        for distances in (lengths, *design.column_distances()):
            inner = distances <= np.quantile(distances, 0.55)
            starts.append(sample.least_deviations(balanced * np.where(inner, 1, 1e-3)))

    affordable = SUBSET_OPERATIONS / (total * rank**2)
    count = int(min(MOST_SUBSETS, SUBSETS_FOR_HALF * 2.0 ** min(rank, 20), affordable + FINALISTS))
    fits = _exact_fits(rows * unit[:, None], targets * unit, count)
    scales = sample.rough_scales(fits)
    promising = np.argsort(scales)[:SEMIFINALISTS]
    fits, scales = sample.descend(fits[:, promising], scales[promising], 1)
    fits = np.column_stack([*starts, fits[:, np.argsort(scales)[:FINALISTS]]])
    fits, scales = sample.descend(fits, sample.rough_scales(fits), steps)
    scales = sample.scales(fits, scales)
    best, isotropic = (ScaledFit(fits[:, at], float(scales[at])) for at in (scales.argmin(), 0))
    return best, isotropic, starts[1]


@dataclass(frozen=True, eq=False)
class Descent:
    """Lowers the M-scale of some rows. Fits are the columns of a (rank, K) array."""

    rows: Array
    targets: Array
    mass: Array
    level: float
    floor: float

    def residuals(self, fits: Array) -> Array:
        residuals: Array = self.targets[:, None] - (fits.T @ self.rows.T).T
        return residuals

    def rough_scales(self, fits: Array) -> Array:
        sizes = np.abs(self.residuals(fits))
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

    def least_deviations(self, weights: Array) -> Array:
        """Return the weighted least-absolute-deviation fit, to a few digits."""
        weights = weights / weights.mean()
        if len(weights) > MANY_ROWS:
            weights = np.maximum(weights, 1e-100)
            found = minimise(self.rows, self.targets[:, None], weights, ABSOLUTE, intercept=False)
            return found.coefficients[:, 0]
        rows, fit = self.rows * weights[:, None], np.zeros(self.rows.shape[1])
        for _ in range(4):
            targets = (self.targets - self.rows @ fit) * weights
            sizes = np.abs(targets[targets != 0])
            typical = max(float(low_median(sizes)) if len(sizes) else 0, self.floor)
            move = solve_lad(rows, targets[:, None], np.array([typical]), 1e-2)[0][:, 0]
            fit += move
            # The solver's digits are those of `typical`, which a good fit leaves far behind.
            if (
                max(float(low_median(np.abs(targets - rows @ move))), self.floor)
                > 10 * typical / FAR
            ):
                break
        return fit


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


def _majority_of_each_category(output: StandardOutput, found: ScaledFit) -> ScaledFit:
    """Refit the indicator columns to all rows, if that leaves fewer gross residuals.

    Least absolute deviations are safe there, since an indicator is never far out. This is the
    step of Maronna and Yohai (2000).
    """
    design = output.design
    if len(design.indicators) <= design.intercept:
        return found
    residuals = output.residuals(found.fit)
    if not (gross := np.abs(residuals) > GROSS * found.scale).any():
        return found
    columns = design.design[:, design.indicators]
    if len(design.sample) < len(columns) / 2:  # a fit of all rows is dear, so look first
        high = columns > columns.min(axis=0)
        rows, missed = high.sum(axis=0), high[gross].sum(axis=0)
        rest = gross.sum() - missed <= CONTESTED * (len(high) - rows)
        if (rest & (missed <= CONTESTED * rows)).all():
            return found
    columns = columns * design.shrinkage[:, None]
    weights = None if (design.mass == design.mass[0]).all() else design.mass
    shift = minimise(columns, residuals[:, None], weights, ABSOLUTE, False).coefficients[:, 0]
    change = columns @ shift
    if design.mass @ (np.abs(residuals - change) > GROSS * found.scale) >= design.mass @ gross:
        return found
    move = np.linalg.lstsq(design.rows[design.sample], change[design.sample])[0]
    return ScaledFit(found.fit + move, found.scale)
