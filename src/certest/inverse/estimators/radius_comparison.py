"""Design every estimator that applies to a problem, and pick the one of least radius."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from certest.common.wording import rounded_up
from certest.inverse.estimators.base import RadiusEstimator, without_weakness_warnings
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.estimators.polyhedral import design_polyhedral
from certest.inverse.estimators.repeated import KINDS, design_repeated, is_redrawn
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.solvers.control import Control, Progress


@dataclass(frozen=True)
class RadiusComparison:
    """The estimators by kind, in order of radius."""

    estimators: dict[str, RadiusEstimator]

    @property
    def best(self) -> RadiusEstimator:
        """The one of least radius. The choice uses no data, so its radius stands."""
        return next(iter(self.estimators.values()))

    def __str__(self) -> str:
        radii = {name: estimator.radius for name, estimator in self.estimators.items()}
        radii["ignoring the data"] = self.best.trivial_radius
        return "\n".join(f"{name:18} radius {rounded_up(radius)}" for name, radius in radii.items())


def compare(
    problem: InverseProblem,
    epsilon: float = 0.05,
    samples: int = 1,
    redrawn: bool | None = None,
    *,
    bound: str = "best",
    seed: int = 0,
    solver: str = "native",
    tol: float = 1e-3,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> RadiusComparison:
    """Design the linear and the polyhedral estimate, from one observation or from `samples`.

    With repeats, `redrawn` must be given, and each kind chooses between means and medians.
    With replicates, or one normalised or rounded observation, only the linear estimate is designed.
    The other arguments are as in the design functions; `time_limit` covers all the designs.
    """
    require_dense(problem)
    designs: dict[str, Callable[..., RadiusEstimator]] = {}
    if samples == 1:
        designs["linear"] = partial(design_linear, criterion="radius")
        designs["polyhedral"] = partial(design_polyhedral, seed=seed)
    else:
        redrawn = is_redrawn(redrawn)
        designs = {
            kind: partial(design_repeated, samples=samples, redrawn=redrawn, kind=kind, seed=seed)
            for kind in KINDS
        }
    # Each radius rests on the held-out replicates, so taking the smaller would spend epsilon twice.
    needs_linear = problem.normalised or problem.noise.limits(len(problem.A)).any()
    if problem.uncertainty.measured or (needs_linear and samples == 1):
        designs = {"linear": designs["linear"]}
    control, found = Control(tol, solver, time_limit, progress), {}
    with without_weakness_warnings():  # only the winner's weakness matters
        for kind, design in designs.items():
            found[kind] = design(
                problem,
                epsilon=epsilon,
                bound=bound,
                solver=solver,
                tol=tol,
                time_limit=None if time_limit is None else max(control.seconds_left, 0),
                progress=control.should_stop,
            )
            if control.stopped:
                break
    comparison = RadiusComparison(dict(sorted(found.items(), key=lambda item: item[1].radius)))
    comparison.best.warn_if_weak(control.tol)
    return comparison
