"""What a regressor keeps of its fit, and the diagnoses that are worked out only when asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri, ndtri_exp

from certest.common.checks import Array, nonnegative
from certest.regression.certificates.outliers import OutlierCertificate
from certest.regression.estimators.certify import certify_outliers
from certest.regression.models.loss import lengths
from certest.regression.solvers.fit import Solution
from certest.regression.solvers.uniqueness import is_unique

CUTOFF = 3.0
COLUMNS_NAMED = 12


@dataclass(frozen=True, eq=False)
class Fitted:
    """A solution with all the rows that it was asked for, those without weight included."""

    solution: Solution
    design: Array  # (N, n), with the intercept's ones last
    residuals: Array  # (N, m), not weighted
    sample_weight: Array | None
    balance: str | None
    intercept: bool
    index: pd.Index
    columns: list[str]
    outputs: list[str]

    @property
    def dependence(self) -> str:
        """A sentence that names the linearly dependent columns, or "" if there are none."""
        names = [*map(repr, self.columns), "the intercept"]
        involved = [names[column] for column in self.solution.problem.basis.dependent]
        if len(involved) > COLUMNS_NAMED:
            involved[COLUMNS_NAMED:] = [f"and {len(involved) - COLUMNS_NAMED} more"]
        return f"These columns are linearly dependent: {', '.join(involved)}." if involved else ""

    @property
    def gap(self) -> float:
        """The duality gap. A solve that stopped short also answers for its infeasible dual."""
        solution = self.solution
        return solution.gap if solution.converged else solution.excess_loss(np.zeros(1))

    @cached_property
    def unique(self) -> bool:
        return is_unique(self.solution)

    @cached_property
    def certificate(self) -> OutlierCertificate:
        if self.dependence:
            raise ValueError(f"{self.dependence} There is no certificate until one is removed.")
        loss = self.solution.problem.loss
        certificate = certify_outliers(
            pd.DataFrame(self.design[:, : len(self.columns)], columns=self.columns, copy=False),
            loss.norm,
            self.intercept,
            loss.outputs,
            sample_weight=self.sample_weight,
            balance=self.balance,
            dead_zone=loss.dead_zone,
        )
        shares = certificate.shares[: certificate.max_outliers + 1]
        return replace(certificate, gap=self.solution.excess_loss(shares))

    def outliers(self, cutoff: float) -> np.ndarray:
        """Return the rows whose residual, in some output, exceeds `cutoff` standard deviations."""
        loss, rank = self.solution.problem.loss, self.solution.problem.basis.rank
        used = np.arange(len(self.design))
        if self.sample_weight is not None:
            used = used[self.sample_weight > 0]
        sizes = np.abs(self.residuals[used])
        # The fit passes through up to `rank` rows, which say nothing of the noise.
        middle = min((len(sizes) + rank) // 2, len(sizes) - 1)
        deviations = np.partition(sizes, middle, axis=0)[middle] / ndtri(0.75)
        raised = -ndtri_exp(log_ndtr(-nonnegative("cutoff", cutoff)) - np.log(loss.outputs))
        large = (sizes > raised * deviations).any(axis=1)
        outside = lengths(sizes, loss.norm) > loss.dead_zone * (1 + 1e-7)
        rows: np.ndarray = used[large & outside]
        return rows
