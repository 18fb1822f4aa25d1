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
from certest.inverse.certificates.radius import Multipliers, domain
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.workload import batches, require_design_fits
from certest.inverse.solvers.arrays import host
from certest.inverse.solvers.control import Control, require_backend
from certest.inverse.solvers.descent import minimise
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.programs import AnalysisProgram, DesignProgram, WarmStart
from certest.inverse.solvers.shares import least_shares


@dataclass(frozen=True)
class Proposal:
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
) -> Proposal:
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
        found = minimise(program, control, control.tol, cutoffs[batch])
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
        return Proposal(
            G, propose_multipliers(problem, formula, G, control, control.tol / 10), lower
        )
    return Proposal(np.concatenate(contrasts), Multipliers.joined(multipliers), lower, tuple(ends))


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
    is_round = all(domain(problem, term).constraints == 1 for term in formula.terms)
    if is_round and not formula.joint:
        return _without_mu(formula, np.ones((count, len(formula.siblings))))
    xp = np if is_round else control.xp
    operators = Operators(problem, xp, rescale=False, tall=problem.is_tall and xp is np)
    for batch in _batches(problem, count, formula.pooled):
        targets = problem.targets[batch]
        if is_round:
            shares = least_shares(operators, formula, G[batch], targets, control, tol)
            found.append(_without_mu(formula, shares))
            continue
        program = AnalysisProgram(operators, formula, G[batch], targets)
        cutoffs = np.broadcast_to(cutoff, count)[batch]
        limit = cutoffs.max(keepdims=True) if program.owners is None else cutoffs
        point = minimise(program, control, tol, limit).point
        found.append(program.objective.multipliers(host(point)))
    return Multipliers.joined(found)


def _without_mu(formula: Formula, shares: Array) -> Multipliers:
    return Multipliers(shares, (np.empty((len(shares), 0)),) * len(formula.terms))


def _batches(problem: InverseProblem, count: int, together: bool) -> list[slice]:
    if together:
        require_design_fits(problem, together)
    return [slice(None)] if together else batches(problem, count)
