"""What the contrast stage hands to the later ones."""

from dataclasses import dataclass

from certest.common.archive import storable
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.inverse.estimators.repeated import RepeatedEstimator


@storable
@dataclass(frozen=True)
class Candidate:
    """An estimator under comparison, and whether it was designed for its r.m.s. error."""

    estimator: LinearEstimator | PolyhedralEstimator | RepeatedEstimator
    by_rms: bool
