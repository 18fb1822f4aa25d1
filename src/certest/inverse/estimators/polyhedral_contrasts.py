"""From a solution of (30) to a polyhedral contrast whose columns are proved admissible."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.admissible import AdmissibleSet, PolyhedralProof, unresolved_set
from certest.inverse.certificates.quantities import MATRIX_ERROR
from certest.inverse.models.limits import require_square
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.ellipsoids import multipliers_from, propose_quadratic_multipliers
from certest.inverse.solvers.factored import Factors, resolvable
from certest.inverse.solvers.linear_proposals import propose_radius_multipliers
from certest.inverse.solvers.operators import Operators
from certest.inverse.solvers.polyhedral_programs import descend_columns
from certest.inverse.solvers.spectratope import randomised_rounding, square_root

Contrast: TypeAlias = tuple[Array, PolyhedralProof]

_INSIDE = 1 - 1e-8  # so that another processor's rounding still finds each column admissible
_STALLED_GAP = 0.01  # of the relaxation
_IDLE_FRACTION = 1e-5  # of its seminorm's cost: a column with less is dropped


def paper_rounding(
    admissible: AdmissibleSet, start: Factors, epsilon: float, seed: int, control: Control
) -> Contrast:
    """Section 3.6: m mixed columns for each seminorm, all of one scale."""
    rng, problem = np.random.default_rng(seed), admissible.problem
    m, count = len(problem.A), problem.norm.seminorms
    require_square("The paper's rounding", m)
    uniform = np.ones((m, problem.ellitope.homogenised.constraints))
    blocks = [
        randomised_rounding(square_root(F), lambda G: admissible.scales(G, uniform), rng)
        for F in start.F
    ]
    levels = np.full(count * m, epsilon / (count * m))
    owners = tuple(np.arange(count * m).reshape(count, m))
    return admissible_contrast(
        admissible, np.hstack(blocks), levels, owners, control, start.mu, together=True
    )


def descended(
    admissible: AdmissibleSet, start: Factors, epsilon: float, control: Control
) -> Contrast:
    """Descend on the columns themselves, and divide epsilon among them by their weight."""
    _, singular, rows = np.linalg.svd(start.F, full_matrices=False)
    current = replace(start, F=singular[:, :, None] * rows)
    count, height, m = current.F.shape
    uniform = np.ones((count * height, admissible.problem.ellitope.homogenised.constraints))

    def allotted(scales: Array) -> Array:
        return admissible.allot(scales + 1e-100, epsilon / count)

    if not (control.stopped or control.is_overdue):
        problem = resolvable(admissible.problem)
        operators = Operators(problem, np, True, problem.is_tall)
        current = descend_columns(
            operators, current, lambda scales: admissible.factor(allotted(scales)), control
        )
    columns = current.F.reshape(-1, m).T
    scales = admissible.scales(columns, uniform).reshape(count, height) + 1e-100
    levels = allotted(scales)
    weights = (scales * admissible.factor(levels)) ** 2
    kept = weights >= _IDLE_FRACTION * weights.sum(axis=1, keepdims=True)
    kept &= current.F.any(axis=2)
    owners = tuple(np.split(np.arange(kept.sum()), np.cumsum(kept.sum(axis=1))[:-1]))
    # The descent has moved the multipliers of (24) too, and on a centred ellipsoid far enough.
    settled = uniform.shape[1] == 1 and start.lower >= (1 - _STALLED_GAP) * start.upper
    columns = columns[:, kept.ravel()]
    return admissible_contrast(
        admissible, columns, levels[kept], owners, control, current.mu, settled=settled
    )


def admissible_contrast(
    admissible: AdmissibleSet,
    columns: Array,
    levels: Array,
    blocks: tuple[Indices, ...],
    control: Control,
    mu: Array | None = None,
    together: bool = False,
    settled: bool = False,
) -> Contrast:
    """Scale the columns (m, M) to the admissible set's boundary, and find multipliers for (24).

    With `together`, a block's columns have one scale. If `mu` is given, the columns' lengths
    and mu (L, K) are taken as a start for the multipliers, or as they are if `settled`.
    """
    problem, levels = admissible.problem, levels * _INSIDE
    column_multipliers = _column_multipliers(admissible, columns, control)
    widths = admissible.factor(levels) * admissible.scales(columns, column_multipliers) / _INSIDE
    for block in blocks if together else ():
        widths[block] = widths[block].max()
    H = columns / np.where(widths > 0, widths, 1)
    multipliers = []
    for seminorm, (target, block) in enumerate(zip(problem.targets, blocks, strict=True)):
        start = None if mu is None else np.append(mu[seminorm], widths[block] ** 2 + 1e-300)
        if start is not None and (settled or control.is_overdue):
            multipliers.append(multipliers_from(np.log(start)[None])[0])
            continue
        unresolved = unresolved_set(problem, H[:, block])
        multipliers.append(
            propose_quadratic_multipliers(unresolved, target, control, start, is_root=True)
        )
    return H, PolyhedralProof(admissible, levels, column_multipliers, blocks, tuple(multipliers))


def _column_multipliers(admissible: AdmissibleSet, columns: Array, control: Control) -> Array:
    """The multipliers (M, K) of (23)."""
    problem, formula = admissible.problem, admissible.formula
    shape = columns.shape[1], problem.ellitope.homogenised.constraints
    if shape[0] == 0 or shape[1] == 1 or (MATRIX_ERROR,) not in formula.terms:
        return np.ones(shape)
    found = propose_radius_multipliers(problem, formula, columns.T[:, None], control, control.tol)
    return found.signal[formula.terms.index((MATRIX_ERROR,))]
