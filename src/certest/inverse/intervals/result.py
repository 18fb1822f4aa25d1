"""What an interval estimator returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.estimators.recovery import Recovery


@dataclass(frozen=True, eq=False, repr=False)
class IntervalRecovery(Recovery):  # numpydoc ignore=PR01
    """The `Recovery` of an interval estimator, which also has the signal that was fitted.

    Attributes
    ----------
    lower, upper : ndarray (..., nu)
        The ends. Where `contradicts`, they are those of the signal set alone.
    suspects : ndarray of bool (..., m)
        With `outliers`, the readings that the estimate leaves out. That list is not certified.
    signal : ndarray (..., n)
        The signal that was fitted to the readings.
    """

    lower: Array
    upper: Array
    suspects: NDArray[np.bool_] = field(repr=False)
    signal: Array = field(repr=False)

    @property
    def fitted(self) -> Array:
        """(..., m): the readings that `signal` predicts."""
        return self._readings_of(self.signal)


def interval_recovery(
    estimator: Any, repeats: Array, shape: tuple[int, ...], step: float, **arrays: Any
) -> IntervalRecovery:
    """The user's result for a whole batch `repeats` (B, samples, m) of leading axes `shape`.

    `arrays` are the estimate, contradicts, lower, upper, suspects and signal, each with B rows.
    """
    readings = repeats[:, 0] if repeats.shape[1] == 1 else repeats.mean(axis=1)
    found = IntervalRecovery(**arrays, readings=readings, estimator=estimator).judged(step)
    if found.batch_test.rejects_model or estimator.notes.get("outdated"):
        lower, upper = (np.tile(end, (len(repeats), 1)) for end in estimator.prior_ranges)
        found = replace(
            found, lower=np.minimum(lower, found.estimate), upper=np.maximum(upper, found.estimate)
        )
    return found.shaped(shape)
