"""Load a saved estimator, and check its certificate again."""

from pathlib import Path

from certest.common import archive
from certest.common.threads import blas_threads_for
from certest.inverse.estimators.base import Estimator
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.inverse.estimators.repeated import RepeatedEstimator

_KINDS = (LinearEstimator, PolyhedralEstimator, RepeatedEstimator)
_PROCESSOR_DIFFERENCE = 1e-7


def load(path: str | Path) -> Estimator:
    """Read what `Estimator.save` wrote. A file whose radius is not proved again is refused."""
    estimator = archive.read(path)
    if not isinstance(estimator, _KINDS):
        raise ValueError(f"{path} holds no estimator.")
    try:
        with blas_threads_for(max(estimator.problem.A.shape)):
            radius = estimator.certified_radius()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} holds a broken certificate: {error}") from None
    if not radius <= estimator.radius * (1 + _PROCESSOR_DIFFERENCE):
        raise ValueError(
            f"{path} claims a radius of {estimator.radius:.6g}, but its certificate proves only "
            f"{radius:.6g}. Design the estimator again."
        )
    return estimator
