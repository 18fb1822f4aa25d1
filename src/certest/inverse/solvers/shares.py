"""The best shares of a joint formula for a given contrast, when the signal set is an ellipsoid.

The squares of bias and matrix error at the set's second moments fill a convex set in the plane,
on which the formula is concave. Any shares point to one extreme point of that set: the top
eigenvector of their weighted form. The maximum is sought on the chord between two such points,
which close in on it from both sides.
"""

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, FixedQuantity
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.eigen import leading_eigenvectors
from certest.inverse.solvers.operators import Operators

_MOST_STEPS = 40
_FLOOR = 1e-9
_GRID = np.linspace(0, 1, 65)


def least_shares(
    operators: Operators, formula: Formula, G: Array, targets: Array, control: Control, tol: float
) -> Array:
    """(L, E), for the contrasts G (L, r, m) of `targets` (L, r, n)."""
    problem, forms = operators.problem, _forms(operators, formula, G, targets)
    fixed = {q: q.squares(problem, G) for q in formula.quantities if isinstance(q, FixedQuantity)}
    constants = formula.by_leaf(fixed | dict.fromkeys((BIAS, MATRIX_ERROR), np.zeros(len(G))))
    leaves = np.array([[q is each for q in formula.quantities] for each in (BIAS, MATRIX_ERROR)])
    leaves, rows = leaves.astype(float), np.arange(len(G))

    def sizes(points: Array) -> Array:
        """Of the leaves (..., L, J), at points (..., L, 2)."""
        return np.asarray(np.sqrt(np.abs(constants + points @ leaves)))

    def extreme(weights: Array) -> Array:
        weighted = (weights[:, :, None, None] * forms).sum(axis=1)
        vector = leading_eigenvectors(weighted)[:, None, :, None]
        return np.asarray((vector.mT @ forms @ vector)[:, :, 0, 0])

    ends = np.array([extreme(np.tile(unit, (len(G), 1))) for unit in np.eye(2)])
    best, upper = formula.best_shares(sizes(ends.max(axis=0)), _FLOOR), np.full(len(G), np.inf)
    for _ in range(_MOST_STEPS):
        first, last = ends
        for _ in range(4):
            points = first + _GRID[:, None, None] * (last - first)
            at = (values := formula.value(sizes(points))).argmax(axis=0)
            first, last = (points[np.clip(at + k, 0, len(_GRID) - 1), rows] for k in (-1, 1))
        shares = formula.best_shares(sizes(points[at, rows]), _FLOOR)
        weights = formula.weights(shares)
        new = extreme(weights @ leaves.T)
        value = np.sqrt(np.vecdot(weights, sizes(new) ** 2))
        best, upper = np.where((value < upper)[:, None], shares, best), np.minimum(value, upper)
        if (values[at, rows] >= upper * (1 - tol / 4)).all() or control.is_overdue:
            break
        # The formula rises towards the side on which the maximum lies.
        own = formula.weights(formula.best_shares(sizes(new), _FLOOR)) @ leaves.T
        used = weights @ leaves.T
        ends[(own[:, 1] * used[:, 0] < own[:, 0] * used[:, 1]).astype(int), rows] = new
    return best


def _forms(operators: Operators, formula: Formula, G: Array, targets: Array) -> Array:
    """(L, 2, d, d): the forms of bias and matrix error on the unit ball, in few coordinates."""
    domain = operators.domain(formula.terms[0])
    E = domain.centred(targets) - domain.A(G)
    if MATRIX_ERROR not in formula.quantities:
        gram = E @ E.mT if E.shape[1] < E.shape[2] else E.mT @ E
        return np.stack([gram, np.zeros_like(gram)], axis=1)
    errors = domain.errors
    if not errors.is_listed or (1 + errors.listed_count) * G.shape[1] >= E.shape[2]:
        return np.stack([E.mT @ E, errors.gram(G)], axis=1)
    C = errors.rows(G)
    both = np.asarray(np.linalg.qr(np.concatenate([E, C], axis=1).mT, mode="r"))
    return np.stack([part @ part.mT for part in np.split(both, [G.shape[1]], axis=2)], axis=1)
