"""What the design step hands to the contrast step, and what that hands to the later ones."""

from dataclasses import dataclass

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import PolyhedralEstimator, Relaxation
from certest.inverse.estimators.repeated import RepeatedEstimator
from certest.inverse.models.problem import InverseProblem


@storable
@dataclass(frozen=True)
class SolvedDesign:
    """A program's solution, with the problem, confidence and bound to certify it for."""

    solution: LinearEstimator | Relaxation | RepeatedEstimator | Array
    problem: InverseProblem
    epsilon: float
    bound: str
    nominal: bool
    by_rms: bool


@storable
@dataclass(frozen=True)
class Candidate:
    """An estimator under comparison, and whether it was designed for its r.m.s. error."""

    estimator: LinearEstimator | PolyhedralEstimator | RepeatedEstimator
    by_rms: bool
