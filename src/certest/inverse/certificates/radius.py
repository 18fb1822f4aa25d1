"""Evaluate a formula at a contrast, from multipliers that anyone may have proposed.

G (L, r, m) holds R_l^(1/2) H' for each seminorm R_l of the error norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.formulas import Formula, Group
from certest.inverse.certificates.quadratic import (
    diagonal_bounds,
    quadratic_bounds,
    squared_norm_bounds,
)
from certest.inverse.certificates.quantities import (
    BIAS,
    MATRIX_ERROR,
    SOURCES,
    FixedQuantity,
    Quantity,
    SpectralNorm,
)
from certest.inverse.models.perturbations import ColumnFamily, ListedFamily
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.radius_matrices import batches
from certest.inverse.models.semidefinite import rounding
from certest.inverse.models.signals import Ellitope


@storable
@dataclass(frozen=True, eq=False)
class Multipliers:
    """What turns a formula into a number. Any positive values give a valid bound."""

    shares: Array  # (L, E), or (1, E) for all seminorms: proportional to the formula's theta
    signal: tuple[Array, ...]  # for each term, mu (L, K) of Theorem 2.1; K = 0 if it needs none

    @staticmethod
    def joined(batches: Sequence["Multipliers"]) -> "Multipliers":
        """Those of consecutive batches of seminorms, as one."""
        signal = zip(*(batch.signal for batch in batches), strict=True)
        shares = np.concatenate([batch.shares for batch in batches])
        return Multipliers(shares, tuple(map(np.concatenate, signal)))


def domain(problem: InverseProblem, term: Group) -> Ellitope:
    """The centred set over which a term is maximised. The matrix errors also act on the centre."""
    return problem.ellitope.homogenised if MATRIX_ERROR in term else problem.ellitope


def seminorm_radii(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers
) -> Array:
    """Upper bounds (L,) of the formula for each seminorm."""
    if formula.joint:
        if not (multipliers.shares > 0).all():
            return np.full(len(G), np.inf)
        weights = formula.by_quantity(formula.weights(formula.shares(multipliers.shares)))
        squares = [
            _term_squares(problem, G, {quantity: weights[quantity] for quantity in term}, mu)
            for term, mu in zip(formula.terms, multipliers.signal, strict=True)
        ]
        values = np.sqrt(np.sum(squares, axis=0))
    else:
        values = formula.value(separate_sizes(problem, formula, G, multipliers))
    return np.asarray(values * (1 + rounding(0)) + _cancellation(problem, formula, G))


def split(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers, seminorm: int
) -> dict[str, float]:
    """The fractions of one seminorm's radius that each source would give alone, in proportion."""
    sizes, alone = separate_sizes(problem, formula, G, multipliers)[seminorm], {}
    for source in SOURCES:
        kept = np.where([source in each.sources for each in formula.quantities], sizes, 0)
        for leaf, quantity in enumerate(formula.quantities):
            if kept[leaf] and quantity.sources != (source,):
                part = SpectralNorm(quantity.name, (source,))
                kept[leaf] = np.sqrt(part.squares(problem, G[[seminorm]])[0])
        alone[source] = float(formula.value(kept))
    whole = sum(alone.values())
    return {source: value / whole if whole else 0.0 for source, value in alone.items()}


def separate_sizes(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers
) -> Array:
    """(L, J): each leaf's quantity, at its own worst signal."""
    sizes = {}
    for term, mu in zip(formula.terms, multipliers.signal, strict=True):
        for quantity in term:
            weights = {other: np.full(1, float(other is quantity)) for other in term}
            sizes[quantity] = np.sqrt(_term_squares(problem, G, weights, mu))
    leaves = formula.by_leaf(sizes)
    return np.broadcast_to(leaves.max(axis=0), leaves.shape) if formula.pooled else leaves


def _term_squares(
    problem: InverseProblem, G: Array, weights: dict[Quantity, Array], mu: Array
) -> Array:
    """An upper bound (L,) of the weighted sum of one term's squared quantities."""
    quantity, weight = next(iter(weights.items()))
    if isinstance(quantity, FixedQuantity):
        return weight * quantity.squares(problem, G)
    signals, parts = domain(problem, tuple(weights)), []
    roots = {
        each: np.broadcast_to(np.sqrt(weights[each]), len(G))[:, None, None] for each in weights
    }
    for batch in batches(problem, len(G), _row_numbers(problem, G.shape[1], signals)):
        E = scaled = None
        if BIAS in roots:
            seen = G[batch] @ problem.mean_matrix if G.any() else 0.0
            E = roots[BIAS][batch] * (problem.targets[batch] - seen)
        if MATRIX_ERROR in roots:
            scaled = roots[MATRIX_ERROR][batch] * G[batch]
        parts.append(_signal_squares(problem, E, scaled, signals, mu[batch]))
    return np.concatenate(parts)


def _row_numbers(problem: InverseProblem, height: int, signals: Ellitope) -> int | None:
    """How many numbers one contrast's rows hold, unless it needs a square matrix too."""
    rows = height * (1 + sum(family.count for family in problem.listed_families))
    is_listed = len(problem.listed_families) == len(problem.families)
    has_simple_axes = signals.constraints == 1 or signals.is_axis_aligned
    few = is_listed and has_simple_axes and rows <= signals.dimension
    return rows * max(problem.A.shape) if few else None


def _signal_squares(
    problem: InverseProblem, E: Array | None, G: Array | None, signals: Ellitope, mu: Array
) -> Array:
    """The bias E and the matrix error of G, as rows where those are few, and else as a form."""
    n, lift = problem.ellitope.dimension, None if G is None else problem.lift
    rows, forms = [], []
    is_diagonal = lift is None and signals.is_axis_aligned and not problem.listed_families
    if E is None and is_diagonal:
        columns = [each for each in problem.families if isinstance(each, ColumnFamily)]
        diagonals = np.sum([each.gram_diagonal(G, np) for each in columns], 0)
        return diagonal_bounds(signals, diagonals * (1 + rounding(len(problem.A))), mu)
    if E is not None:
        rows.append(E if lift is None else E @ np.eye(n, n + 1))
    if G is not None:
        rows = rows or [np.zeros((len(G), 1, signals.dimension))]
        for family in problem.families:
            if isinstance(family, ListedFamily) and family.count * G.shape[1] <= 4 * n:
                images = family.images(G, np).reshape(len(G), -1, n)
                rows.append(images if lift is None else images @ lift)
            else:
                gram = family.gram(G, np)
                forms.append(gram if lift is None else _lifted_form(gram, lift))
    M = np.concatenate(rows, axis=1)
    if not forms:
        return squared_norm_bounds(signals, M, mu)
    return quadratic_bounds(signals, sum(forms, M.mT @ M), mu)


def _lifted_form(gram: Array, lift: Array) -> Array:
    """lift' gram lift, raised by what may cancel along a far centre."""
    form = lift.T @ gram @ lift
    uncancelled = np.sqrt(np.abs(np.diagonal(gram, axis1=1, axis2=2))) @ np.abs(lift[:, -1])
    form[:, -1, -1] += 2 * rounding(len(lift)) * uncancelled**2
    return form


def _cancellation(problem: InverseProblem, formula: Formula, G: Array) -> Array:
    """(L,): what rounding can hide in B - G A and G A_a, or add when the estimate is applied."""
    extent = problem.ellitope.extents
    reach = np.sqrt(problem.envelope.diagonal()) if G.any() else np.zeros(G.shape[2])
    if BIAS in formula.quantities:
        reach = reach + np.abs(problem.mean_matrix) @ extent
        sizes = np.abs(G) @ reach + np.abs(problem.targets) @ extent
    else:
        sizes = np.abs(G) @ reach
    margin = rounding(sum(problem.A.shape)) * formula.factors.max()
    return np.asarray(margin * np.linalg.norm(sizes, axis=1))
