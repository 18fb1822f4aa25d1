"""What a regressor keeps of its fit, and the diagnoses that are worked out only when asked for."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri, ndtri_exp

from certest.common.checks import Array, nonnegative
from certest.common.wording import abridged
from certest.regression.estimators.design import Design
from certest.regression.models.balancing import in_robust_units
from certest.regression.models.basis import build_basis
from certest.regression.models.loss import lengths
from certest.regression.outliers.certificate import OutlierCertificate
from certest.regression.outliers.certify import certify_design
from certest.regression.solvers.fit import Minimiser
from certest.regression.solvers.uniqueness import is_unique

CUTOFF = 3.0
COLUMNS_NAMED = 12
HUGE = 1e8  # in a column's median sizes; such a row can round the others away
FINEST_NOISE = 1e4  # in rounding errors of a residual


@dataclass(frozen=True, eq=False)
class Fitted:
    """A solution with all the rows that it was asked for, those without weight included."""

    solution: Minimiser
    design: Array  # (N, n), with the intercept's ones last
    residuals: Array  # (N, m), not weighted
    objective: float
    sample_weight: Array | None
    weights: Array  # (N,), the sample weights times the balancing weights
    balance: str | None
    intercept: bool
    dropped: NDArray[np.intp]
    index: pd.Index
    columns: list[str]
    outputs: list[str]
    flat: bool  # y had one dimension
    _certificates: dict[float, OutlierCertificate] = field(default_factory=dict)

    @property
    def slopes(self) -> Array:
        """(m, n): the coefficients without the intercept."""
        return self.solution.coefficients.T[:, : len(self.columns)].copy()

    @property
    def offsets(self) -> Array:
        """(m,): the intercepts, or zeros."""
        last: Array = self.solution.coefficients[-1]
        return last.copy() if self.intercept else np.zeros_like(last)

    @cached_property
    def used(self) -> NDArray[np.bool_]:
        """(N,): whether each row has a weight."""
        return self.weights > 0

    @cached_property
    def dependence(self) -> str:
        """Sentences that name the linearly dependent columns, or "" if there are none."""
        names = [*map(repr, self.columns), "the intercept"]
        involved = [names[column] for column in self.solution.problem.basis.dependent]
        if not involved:
            return ""
        dependent = f"These columns are linearly dependent: {abridged(involved, COLUMNS_NAMED)}."
        if not len(rows := self._rows_that_hide_the_rest()):
            return dependent
        return (
            f"{dependent} The cause is these rows, whose values are so large that the others are "
            f"lost in rounding: {abridged(self.index[rows])}. Correct them, or balance the fit "
            'with balance="isotropic".'
        )

    @cached_property
    def gap(self) -> float:
        """The duality gap. A solve that stopped short also answers for its infeasible dual."""
        if self.solution.converged:
            return self.solution.gap
        with suppress(ValueError):  # with a certified count, outliers do not inflate it
            return self.certificate().gap
        return self.solution.excess_loss(np.zeros(1))

    @cached_property
    def unique(self) -> bool:
        return is_unique(self.solution)

    def certificate(self, effort: float = 1.0) -> OutlierCertificate:
        """Certify the design with the weights that were fitted, once for each `effort`."""
        if self.dependence:
            raise ValueError(f"{self.dependence} There is no certificate for such columns.")
        effort = nonnegative("effort", effort)
        if effort not in self._certificates:
            design = Design(
                self.design, self.intercept, self.columns, self.index, self.sample_weight
            )
            loss = self.solution.problem.loss
            found = certify_design(design, loss, self.balance, effort, self.weights)
            gap = self.solution.excess_loss(found.shares[: found.max_outliers + 1])
            self._certificates[effort] = replace(found, gap=gap)
        return self._certificates[effort]

    @cached_property
    def deviations(self) -> Array:
        """(m,): the robust standard deviation of each output's residuals."""
        sizes = np.abs(self.residuals[self.used])
        # The fit passes through up to `rank` rows, which say nothing of the noise.
        middle = min((len(sizes) + self.solution.problem.basis.rank) // 2, len(sizes) - 1)
        deviations: Array = np.partition(sizes, middle, axis=0)[middle] / ndtri(0.75)
        return deviations

    @property
    def noise_level(self) -> Array:
        """(m,): `deviations`, kept above the dead zone and above rounding."""
        problem = self.solution.problem
        rounding = FINEST_NOISE * problem.resolution(self.solution.centred) + 1e-300
        return np.maximum(self.deviations, np.maximum(rounding, problem.loss.dead_zone))

    def outliers(self, cutoff: float) -> NDArray[np.intp]:
        """Return the rows whose residual, in some output, exceeds `cutoff` standard deviations."""
        loss = self.solution.problem.loss
        raised = -ndtri_exp(log_ndtr(-nonnegative("cutoff", cutoff)) - np.log(loss.outputs))
        large = (np.abs(self.residuals) > raised * self.deviations).any(axis=1)
        rows = np.flatnonzero(large & self.used)
        return rows[lengths(self.residuals[rows], loss.norm) > loss.dead_zone * (1 + 1e-7)]

    def _rows_that_hide_the_rest(self) -> NDArray[np.intp]:
        """Return the huge rows, if the design has a higher rank without them."""
        rows = np.flatnonzero(self.used)
        huge = (np.abs(in_robust_units(self.design[rows], self.intercept)) > HUGE).any(axis=1)
        if self.balance is None and huge.any() and not huge.all():
            others = build_basis(self.design[rows[~huge]], None, self.intercept)
            if others.rank > self.solution.problem.basis.rank:
                return rows[huge]
        return rows[:0]
