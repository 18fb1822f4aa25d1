"""Evaluate a formula at a contrast, from multipliers that anyone may have proposed."""

from dataclasses import dataclass

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.formulas import SIGNAL_QUANTITIES, Formula
from certest.inverse.certificates.quadratic import (
    quadratic_bounds,
    squared_norm_bounds,
    top_eigenvalues,
)
from certest.inverse.models.forms import rounding
from certest.inverse.models.perturbations import ListedFamily
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope

_SOURCES = {
    "bias": ("bias",),
    "noise": ("noise", "peak_noise"),
    "uncertainty": ("stack", "peak_matrix", "cross"),
}


@storable
@dataclass(frozen=True, eq=False)
class Multipliers:
    """What turns a formula into a number. Any positive values give a valid bound."""

    shares: Array  # (L, E), or (1, E) for all pieces: proportional to the formula's theta
    signal: tuple[Array, ...]  # for each term, mu (L, K) of Theorem 2.1; K = 0 if it needs none


def domain(problem: InverseProblem, term: tuple[str, ...]) -> Ellitope:
    """The centred set over which a term is maximised. The matrix errors also act on the centre."""
    return problem.ellitope.homogenised if "stack" in term else problem.ellitope


def peak_matrix(problem: InverseProblem, quantity: str) -> Array:
    """The K (m, m) for which a peak quantity is the spectral norm of G K^(1/2)."""
    if quantity == "peak_both":
        return problem.noise_matrix + problem.envelope
    return problem.envelope if quantity == "peak_matrix" else problem.noise_matrix


def piece_values(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers
) -> Array:
    """Upper bounds (L,) of the formula for each piece's G = R_l^(1/2) H', of shape (L, r, m)."""
    if formula.joint:
        if not (multipliers.shares > 0).all():
            return np.full(len(G), np.inf)
        weights = formula.by_quantity(formula.weights(formula.shares(multipliers.shares)))
        squares = [
            _term_square(problem, G, {name: weights[name] for name in term}, mu)
            for term, mu in zip(formula.terms, multipliers.signal, strict=True)
        ]
        values = np.sqrt(np.sum(squares, axis=0))
    else:
        values = formula.value(separate_sizes(problem, formula, G, multipliers))
    return np.asarray(values * (1 + rounding(0)) + _cancellation(problem, formula, G))


def split(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers
) -> dict[str, float]:
    """The shares of bias, noise and matrix uncertainty, in proportion to each one's own radius."""
    piece = piece_values(problem, formula, G, multipliers).argmax()
    sizes = separate_sizes(problem, formula, G, multipliers)[piece]
    alone = {}
    for source, names in _SOURCES.items():
        kept = np.where(np.isin(formula.quantities, names), sizes, 0)
        if source != "bias" and "peak_both" in formula.quantities:
            peak = "peak_noise" if source == "noise" else "peak_matrix"
            size = np.sqrt(_term_square(problem, G, {peak: np.ones(1)}, np.empty(0))[piece])
            kept[formula.quantities.index("peak_both")] = size
        alone[source] = float(formula.value(kept))
    whole = sum(alone.values())
    return {source: value / whole if whole else 0.0 for source, value in alone.items()}


def separate_sizes(
    problem: InverseProblem, formula: Formula, G: Array, multipliers: Multipliers
) -> Array:
    """(L, J): each leaf's quantity, at its own worst signal."""
    sizes = {}
    for term, mu in zip(formula.terms, multipliers.signal, strict=True):
        for name in term:
            weights = {other: np.full(1, float(other == name)) for other in term}
            sizes[name] = np.sqrt(_term_square(problem, G, weights, mu))
    leaves = formula.by_leaf(sizes)
    return np.broadcast_to(leaves.max(axis=0), leaves.shape) if formula.pooled else leaves


def _term_square(problem: InverseProblem, G: Array, weights: dict[str, Array], mu: Array) -> Array:
    """An upper bound (L,) of the weighted sum of one term's squared quantities."""
    name, weight = next(iter(weights.items()))
    if name in SIGNAL_QUANTITIES:
        signals = domain(problem, tuple(weights))
        return _signal_square(problem, G, weights, signals, mu)
    if name == "cross":
        images = np.concatenate([family.images(G, np) for family in problem.listed_families], 1)
        flat = (*images.shape[:2], -1)
        products = (images @ problem.enclosure).reshape(flat) @ images.reshape(flat).mT
        doubt = (images**2 @ np.abs(problem.enclosure).sum(axis=0)).sum(axis=(1, 2))
        return np.asarray(weight * (top_eigenvalues(products) + rounding(G.shape[2]) * doubt))
    K = peak_matrix(problem, name)
    doubt = rounding(len(K)) * ((np.abs(G) @ np.abs(K)) * np.abs(G)).sum(axis=(1, 2))
    if name == "noise":
        return np.asarray(weight * (((G @ K) * G).sum(axis=(1, 2)) + doubt))
    return np.asarray(weight * (top_eigenvalues(G @ K @ G.mT) + doubt))


def _signal_square(
    problem: InverseProblem, G: Array, weights: dict[str, Array], signals: Ellitope, mu: Array
) -> Array:
    """The bias and the stack as rows where those are few, and else as a quadratic form."""
    n = problem.ellitope.dimension
    lift = problem.lift if "stack" in weights else None
    rows, forms = [np.zeros((len(G), 1, signals.dimension))], []
    if "bias" in weights:
        E = np.sqrt(weights["bias"])[:, None, None] * (problem.targets - G @ problem.mean_matrix)
        rows = [E if lift is None else E @ np.eye(n, n + 1)]
    if "stack" in weights:
        scaled = np.sqrt(weights["stack"])[:, None, None] * G
        for family in problem.families:
            if isinstance(family, ListedFamily) and family.count * G.shape[1] <= 4 * n:
                images = family.images(scaled, np).reshape(len(G), -1, n)
                rows.append(images if lift is None else images @ lift)
            else:
                gram = family.gram(scaled, np)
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
    reach = np.sqrt(np.diag(problem.envelope))
    if "bias" in formula.quantities:
        reach = reach + np.abs(problem.mean_matrix) @ extent
        sizes = np.abs(G) @ reach + np.abs(problem.targets) @ extent
    else:
        sizes = np.abs(G) @ reach
    margin = rounding(sum(problem.A.shape)) * formula.factors.max()
    return np.asarray(margin * np.linalg.norm(sizes, axis=1))
