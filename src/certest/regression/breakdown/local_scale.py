"""A residual scale that varies from row to row, for data that one scale does not describe.

The evidence for it, and its first value, come from the differences between neighbouring rows'
residuals. Bad rows that agree with each other, or with the plain fit, differ little however far off
they are, so they do not pass for noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri

from certest.common.checks import Array
from certest.regression.breakdown.bisquare import MM_TUNING, closeness
from certest.regression.breakdown.search import FITTED, MEDIAN_SIZE, SEstimate
from certest.regression.breakdown.standard import StandardDesign, StandardOutput
from certest.regression.models.matrices import row_lengths
from certest.regression.solvers.interior import solve_lad

FEWEST_ROWS = 21
FALSE_ALARM = 1e-3
OVERLAP = 1.4  # successive differences share a row, which raises the variance of their mean
LARGEST_STEP = 12  # in median steps; an outlier's counts for no more
UNEVEN = 3.0  # the loudest deviation over the quietest; one scale serves a lesser spread well
LOUDEST = 100  # in S-scales, unless the fitted values vary by more
MOST_RISE = 1.5  # past the upper quartile of log |residual|, in interquartile ranges
QUIET, FAINTEST = 1e-3, 1e-5  # the least deviation over that quartile
REFITS, FEWEST_EXCUSED = 8, 3
# Huber's score for a scale, min(u^2, CLIP^2), with its mean and its slope in log u for normal u.
CLIP, CLIPPED_MEAN, CLIPPED_SLOPE = 2.5, 0.9776, 1.8
ROUGH = 1e-2
DAMPING = 0.75
FALSE_TREND, TREND = 0.05, 0.3  # the second is the part of the signs' variance that X explains
ROWS_PER_TERM = 25
MOST_KNOTS = 33


@dataclass(frozen=True, eq=False)
class LocalScale:
    """Each row's standard deviation."""

    deviations: Array  # (N,)
    follows_weights: bool  # so the sample weights allow for it already


def local_scale(output: StandardOutput, found: SEstimate) -> LocalScale | None:
    """Follow the weight, the fitted value, the leverage or one column, if the data call for it."""
    design, sample = output.design, output.design.sample
    rows = design.rows[sample]
    fitted = rows @ np.column_stack([found.fit, found.plain])
    residuals = (output.targets[sample, None] - fitted).clip(-1e300, 1e300)
    missed = np.abs(residuals[:, 0]) / FITTED > found.scale
    if len(sample) < FEWEST_ROWS or missed.sum() < FEWEST_EXCUSED:
        return None
    indices = _indices(output, found, sample)
    varying = np.flatnonzero(np.ptp(indices, axis=1) > 0)
    if not len(varying):
        return None

    orders = np.argsort(indices[varying], axis=1, kind="stable")
    evidence = _evidence(np.abs(np.diff(residuals[orders, 0])))
    if evidence.max() < chdtri(2, FALSE_ALARM / len(varying)):
        return None
    best, order = varying[evidence.argmax()], orders[evidence.argmax()]
    index, rows, residuals = indices[best, order], rows[order], residuals[order]
    middle = fitted[order[len(order) // 10 : -(len(order) // 10)], 0]
    usual = output.floor, max(LOUDEST * found.scale, float(np.ptp(middle)))
    steps = np.abs(np.diff(residuals, axis=0)).clip(*usual) / (np.sqrt(2) * MEDIAN_SIZE)
    limits = _limits(index, np.abs(residuals[:, 0]).clip(*usual), found.scale, output.floor)
    curves = _curves(index)
    starts = curves @ solve_lad(curves[1:], np.log(steps).clip(*limits), np.ones(2), ROUGH)[0]
    deviations, errors = _refit(rows, residuals[:, 0], curves, starts.min(axis=1), limits)

    excused = np.abs(errors) < MM_TUNING * deviations
    excused &= np.abs(errors) / FITTED > max(found.scale, deviations.min())
    if (
        deviations.max() < UNEVEN * deviations.min()
        or excused[missed[order]].sum() < FEWEST_EXCUSED
    ):
        return None
    if _are_foretold(rows[excused], errors[excused]):
        return None
    if len(sample) < len(design.rows):
        knots = np.unique(np.searchsorted(index, index[_spaced(len(index))]))
        everywhere = _indices(output, found, slice(None), best)[0]
        return LocalScale(np.interp(everywhere, index[knots], deviations[knots]), bool(best == 0))
    return LocalScale(deviations[np.argsort(order)], follows_weights=bool(best == 0))


def local_scale_about(
    design: StandardDesign, responses: Array, residuals: Array, scale: float
) -> LocalScale | None:
    """Return the `local_scale` about a given fit, whose `residuals`, (N,), have that `scale`."""
    output, sample = design.output(responses), design.sample
    fitted = output.targets[sample] - residuals[sample] * design.shrinkage[sample]
    fit = np.linalg.lstsq(design.rows[sample], fitted)[0]
    return local_scale(output, SEstimate(fit, scale, fit))


def _indices(
    output: StandardOutput, found: SEstimate, rows: slice | np.ndarray, only: int | None = None
) -> Array:
    """Return what the scale may follow, (3 + n, M), or `only` one of those, (1, M)."""
    design = output.design

    def index(at: int) -> Array:
        if at == 0:
            return 1 / np.sqrt(np.maximum(design.weights[rows], 1e-300))
        if at == 1:
            return design.rows[rows] @ found.fit
        return row_lengths(design.rows[rows]) if at == 2 else design.design[rows, at - 3]

    wanted = range(3 + design.design.shape[1]) if only is None else [only]
    return np.array([index(at) for at in wanted]).clip(-1e300, 1e300)


def _evidence(steps: Array) -> Array:
    """Test each row of `steps`, (K, M - 1), for a slope or a V in its sizes: chi-squared with 2."""
    count = steps.shape[1]
    places = _normal_scores(count)
    shapes = np.column_stack([places, np.abs(places) - np.abs(places).mean()])
    usual = np.maximum(np.median(steps), 1e-300)
    scores = np.arcsinh(np.minimum(steps, LARGEST_STEP * usual) / usual)
    trends = ((scores @ shapes) ** 2 / (shapes**2).sum(axis=0)).sum(axis=1)
    noise = (scores.var(axis=1) * count - trends) / (count - 3)
    evidence: Array = trends / (OVERLAP * noise + 1e-9)
    return evidence


def _curves(index: Array) -> Array:
    """Return an orthonormal basis (M, terms) for log deviations along a sorted `index`.

    They are linear in the normal scores of its ranks, on either side of the median, so that a
    value which many rows share can have its own level. More rows afford curvature.
    """
    ranks = (np.searchsorted(index, index) + np.searchsorted(index, index, "right")) / 2
    scores = ndtri(ranks / len(index))
    terms = [np.ones(len(index)), scores, np.abs(scores), scores**2, scores * np.abs(scores)]
    count = 5 if len(index) >= 5 * ROWS_PER_TERM else 3
    axes, sizes, _ = np.linalg.svd(np.column_stack(terms[:count]), full_matrices=False)
    basis: Array = axes[:, sizes > 1e-8 * sizes[0]]
    return basis


def _limits(index: Array, sizes: Array, scale: float, floor: float) -> tuple[float, float]:
    """Return the least and the greatest log deviation, from the `sizes` of the residuals.

    A quarter of the sorted `index`'s values must take part in a rise, as a noisy category does.
    Fewer that are far louder are faults.
    """
    ties = np.searchsorted(index, index, "right") - np.searchsorted(index, index)
    lower, upper = np.log(np.quantile(sizes, [0.25, 0.75], weights=1 / ties, method="inverted_cdf"))
    lowest = upper + np.log(QUIET)
    if np.log(scale) > upper + np.log(FAINTEST):  # or else the quiet rows are exact
        lowest = min(lowest, np.log(scale))
    return max(lowest, np.log(floor)), upper + min(MOST_RISE * (upper - lower), -np.log(FAINTEST))


def _refit(
    rows: Array, residuals: Array, curves: Array, start: Array, limits: tuple[float, float]
) -> tuple[Array, Array]:
    """Improve the fit and its log deviations in turn; return the deviations and the residuals."""
    logarithms = curves @ (np.clip(start, *limits) @ curves)
    for _ in range(REFITS):
        deviations = np.exp(np.clip(logarithms, *limits))
        near = closeness(residuals, MM_TUNING * deviations)
        roots = near * (deviations.min() / deviations)
        weighted = rows * roots[:, None]
        solver = np.linalg.pinv(weighted.T @ weighted, 1e-13, hermitian=True) @ weighted.T
        residuals = residuals - rows @ (solver @ (roots * residuals))
        # The fit has shrunk each residual's variance by its hat value.
        left = 1 - np.einsum("kj,jk->k", weighted, solver)
        squares = 1 - closeness(residuals, CLIP * deviations)
        scores = (CLIP**2 * squares - CLIPPED_MEAN * left) * (near > 0)
        logarithms = logarithms + curves @ (scores @ curves) * (DAMPING / CLIPPED_SLOPE)
    return np.exp(np.clip(logarithms, *limits)), residuals


def _are_foretold(rows: Array, errors: Array) -> bool:
    """Whether X explains the signs of `errors`. Noise falls on both sides; errors in X do not."""
    signs = np.sign(errors)
    trend, _, rank, _ = np.linalg.lstsq(rows, signs)
    explained = signs @ rows @ trend
    return bool(explained > max(chdtri(max(rank, 1), FALSE_TREND), TREND * len(signs)))


def _spaced(count: int) -> np.ndarray:
    """Pick MOST_KNOTS of `count` places, evenly in their normal scores."""
    scores = _normal_scores(count)
    return np.searchsorted(scores, np.linspace(scores[0], scores[-1], MOST_KNOTS))


def _normal_scores(count: int) -> Array:
    """The normal quantiles at the middles of `count` equal shares."""
    return np.asarray(ndtri((np.arange(count) + 0.5) / count))
