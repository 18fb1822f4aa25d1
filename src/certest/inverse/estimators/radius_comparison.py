"""Design every estimator that applies to a problem, and pick the one of least radius."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from certest.common.wording import rounded_up
from certest.inverse.estimators.estimator_base import RadiusEstimator, without_weakness_warnings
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
    """Design every estimator with a radius that suits a problem, and rank them by radius.

    The choice uses no data, so the best one's radius stands. With replicates, or with one
    normalised or rounded observation, only the linear estimate is designed.

    Parameters
    ----------
    problem : InverseProblem
        A problem with no `Convolution`.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    samples : int, default 1
        The number of repeated observations behind each estimate.
    redrawn : bool, optional
        As in `design_repeated`. It must be given with repeats.
    bound, seed, solver, tol, time_limit, progress : object
        As in `design_linear` and `design_polyhedral`. The time limit covers all the designs.

    Returns
    -------
    RadiusComparison
        It has the `estimators` by kind, in order of radius, and the `best`. It prints as a table.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> list(ce.compare(problem).estimators)
    ['linear', 'polyhedral']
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
