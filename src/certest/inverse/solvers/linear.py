"""Minimise a formula over linear contrasts, or over its multipliers for a given contrast."""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.backends import require_backend
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.descent import minimise
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.programs import AnalysisProgram, DesignProgram


@dataclass(frozen=True)
class Proposal:
    """The pieces' contrasts G (L, r, m), their multipliers, and a lower bound of the optimum."""

    G: Array
    multipliers: Multipliers
    lower: float


def propose_contrast(
    operators: Operators, formula: Formula, control: Control, tied: bool, cutoff: float = np.inf
) -> Proposal:
    """Minimise the formula. With `tied`, all pieces are images R_l^(1/2) H' of one H.

    The lower bound is always the native engine's, since no other solver's is proved.
    """
    problem = operators.problem
    pieces, height, n = problem.targets.shape
    blocks = 1 + sum(family.count for family in problem.families)
    require_backend(control.solver, max(blocks * height + n, height + len(problem.A)), pieces)
    program = DesignProgram(operators, formula, tied)
    solution = minimise(program, control, control.tol, cutoff)
    if control.calls_cvxpy and solution.lower < cutoff * (1 - control.tol):
        from certest.inverse.solvers.conic import conic_contrast

        G = conic_contrast(problem, formula, tied, control)
        multipliers = propose_multipliers(problem, formula, G, control, control.tol / 10)
        return Proposal(G, multipliers, solution.lower)
    V, logs = program.unpack(solution.point)
    multipliers = program.objective.multipliers(logs)
    return Proposal(host(operators.contrast(V)), multipliers, solution.lower)


def propose_multipliers(
    problem: InverseProblem,
    formula: Formula,
    G: Array,
    control: Control,
    tol: float,
    cutoff: float = np.inf,
) -> Multipliers:
    """The multipliers that minimise the formula's largest value over the pieces G (L, r, m)."""
    program = AnalysisProgram(Operators(problem, control.xp, rescale=False), formula, G)
    if not formula.joint and not any(term.log_count for term in program.objective.terms):
        return program.objective.multipliers(host(program.start))
    return program.objective.multipliers(host(minimise(program, control, tol, cutoff).point))
