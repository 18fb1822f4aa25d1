"""Load a saved estimator, and check its certificate again."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from certest.common import archive
from certest.common.rounding import largest_steps
from certest.common.threads import blas_threads_for
from certest.inverse.calibration.calibrated import CalibratedEstimator
from certest.inverse.estimators.estimator_base import (
    Estimator,
    OutdatedEstimatorWarning,
    RadiusEstimator,
)
from certest.inverse.estimators.filter_estimator import ConvolutionEstimator
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.model_readings import picture_shape
from certest.inverse.estimators.polyhedral import PolyhedralEstimator
from certest.inverse.estimators.reductions import (
    HeldOutEstimator,
    NormalisedEstimator,
    RoundedEstimator,
)
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.models.convolution import is_off_centre, pedestal
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.replicates import Specimens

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


def load_estimator(path: str | PathLike[str]) -> Any:
    """Read a saved estimator and prove its bound again, for `certest.load`."""
    if archive.stored_class(path) in ("SavedFit", "SavedPlant"):
        raise ValueError(f"{path} holds a regression or a plant model; use certest predict.")
    estimator, version = archive.read_with_version(path)
    if not isinstance(estimator, _KINDS):
        raise ValueError(f"{path} holds no estimator.")
    estimator = _migrated(estimator, version)
    try:
        with blas_threads_for(max(estimator.problem.A.shape)):
            _check(estimator)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} holds a broken certificate: {error}") from None
    if reason := estimator.notes.get("outdated"):
        warnings.warn(f"{path}: {reason}", OutdatedEstimatorWarning, stacklevel=3)
    return estimator


def _check(estimator: Estimator) -> None:
    if isinstance(estimator, IntervalEstimator | CalibratedEstimator):
        estimator.check()  # its intervals are proved anew for each observation
        return
    assert isinstance(estimator, RadiusEstimator)
    if "outdated" in estimator.notes:  # it claims nothing
        return
    radius = estimator._proved_radius()
    # A radius for exact data is all rounding, and moves with the order of arithmetic.
    allowed = estimator.radius * (1 + _PROCESSOR_DIFFERENCE)
    allowed += min(1e-14 * estimator.trivial_radius, 1e-3 * estimator.radius)
    if not radius <= allowed:
        raise ValueError(
            f"it claims a radius of {estimator.radius:.6g}, but proves only {radius:.6g}. "
            "Design the estimator again."
        )


def _migrated(estimator: Estimator, version: int) -> Estimator:
    """Withdraw the bounds of an older file where they rest on a rule that is known to fail.

    Version 1 kept the simplex and normalising in notes, and no replicates. Version 2 guessed the
    step of rounding, a kernel's centre and zero level, and the boundary of a small picture.
    """
    if version > 2:
        return estimator
    problem, notes, faults = estimator.problem, dict(estimator.notes), []
    if notes.pop("range", None) is not None:
        problem = replace(problem, signals=Polyhedron.simplex(problem.signals.dimension))
    if notes.pop("normalise", False) or ("outdated" in notes and problem.normalised):
        problem = replace(problem, normalised=True)
        faults.append("leaves out the error of dividing by a noisy sum")
    if isinstance(estimator, ConvolutionEstimator):
        if is_off_centre(kernel := estimator.problem.A.kernel) or pedestal(kernel):
            faults.append("rests on a guess of the kernel's centre, or of its zero level")
    elif "observations" in notes and picture_shape(problem):  # a problem file with no `boundary`
        faults.append("rests on a guess that the picture is zero past its edge")
    measured = problem.uncertainty.measured
    if problem.uncertainty.replicate_mean is not None and not measured:
        faults.append("treats replicates by a rule that can fail")
    if isinstance(measured, Specimens) and not measured.is_declared:
        coarsest = np.column_stack([largest_steps(samples) for samples in measured.columns])
        steps = np.where(np.isinf(coarsest), measured.steps, np.maximum(coarsest, measured.steps))
        uncertainty = replace(problem.uncertainty, measured=replace(measured, steps=steps))
        problem = replace(problem, uncertainty=uncertainty)
        # Intervals are proved anew with the larger steps, but a stored radius is not.
        proved = steps if isinstance(estimator, IntervalEstimator) else measured.steps
        if (coarsest > proved * (1 + 1e-6)).any():
            faults.append("rests on a guess of the step to which the replicates were rounded")
        elif isinstance(estimator, RadiusEstimator):
            problem = estimator.problem
    if faults:
        notes["outdated"] = (
            f"The bound in this file {' and '.join(faults)}, so it is not certified. The "
            "estimates are as before, but have no bounds. The estimator should be designed again."
        )
    return replace(estimator, problem=problem, notes=notes)
