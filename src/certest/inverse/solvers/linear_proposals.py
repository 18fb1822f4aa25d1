"""Minimise a formula over linear contrasts, or over its multipliers for a given contrast.

Seminorms that are independent of each other are taken in batches, which bounds the memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.quantities import BIAS, MATRIX_ERROR, FixedQuantity
from certest.inverse.certificates.radius import Multipliers, domain
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.radius_matrices import batches, require_design_fits
from certest.inverse.solvers.control import Control, require_backend
from certest.inverse.solvers.engine import descend
from certest.inverse.solvers.linalg import host, leading_eigenvectors
from certest.inverse.solvers.linear_programs import AnalysisProgram, DesignProgram, WarmStart
from certest.inverse.solvers.operators import Operators

_MOST_STEPS = 40
_FLOOR = 1e-9
_GRID = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class ContrastProposal:
    """The seminorms' contrasts G (L, r, m), their multipliers, and lower bounds of the optimum.

    `lower` has shape (L,) if each seminorm is a program of its own, and otherwise (1,).
    """

    G: Array
    multipliers: Multipliers
    lower: Array
    warm: tuple[WarmStart | None, ...] = ()  # for each batch


def propose_contrast(
    operators: Operators,
    formula: Formula,
    control: Control,
    tied: bool,
    cutoff: Array | float = np.inf,
    penalised: Callable[[slice], Formula] | None = None,
    warm: tuple[WarmStart | None, ...] = (),
) -> ContrastProposal:
    """Minimise the formula. With `tied`, all contrasts are images R_l^(1/2) H' of one H.

    `cutoff` is one number, or one for each seminorm. The lower bound is always the native
    engine's, since no other solver's is proved. `penalised` gives, for a batch of seminorms, the
    formula with a last term added; the native engine then minimises that.
    """
    problem = operators.problem
    count, height, n = problem.targets.shape
    blocks = 1 + sum(family.count for family in problem.families)
    require_backend(control.solver, max(blocks * height + n, height + len(problem.A)), count)
    together = tied or formula.pooled
    cutoffs = np.full(1, np.max(cutoff)) if together else np.broadcast_to(cutoff, count)
    contrasts, multipliers, lowers = [], [], []
    runs, ends = _batches(problem, count, together), list[WarmStart | None]()
    for batch, start in zip_longest(runs, warm if len(warm) == len(runs) else ()):
        own = formula if penalised is None else penalised(batch)
        begin = partial(DesignProgram, operators, own, problem.targets[batch], tied, control, start)
        program = begin()
        if control.time_limit is not None and len(runs) > 1 and not ends:
            with control.reserving(
                len(runs)
            ):  # each batch needs a start, without the first's set-up
                begin()
        found = descend(program, control, control.tol, cutoffs[batch])
        variable, logs = program.split(found.point)
        contrasts.append(host(operators.contrast(program.coupling.spread(variable))))
        ends.append(program.warm_start(found))
        proof = program.objective.multipliers(logs)
        multipliers.append(replace(proof, signal=proof.signal[: len(formula.terms)]))
        lowers.append(np.broadcast_to(found.lower, len(cutoffs[batch])))
    lower = np.concatenate(lowers)
    if control.calls_cvxpy and not penalised and (lower < cutoffs * (1 - control.tol)).any():
        from certest.inverse.solvers.conic import conic_contrast

        G = conic_contrast(problem, formula, tied, control)
        return ContrastProposal(
            G, propose_radius_multipliers(problem, formula, G, control, control.tol / 10), lower
        )
    return ContrastProposal(
        np.concatenate(contrasts), Multipliers.joined(multipliers), lower, tuple(ends)
    )


def propose_radius_multipliers(
    problem: InverseProblem,
    formula: Formula,
    G: Array,
    control: Control,
    tol: float,
    cutoff: Array | float = np.inf,
) -> Multipliers:
    """The multipliers that minimise the formula for each of the contrasts G (L, r, m)."""
    count, found = len(G), []
    is_round = all(domain(problem, term).constraints == 1 for term in formula.terms)
    if is_round and not formula.joint:
        return _without_mu(formula, np.ones((count, len(formula.siblings))))
    xp = np if is_round else control.xp
    operators = Operators(problem, xp, rescale=False, tall=problem.is_tall and xp is np)
    for batch in _batches(problem, count, formula.pooled):
        targets = problem.targets[batch]
        if is_round:
            shares = _least_shares(operators, formula, G[batch], targets, control, tol)
            found.append(_without_mu(formula, shares))
            continue
        program = AnalysisProgram(operators, formula, G[batch], targets)
        cutoffs = np.broadcast_to(cutoff, count)[batch]
        limit = cutoffs.max(keepdims=True) if program.owners is None else cutoffs
        point = descend(program, control, tol, limit).point
        found.append(program.objective.multipliers(host(point)))
    return Multipliers.joined(found)


def _without_mu(formula: Formula, shares: Array) -> Multipliers:
    return Multipliers(shares, (np.empty((len(shares), 0)),) * len(formula.terms))


def _batches(problem: InverseProblem, count: int, together: bool) -> list[slice]:
    if together:
        require_design_fits(problem, together)
    return [slice(None)] if together else batches(problem, count)


def _least_shares(
    operators: Operators, formula: Formula, G: Array, targets: Array, control: Control, tol: float
) -> Array:
    """The best shares (L, E) on an ellipsoid, for the contrasts G (L, r, m) of `targets` (L, r, n).

    The squares of bias and matrix error at the set's second moments fill a convex set in the plane,
    on which the formula is concave. Any shares point to one extreme point of that set: the top
    eigenvector of their weighted form. The maximum is sought on the chord between two such points,
    which approach it from both sides.
    """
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
