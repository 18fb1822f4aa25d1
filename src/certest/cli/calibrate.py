"""`certest calibrate`: from samples of known truth to a saved, calibrated estimator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.estimator_choice import Request, design_with_progress, guarantee, is_problem_file
from certest.cli.terminal import Outputs, working
from certest.common.names import or_numbered, select
from certest.common.summary import wrapped
from certest.files.observations import Observations, paired, read_observations
from certest.files.problems import named_files, read_problem_file
from certest.inverse.calibration.calibrated import CalibratedEstimator
from certest.inverse.estimators.estimator_base import without_weakness_warnings
from certest.inverse.estimators.stored import load_estimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.models.problem import ConvolutionProblem


def run(
    path: Path,
    data: Path,
    known: Path | None,
    epsilon: float | None,
    group: str | None,
    outputs: Outputs,
    ignore: Sequence[str],
    **reading: Any,
) -> None:
    """Calibrate, save and report. `reading` holds the options of `read_observations`."""
    outputs.check(
        [path, data, known or data, *(named_files(path) if is_problem_file(path) else ())]
    )
    estimator = _uncalibrated(path)
    with working("Calibrating"), without_weakness_warnings():  # the summary tells of it
        found, truths, pairing = _samples(estimator, data, known, [*ignore], group, reading)
        labels = pd.concat([each.labels.reset_index(drop=True) for each in (found, truths)], axis=1)
        labels = labels.loc[:, ~labels.columns.duplicated()]
        both = Observations(np.hstack([found.values, truths.values]), labels)
        if estimator.samples:
            both, group = both.grouped(estimator.samples, group, ignore), None
        both, m = both.complete(), estimator.observation_shape[-1]
        values = _of_each_sample(both.values[..., m:].real)
        groups = None
        if group:
            (group,) = select([group], list(labels.columns), "The tables", "label column")
            groups = both.labels[group].to_numpy()
        calibrated = estimator.calibrate(both.values[..., :m], values, groups, epsilon=epsilon)
        figures = _figures(calibrated)
    if outputs.estimator:
        calibrated.save(outputs.estimator)
    outputs.write_table(outputs.csv, lambda: figures)
    outputs.write_plot(calibrated.plot)
    remarks = [
        f"Truths were paired with observations {f'by {pairing!r}' if pairing else 'in order'}."
    ]
    remarks = remarks if known else []
    if both.dropped:
        remarks.append(f"Dropped for a missing value: {both.dropped:,}.")
    saved = outputs.estimator
    remarks.append(f"Saved to {saved}." if saved else "Not saved: name a file with -o.")
    details = {
        "samples": calibrated.sample_count,
        "least_epsilon": calibrated.least_epsilon,
        "contradicts": calibrated.before.contradicts,
        "paired_by": pairing,
        "dropped": both.dropped,
    }
    outputs.show(
        lambda: f"{calibrated.summary()}\n\n{wrapped(remarks)}",
        lambda: guarantee(calibrated) | details | {name: figures[name] for name in figures.columns},
    )


def _uncalibrated(path: Path) -> IntervalEstimator:
    with working("Reading the problem"):
        given: Any = read_problem_file(path) if is_problem_file(path) else load_estimator(path)
    if isinstance(given.problem, ConvolutionProblem):
        raise ValueError(f"{path} is about a convolution, which cannot be calibrated.")
    if is_problem_file(path):
        given = design_with_progress(given, Request(kind="intervals"), None)[0].estimator
    if isinstance(given, CalibratedEstimator):
        return given.uncalibrated
    if not isinstance(given, IntervalEstimator):
        raise ValueError(
            f"{path} holds a {given.method}, but calibration starts from intervals. Give the "
            "problem file in its place, or design with --kind intervals."
        )
    return given


def _samples(
    estimator: IntervalEstimator,
    data: Path,
    known: Path | None,
    ignore: list[str],
    group: str | None,
    reading: dict[str, Any],
) -> tuple[Observations, Observations, str | None]:
    """The observations, a truth for each, and the label by which they were paired."""
    names, targets = (estimator.notes.get(kind) for kind in ("observations", "targets"))
    problem, m, labels = (
        estimator.problem,
        estimator.observation_shape[-1],
        [group] if group else [],
    )
    of_truths: dict[str, Any] = {"labels": labels, "kind": "quantities"}
    if known:
        of_truths["allow_missing"] = reading["allow_missing"]
    elif targets:
        ignore, of_truths = [*ignore, *targets], of_truths | reading
    else:
        raise ValueError(
            "The quantities have no names to find in the table; give a file of truths."
        )
    reading = reading | {"labels": labels, "allow_complex": problem.is_complex}
    found = read_observations(data, m, names, ignore=ignore, **reading)
    truths = read_observations(known or data, len(problem.B), targets, **of_truths)
    return (found, *paired(found, truths, known)) if known else (found, truths, None)


def _of_each_sample(truths: np.ndarray) -> np.ndarray:
    """(rows, nu), from truths that an estimator with repeats has once for each repeat."""
    if truths.ndim == 3 and (differ := np.ptp(truths, axis=1).any(axis=1)).any():
        raise ValueError(f"The repeats of sample {differ.argmax() + 1} have different truths.")
    return truths[:, 0] if truths.ndim == 3 else truths


def _figures(calibrated: CalibratedEstimator) -> pd.DataFrame:
    before, after = calibrated.before, calibrated.after
    return pd.DataFrame(
        {
            "quantity": or_numbered(calibrated.notes.get("targets"), "x", len(before.error)),
            "error_before": before.error,
            "width_before": before.width,
            "coverage_before": before.coverage,
            "error_after": after.error,
            "width_after": after.width,
            "coverage_after": after.coverage,
        }
    )
