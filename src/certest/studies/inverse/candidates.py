"""What the design step hands to the contrast step, and what that hands to the later ones."""

from dataclasses import dataclass

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.estimators import reductions, repeated  # noqa: F401 (archives need them)
from certest.inverse.estimators.base import RadiusEstimator
from certest.inverse.estimators.polyhedral import Relaxation
from certest.inverse.models.problem import InverseProblem


@storable
@dataclass(frozen=True)
class SolvedDesign:
    """A program's solution, with the problem, confidence and bound to certify it for."""

    solution: RadiusEstimator | Relaxation | Array
    problem: InverseProblem
    epsilon: float
    bound: str
    nominal: bool
    by_rms: bool


@storable
@dataclass(frozen=True)
class Candidate:
    """An estimator under comparison, and whether it was designed for its r.m.s. error."""

    estimator: RadiusEstimator
    by_rms: bool
