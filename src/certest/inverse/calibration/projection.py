"""Bring corrected estimates back to values that a signal of the set has."""

from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.inverse.intervals.design import design_intervals
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.problem import InverseProblem

_PRECISION = 1e-3  # of the scales: noise this small makes the fit plain least squares


class Projection:
    """The nearest B x with x in the set, where quantity j is measured in units of `scales[j]`."""

    def __init__(self, problem: InverseProblem, scales: Array) -> None:
        self._problem, self._inverse = problem, np.linalg.pinv(problem.B)
        self._scales = np.maximum(scales, 1e-9 * scales.max() or 1)

    @cached_property
    def _fitter(self) -> IntervalEstimator:
        """An estimator whose readings are the quantities themselves."""
        B, noise = self._problem.B, Gaussian(_PRECISION, covariance=self._scales**2)
        direct = InverseProblem(B, B, noise=noise, signals=self._problem.signals)
        return design_intervals(direct, time_limit=0)

    def __call__(self, values: Array, signals: Array) -> Array:
        """Project `values` (B, nu). A shift of the nearby `signals` (B, n) often gives them."""
        B = self._problem.B
        shifted = signals + (values - signals @ B.T) @ self._inverse.T
        projected: Array = shifted @ B.T
        if len(outside := np.flatnonzero(~self._problem.signals.contains(shifted))):
            projected[outside] = self._fitter._estimated(values[outside]).estimate
        return projected
