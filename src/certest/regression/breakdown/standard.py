"""One output of a regression, in coordinates that outliers in X do not distort."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.balancing import in_robust_units, robust_units
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.matrices import low_median, row_blocks, row_lengths
from certest.regression.models.readings import FINEST, least_scale

FEWEST_SAMPLED = 600
SAMPLED_PER_COLUMN = 50
DRAWS_PER_LEVERAGE = 8  # so that about 8 rows of each rare category are in the sample
LEAST_ADDED_MASS = 0.2
HEAVIEST, FEWEST_PER_COLUMN = 4, 8  # a row's mass, in mean masses; rows that share all of it
FARTHEST = 1e4  # in typical rows; a longer row would round the others away in a Gram matrix


@dataclass(frozen=True, eq=False)
class StandardDesign:
    """Z = Diag(shrinkage) (X - centre) T, whose typical row has length 1 in every direction."""

    design: Array  # X, (N, n), with the intercept's ones last
    intercept: bool
    weights: Array  # (N,), the sample weights, with sum 1
    mass: Array  # (N,), the same, but levelled so that a few rows cannot be a majority
    centre: Array  # (n,)
    transform: Array  # T, (n, rank)
    rows: Array  # Z, (N, rank), stored by columns
    shrinkage: Array  # (N,), 1 except in rows beyond FARTHEST
    sample: np.ndarray  # (M,), the rows that are searched
    sample_mass: Array  # (M,), what each stands for, with sum 1

    @property
    def level(self) -> float:
        """The mean of rho that defines the S-scale; the fit takes `rank` rows from the half."""
        return float(1 - self.rows.shape[1] / len(self.rows)) / 2

    @cached_property
    def indicators(self) -> np.ndarray:
        """The columns of X that take at most two values in the sample."""
        values = self.design[self.sample]
        extreme = (values == values.min(axis=0)) | (values == values.max(axis=0))
        return np.flatnonzero(extreme.all(axis=0))

    def including(self, rows: np.ndarray) -> "StandardDesign":
        """Put the marked `rows`, (N,), into the sample, with enough mass to sway the search."""
        if not rows.any():
            return self
        mass = np.zeros(len(rows))
        mass[self.sample] = self.sample_mass
        mass[rows] = self.mass[rows] * max(1, LEAST_ADDED_MASS / self.mass[rows].sum())
        sample = np.flatnonzero(mass)
        return replace(self, sample=sample, sample_mass=mass[sample] / mass.sum())

    def column_distances(self) -> tuple[Array, Array]:
        """Return how far out each sampled row is in the 2-norm and in its worst column.

        Unlike the rows of Z, the columns' medians do not adapt to a large cluster of bad rows.
        """
        sizes = np.abs(in_robust_units(self.design[self.sample], centre=True)).clip(max=1e100)
        sizes[:, self.indicators] = 0
        return row_lengths(sizes), sizes.max(axis=1)

    def output(self, responses: Array, least: float = 0.0) -> "StandardOutput":
        """Pair the design with `responses`, (N,), whose scale is at `least` so large."""
        offset = float(low_median(responses[self.sample])) if self.intercept else 0.0
        targets = (responses - offset) * self.shrinkage
        floor = least_scale(responses)
        if floor > 0.5:
            # Outliers can feign a coarse grid. It counts as far as every majority spans a step.
            values = np.sort(responses[self.sample]) / 2
            spans = values[len(values) // 2 :] - values[: (len(values) + 1) // 2]
            floor = min(
                floor, max(float(spans.min()), 0.5, 2 * FINEST * abs(float(low_median(values))))
            )
        return StandardOutput(self, targets, offset, max(floor, least))


@dataclass(frozen=True, eq=False)
class StandardOutput:
    """Responses minus `offset`, shrunk like their rows."""

    design: StandardDesign
    targets: Array  # (N,)
    offset: float
    floor: float  # of any scale

    def residuals(self, fit: Array) -> Array:
        return self.targets - self.design.rows @ fit

    def divided(self, sizes: Array) -> "StandardOutput":
        """Divide each row and its target by one of `sizes`, (N,), which are at least 1."""
        design = self.design
        rows, shrinkage = design.rows / sizes[:, None], design.shrinkage / sizes
        design = replace(design, rows=rows, shrinkage=shrinkage)
        return replace(self, design=design, targets=self.targets / sizes)

    def coefficients(self, fit: Array) -> Array:
        """Return `fit`, (rank,), for the columns of X."""
        coefficients: Array = self.design.transform @ fit
        coefficients[-1] += self.offset - self.design.centre @ coefficients
        return coefficients


def standardise(
    design: Array, weights: Array | None, intercept: bool, basis: Basis | None
) -> StandardDesign:
    """Choose the sample and the coordinates. A `basis` of the design saves finding it again.

    With no more than a sample's worth of rows, all are searched. Otherwise the sample has a fixed
    seed, and favours rows of high leverage so that it holds every category.
    """
    total, side = design.shape
    given = np.full(total, 1 / total) if weights is None else weights / weights.sum()
    mass = _levelled(given, min(total, max(total // HEAVIEST, FEWEST_PER_COLUMN * side)))
    size = max(FEWEST_SAMPLED, SAMPLED_PER_COLUMN * side)
    sample, sample_mass = np.arange(total), mass
    if total > 1.5 * size:
        basis = basis or build_basis(design, weights, intercept)
        chances = np.minimum(size * mass + DRAWS_PER_LEVERAGE * basis.reach**2, 1)
        sample = np.flatnonzero(np.random.default_rng(0).random(total, np.float32) < chances)
        sample_mass = mass[sample] / chances[sample]
        sample_mass /= sample_mass.sum()

    picked = design[sample]
    centre, units = robust_units(picked, intercept)
    if intercept:
        centre[-1], units[-1] = 0, 1
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.clip((picked - centre) / units, -1e150, 1e150)
        lengths = row_lengths(scaled)
        typical = max(float(low_median(lengths)), 1.0)
        whitener = build_basis(scaled, 1 / np.maximum(lengths, typical), False).whitener
        transform = whitener / units[:, None] * (np.sqrt(len(sample) / side) / typical)
        rows, shrinkage = np.empty((total, transform.shape[1]), order="F"), np.ones(total)
        for part in row_blocks(total, side):
            block = design[part] - centre
            np.matmul(transform.T, block.T, out=rows[part].T)
            if not np.abs(rows[part]).max(initial=0) < FARTHEST:
                sizes = np.abs(block / units).max(axis=1).clip(max=1e305) / (FARTHEST * typical)
                shrinkage[part] = 1 / np.maximum(sizes, 1)
                rows[part] = (block * shrinkage[part, None]) @ transform
    return StandardDesign(
        design, intercept, given, mass, centre, transform, rows, shrinkage, sample, sample_mass
    )


def _levelled(weights: Array, fewest: int) -> Array:
    """Cut the largest `weights` down until none is over 1 / `fewest` of their sum, which is 1."""
    if weights.max() * fewest <= 1 + 1e-9:
        return weights
    rising = np.sort(weights)
    # With the j largest cut, the cap is the sum of the others over fewest - j.
    caps = np.cumsum(rising)[::-1][:fewest] / np.arange(fewest, 0, -1)
    mass: Array = np.minimum(weights, max(caps.min(), 1e-300))
    mass /= mass.sum()
    return mass
