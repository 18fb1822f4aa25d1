"""The zonotope Z = {X'g : |g|_inf <= 1} of a design, and bounds from the moments of its rows.

The gauge of Z is the leverage s(v). Write the rows as w_k u_k with |u_k| = 1, and t_k = u_k'lam for
a unit lam. If sum w t^2 >= a and sum w t^4 <= b for every lam, the loss sum w |t| cannot be small,
and cannot lie on a few rows. docs/theory/outlier-proofs.md has the derivation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, row_lengths

MOST_OPERATIONS = 3e10


@dataclass(frozen=True, eq=False)
class Zonotope:
    """The sum of the segments [-x_k, x_k], for the rows x_k of `generators`, (M, n)."""

    generators: Array

    @cached_property
    def lengths(self) -> Array:
        return row_lengths(self.generators)

    @cached_property
    def units(self) -> Array:
        return self.generators / self.lengths[:, None]

    @cached_property
    def single_precision(self) -> tuple[Array, Array]:
        return self.units.astype(np.float32), self.generators.astype(np.float32)

    def points(self, slopes: Array) -> Array:
        """Return X'g for g_k = clip(u_k'slope, -1, 1), one for each of `slopes`, (B, n).

        Each is a point of Z, near its boundary if the slope is steep. The sum is formed in the
        precision of `slopes`.
        """
        single = slopes.dtype == np.float32
        units, generators = self.single_precision if single else (self.units, self.generators)
        total = np.zeros(slopes.shape)
        for part in self._parts(len(slopes)):
            duals = slopes @ units[part].T
            total += duals.clip(-1, 1, out=duals) @ generators[part]
        return total

    def support(self, directions: Array) -> Array:
        """Return |X lam|_1 for each of `directions`, (B, n)."""
        total = np.zeros(len(directions))
        for part in self._parts(len(directions)):
            cosines = directions @ self.units[part].T
            total += np.abs(cosines, out=cosines) @ self.lengths[part]
        return total

    def _parts(self, batch: int) -> list[slice]:
        return blocks(len(self.generators), max(256, BLOCK_ENTRIES // batch))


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
