"""From a solution of (30) to a polyhedral contrast whose columns are proved admissible."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.certificates.polyhedral import PolyhedralProof, unresolved_set
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear import propose_multipliers
from certest.inverse.solvers.polish import polish
from certest.inverse.solvers.quadratic import propose_quadratic_multipliers
from certest.inverse.solvers.spanning import Spanning
from certest.inverse.solvers.spectratope import rounded, square_root

Contrast: TypeAlias = tuple[Array, PolyhedralProof]

_INSIDE = 1 - 1e-8  # so that another processor's rounding still finds each column admissible
_IDLE_SHARE = 1e-5  # of its piece's cost: a column with less is dropped


def paper_rounding(
    admissible: AdmissibleSet, start: Spanning, epsilon: float, seed: int, control: Control
) -> Contrast:
    """Section 3.6: m mixed columns for each piece, sharing one scale."""
    rng, problem = np.random.default_rng(seed), admissible.problem
    m, pieces = len(problem.A), problem.norm.pieces
    uniform = np.ones((m, problem.ellitope.homogenised.constraints))
    blocks = [
        rounded(square_root(F), lambda G: admissible.scales(G, uniform), rng) for F in start.factors
    ]
    levels = np.full(pieces * m, epsilon / (pieces * m))
    owners = tuple(np.arange(pieces * m).reshape(pieces, m))
    return certified(
        admissible, np.hstack(blocks), levels, owners, control, start.mu, together=True
    )


def polished(
    admissible: AdmissibleSet, start: Spanning, epsilon: float, control: Control
) -> Contrast:
    """Descend on the columns themselves, and share epsilon among them by their weight."""
    _, singular, rows = np.linalg.svd(start.factors, full_matrices=False)
    current = replace(start, factors=singular[:, :, None] * rows)
    pieces, height, m = current.factors.shape
    levels = np.full((pieces, height), epsilon / (pieces * height))
    uniform = np.ones((pieces * height, admissible.problem.ellitope.homogenised.constraints))
    for _ in range(2):
        current = polish(admissible, current, admissible.factor(levels), control)
        columns = current.factors.reshape(-1, m).T
        scales = admissible.scales(columns, uniform).reshape(pieces, height) + 1e-100
        levels = np.array([admissible.allot(row, epsilon / pieces) for row in scales])
    weights = (scales * admissible.factor(levels)) ** 2
    kept = weights >= _IDLE_SHARE * weights.sum(axis=1, keepdims=True)
    kept &= current.factors.any(axis=2)
    owners = tuple(np.split(np.arange(kept.sum()), np.cumsum(kept.sum(axis=1))[:-1]))
    return certified(
        admissible, columns[:, kept.ravel()], levels[kept], owners, control, current.mu
    )


def certified(
    admissible: AdmissibleSet,
    columns: Array,
    levels: Array,
    blocks: tuple[Indices, ...],
    control: Control,
    mu: Array | None = None,
    together: bool = False,
) -> Contrast:
    """Scale the columns (m, M) to the admissible set's boundary, and find multipliers for (24).

    With `together`, a block's columns share one scale. If `mu` is given, the columns' lengths
    and mu (L, K) are taken as a start for the multipliers.
    """
    problem, levels = admissible.problem, levels * _INSIDE
    column_multipliers = _column_multipliers(admissible, columns, control)
    widths = admissible.factor(levels) * admissible.scales(columns, column_multipliers) / _INSIDE
    for block in blocks if together else ():
        widths[block] = widths[block].max()
    H = columns / np.where(widths > 0, widths, 1)
    multipliers = []
    for piece, (target, block) in enumerate(zip(problem.targets, blocks, strict=True)):
        start = None if mu is None else np.append(mu[piece], widths[block] ** 2 + 1e-300)
        unresolved = unresolved_set(problem, H[:, block])
        multipliers.append(
            propose_quadratic_multipliers(
                unresolved, target.T @ target, control, control.tol, start
            )
        )
    return H, PolyhedralProof(admissible, levels, column_multipliers, blocks, tuple(multipliers))


def _column_multipliers(admissible: AdmissibleSet, columns: Array, control: Control) -> Array:
    """The multipliers (M, K) of (23)."""
    problem, formula = admissible.problem, admissible.formula
    multipliers = np.ones((columns.shape[1], problem.ellitope.homogenised.constraints))
    if multipliers.shape[1] > 1 and ("stack",) in formula.terms:
        for chunk in admissible.chunks(len(multipliers)):
            found = propose_multipliers(
                problem, formula, columns.T[chunk, None], control, control.tol
            )
            multipliers[chunk] = found.signal[formula.terms.index(("stack",))]
    return multipliers
