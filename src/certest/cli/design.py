"""`certest design`: from a problem file to a saved, certified estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from certest.cli import pictures
from certest.cli.advice import linear_core, split, what_would_help
from certest.cli.progress import interruptible, working
from certest.cli.terminal import Outputs, wrapped
from certest.common.names import listed, or_numbered
from certest.common.wording import rounded_up
from certest.files.problems import ProblemFile, named_files, read_problem_file
from certest.inverse.convolution.problem import ConvolutionProblem
from certest.inverse.estimators.base import Estimator, without_weakness_warnings
from certest.inverse.estimators.comparison import compare
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import design_polyhedral
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.solvers.control import Progress

LARGEST_COMPARED = 64  # past this side, a polyhedral design takes many times longer


@dataclass(frozen=True)
class Request:
    """The options of a design. The problem decides a `kind` or `epsilon` that is None."""

    kind: str | None
    epsilon: float | None
    bound: str
    criterion: str | None
    solver: str
    tol: float
    time_limit: float | None
    seed: int


def run(path: Path, request: Request, outputs: Outputs) -> None:
    """Design, save and report."""
    outputs.check([path, *named_files(path)])
    with working("Reading the problem"):
        stated = read_problem_file(path)
    if isinstance(stated.problem, ConvolutionProblem):
        pictures.design(stated, request, outputs)
        return
    with working("Designing") as tell:
        stopping = "Certifying the best estimator so far. Another Ctrl-C abandons it."
        with interruptible(lambda: tell(stopping)) as interrupted:

            def progress(now: Progress) -> bool:
                gap = f"{now.gap:.2%}" if np.isfinite(now.gap) else "unknown"
                going = f"Designing ({now.stage}): gap {gap}. Ctrl-C keeps the best so far."
                tell(stopping if interrupted.is_set() else going)
                return interrupted.is_set()

            started = monotonic()
            found = _design(stated, request, progress)
            late = request.time_limit is not None and monotonic() - started >= request.time_limit
            # On a tie the linear estimate wins: even a vacuous one tests the observations.
            order = sorted(found, key=lambda kind: (float(f"{found[kind].radius:.9g}"), kind))
            best = found[order[0]]
            if outputs.estimator:
                replace(best, notes=_notes(stated)).save(outputs.estimator)
        stopped = "interrupt" if interrupted.is_set() else "time limit" if late else None
        tell("Finding what would help")
        advice = [] if stopped else what_would_help(best)
    if not stopped and request.kind is None and len(found) == 1:
        advice.append("--kind best also tries a polyhedral estimate, which takes longer.")
    radii = {kind: found[kind].radius for kind in order}
    outputs.write_table(outputs.csv, lambda: _contrast(stated, best))
    if outputs.plot:
        from certest.plots import estimates as plots

        outputs.write_plot(lambda: plots.design(radii, best.trivial_radius, split(best)))
    outputs.show(
        lambda: _summary(stated, best, radii, stopped, advice, outputs.estimator),
        lambda: guarantee(best) | _details(stated, best, radii, stopped) | {"advice": advice},
    )


def guarantee(estimator: Estimator) -> dict[str, Any]:
    """The radius and what it means, for JSON."""
    return {
        "method": estimator.method,
        "radius": estimator.radius,
        "epsilon": estimator.epsilon,
        "norm": estimator.problem.norm.describe(),
        "trivial_radius": estimator.trivial_radius,
        "vacuous": estimator.vacuous,
        "assumptions": estimator.assumptions(),
    }


def _design(
    stated: ProblemFile, request: Request, progress: Callable[[Progress], bool]
) -> dict[str, Estimator]:
    problem, repeats = stated.problem, stated.settings.repeats
    kind = request.kind or ("best" if max(problem.A.shape) <= LARGEST_COMPARED else "linear")
    options: dict[str, Any] = {
        "epsilon": stated.settings.epsilon if request.epsilon is None else request.epsilon,
        "bound": request.bound,
        "solver": request.solver,
        "tol": request.tol,
        "time_limit": request.time_limit,
        "progress": progress,
    }
    if request.criterion in ("rms", "average"):
        if repeats or kind == "polyhedral":
            raise ValueError(
                f"--criterion {request.criterion} is for a linear estimate without `repeats`."
            )
        kind, options["criterion"] = "linear", request.criterion
    if repeats:
        options |= {"samples": repeats.samples, "redrawn": repeats.redrawn}
    with without_weakness_warnings():  # the summary tells of both
        if kind == "best":
            return compare(problem, seed=request.seed, **options).estimators
        if repeats:
            return {kind: design_repeated(problem, kind=kind, seed=request.seed, **options)}
        if kind == "linear":
            return {kind: design_linear(problem, **options)}
        return {kind: design_polyhedral(problem, seed=request.seed, **options)}


def _notes(stated: ProblemFile) -> dict[str, Any]:
    """What `certest recover` needs besides the estimator."""
    return {"observations": stated.observations, "targets": stated.targets}


def _contrast(stated: ProblemFile, estimator: Any) -> pd.DataFrame:
    """A row for each observation. A linear estimate is their weighted sum plus the last row."""
    m = len(stated.problem.A)
    rows, values = or_numbered(stated.observations, "", m), np.hstack(_stacked(estimator.contrast))
    columns = or_numbered(None, "h", values.shape[1])
    if core := linear_core(estimator):
        rows, values = [*rows, "offset"], np.vstack([values, core.offset])
        columns = or_numbered(stated.targets, "x", values.shape[1])
    table = pd.DataFrame(values, pd.Index(rows, name="observation"), columns)
    return table.reset_index(allow_duplicates=True)


def _stacked(contrast: np.ndarray) -> list[np.ndarray]:
    return list(contrast) if contrast.ndim == 3 else [contrast]


def _details(
    stated: ProblemFile, best: Estimator, radii: dict[str, float], stopped: str | None
) -> dict[str, Any]:
    return {
        "gap": best.gap,
        "stopped": stopped,
        "split": split(best),
        "radii": radii,
        "observations": stated.observations,
        "targets": stated.targets,
    }


def _summary(
    stated: ProblemFile,
    best: Estimator,
    radii: dict[str, float],
    stopped: str | None,
    advice: list[str],
    saved: Path | None,
) -> str:
    named = {"Observations": stated.observations, "Quantities": stated.targets}
    after = [f"{kind}: {listed(names)}." for kind, names in named.items() if names]
    if len(radii) > 1:
        each = ", ".join(f"{kind} {rounded_up(radius)}" for kind, radius in radii.items())
        after.append(f"Radii of the designs that were tried: {each}.")
    after += advice
    if stopped:
        after.append(f"Stopped by the {stopped}. The radius is valid, but may not be the least.")
    after.append(f"Saved to {saved}." if saved else "Not saved: name a file with -o.")
    return wrapped([*best.summary().splitlines(), "", *after])
