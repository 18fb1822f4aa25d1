"""A sample of a regression's rows, in coordinates that outliers in X do not distort."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.balancing import robust_units
from certest.regression.models.basis import Basis, build_basis
from certest.regression.models.matrices import low_median, row_blocks, row_lengths
from certest.regression.models.scales import least_scale, scale_off_the_floor

# A sample has so many rows, and so many more for each coefficient that a rare category decides.
SAMPLE = 4000, 60  # gives the scale to about 2%
SEARCHED = 600, 8  # the part of it on which candidate fits are compared
ROWS_PER_COLUMN = 50
HEAVIEST = 4  # in median weights
FARTHEST = 1e4  # in typical rows; a longer row would round the others away in a Gram matrix


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows, each with the share of the table that it stands for."""

    rows: NDArray[np.intp]
    mass: Array  # with sum 1


@dataclass(frozen=True, eq=False)
class StandardisedDesign:
    """Z = Diag(shrinkage) (X - centre) T, whose typical row has length 1."""

    design: Array  # X, (N, n), with the intercept's ones last
    intercept: bool
    weights: Array | None  # (N,)
    sample: Subset
    searched: Subset  # its rows are places in `sample`
    centre: Array  # (n,)
    units: Array  # (n,), of X - centre, in which a typical row has length 1
    transform: Array  # T, (n, rank)

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    @property
    def has_spare_rows(self) -> bool:
        """Whether one row can be told from the others. That takes two more than coefficients."""
        return 0 < self.rank < len(self.design) - 1

    @cached_property
    def sampled(self) -> tuple[Array, Array]:
        """The sample's rows of Z, (M, rank), and their shrinkage, (M,)."""
        return self.express(self.design[self.sample.rows])

    def express(self, design: Array) -> tuple[Array, Array]:
        """Return Z for rows of X, and their shrinkage, which is 1 except beyond FARTHEST."""
        rows, shrinkage = np.empty((len(design), self.rank), order="F"), np.ones(len(design))
        with np.errstate(over="ignore", invalid="ignore"):
            for part in row_blocks(*design.shape):
                block = design[part] - self.centre
                np.matmul(self.transform.T, block.T, out=rows[part].T)
                if not np.abs(rows[part]).max(initial=0) < FARTHEST:
                    sizes = np.abs(block / self.units).max(axis=1).clip(max=1e305) / FARTHEST
                    shrinkage[part] = 1 / np.maximum(sizes, 1)
                    rows[part] = (block * shrinkage[part, None]) @ self.transform
        return rows, shrinkage

    def weights_at(self, rows: np.ndarray) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def output(self, responses: Array, least: float = 0.0) -> "StandardisedResponse":
        """Pair the design with `responses`, (N,), whose scale is at `least` so large."""
        sampled = responses[self.sample.rows]
        offset = float(low_median(sampled)) if self.intercept else 0.0
        floor = max(least_scale(responses), scale_off_the_floor(responses), least)
        return StandardisedResponse(
            self, responses, (sampled - offset) * self.sampled[1], offset, floor
        )


@dataclass(frozen=True, eq=False)
class StandardisedResponse:
    """One output. A fit of it, (rank,), predicts `offset` + (X - centre) T fit."""

    design: StandardisedDesign
    responses: Array  # (N,)
    targets: Array  # (M,), the sample's responses minus `offset`, shrunk like their rows
    offset: float
    floor: float  # of any scale

    def fit_of(self, coefficients: Array) -> Array:
        """Return the fit that predicts as these `coefficients` of the columns of X do."""
        design, centred = self.design, coefficients.copy()
        centred[-1] += design.centre @ coefficients - self.offset
        matrix = design.design[design.sample.rows] - design.centre
        rows, shrinkage = design.sampled
        return np.linalg.lstsq(rows, matrix * shrinkage[:, None] @ centred)[0]

    def coefficients(self, fit: Array) -> Array:
        """Return `fit` for the columns of X."""
        coefficients: Array = self.design.transform @ fit
        coefficients[-1] += self.offset - self.design.centre @ coefficients
        return coefficients


def standardise(
    design: Array, weights: Array | None, intercept: bool, basis: Basis | None
) -> StandardisedDesign:
    """Choose the samples and the coordinates. A `basis` of the design saves finding it again."""
    sample, searched = _samples(design, weights, intercept, basis)
    picked, side = design[sample.rows[searched.rows]], design.shape[1]
    centre, units = robust_units(picked, intercept)
    if intercept:
        centre[-1], units[-1] = 0, 1
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.clip((picked - centre) / units, -1e150, 1e150)
        lengths = row_lengths(scaled)
        typical = max(float(low_median(lengths)), 1.0)
        whitener = build_basis(scaled, typical / np.maximum(lengths, typical), False).whitener
        transform = whitener / units[:, None] * np.sqrt(len(picked) / side)
    return StandardisedDesign(
        design, intercept, weights, sample, searched, centre, units * typical, transform
    )


def capped(weights: Array) -> Array:
    """Cut the largest weights down, so that a few rows cannot be a majority."""
    return np.minimum(weights, HEAVIEST * np.median(weights))


def _samples(
    design: Array, weights: Array | None, intercept: bool, basis: Basis | None
) -> tuple[Subset, Subset]:
    """Draw two nested samples with a fixed seed; a small table is taken whole.

    They favour rows of high leverage, so that they hold every category, and weight them back.
    """
    total, side = design.shape
    mass: Array = np.broadcast_to(1 / total, total)
    if weights is not None:
        mass = capped(weights) / capped(weights).sum()
    if total <= 1.5 * max(SEARCHED[0], ROWS_PER_COLUMN * side):
        whole = Subset(np.arange(total), np.array(mass))
        return whole, whole
    basis = basis or build_basis(design, weights, intercept)
    row_norms, draws, subsets = basis.row_norms, basis.draws, []
    for least, per_coefficient in (SAMPLE, SEARCHED):
        size = max(least, ROWS_PER_COLUMN * side)
        chances = np.square(row_norms)
        chances *= per_coefficient
        chances += 1 if total <= 1.5 * size else size * (mass[0] if weights is None else mass)
        rows = np.flatnonzero(draws < chances)
        mass, row_norms, draws = mass[rows], row_norms[rows], draws[rows]
        shares = mass / np.minimum(chances[rows], 1)
        subsets.append(Subset(rows, shares / shares.sum()))
    return subsets[0], subsets[1]
