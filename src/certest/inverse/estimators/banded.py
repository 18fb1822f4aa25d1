"""What a filter recovered, and which of its estimates the bounds cover."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.convolution.data_checks import Mask, affected
from certest.inverse.estimators.recovery import Recovery


@dataclass(frozen=True, eq=False, repr=False)
class BandedRecovery(Recovery):
    """A filter's estimates, with ends that hold every sample at once with probability 1 - epsilon.

    Attributes
    ----------
    unusable : ndarray of bool, shaped as the data, or None
        The samples that are clipped or missing. It is None if there is no such sample.
    """

    unusable: Mask | None = field(default=None, repr=False)

    @cached_property
    def certified(self) -> Mask:
        """Shaped as `estimate`: the estimates that the radius and the band cover.

        They lie in the estimator's region and read no `unusable` sample, and their data do not
        contradict the model.
        """
        estimator, shape = self.estimator, self.estimator.observation_shape
        covered = np.zeros(self.estimate.shape, bool).reshape(-1, *shape)
        covered[:, *estimator.region] = not estimator.notes.get("outdated")
        covered[np.ravel(self.contradicts)] = False
        if self.unusable is not None:
            for each, marked in zip(covered, self.unusable.reshape(covered.shape), strict=True):
                each &= ~affected(marked, estimator.filter, estimator.problem.is_periodic)
        return covered.reshape(self.estimate.shape)

    @property
    def rms_radius(self) -> Array:
        """For each picture or signal, a bound on the r.m.s. error of its `certified` estimates."""
        counts = np.count_nonzero(self.certified.reshape(*np.shape(self.contradicts), -1), axis=-1)
        return np.where(counts, self.estimator.radius / np.sqrt(np.maximum(counts, 1)), np.inf)[()]

    @cached_property
    def lower(self) -> Array:  # type: ignore[override]
        """Shaped as `estimate`. Where that is not `certified`, the ends are the signal set's."""
        return self._end(-1)

    @cached_property
    def upper(self) -> Array:  # type: ignore[override]
        """Shaped as `estimate`."""
        return self._end(1)

    def _quantities(self, count: int) -> dict[str, Any]:
        return {"sample": range(count)}

    def _end(self, side: int) -> Array:
        scene = self.estimator.problem.scene
        ends = np.where(self.certified, self.estimate + side * self.estimator.band(), side * np.inf)
        return ends.clip(scene.lower, scene.upper, out=ends)
