"""Minimise a formula over linear contrasts, or over its multipliers for a given contrast.

Seminorms that are independent of each other are taken in batches, which bounds the memory.
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, domain
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.backends import require_backend
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import minimise
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.programs import AnalysisProgram, DesignProgram


@dataclass(frozen=True)
class Proposal:
    """The seminorms' contrasts G (L, r, m), their multipliers, and lower bounds of the optimum.

    `lower` has shape (L,) if each seminorm is a program of its own, and otherwise (1,).
    """

    G: Array
    multipliers: Multipliers
    lower: Array


def propose_contrast(
    operators: Operators,
    formula: Formula,
    control: Control,
    tied: bool,
    cutoff: Array | float = np.inf,
) -> Proposal:
    """Minimise the formula. With `tied`, all contrasts are images R_l^(1/2) H' of one H.

    `cutoff` is one number, or one for each seminorm. The lower bound is always the native
    engine's, since no other solver's is proved.
    """
    problem = operators.problem
    count, height, n = problem.targets.shape
    blocks = 1 + sum(family.count for family in problem.families)
    require_backend(control.solver, max(blocks * height + n, height + len(problem.A)), count)
    together = tied or formula.pooled
    cutoffs = np.full(1, np.max(cutoff)) if together else np.broadcast_to(cutoff, count)
    contrasts, multipliers, lowers = [], [], []
    for batch in _batches(problem, count, together):
        program = DesignProgram(operators, formula, problem.targets[batch], tied)
        found = minimise(program, control, control.tol, cutoffs[batch])
        variable, logs = program.split(found.point)
        contrasts.append(host(operators.contrast(program.coupling.spread(variable))))
        multipliers.append(program.objective.multipliers(logs))
        lowers.append(found.lower)
    lower = np.concatenate(lowers)
    if control.calls_cvxpy and (lower < cutoffs * (1 - control.tol)).any():
        from certest.inverse.solvers.conic import conic_contrast

        G = conic_contrast(problem, formula, tied, control)
        return Proposal(
            G, propose_multipliers(problem, formula, G, control, control.tol / 10), lower
        )
    return Proposal(np.concatenate(contrasts), Multipliers.joined(multipliers), lower)


def propose_multipliers(
    problem: InverseProblem,
    formula: Formula,
    G: Array,
    control: Control,
    tol: float,
    cutoff: Array | float = np.inf,
) -> Multipliers:
    """The multipliers that minimise the formula for each of the contrasts G (L, r, m)."""
    count, found = len(G), []
    if not formula.joint and all(domain(problem, term).constraints == 1 for term in formula.terms):
        shares = np.ones((count, len(formula.siblings)))
        return Multipliers(shares, (np.empty((count, 0)),) * len(formula.terms))
    operators = Operators(problem, control.xp, rescale=False)
    for batch in _batches(problem, count, formula.pooled):
        program = AnalysisProgram(operators, formula, G[batch], problem.targets[batch])
        cutoffs = (
            np.max(cutoff) if program.owners is None else np.broadcast_to(cutoff, count)[batch]
        )
        point = minimise(program, control, tol, cutoffs).point
        found.append(program.objective.multipliers(host(point)))
    return Multipliers.joined(found)


def _batches(problem: InverseProblem, count: int, together: bool) -> list[slice]:
    if not together:
        return problem.batches(count)
    problem.require_room_for_all_seminorms()
    return [slice(None)]
