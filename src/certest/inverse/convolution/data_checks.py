"""Check a filter's data for clipped or missing samples, and for residuals that are too large.

An estimate that reads no clipped or missing sample equals what complete data would have given. So
the bounds still hold for those estimates. Marking a sound sample only shrinks the area that they
cover.
"""

from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.common.threads import blas_threads_for
from certest.inverse.convolution.filter_bounds import (
    FilterCertificate,
    arguments,
    region_of,
    samples_in,
)
from certest.inverse.convolution.frequencies import Frequencies
from certest.inverse.convolution.tuning import Tuner
from certest.inverse.models.convolution import CONTINUATIONS
from certest.inverse.models.filters import Filter, Filtering, fast_grid
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.problem import ConvolutionProblem

Mask: TypeAlias = NDArray[np.bool_]

# The ends of whole numbers of 8 to 32 bits, and of shares of white.
_FULL_SCALES = {0, 1, -(2**15), *(2**bits - 1 for bits in range(8, 33))}
# A noise-free sinusoid spends longer on its top level than on the next two, but not than on four.
_NEXT_LEVELS = 4
# If so many values next to an extreme one have no tie, a tie at it has a chance below 1%.
_UNTIED = 100

_TOL = 1e-2
_LEAST_COVERED = 0.2  # of the frame


def unusable(data: NDArray[Any], limits: tuple[float, float], noise: AdditiveNoise) -> Mask | None:
    """The samples of one picture or signal that are clipped or not finite; None if there is none.

    The data's least or greatest value counts as clipped if it is the end of a scale or one of the
    set's `limits`, or if samples pile up on it. Data that are declared exact may have plateaus.
    """
    values, found = data, []
    if not np.isfinite(ends := [data.min(), data.max()]).all():
        found.append(~np.isfinite(data))
        values = data[~found[0]]
        ends = [values.min(), values.max()] if values.size else []
    for end in ends:
        is_limit = end.item() in _FULL_SCALES or end in limits
        if is_limit or ((noise.sigma or noise.resolution) and _piles_up(values, end)):
            found.append(data == end)
    return np.logical_or.reduce(found) if found else None


def _piles_up(values: NDArray[Any], end: Any) -> bool:
    """Whether the extreme `end` outnumbers the next few values, or is the only one that repeats."""
    if (count := np.count_nonzero(values == end)) < 2:
        return False
    nearest, needed = (count, _NEXT_LEVELS + 1) if count > _NEXT_LEVELS else (_UNTIED, _UNTIED)
    others = values[values != end].astype(float)
    if len(others) > nearest:
        others = np.partition(others if others[0] > end else -others, nearest)[:nearest]
    return len(np.unique(others)) >= needed


def filled(data: NDArray[Any], level: float) -> Array:
    """`data` with the nearest finite sample in the place of each other one, or else `level`."""
    from scipy.ndimage import distance_transform_edt  # slow to import

    if (missing := ~np.isfinite(data)).all():
        return np.full(data.shape, level)
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.asarray(data[tuple(nearest)])


def affected(marked: Mask, h: Filter, is_periodic: bool) -> Mask:
    """The outputs of the filter `h` whose window holds a `marked` sample."""
    from scipy.ndimage import maximum_filter  # slow to import

    # Output i reads the samples from i - last to i - first.
    origin = [last - size // 2 for (_, last), size in zip(h.delays, h.taps.shape, strict=True)]
    mode = "wrap" if is_periodic else "constant"
    return np.asarray(maximum_filter(marked, h.taps.shape, mode=mode, origin=origin))


class ResidualCheck:
    """Rejects data y if |f * (y - kernel * level)| is past a limit. Sound data are, at `chance`.

    A filter's bias g turns data into their residual, and keeps the frequencies that the blur
    removes, where there is little but noise. f is g twice over, which lets less signal through,
    or g itself on a frame too small for that.
    """

    def __init__(self, problem: ConvolutionProblem, g: Filter, chance: float) -> None:
        A, f = problem.A, g.then(g)
        covered = samples_in(region_of(problem, f.delays)) / prod(A.shape)
        if covered < _LEAST_COVERED or (np.array(f.taps.shape) > A.shape).any():
            f = g
        certificate = FilterCertificate(problem, f, target=0.0)
        self._region, self._filter, self._is_periodic = certificate.region, f, problem.is_periodic
        self.limit = _limit(certificate, chance) if samples_in(self._region) else np.inf
        offset = -problem.scene.level * f.taps.sum() * A.kernel.sum()
        self._filtering = Filtering(f, A.shape, CONTINUATIONS[A.boundary], offset)

    def rejects(self, data: Array, marked: Mask | None) -> bool:
        """For one finite picture or signal. Residuals that read a `marked` sample are left out."""
        with np.errstate(all="ignore"):
            residuals = self._filtering(data[None])[0]
            if marked is not None:
                residuals[affected(marked, self._filter, self._is_periodic)] = 0
            return bool(np.linalg.norm(residuals[self._region]) > self.limit)


def _limit(certificate: FilterCertificate, chance: float) -> float:
    problem, f = certificate.problem, certificate.h
    fine = fast_grid(2 * np.add(f.taps.shape, problem.kernel.taps.shape) + 16)
    frequencies = Frequencies(problem, problem.A.shape if certificate.wraps else fine)
    tuner = Tuner(frequencies, samples_in(certificate.region), _TOL, certificate.target)
    response, starts = frequencies.response(f), map(tuner.start, arguments(problem, chance))
    with blas_threads_for(1):
        best = min((tuner.multipliers(response, s) for s in starts), key=lambda each: each.radius)
        return certificate.radius(best.argument, best.logits)
