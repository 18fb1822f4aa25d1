"""Choose and design the estimator for a problem file, as `design` and `recover` both do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from certest.cli.terminal import interruptible, working
from certest.files.problems import StatedProblem
from certest.inverse.estimators.estimator_base import (
    WEAK,
    Estimator,
    RadiusEstimator,
    without_weakness_warnings,
)
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import design_polyhedral
from certest.inverse.estimators.radius_comparison import compare
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.problem import ConvolutionProblem, InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Progress

LARGEST_COMPARED = 64  # past this side, a polyhedral design takes many times longer


def is_problem_file(path: Path) -> bool:
    """Whether `path` states a problem, and holds no saved estimator."""
    return path.suffix.lower() in (".yaml", ".yml")


def is_quick_for_intervals(problem: InverseProblem) -> bool:
    """Whether they take a few seconds at most for each observation."""
    m, n = problem.A.shape
    return bool(n <= 128 and m <= 3000 and m * n <= 40_000)


@dataclass(frozen=True)
class Request:
    """The options of a design. The problem decides those that are None."""

    kind: str | None = None
    epsilon: float | None = None
    bound: str = "best"
    criterion: str | None = None
    solver: str = "native"
    tol: float = 1e-3
    time_limit: float | None = None
    seed: int = 0

    @property
    def is_for_radius(self) -> bool:
        """Whether it has an option that intervals do not take."""
        return (self.bound, self.criterion, self.solver) != ("best", None, "native")


@dataclass(frozen=True)
class ChosenEstimator:
    """The chosen estimator, the radii that were tried, and why intervals won, if they did."""

    estimator: Estimator
    radii: dict[str, float]
    reason: str = ""


def design_with_progress(
    stated: StatedProblem, request: Request, saved: Path | None
) -> tuple[ChosenEstimator, str | None]:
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
        found = _choose(stated, request, progress)
        late = request.time_limit is not None and monotonic() - started >= request.time_limit
        if saved:
            found.estimator.save(saved)
    return found, "interrupt" if interrupted.is_set() else "time limit" if late else None


def guarantee(estimator: Estimator) -> dict[str, Any]:
    """What the bounds mean, for JSON. Intervals have no radius before the data."""
    outdated = estimator.notes.get("outdated")
    radius = estimator if isinstance(estimator, RadiusEstimator) and not outdated else None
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


def _choose(
    stated: StatedProblem, request: Request, progress: Callable[[Progress], bool]
) -> ChosenEstimator:
    """Intervals wherever they serve better, unless the request names a kind."""
    started, is_free = monotonic(), request.kind is None and not request.is_for_radius
    is_dense = not isinstance(stated.problem, ConvolutionProblem)
    if request.kind == "intervals" or (is_free and is_dense and _is_for_intervals(stated)):
        return ChosenEstimator(_intervals(stated, request, progress), {})
    if stated.settings.needs_intervals:
        raise ValueError("`typical`, `outliers` and `simultaneous` need --kind intervals.")
    found = _with_radii(stated, request, progress)
    # On a tie the linear estimate wins: even a vacuous one tests the observations.
    order = sorted(found, key=lambda kind: (float(f"{found[kind].radius:.9g}"), kind))
    best, radii = found[order[0]], {kind: found[kind].radius for kind in order}
    if not is_dense:
        return ChosenEstimator(best, radii)
    left = None if request.time_limit is None else request.time_limit - (monotonic() - started)
    is_weak = best.radius > WEAK * best.trivial_radius and (left is None or left > 0)
    is_small = is_quick_for_intervals(stated.problem)
    if is_free and is_weak and is_small and not progress(Progress("intervals", 0, np.inf)):
        estimator = _intervals(stated, replace(request, time_limit=left), progress)
        reason = (
            f"A radius for the worst signal would be {best.radius / best.trivial_radius:.0%} of "
            "that of ignoring the data, so intervals were chosen. --kind best keeps the radius."
        )
        return ChosenEstimator(estimator, radii, reason)
    return ChosenEstimator(replace(best, notes=_names(stated)), radii)


def _is_for_intervals(stated: StatedProblem) -> bool:
    """Whether a radius cannot take the model, or would have to ignore part of it."""
    problem = stated.problem
    try:
        problem.require_radius_model()
    except ValueError:
        return True
    is_wasteful = problem.uncertainty.measured or not isinstance(problem.signals, Ellitope)
    is_small = is_quick_for_intervals(problem)
    return bool(
        stated.settings.needs_intervals or (is_small and (is_wasteful or problem.normalised))
    )


def _names(stated: StatedProblem) -> dict[str, Any]:
    return {"observations": stated.observations, "targets": stated.targets}


def _options(
    stated: StatedProblem, request: Request, progress: Callable[[Progress], bool]
) -> dict[str, Any]:
    settings = stated.settings
    epsilon = settings.epsilon if request.epsilon is None else request.epsilon
    repeats = settings.repeats.model_dump() if settings.repeats else {}
    return {"epsilon": epsilon, "time_limit": request.time_limit, "progress": progress, **repeats}


def _intervals(
    stated: StatedProblem, request: Request, progress: Callable[[Progress], bool]
) -> Estimator:
    if request.is_for_radius:
        raise ValueError("--bound, --criterion and --solver are for a radius, not for intervals.")
    estimator = design_intervals(
        stated.problem,
        simultaneous=stated.settings.simultaneous,
        typical=stated.typical,
        outliers=stated.settings.outliers,
        **_options(stated, request, progress),
    )
    return replace(estimator, notes=_names(stated))


def _with_radii(
    stated: StatedProblem, request: Request, progress: Callable[[Progress], bool]
) -> dict[str, RadiusEstimator]:
    problem, repeats = stated.problem, stated.settings.repeats
    is_small = (
        not isinstance(problem, ConvolutionProblem) and max(problem.A.shape) <= LARGEST_COMPARED
    )
    kind = request.kind or ("best" if is_small else "linear")
    options = _options(stated, request, progress)
    options |= {"bound": request.bound, "solver": request.solver, "tol": request.tol}
    if request.criterion in ("rms", "average"):
        if repeats or kind == "polyhedral":
            raise ValueError(
                f"--criterion {request.criterion} is for a linear estimate without `repeats`."
            )
        kind, options["criterion"] = "linear", request.criterion
    elif kind == "linear" and not repeats:
        options["criterion"] = request.criterion
    with without_weakness_warnings():  # the summary tells of both
        if kind == "best":
            return compare(problem, seed=request.seed, **options).estimators
        if repeats:
            return {kind: design_repeated(problem, kind=kind, seed=request.seed, **options)}
        if kind == "linear":
            return {kind: design_linear(problem, **options)}
        return {kind: design_polyhedral(problem, seed=request.seed, **options)}
