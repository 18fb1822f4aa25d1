"""The scale of a new response's error at any x, in a form that holds no row of the table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.regression.breakdown.forward_search import Bulk
from certest.regression.estimators.fitted import Fitted
from certest.regression.models.matrices import row_lengths
from certest.regression.models.spread import Spread

# A knot of a curve is the mean of several sorted values, so that it discloses none of them.
ROWS_PER_KNOT = 5
MOST_KNOTS = 200


@storable
@dataclass(frozen=True, eq=False)
class NoiseCurves:
    """The standard deviation of one output's noise: a `Spread` whose curves have fewer knots."""

    coefficients: Array  # (n,), of the fitted value on which the noise may depend
    curves: tuple[tuple[int, Array, Array], ...]  # a variable's number, its knots and their terms
    limits: tuple[float, float]
    scale: float

    @classmethod
    def of(cls, bulk: Bulk) -> Self:
        design, spread = bulk.output.design, bulk.spread
        rows = design.sample.rows[bulk.sound]
        matrix, curves = design.design[rows], []
        variables = [*matrix.T, bulk.predict(matrix), design.weights_at(rows)]
        for at, (values, terms) in spread.curves.items():
            count = np.clip(len(rows) // ROWS_PER_KNOT, 1, MOST_KNOTS)
            groups = np.array_split(np.sort(np.asarray(variables[at])), count)
            knots = np.unique([group[0] + np.mean(group - group[0]) for group in groups])
            curves.append((at, knots, np.interp(knots, values, terms)))
        scale = spread.scale if spread.varies else bulk.scale
        return cls(bulk.output.coefficients(bulk.fit), tuple(curves), spread.limits, scale)

    def __call__(self, design: Array, weights: Array | None) -> Array:
        curves = {at: (knots, terms) for at, knots, terms in self.curves}
        spread = Spread(curves, self.limits, self.scale)
        return spread.deviations(design, design @ self.coefficients, weights)


@storable
@dataclass(frozen=True, eq=False)
class LocalScale:
    """The noise at a row, combined with the fit's own error there."""

    noises: tuple[NoiseCurves, ...]  # for each output
    centre: Array  # (n,)
    whitener: Array  # (n, rank): |(x - centre) whitener| is the fit's error at x, over the noise
    weight: float | None  # the median sample weight, which a new row is taken to have

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        basis, given = fitted.basis, fitted.data.unequal_weights
        return cls(
            tuple(map(NoiseCurves.of, fitted.bulks)),
            basis.centre,
            basis.whitener * np.median(fitted.weights[fitted.kept]),
            None if given is None else float(np.median(given)),
        )

    def weights(self, design: Array) -> Array | None:
        """Return the sample weights, (B,), of new rows."""
        return None if self.weight is None else np.full(len(design), self.weight)

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, design: Array) -> Array:
        """Return the scales, (B, m), at the rows of `design`, (B, n)."""
        row_norms = row_lengths((design - self.centre) @ self.whitener)
        noise = np.column_stack([each(design, self.weights(design)) for each in self.noises])
        scales: Array = noise * np.hypot(1, row_norms)[:, None]
        return scales
