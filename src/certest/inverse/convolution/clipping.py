"""Samples that are clipped or missing, and the estimates that depend on them.

An estimate that reads none of them equals what complete data would have given. So the bounds
still hold for those estimates, and a sample that is marked in error costs only coverage of the
frame, never validity.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.convolution.spectra import Filter
from certest.inverse.models.noise import AdditiveNoise

Mask: TypeAlias = NDArray[np.bool_]

# The ends of whole numbers of 8 to 32 bits, and of shares of white.
_FULL_SCALES = {0, 1, -(2**15), *(2**bits - 1 for bits in range(8, 33))}
# A noise-free sinusoid spends longer on its top level than on the next two, but not than on four.
_NEXT_LEVELS = 4


def unusable(data: NDArray[Any], limits: tuple[float, float], noise: AdditiveNoise) -> Mask | None:
    """The samples of one picture or signal that are clipped or not finite; None if there is none.

    The data's least or greatest value counts as clipped if it is the end of a scale or one of the
    set's `limits`, or if samples pile up on it although the noise should spread them.
    """
    values, found = data, []
    if not np.isfinite(ends := [data.min(), data.max()]).all():
        found.append(~np.isfinite(data))
        values = data[~found[0]]
        ends = [values.min(), values.max()] if values.size else []
    for end in ends:
        is_limit = end.item() in _FULL_SCALES or end in limits
        if is_limit or (noise.sigma > noise.resolution / 2 and _piles_up(values, end)):
            found.append(data == end)
    return np.logical_or.reduce(found) if found else None


def _piles_up(values: NDArray[Any], end: Any) -> bool:
    """Whether the extreme value `end` is more frequent than the next few values together."""
    if (count := np.count_nonzero(values == end)) <= _NEXT_LEVELS:
        return False
    distances = np.abs(values[values != end] - float(end))
    if len(distances) > count:
        distances = np.partition(distances, count)[:count]
    return len(np.unique(distances)) > _NEXT_LEVELS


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
