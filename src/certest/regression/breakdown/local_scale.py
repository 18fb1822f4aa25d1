"""A residual scale that varies from row to row, for data that one scale does not describe.

It is read from the differences between neighbouring rows' residuals. Bad rows that agree with each
other, or with the plain fit, differ little however far off they are, so they do not pass for noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from certest.common.checks import Array
from certest.regression.breakdown.bisquare import MM_TUNING, closeness
from certest.regression.breakdown.search import FITTED, MEDIAN_SIZE, SEstimate
from certest.regression.breakdown.standard import StandardDesign, StandardOutput

USUAL_BIN, SMALLEST_BIN, FEWEST_BINS = 9, 5, 4
FALSE_ALARM = 1e-3
OVERLAP = 1.4  # successive differences share a row, which raises the variance of their mean
UNEVEN = 2.5  # in S-scales; the bisquare loses few rows of a lesser spread
LOUDEST = 100  # in S-scales, unless the fitted values vary by more
QUIETEST = 1e-3  # of the loudest bin
MOST_EXTRAPOLATION = 8
REFITS, FEWEST_EXCUSED = 6, 3
FALSE_TREND, TREND = 0.05, 0.3  # the second is the part of the signs' variance that X explains


@dataclass(frozen=True, eq=False)
class LocalScale:
    """Each row's standard deviation."""

    deviations: Array  # (N,)
    follows_weights: bool  # so the sample weights allow for it already


def local_scale(output: StandardOutput, found: SEstimate) -> LocalScale | None:
    """Follow the weight, the fitted value, the leverage or one column, if the data call for it."""
    design, sample = output.design, output.design.sample
    size = max(USUAL_BIN, int(np.sqrt(len(sample))))
    size = max(SMALLEST_BIN, min(size, (len(sample) - 1) // FEWEST_BINS))
    bins, rows = (len(sample) - 1) // size, design.rows[sample]
    fitted = rows @ np.column_stack([found.fit, found.plain])
    residuals = (output.targets[sample, None] - fitted).clip(-1e300, 1e300)
    missed = np.count_nonzero(np.abs(residuals[:, 0]) / FITTED > found.scale)
    if bins < FEWEST_BINS or missed < FEWEST_EXCUSED:
        return None

    indices = _indices(output, found, sample)
    varying = np.flatnonzero(np.ptp(indices, axis=1) > 0)
    if not len(varying):
        return None
    # The differences that do not fill a bin are left out in the middle, not at an end.
    spare = len(sample) - 1 - bins * size
    places = np.arange(bins * size).reshape(bins, size)
    places[bins // 2 :] += spare
    order = np.argsort(indices[varying], axis=1, kind="stable")
    steps = np.abs(np.diff(residuals.T[:, order]))[:, :, places] / (np.sqrt(2) * MEDIAN_SIZE)
    logarithms = np.log(np.maximum(steps, output.floor))  # (fit, index, bin, row)
    levels = np.sort(logarithms)[..., (size - 1) // 2 : size // 2 + 1].mean(axis=-1).min(axis=0)

    scores = np.clip(logarithms[0] - np.log(found.scale), -2, 2)
    evidence = size * bins * scores.mean(axis=2).var(axis=1)
    evidence /= OVERLAP * scores.var(axis=2, ddof=1).mean(axis=1) + 1e-9
    best = int(evidence.argmax())
    if evidence[best] < chdtri(bins - 1, FALSE_ALARM / len(varying)):
        return None
    if levels[best].max() < np.log(UNEVEN) + np.log(found.scale):
        return None

    middles = order[best, places[:, size // 2]]
    loudest = max(LOUDEST * found.scale, float(np.ptp(fitted[middles, 0])))
    knots = indices[varying[best], middles], np.minimum(levels[best], np.log(loudest))
    sizes = _interpolated(indices[varying[best]], *knots)
    if not _excuses_noise(rows, residuals[:, 0], sizes, found.scale):
        return None
    if len(sample) < len(design.rows):
        sizes = _interpolated(_indices(output, found, slice(None), varying[best])[0], *knots)
    return LocalScale(sizes, follows_weights=bool(varying[best] == 0))


def _excuses_noise(rows: Array, residuals: Array, deviations: Array, scale: float) -> bool:
    """Whether `deviations` excuse residuals that `scale` does not, of signs that X cannot foretell.

    Noise falls on both sides of a fit that allows for it. Errors in X, or a shift, do not.
    """
    whitened = rows * (deviations.min() / deviations)[:, None]
    with np.errstate(over="ignore"):
        errors = np.clip(residuals / deviations, -1e100, 1e100)
    for _ in range(REFITS):
        weighted = whitened.T * closeness(errors, MM_TUNING) ** 2
        errors = errors - whitened @ np.linalg.lstsq(weighted @ whitened, weighted @ errors)[0]
    sizes = np.abs(errors)
    excused = (sizes < MM_TUNING) & (sizes / FITTED > max(scale, deviations.min()) / deviations)
    if np.count_nonzero(excused & (np.abs(residuals) / FITTED > scale)) < FEWEST_EXCUSED:
        return False
    signs = np.sign(errors[excused])
    trend, _, rank, _ = np.linalg.lstsq(rows[excused], signs)
    explained = signs @ rows[excused] @ trend
    return bool(explained <= max(chdtri(max(rank, 1), FALSE_TREND), TREND * len(signs)))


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
        return design.lengths[rows] if at == 2 else design.design[rows, at - 3]

    wanted = range(3 + design.design.shape[1]) if only is None else [only]
    return np.array([index(at) for at in wanted]).clip(-1e300, 1e300)


def _interpolated(index: Array, middles: Array, levels: Array) -> Array:
    """Join the bins' logarithmic `levels`, and carry a rise on beyond the outermost `middles`."""
    # A level that is too low loses sound rows, so one below its neighbours' is raised.
    levels = np.maximum(levels, np.convolve(np.pad(levels, 1, "edge"), [0.25, 0.5, 0.25], "valid"))
    middles, tied = np.unique(middles, return_inverse=True)
    sizes = np.exp(np.bincount(tied, levels) / np.bincount(tied))
    sizes = np.maximum(sizes, QUIETEST * sizes.max())
    centre, knots = len(middles) // 2, list(zip(middles, sizes, strict=True))
    for end in (0, -1):
        if middles[end] != middles[centre] and sizes[end] > sizes[centre]:
            rises = (MOST_EXTRAPOLATION - 1) * sizes[end] / (sizes[end] - sizes[centre])
            with np.errstate(over="ignore"):
                place = np.clip(
                    middles[end] + rises * (middles[end] - middles[centre]), -1e305, 1e305
                )
            knots.append((place, MOST_EXTRAPOLATION * sizes[end]))
    deviations: Array = np.interp(index, *np.transpose(sorted(knots)))
    return deviations
