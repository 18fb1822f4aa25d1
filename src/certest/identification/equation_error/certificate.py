"""The equation-error fit's certificate, restated for the model that is returned."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.regression.outliers.certificate import OutlierCertificate

SAFE = 1 + 1e-9  # covers the rounding of a few sums


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelCertificate(OutlierCertificate):
    """Counts are of equations, and `noise` is equation error. The error bounds are the model's.

    `distance`, (p, n), is the model's coefficients minus the equation-error fit's, with any
    intercept last; each bound grows by it. `scope` says in words what is covered.
    """

    distance: Array
    scope: str

    @classmethod
    def of(cls, found: OutlierCertificate, distance: Array, scope: str) -> "ModelCertificate":
        same = {each.name: getattr(found, each.name) for each in fields(found) if each.init}
        return cls(**same, distance=distance, scope=scope)

    def error_bound(self, noise: float, outliers: int) -> float:
        return super().error_bound(noise, outliers) + SAFE * float(np.linalg.norm(self.distance))

    def coefficient_bounds(self, noise: float, outliers: int) -> Array:
        further: Array = SAFE * np.linalg.norm(self.distance, self.loss.norm, axis=0)
        return super().coefficient_bounds(noise, outliers) + further

    def prediction_bound(self, X: Any, noise: float, outliers: int) -> Array | float:
        bounds, width = super().prediction_bound(X, noise, outliers), len(self.columns)
        moved = np.asarray(X, dtype=float) @ self.distance[:, :width].T + self.distance[
            :, width:
        ].sum(axis=1)
        further: Array = SAFE * np.linalg.norm(moved, self.loss.norm, axis=-1)
        return bounds + further

    def explain(self, row_names: Collection[object] | None = None) -> str:
        return f"{self.scope} {super().explain(row_names)}"
