"""The mean squared error for a typical signal, and the contrast that makes it least.

A typical signal follows the normal law of most entropy that meets each of the set's constraints in
mean square. Its mean squared error exceeds the least by Tr((V - W) K (V - W)'),
where W is the Wiener filter and K the readings' covariance.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Hypot, Leaf
from certest.inverse.certificates.quantities import NOISE
from certest.inverse.models.ellitope_constraints import GridLimit
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.scenes import Scene, grid_sets
from certest.inverse.models.signals import Ellitope, GridEllitope
from certest.inverse.solvers.coupling import Coupling
from certest.inverse.solvers.linalg import host, identity, inner
from certest.inverse.solvers.operators import MatrixErrors, Operators
from certest.inverse.solvers.terms import QuadraticPenalty

_PHOTOGRAPH_ROUGHNESS = 0.2  # over the limit on its size, as for the filter of a `Convolution`
_MOST_STEPS = 30
_CLOSE = 1.05  # of a variance; the Wiener filter's error is flat in it


def is_picture(problem: InverseProblem) -> bool:
    """Whether the signal set is stated on a grid of rows and columns."""
    return any(each and len(each.shape) == 2 for each in grid_sets(problem.signals))


def _assumed_set(problem: InverseProblem) -> Ellitope:
    """The signal set. A picture with no limit on roughness is assumed as smooth as a photograph.

    No radius rests on that. Taking the pixels as independent doubles the error on photographs.
    """
    signals = problem.ellitope
    if not (isinstance(signals, GridEllitope) and len(signals.shape) == 2):
        return signals
    if min(signals.shape) == 1 or any(limit.order for limit in signals.limits):
        return signals
    size = Scene.enclosing([signals], signals.shape).budgets[0]
    roughness = GridLimit(1, 2.0, np.asarray(_PHOTOGRAPH_ROUGHNESS * size))
    return GridEllitope(signals.shape, (*signals.limits, roughness), signals.middle)


def typical_root(problem: InverseProblem) -> Array:
    """R (n, n) such that R R' is the covariance of a typical signal.

    A constraint on d rows is filled to d / (d + 2), as by a uniform point in a ball of that
    dimension. The precision is a weighted sum of the constraints, and its weights are found by
    the multiplicative algorithm of D-optimal design.
    """
    signals = _assumed_set(problem)
    sizes = np.bincount(signals.row_groups)
    weights = sizes + 2.0
    for _ in range(_MOST_STEPS):
        factor = np.linalg.qr(np.sqrt(weights)[signals.row_groups, None] * signals.rows, mode="r")
        root: Array = solve_triangular(factor, np.eye(signals.dimension))
        deviations = np.linalg.norm(signals.rows @ root, axis=1)
        filled = signals.group_norms(deviations) ** 2 * (sizes + 2) / sizes
        if filled.max() < _CLOSE and np.average(filled, weights=weights) > 1 / _CLOSE:
            break
        weights = weights * filled
    if not is_picture(problem):
        return root
    # That gives the spectrum 1 / f^2. Edges have 1 / f^3, as the filters of photographs assume.
    # On a radar survey it lowers the held-out error from 0.47 to 0.39.
    axes, lengths, _ = np.linalg.svd(root)
    root = axes * lengths**1.5
    return np.asarray(root / np.linalg.norm(factor @ root) * np.sqrt(len(root)))


class AverageError:
    """For the seminorms of the operators' problem."""

    def __init__(self, operators: Operators) -> None:
        problem, xp = operators.problem, operators.xp
        self._operators, root = operators, typical_root(problem)
        images = (operators.A @ xp.asarray(root)).T
        self._K = operators.gram(images[None, ...]) + operators.form(NOISE)[0]
        if problem.families:
            roots = np.column_stack([root, problem.ellitope.centre])
            errors = MatrixErrors(operators, roots)
            self._K = self._K + errors.covariance_of_rows(identity(roots.shape[1], xp))
        right = xp.asarray(problem.targets @ root) @ images
        self._wiener = Coupling(right.shape, xp).preconditioner(self._K)(right)

    @property
    def wiener(self) -> Array:
        """The contrasts G (L, r, m) of least average error."""
        return host(self._operators.contrast(self._wiener))

    def excess(self, G: Array) -> Array:
        """(L,): by how much the mean squared error of other contrasts is larger."""
        operators, xp = self._operators, self._operators.xp
        difference = xp.asarray(G - self.wiener)
        if operators.basis is not None:
            units = xp.max(xp.abs(operators.basis), axis=1) + 1e-300
            difference = (difference / units) @ xp.linalg.pinv(operators.basis / units[:, None]).T
        return np.abs(inner(difference @ self._K, difference, xp))

    def penalised(self, formula: Formula, weights: Array, batch: slice) -> Formula:
        """The formula whose square has gained `weights` (L,) times the excess."""
        departure = QuadraticPenalty(
            "average error", (), self._K, self._wiener[batch, ...], weights[batch]
        )
        return replace(formula, tree=Hypot((formula.tree, Leaf(departure))))
