"""Each observation's own error bars, and its missing readings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.checks import Array, number_array
from certest.inverse.estimators.model_readings import by_name
from certest.inverse.models.limits import require_magnitude
from certest.inverse.models.noise import AdditiveNoise
from certest.inverse.models.problem import InverseProblem


@dataclass(frozen=True, eq=False)
class Cells:
    """What differs among a batch's observations, and is known without looking at their noise."""

    present: NDArray[np.bool_] | None = None  # (B, m)
    variances: Array | None = None  # (B, m): in place of the noise's own

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Cells":
        return Cells(*(None if part is None else part[which] for part in vars(self).values()))

    @property
    def batch(self) -> int:
        """B, or 1 if nothing differs."""
        return max([1, *(len(part) for part in vars(self).values() if part is not None)])

    def __bool__(self) -> bool:
        return self.present is not None or self.variances is not None


def own_cells(
    problem: InverseProblem,
    repeats: Array,
    shape: tuple[int, ...],
    sigma: ArrayLike | None,
    names: Sequence[str] | None,
) -> Cells:
    """For observations (B, samples, m) with the leading axes `shape`, in which NaN is missing."""
    present = None
    if np.isnan(repeats.max()):
        present = ~np.isnan(repeats[:, 0])
    if repeats.shape[1] > 1 and (sigma is not None or present is not None):
        raise ValueError(
            "Repeats take neither their own sigma nor missing readings. Design without samples, "
            "and pass each mean with its standard error."
        )
    if sigma is None:
        return Cells(present)
    if not isinstance(noise := problem.noise, AdditiveNoise) or not noise.is_uncorrelated:
        raise ValueError(
            "sigma takes the place of the level of uncorrelated Gaussian, SubGaussian or "
            "FiniteVariance noise, and this problem has none of those."
        )
    if problem.normalised:
        raise ValueError("Readings that are divided by their sum cannot take their own sigma.")
    wanted = (*shape, repeats.shape[2] // (1 + problem.is_complex))
    given = number_array("sigma", by_name(sigma, wanted[-1:], names), *range(5), allow_missing=True)
    try:
        levels = np.broadcast_to(given, wanted).reshape(len(repeats), -1)
    except ValueError:
        raise ValueError(f"sigma must have omega's shape {wanted}, not {given.shape}.") from None
    levels = np.tile(levels, 1 + problem.is_complex)
    levels = levels if present is None else np.where(present, levels, 1)
    if (bad := ~(levels > 0)).any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"sigma must be positive, but it is {levels[row, column]:g} for reading {column + 1} "
            f"of observation {row + 1}."
        )
    for extreme in (levels.min(), levels.max()):
        require_magnitude("sigma", extreme)
    return Cells(present, levels**2)
