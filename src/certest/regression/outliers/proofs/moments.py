"""Bounds that hold in every direction at once, from second and fourth moments, in linear time.

Write the rows as w_k u_k with |u_k| = 1, and t_k = u_k'lam for a unit lam. If
sum w t^2 >= a and sum w t^4 <= b for every lam, the loss sum w |t| cannot be small, and cannot
sit on a few rows. docs/theory/outlier-proofs.md has the derivation.
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import blocks, row_lengths
from certest.regression.outliers.proofs.zonotope import Zonotope

MOST_OPERATIONS = 3e10


@dataclass(frozen=True)
class Moments:
    """The least second moment a, and the largest fourth moment b, over unit directions."""

    second: float
    fourth: float

    @property
    def inradius(self) -> float:
        """A lower bound of |X lam|_1 / |lam|_2, by Hoelder's inequality."""
        return float(np.sqrt(self.second**3 / self.fourth))

    def shares(self, heaviest: Array) -> Array:
        """Bound the share of the loss on any rows whose lengths add up to at most `heaviest`."""
        squared = (1 + np.sqrt(1 + 3 * self.second**2 / (self.fourth * heaviest))) / 2
        odds = np.sqrt(squared) * (2 * squared - 3)
        shares: Array = 1 / (1 + np.maximum(odds, 0))
        return shares


def bound_moments(zonotope: Zonotope, rounding: float) -> Moments:
    """Bound both moments; `rounding` is the relative error of a sum over the rows."""
    rows, side = zonotope.generators.shape
    error = 4 * rounding * zonotope.lengths.sum()
    spectrum = np.linalg.eigvalsh(zonotope.units.T @ zonotope.generators)
    fourth = spectrum[-1]  # as t^4 <= t^2
    pairs = side * (side + 1) // 2
    if side > 1 and pairs**2 * (rows + 10 * pairs) <= MOST_OPERATIONS:
        fourth = min(fourth, _fourth_moment(zonotope))
    return Moments(max(float(spectrum[0] - error), 0.0), float(fourth + error))


def _fourth_moment(zonotope: Zonotope) -> float:
    """Bound the quadratic form sum w (u'Au)^2 over symmetric A with trace 1 and |A|_F = 1."""
    side = zonotope.units.shape[1]
    left, right = np.triu_indices(side)
    form = np.zeros((len(left), len(left)))
    for part in blocks(len(zonotope.units), 2048):
        columns = zonotope.units[part].T * zonotope.lengths[part] ** 0.25
        columns = np.ascontiguousarray(columns)
        products = columns[left] * columns[right]
        form += products @ products.T
    scale = np.where(left == right, 1, np.sqrt(2))
    form *= np.outer(scale, scale)
    # Any multiple of (trace A)^2 = 1 may move out of the form; this one levels its top eigenvalue.
    spectrum = np.linalg.eigvalsh(form)
    moved = (spectrum[-1] - spectrum[-2]) / side
    trace = left == right
    return float(np.linalg.eigvalsh(form - moved * np.outer(trace, trace))[-1] + moved)


def group_shares(rows: Array, groups: np.ndarray, inradius: float, rounding: float) -> Array:
    """Bound the share of the loss that each group can carry, by Cauchy's inequality.

    A group's loss sum w |t| is at most the root of (sum w) (sum w t^2), and the whole loss is at
    least `inradius`. Unlike a sum of leverages, this knows that its rows cannot all be at their
    worst in one direction.
    """
    lengths, order = row_lengths(rows), np.argsort(groups, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(groups))[:-1])
    roots = rows / np.sqrt(lengths)[:, None]
    largest = np.array([np.linalg.norm(roots[each], 2) for each in members])
    shares: Array = largest * np.sqrt(np.bincount(groups, lengths)) * (1 + 4 * rounding) / inradius
    return shares
