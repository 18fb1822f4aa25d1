"""Check the plain fit against a high-breakdown one, and refit if bad rows have dragged it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, stdtrit

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.regression.breakdown.local_scale import local_scale
from certest.regression.breakdown.search import FITTED, ScaledFit, s_estimate
from certest.regression.breakdown.standard import StandardDesign, StandardOutput, standardise
from certest.regression.models.loss import Loss
from certest.regression.models.matrices import row_lengths
from certest.regression.solvers.fit import Minimiser, minimise
from certest.regression.solvers.grams import weighted_grams

Mask = NDArray[np.bool_]

SEARCH_STEPS = 6
FALSE_REJECTION = 0.01  # of any row, in clean Gaussian data of up to MOST_TESTED rows
MOST_TESTED = 100
MOST_LEVERAGE = 25  # a row further out than this gets no more benefit of the doubt
MOST_READMISSIONS = 4
FALSE_DRAG = 0.05
# In scales, for each part of the rows, and at most: trimming a skewed error moves a median by less.
TRIMMING_DRAG, MOST_TRIMMING_DRAG = 2.5, 0.25
BEYOND_ANY_TAIL = 20  # in scales; rows so far off are faults, and do not count as trimmed
# Faults shift a median if their surplus on one side exceeds these times the roots of their number
# and of the rows': it is then no chance, and moves the fit by that many standard errors.
ONE_SIDED, NOTABLE_SHIFT = 3.3, 0.4
MOST_EXCUSED = 1.0  # in local scales, however noisy the rows that lead the plain fit
STILL_DRAGGED = 3.0  # in the same
INEFFICIENCY = np.sqrt(np.pi / 2)  # the standard error of a median, in those of a mean


@dataclass(frozen=True, eq=False)
class CheckedFit:
    """The plain fit, and the one that replaces it if the check disagrees.

    Attributes
    ----------
    plain : the fit of all rows.
    chosen : `plain` itself, or the fit of the rows that are not `turned_down`.
    suspect : (N, m), the cells that the high-breakdown fit rejects.
    turned_down : (N,), the rows that `chosen` leaves out; none if the plain fit stands.
    drag : how far the plain fit is from a fit of the rows that are not suspect, as a root mean
        square over those in residual scales, for the worst output.
    """

    plain: Minimiser
    chosen: Minimiser
    suspect: Mask
    turned_down: Mask
    drag: float


@dataclass(frozen=True, eq=False)
class _Suspects:
    cells: Mask  # (N, m)
    rows: Mask  # (N,), to be turned down if they drag the plain fit
    scales: Array  # (1, m), of the other rows' residuals, or (N, m) if they vary
    residuals: dict[int, Array]  # (N,), of least squares, in each output with a local scale
    trimmed: float  # the part of the rows that is suspect, but may be the tail of a skewed law
    shifts: bool  # whether the faults beyond such a tail are lopsided enough to bias the plain fit
    inefficiency: float  # how much unequal variances raise the plain fit's own error
    drag: float  # of the plain fit from least squares on the other rows


def fit_checked(
    design: Array,
    responses: Array,
    weights: Array | None,
    loss: Loss,
    intercept: bool,
    groups: NDArray[np.intp] | None = None,
) -> CheckedFit:
    """Minimise the loss, leaving out the rows that drag it. The arguments are those of `minimise`.

    `groups`, (N,), numbers from 0 the sets of rows that fail together. One that is mostly suspect
    is suspect whole.
    """
    plain = minimise(design, responses, weights, loss, intercept)
    found = _suspects(plain, design, intercept, groups, locally=True)
    checked = _choose(plain, found, design, responses, weights, intercept)
    if found.residuals and _is_still_dragged(checked, found):
        found = _suspects(plain, design, intercept, groups, locally=False)
        checked = _choose(plain, found, design, responses, weights, intercept)
    return checked


def _is_still_dragged(checked: CheckedFit, found: _Suspects) -> bool:
    """Whether rows that passed for noise pull the chosen fit further than noise would."""
    kept, weights = ~checked.turned_down, checked.chosen.problem.weights
    residuals = checked.chosen.residuals / (1 if weights is None else weights[:, None])
    with np.errstate(over="ignore"):
        moved = np.column_stack(
            [
                (residuals[:, at] - expected[kept]) / found.scales[kept, at]
                for at, expected in found.residuals.items()
            ]
        )
        return bool(np.mean(moved[~found.rows[kept]] ** 2, axis=0).max() > STILL_DRAGGED**2)


def _choose(
    plain: Minimiser,
    found: _Suspects,
    design: Array,
    responses: Array,
    weights: Array | None,
    intercept: bool,
) -> CheckedFit:
    loss = plain.problem.loss
    stands = CheckedFit(plain, plain, found.cells, np.zeros(len(design), dtype=bool), found.drag)
    kept = np.flatnonzero(~found.rows)
    weights = None if weights is None else weights[kept]
    mass = np.broadcast_to(1 / len(kept), len(kept)) if weights is None else weights / weights.sum()
    point = chdtri(max(plain.problem.basis.rank, 1), FALSE_DRAG / loss.outputs)
    by_chance = INEFFICIENCY * np.sqrt(point * (mass @ mass))
    by_chance = max(by_chance, min(by_chance * found.inefficiency, MOST_EXCUSED))
    by_trimming = min(TRIMMING_DRAG * found.trimmed, MOST_TRIMMING_DRAG)
    if not found.rows.any() or found.drag + by_chance < by_trimming:
        return stands

    guarded = minimise(np.take(design.T, kept, axis=1).T, responses[kept], weights, loss, intercept)
    moved = plain.residuals[kept] - guarded.residuals
    with np.errstate(over="ignore"):
        moved /= found.scales[kept] if len(found.scales) > 1 else found.scales
        moved /= 1 if weights is None else weights[:, None]
        drag = float(np.sqrt(mass @ moved**2).max())
    # A row can be so large that the plain fit loses the others in rounding.
    ranks = plain.problem.basis.rank, guarded.problem.basis.rank
    excused = by_trimming if found.shifts else max(by_trimming, by_chance)
    if ranks[0] > ranks[1] or (ranks[0] == ranks[1] and drag <= excused):
        return replace(stands, drag=drag)
    return CheckedFit(plain, guarded, found.cells, found.rows, drag)


def _suspects(
    plain: Minimiser, design: Array, intercept: bool, groups: NDArray[np.intp] | None, locally: bool
) -> _Suspects:
    problem = plain.problem
    total, outputs = problem.responses.shape
    cells, drag, inefficiency = np.zeros((total, outputs), dtype=bool), 0.0, 1.0
    scales: list[Array] = [np.ones(1)] * outputs
    residuals, faulty, shifts = {}, np.zeros(total, dtype=bool), False
    standard = standardise(design, problem.weights, intercept, problem.basis)
    rank = standard.rows.shape[1]
    with blas_threads_for(rank):
        for at, column in enumerate(problem.responses.T if 0 < rank < total - 1 else ()):
            output = standard.output(column, problem.loss.dead_zone / 2)
            found = s_estimate(output, SEARCH_STEPS)
            if locally and (local := local_scale(output, found)):
                least = max(float(local.deviations.min()), found.scale)
                sizes = np.maximum(local.deviations / least, 1)
                even = replace(output.divided(sizes), floor=least)
                cells[:, at], scale, moved = reject(even, ScaledFit(found.fit, least), outputs)
                scales[at], moved = scale * sizes, moved * sizes
                residuals[at] = moved.copy()
                inefficiency = max(inefficiency, _inefficiency(standard, ~cells[:, at], sizes))
            else:
                cells[:, at], scale, moved = reject(output, found, outputs)
                scales[at] = np.array([scale])
            far = cells[:, at] & (np.abs(moved) / BEYOND_ANY_TAIL > scales[at])
            signs, faulty = np.sign(moved[far]), faulty | far
            shifts |= signs.sum() ** 2 > max(ONE_SIDED**2 * len(signs), NOTABLE_SHIFT**2 * total)
            moved -= plain.residuals[:, at] / (1 if problem.weights is None else problem.weights)
            mass = standard.mass * ~cells[:, at]
            moved = np.minimum(np.abs(moved), 1e100 * scales[at].clip(max=1e200)) / scales[at]
            drag = max(drag, float(np.sqrt(mass @ moved**2 / mass.sum())))
    rows = _within_half(standard, _whole_groups(cells.sum(axis=1) > 0, groups), cells)
    drag = drag if rank <= problem.basis.rank else np.inf
    trimmed = np.count_nonzero(rows & ~faulty) / total
    table = np.column_stack(np.broadcast_arrays(*scales))
    return _Suspects(cells, rows, table, residuals, trimmed, bool(shifts), inefficiency, drag)


def _inefficiency(design: StandardDesign, sound: Mask, sizes: Array) -> float:
    """Return a median fit's error in local deviations, `sizes`, over that with equal variances."""
    sample = design.sample[sound[design.sample]]
    mass, sizes = design.sample_mass[sound[design.sample]], sizes[sample]
    squares = mass * design.mass[sample] / mass.sum() ** 2
    mass = mass / mass.sum()
    weights = np.column_stack([mass / sizes, squares, mass / sizes**2])
    bread, meat, metric = weighted_grams(design.rows[sample], weights)
    inverse = np.linalg.pinv(bread, hermitian=True)
    variance = np.trace(inverse @ meat @ inverse @ metric) / (len(bread) * squares.sum())
    return float(np.sqrt(max(variance, 1)))


def reject(output: StandardOutput, found: ScaledFit, outputs: int = 1) -> tuple[Mask, float, Array]:
    """Return the rows that least squares on the others cannot explain, its scale and residuals.

    The S-estimate rejects too much in small samples, and extrapolates poorly. So a row that it
    rejects is taken back if its studentised residual is not significant.
    """
    design = output.design
    total, rank = design.rows.shape
    residuals = output.residuals(found.fit)
    sound = np.abs(residuals) <= FITTED * found.scale
    sound |= not sound.any()  # as when rounding is all that is left of the fit
    for _ in range(MOST_READMISSIONS):
        mass = design.mass * sound
        spread, axes = np.linalg.eigh(weighted_grams(design.rows, mass[:, None])[0])
        seen = spread > 1e-13 * spread[-1]
        whitener = axes[:, seen] / np.sqrt(spread[seen])
        residuals -= design.rows @ (whitener @ (((mass * residuals) @ design.rows) @ whitener))
        count = np.count_nonzero(sound)
        freedom = max(count - rank, 1)
        variance = mass @ (residuals * sound / found.scale) ** 2 / mass.sum() * count / freedom
        scale = max(found.scale * float(np.sqrt(variance)), output.floor)

        outside = np.flatnonzero(~sound)
        rows = np.take(design.rows.T, outside, axis=1).T
        leverages = row_lengths(rows @ whitener) ** 2 * (mass @ mass) / mass.sum()
        cutoff = -stdtrit(freedom, FALSE_REJECTION / (2 * outputs * min(total, MOST_TESTED)))
        allowed = cutoff * scale * np.sqrt(1 + np.minimum(leverages, MOST_LEVERAGE))
        back = outside[np.abs(residuals[outside]) <= allowed]
        sound[back] = True
        if len(back) <= count // 200:
            break
    # The others say nothing of a category that has no sound row.
    if not seen.all():
        sound[outside] |= row_lengths(rows @ axes[:, ~seen]) > 1e-5 * row_lengths(rows)
    return ~sound, scale, residuals


def _whole_groups(suspect: Mask, groups: NDArray[np.intp] | None) -> Mask:
    if groups is None:
        return suspect
    whole: Mask = suspect | (2 * np.bincount(groups, suspect) > np.bincount(groups))[groups]
    return whole


def _within_half(design: StandardDesign, dropped: Mask, suspect: Mask) -> Mask:
    """With faults in many outputs most rows can be suspect; keep those least far out in X."""
    most = max(len(dropped) // 2, int(suspect.sum(axis=0).max()))
    if np.count_nonzero(dropped) <= most:
        return dropped
    farthest = np.zeros_like(dropped)
    farthest[np.argsort(-row_lengths(design.rows) * dropped, kind="stable")[:most]] = True
    return farthest
