"""Load a saved estimator, and check its certificate again."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

from certest.common import archive
from certest.common.threads import blas_threads_for
from certest.inverse.calibration.estimator import CalibratedEstimator
from certest.inverse.convolution.estimator import ConvolutionEstimator
from certest.inverse.estimators.base import BaseEstimator, Estimator, OutdatedEstimatorWarning
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.inverse.estimators.reductions import (
    HeldOutEstimator,
    NormalisedEstimator,
    RoundedEstimator,
)
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.models.polyhedra import Polyhedron

_KINDS = (
    IntervalEstimator,
    CalibratedEstimator,
    LinearEstimator,
    ConvolutionEstimator,
    PolyhedralEstimator,
    RepeatedEstimator,
    HeldOutEstimator,
    NormalisedEstimator,
    RoundedEstimator,
)
_PROCESSOR_DIFFERENCE = 1e-7


def load(path: str | PathLike[str]) -> Any:
    """Read a saved estimator, and prove its radius again.

    Parameters
    ----------
    path : str or path
        A file from an estimator's `save`, or from `certest design` or `certest calibrate`.

    Returns
    -------
    estimator
        Of the kind that was saved. If its radius rests on a rule that is known to fail, it still
        estimates, but certifies nothing, and an `OutdatedEstimatorWarning` says why.

    Raises
    ------
    ValueError
        If the file is damaged or newer, or claims more than it proves.

    Examples
    --------
    >>> import tempfile, numpy as np, certest as ce
    >>> problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ce.design_linear(problem).save(f"{folder}/estimator.npz")
    ...     print(ce.load(f"{folder}/estimator.npz").method)
    linear estimate
    """
    estimator = archive.read(path)
    if not isinstance(estimator, _KINDS):
        raise ValueError(f"{path} holds no estimator.")
    estimator = _migrated(estimator)
    try:
        with blas_threads_for(max(estimator.problem.A.shape)):
            _check(estimator)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} holds a broken certificate: {error}") from None
    if reason := estimator.notes.get("outdated"):
        warnings.warn(f"{path}: {reason}", OutdatedEstimatorWarning, stacklevel=2)
    return estimator


def _check(estimator: BaseEstimator) -> None:
    if isinstance(estimator, IntervalEstimator | CalibratedEstimator):
        estimator.check()  # its intervals are proved anew for each observation
        return
    assert isinstance(estimator, Estimator)
    if "outdated" in estimator.notes:  # as it was designed, knowing nothing of normalising
        estimator = replace(estimator, problem=replace(estimator.problem, normalised=False))
    radius = estimator._proved_radius()
    # A radius for exact data is all rounding, and moves with the order of arithmetic.
    allowed = estimator.radius * (1 + _PROCESSOR_DIFFERENCE)
    allowed += min(1e-14 * estimator.trivial_radius, 1e-3 * estimator.radius)
    if not radius <= allowed:
        raise ValueError(
            f"it claims a radius of {estimator.radius:.6g}, but proves only {radius:.6g}. "
            "Design the estimator again."
        )


def _migrated(estimator: BaseEstimator) -> BaseEstimator:
    """Format version 1 kept the simplex and normalising in notes, and no replicates."""
    problem, notes, faults = estimator.problem, dict(estimator.notes), []
    if notes.pop("range", None) is not None:
        problem = replace(problem, signals=Polyhedron.simplex(problem.signals.dimension))
    if notes.pop("normalise", False) or ("outdated" in notes and problem.normalised):
        problem = replace(problem, normalised=True)
        faults.append("leaves out the error of dividing by a noisy sum")
    if problem.uncertainty.replicate_mean is not None and not problem.uncertainty.measured:
        faults.append("treats replicates by a rule that can fail")
    if faults:
        notes["outdated"] = (
            f"The radius in this file {' and '.join(faults)}, so it is not certified. The "
            "estimates are as before, but have no bounds. The estimator should be designed again."
        )
    return replace(estimator, problem=problem, notes=notes)
