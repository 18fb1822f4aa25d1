"""`certest recover`: estimates with their intervals, from a saved estimator or a problem file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from certest.cli import pictures
from certest.cli.estimator_choice import (
    Request,
    design_with_progress,
    is_problem_file,
    is_quick_for_intervals,
)
from certest.cli.recovery_report import RecoveryReport
from certest.cli.terminal import Outputs, working
from certest.common.checks import Array
from certest.files.channels import ARRAY_OUTPUTS, array_paths, write_arrays
from certest.files.observations import read_observations
from certest.files.picture_formats import TIFFS
from certest.files.problems import named_files, read_problem_file
from certest.inverse.calibration.calibrated import CalibratedEstimator
from certest.inverse.estimators.estimator_base import Estimator
from certest.inverse.estimators.filter_estimator import ConvolutionEstimator
from certest.inverse.estimators.stored import load_estimator
from certest.inverse.intervals.diagnosis import Diagnosis
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.intervals.interval_design import design_intervals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DIAGNOSED = 10


def run(
    path: Path,
    data: Path,
    group: str | None,
    outputs: Outputs,
    ignore: Sequence[str],
    sigma: Path | None,
    time_limit: float | None,
    **reading: Any,
) -> None:
    """Load or design, recover and report. `reading` holds the options of `read_observations`."""
    is_problem = is_problem_file(path)
    inputs = [path, data, *([sigma] if sigma else ()), *(named_files(path) if is_problem else ())]
    pictures.redirected(outputs).check(inputs)
    with working("Reading the problem" if is_problem else "Checking the certificate"):
        given: Any = read_problem_file(path) if is_problem else load_estimator(path)
    estimator: Any = (
        design_with_progress(given, Request(), None)[0].estimator if is_problem else given
    )
    if (sigma or time_limit is not None) and not isinstance(estimator, IntervalEstimator):
        advice = "Design the estimator with --kind intervals."
        if isinstance(estimator, CalibratedEstimator):
            advice = "The widths of calibrated intervals come from the samples' own errors."
        raise ValueError(f"--sigma and --time-limit are for uncalibrated intervals. {advice}")
    reading["ignore"] = [*ignore, *([group] if group else ())]
    if not group and pictures.applies(estimator, data):
        pictures.recover(estimator, data, outputs, **reading)
        return
    if outputs.csv and outputs.csv.suffix.lower() in ARRAY_OUTPUTS:
        outputs = replace(outputs, csv=None, arrays=tuple(array_paths(outputs.csv)))
    outputs.check(inputs)
    with working("Reading the observations") as tell:
        *repeats, m = estimator.observation_shape
        if group and (not repeats or isinstance(estimator, ConvolutionEstimator)):
            raise ValueError("--group needs an estimator whose problem file has `repeats`.")
        names, is_complex = estimator.notes.get("observations"), estimator.problem.is_complex
        found = read_observations(data, m, names, allow_complex=is_complex, **reading)
        reading["allow_missing"] = True  # a reading that is missing needs no bar
        bars = sigma and read_observations(sigma, m, names, **reading)
        if bars:
            found.require_same_rows(bars, f"{sigma} and {data}")
        found = found.grouped(repeats[0], group, ignore) if repeats else found
        in_part = isinstance(estimator, IntervalEstimator) and not (
            repeats or estimator.problem.normalised
        )
        found = found.complete(in_part)
        options: dict[str, Any] = {"missing": "drop"} if in_part else {}
        options |= {"sigma": bars.values[found.kept]} if bars else {}
        options |= {} if time_limit is None else {"time_limit": time_limit}
        if outputs.arrays and outputs.arrays[0].suffix.lower() in TIFFS and not found.grid:
            raise ValueError(f"{data} is no cube, so it gives no maps. Name a .csv or .npy file.")
        total = len(found.values)
        recovery = estimator.recover_checked(
            found.values, lambda done: tell(f"Recovering: {done:,} of {total:,} done"), **options
        )
        tell("Finding how observations contradict the model")
        is_whole = np.isfinite(found.values.reshape(total, -1)).all(axis=1)
        marked = np.flatnonzero(recovery.unexplained & is_whole & (not sigma))[:MOST_DIAGNOSED]
        diagnoses = _diagnoses(estimator, {int(at): found.values[at] for at in marked})
    result = RecoveryReport(estimator, found, recovery, diagnoses)
    outputs.write_table(outputs.csv, result.table)
    if outputs.arrays:
        write_arrays(outputs.arrays[0], result.whole, list(result.frame.columns), found.tags)
    outputs.write_plot(lambda: _figure(result))
    with_table = not (outputs.csv or outputs.arrays)
    outputs.show(lambda: result.summary(with_table, outputs.arrays), result.record)


def _figure(result: RecoveryReport) -> "Figure":
    from certest.inverse.plots.estimates import batch

    if result.found.grid:
        return result.whole.plot()
    if len(result.frame) == 1:
        return result.recovery[0].plot()
    quantities = result.frame.columns.rename("quantity")
    return batch(result.recovery, pd.Index(_naming(result.found.labels)), quantities)


def _diagnoses(estimator: Estimator, observations: dict[int, Array]) -> dict[int, Diagnosis]:
    """An estimator with a radius borrows the tests of fit that intervals have."""
    if not observations or isinstance(estimator, CalibratedEstimator):
        return {}
    if not isinstance(estimator, IntervalEstimator):
        repeats: dict[str, Any] = {
            key: getattr(estimator, key, None) for key in ("samples", "redrawn")
        }
        if not is_quick_for_intervals(estimator.problem):
            return {}
        with suppress(ValueError):
            tests = design_intervals(estimator.problem, estimator.epsilon, time_limit=0, **repeats)
            return _diagnoses(replace(tests, notes=estimator.notes), observations)
        return {}
    found = {at: estimator.diagnose(omega) for at, omega in observations.items()}
    return {at: diagnosis for at, diagnosis in found.items() if diagnosis.contradicts}


def _naming(labels: pd.DataFrame) -> "pd.Series[Any]":
    """The first of the table's own columns that tells the rows apart, or else their lines."""
    own = (cells for _, cells in labels.iloc[:, 1:].items() if cells.nunique() == len(cells))
    return next(own, labels.iloc[:, 0])
