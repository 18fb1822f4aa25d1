"""`certest design`: from a problem file to a saved estimator, with advice if its radius is weak."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli import pictures
from certest.cli.estimator_choice import ChosenEstimator, Request, design_with_progress, guarantee
from certest.cli.terminal import Outputs, working
from certest.common.names import listed, or_numbered
from certest.common.summary import wrapped
from certest.common.wording import abridged, rounded_up
from certest.files.problems import StatedProblem, named_files, read_problem_file
from certest.inverse.estimators.estimator_base import (
    WEAK,
    RadiusEstimator,
    innermost,
    without_weakness_warnings,
)
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.models.problem import ConvolutionProblem, InverseProblem
from certest.inverse.models.uncertainty import Uncertainty

_LARGEST_PREVIEW = 2 * 10**4  # quantities times unknowns, for a trial that nobody asked for
_TRIAL_SECONDS = 2.0
_TRIAL_TOL = 0.02
_REMEDIES = {
    "bias": "A smaller signal set would help most, or fewer and coarser quantities (`B`, `sums`).",
    "noise": "Less noise would help most, or repeated observations (`repeats`).",
    "uncertainty": "A better known matrix would help most, or repeats that each draw it afresh.",
}


def run(path: Path, request: Request, outputs: Outputs) -> None:
    """Design, save and report."""
    outputs.check([path, *named_files(path)])
    with working("Reading the problem"):
        stated = read_problem_file(path)
    if isinstance(stated.problem, ConvolutionProblem):
        pictures.design(stated, request, outputs)
        return
    found, stopped = design_with_progress(stated, request, outputs.estimator)
    estimator = found.estimator
    outputs.write_table(outputs.csv, lambda: _contrast(stated, estimator))
    report = _of_intervals if isinstance(estimator, IntervalEstimator) else _of_radius
    remarks, details = report(stated, found, request, stopped, outputs)
    named = {"Observations": stated.observations, "Quantities": stated.targets}
    after = [f"{kind}: {listed(names)}." for kind, names in named.items() if names] + remarks
    if stopped:
        after.append(f"Stopped by the {stopped}. The bounds are valid, but may not be the least.")
    saved = outputs.estimator
    after.append(f"Saved to {saved}." if saved else "Not saved: name a file with -o.")
    details |= {"stopped": stopped, "radii": found.radii}
    details |= {"observations": stated.observations, "targets": stated.targets}
    outputs.show(
        lambda: f"{estimator.summary()}\n\n{wrapped(after)}",
        lambda: guarantee(estimator) | details,
    )


def _of_radius(
    stated: StatedProblem,
    found: ChosenEstimator,
    request: Request,
    stopped: str | None,
    outputs: Outputs,
) -> tuple[list[str], dict[str, Any]]:
    best, remarks = found.estimator, []
    assert isinstance(best, RadiusEstimator)
    with working("Finding what would help"):
        advice = [] if stopped else _what_would_help(best)
    if advice:
        advice.append("--kind intervals uses the signal at hand, and may do far better.")
    if not stopped and request.kind is None and len(found.radii) == 1:
        advice.append("--kind best also tries a polyhedral estimate, which takes longer.")
    if np.ptp(best.radii) > 0.01 * best.radius:
        each = zip(or_numbered(stated.targets, "x", len(best.radii)), best.radii, strict=True)
        own = abridged([f"{name} {rounded_up(radius)}" for name, radius in each], 12)
        remarks.append(f"Each quantity's own radius: {own}.")
    if len(found.radii) > 1:
        tried = ", ".join(f"{kind} {rounded_up(radius)}" for kind, radius in found.radii.items())
        remarks.append(f"Radii of the designs that were tried: {tried}.")
    if outputs.plot:
        from certest.inverse.plots import estimates as plots

        outputs.write_plot(lambda: plots.design(best, found.radii))
    details = {"gap": best.gap, "split": _split(best), "advice": advice}
    return remarks + advice, details | {"quantity_radii": best.radii}


def _of_intervals(
    stated: StatedProblem,
    found: ChosenEstimator,
    request: Request,
    stopped: str | None,
    outputs: Outputs,
) -> tuple[list[str], dict[str, Any]]:
    estimator, advice = found.estimator, [found.reason] * bool(found.reason)
    assert isinstance(estimator, IntervalEstimator)
    details: dict[str, Any] = {"gap": None, "split": None, "advice": advice, "widths": None}
    is_wanted = not stopped and stated.problem.B.size <= _LARGEST_PREVIEW
    is_known = stated.typical is not None or np.isfinite(stated.problem.signals.bounds).all()
    if not (outputs.plot or (is_wanted and is_known)):
        return advice, details
    with working("Trying a noiseless observation"):
        trial = estimator.preview()
    names = or_numbered(stated.targets, "x", len(trial.estimate))
    details["widths"] = widths = trial.upper - trial.lower
    signal = "a central" if stated.typical is None else "the typical"
    if outputs.plot:
        outputs.write_plot(trial.plot)
    each = abridged([f"{name} {width:.2g}" for name, width in zip(names, widths, strict=True)], 12)
    return [f"Widths at {signal} signal, if its noise happened to be 0: {each}.", *advice], details


def _contrast(stated: StatedProblem, estimator: Any) -> pd.DataFrame:
    """A row for each observation. A linear estimate is their weighted sum plus the last row."""
    is_intervals = isinstance(estimator, IntervalEstimator)
    contrast = estimator.contrasts.T if is_intervals else estimator.contrast
    rows = or_numbered(stated.observations, "", estimator.observation_shape[-1])
    if stated.problem.is_complex:
        rows = [f"{row} {part}" for part in ("real", "imaginary") for row in rows]
    values = np.hstack(list(contrast)) if contrast.ndim == 3 else contrast
    columns = or_numbered(None, "h", values.shape[1])
    if not is_intervals and (core := _linear_core(estimator)):
        rows, values = [*rows, "offset"], np.vstack([values, core.offset])
        columns = or_numbered(stated.targets, "x", values.shape[1])
    table = pd.DataFrame(values, pd.Index(rows, name="observation"), columns)
    return table.reset_index(allow_duplicates=True)


def _linear_core(estimator: RadiusEstimator) -> LinearEstimator | None:
    """The linear estimator that does the work, if it is one."""
    core = innermost(estimator)
    return core if isinstance(core, LinearEstimator) else None


def _split(estimator: RadiusEstimator) -> dict[str, float] | None:
    """The radius by its sources, where the estimator tells them."""
    core = _linear_core(estimator)
    return core.split if core and core.contrast.any() else None


def _what_would_help(estimator: RadiusEstimator) -> list[str]:
    """Nothing for a strong radius. One without a split is explained by easier problems."""
    if estimator.radius <= WEAK * estimator.trivial_radius:
        return []
    if parts := _split(estimator):
        return [_REMEDIES[max(parts, key=parts.__getitem__)]]
    problem = estimator.problem
    if isinstance(estimator, RepeatedEstimator):
        problem = problem.averaged(estimator.samples, estimator.redrawn)
    easier = {"without noise": replace(problem, noise=problem.noise.scaled(0) or problem.noise)}
    if problem.families or problem.uncertainty.measured:
        easier["with an exact matrix"] = replace(problem, uncertainty=Uncertainty())
        easier["with neither error"] = replace(easier["without noise"], uncertainty=Uncertainty())
    trials = {case: _tried(each, estimator.epsilon) for case, each in easier.items()}
    radii = [f"{_text(each)} {case}" for case, each in trials.items() if not each.vacuous]
    if radii:
        return [f"A linear estimate would reach {', '.join(radii)}."]
    if any(each.gap > 2 * _TRIAL_TOL for each in trials.values()):
        return []
    return [
        "Even exact readings through an exact matrix would not do: the observations miss too many "
        f"directions of the signal. {_REMEDIES['bias']}"
    ]


def _text(trial: RadiusEstimator) -> str:
    return rounded_up(trial.radius) if trial.radius > 1e-8 * trial.trivial_radius else "nearly 0"


def _tried(problem: InverseProblem, epsilon: float) -> RadiusEstimator:
    with without_weakness_warnings():
        return design_linear(
            problem, epsilon, tol=_TRIAL_TOL, criterion="radius", time_limit=_TRIAL_SECONDS
        )
