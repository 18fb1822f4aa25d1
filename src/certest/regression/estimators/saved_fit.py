"""What the file of a fitted regressor holds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from certest.common.archive import storable
from certest.common.checks import Array
from certest.common.frames import SavedLabels
from certest.regression.estimators.inputs import Data
from certest.regression.estimators.prediction import Band
from certest.regression.estimators.reports import Estimates


@storable
@dataclass(frozen=True, eq=False)
class SavedRows:
    """The arguments of `fit`, from which the same fit is computed again."""

    X: Array  # (N, n), NaN in the rows that were dropped
    y: Array  # (N, m)
    sample_weight: Array | None
    groups: SavedLabels | None
    index: SavedLabels

    @classmethod
    def of(cls, data: Data) -> Self:
        design, groups = data.design, data.design.groups
        X, y = design.matrix[:, : len(design.columns)].copy(), data.responses.copy()
        X[data.dropped] = y[data.dropped] = np.nan
        labels = None if groups is None else SavedLabels.of(groups.labels[groups.numbers])
        return cls(X, y, design.sample_weight, labels, SavedLabels.of(data.index))

    def arguments(self, estimates: Estimates, named: bool) -> tuple[Any, ...]:
        """Return X, y, sample_weight and groups. Unless it was `named`, X is a bare array."""
        index = self.index.restored()
        X = pd.DataFrame(self.X, index, list(estimates.columns)) if named else self.X
        y = pd.DataFrame(self.y, index, list(estimates.outputs))
        return (
            X if X.shape[1] else None,
            y.iloc[:, 0] if estimates.flat else y,
            self.sample_weight,
            self.groups and self.groups.restored().to_numpy(),
        )


@storable
@dataclass(frozen=True, eq=False)
class SavedFit:
    """A regressor. Only `rows` holds any row of the table, or its label, weight or residual."""

    kind: str  # the name of the regressor's class
    parameters: dict[str, Any]
    named: bool  # X had column names, which new rows must match
    estimates: Estimates
    bands: tuple[Band, ...]
    notes: dict[str, Any]
    rows: SavedRows | None
