"""`certest design`: from a problem file to a saved, certified estimator."""

from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from certest.cli import pictures
from certest.cli.advice import linear_core, split, what_would_help
from certest.cli.designing import Designed, Request, designed
from certest.cli.progress import interruptible, working
from certest.cli.terminal import Outputs, wrapped
from certest.common.names import listed, or_numbered
from certest.common.wording import abridged, rounded_up
from certest.files.problems import ProblemFile, named_files, read_problem_file
from certest.inverse.convolution.problem import ConvolutionProblem
from certest.inverse.estimators.base import BaseEstimator, Estimator
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.solvers.control import Progress

_LARGEST_PREVIEW = 2 * 10**4  # quantities times unknowns, for a trial that nobody asked for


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
        lambda: wrapped([*estimator.summary().splitlines(), "", *after]),
        lambda: guarantee(estimator) | details,
    )


def design_with_progress(
    stated: ProblemFile, request: Request, saved: Path | None
) -> tuple[Designed, str | None]:
    """The design, and what stopped it early. It is saved before another Ctrl-C is heard."""
    stopping = "Certifying the best estimator so far. Another Ctrl-C abandons it."
    with working("Designing") as tell, interruptible(lambda: tell(stopping)) as interrupted:

        def progress(now: Progress) -> bool:
            state = f"gap {now.gap:.2%}" if np.isfinite(now.gap) else "gap unknown"
            if now.stage == "contrasts":
                state = f"{now.value:.0%} done"
            going = f"Designing ({now.stage}): {state}. Ctrl-C keeps the best so far."
            tell(stopping if interrupted.is_set() else going)
            return interrupted.is_set()

        started = monotonic()
        found = designed(stated, request, progress)
        late = request.time_limit is not None and monotonic() - started >= request.time_limit
        if saved:
            found.estimator.save(saved)
    return found, "interrupt" if interrupted.is_set() else "time limit" if late else None


def guarantee(estimator: BaseEstimator) -> dict[str, Any]:
    """What the bounds mean, for JSON. Intervals have no radius before the data."""
    outdated = estimator.notes.get("outdated")
    radius = estimator if isinstance(estimator, Estimator) and not outdated else None
    return {
        "method": estimator.method,
        "radius": radius and radius.radius,
        "epsilon": estimator.epsilon,
        "simultaneous": getattr(estimator, "simultaneous", True),
        "norm": estimator.problem.norm.describe(),
        "trivial_radius": radius and radius.trivial_radius,
        "vacuous": bool(outdated or getattr(estimator, "vacuous", False)),
        "outdated": outdated,
        "assumptions": estimator.assumptions(),
    }


def _of_radius(
    stated: ProblemFile, found: Designed, request: Request, stopped: str | None, outputs: Outputs
) -> tuple[list[str], dict[str, Any]]:
    best, remarks = found.estimator, []
    assert isinstance(best, Estimator)
    with working("Finding what would help"):
        advice = [] if stopped else what_would_help(best)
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
        from certest.plots import estimates as plots

        outputs.write_plot(lambda: plots.design(found.radii, best.trivial_radius, split(best)))
    details = {"gap": best.gap, "split": split(best), "advice": advice}
    return remarks + advice, details | {"quantity_radii": best.radii}


def _of_intervals(
    stated: ProblemFile, found: Designed, request: Request, stopped: str | None, outputs: Outputs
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
    signal = "a middling" if stated.typical is None else "the typical"
    if outputs.plot:
        outputs.write_plot(trial.plot)
    each = abridged([f"{name} {width:.2g}" for name, width in zip(names, widths, strict=True)], 12)
    return [f"Widths at {signal} signal, if its noise happened to be 0: {each}.", *advice], details


def _contrast(stated: ProblemFile, estimator: Any) -> pd.DataFrame:
    """A row for each observation. A linear estimate is their weighted sum plus the last row."""
    is_intervals = isinstance(estimator, IntervalEstimator)
    contrast = estimator.contrasts.T if is_intervals else estimator.contrast
    rows = or_numbered(stated.observations, "", estimator.observation_shape[-1])
    if stated.problem.is_complex:
        rows = [f"{row} {part}" for part in ("real", "imaginary") for row in rows]
    values = np.hstack(list(contrast)) if contrast.ndim == 3 else contrast
    columns = or_numbered(None, "h", values.shape[1])
    if not is_intervals and (core := linear_core(estimator)):
        rows, values = [*rows, "offset"], np.vstack([values, core.offset])
        columns = or_numbered(stated.targets, "x", values.shape[1])
    table = pd.DataFrame(values, pd.Index(rows, name="observation"), columns)
    return table.reset_index(allow_duplicates=True)
