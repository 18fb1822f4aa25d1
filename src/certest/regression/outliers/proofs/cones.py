"""Bound r(d) for a few columns and any number of rows, by branch and bound over directions.

The orthants are bisected into narrower cones, so the cones cover every direction by construction.
On a cone the loss is at least a linear function z'lam, z being a point of the zonotope, and the
loss of the d worst rows is convex. Their ratio therefore peaks at one of the cone's n edges.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.shares import largest_shares

# A bisection adds one binary digit to an edge, so 50 of them keep every midpoint exact.
MOST_ROUNDS = 50
CONES_PER_EDGE = 12


class _Cover:
    """Edges shared among cones, each with its tangent and the loss of its `count` worst rows."""

    def __init__(self, coordinates: Coordinates, count: int) -> None:
        side = coordinates.rows.shape[1]
        self.coordinates, self.count = coordinates, count
        self.edges = self.tangents = np.empty((0, side))
        self.worst_losses = np.empty(0)
        self.midpoints: dict[int, int] = {}
        self._add(np.vstack([np.eye(side), -np.eye(side)[1:]]))
        orthants = product([0], *[(axis, axis + side - 1) for axis in range(1, side)])
        self.cones: NDArray[np.intp] = np.array(list(orthants))
        self.bounds = self._bound(self.cones)

    @property
    def attained(self) -> Array:
        shares: Array = self.worst_losses / np.einsum("ej,ej->e", self.edges, self.tangents)
        return shares

    def least_losses(self, cones: NDArray[np.intp]) -> Array:
        """Return z'edge for each cone's edges, z being the mean of their tangents; (C, n)."""
        side = cones.shape[1]
        tangent = sum(self.tangents[cones[:, corner]] for corner in range(side)) / side
        losses: Array = np.einsum("cej,cj->ce", self.edges[cones], tangent)
        return losses

    def bisect(self, chosen: NDArray[np.intp]) -> None:
        """Cut each chosen cone in two, between its two edges that are furthest apart."""
        cones, each = self.cones[chosen], np.arange(len(chosen))
        units = (self.edges / row_lengths(self.edges)[:, None])[cones]
        cosines = (units @ units.transpose(0, 2, 1)).reshape(len(cones), -1)
        first, second = np.divmod(cosines.argmin(axis=1), cones.shape[1])
        ends = cones[each, first], cones[each, second]
        pairs, pair_of = np.unique(np.minimum(*ends) << 32 | np.maximum(*ends), return_inverse=True)
        new = np.array([pair for pair in pairs.tolist() if pair not in self.midpoints], dtype=int)
        self.midpoints.update(zip(new.tolist(), len(self.edges) + np.arange(len(new)), strict=True))
        self._add((self.edges[new >> 32] + self.edges[new & 0xFFFFFFFF]) / 2)
        middle = np.array([self.midpoints[pair] for pair in pairs.tolist()])[pair_of]

        others = cones.copy()
        cones[each, first] = others[each, second] = middle
        self.cones[chosen], self.bounds[chosen] = cones, self._bound(cones)
        self.cones = np.vstack([self.cones, others])
        self.bounds = np.concatenate([self.bounds, self._bound(others)])

    def _bound(self, cones: NDArray[np.intp]) -> Array:
        losses = np.maximum(self.least_losses(cones), 1e-100)
        bounds: Array = (self.worst_losses[cones] / losses).max(axis=1)
        return bounds

    def _add(self, edges: Array) -> None:
        rows = self.coordinates.rows
        tangents, worst = np.empty_like(edges), np.empty(len(edges))
        for part in blocks(len(edges), BLOCK_ENTRIES // len(rows)):
            tangents[part] = self.coordinates.zonotope.points(1e9 * edges[part])
            sizes = self.coordinates.by_group(np.abs((edges[part] @ rows.T).astype(np.float32)))
            sizes.partition(-self.count)
            worst[part] = sizes[:, -self.count :].sum(axis=1)
        self.edges = np.vstack([self.edges, edges])
        self.tangents = np.vstack([self.tangents, tangents])
        self.worst_losses = np.concatenate([self.worst_losses, worst])


def cover_with_cones(coordinates: Coordinates, count: int, most_edges: int) -> tuple[Array, Array]:
    """Try to prove r(count) < 1/2; return bounds of every r(d), and the worst direction seen."""
    cover = _Cover(coordinates, count)
    for _ in range(MOST_ROUNDS):
        level = max(0.5 - 1e-6, float(cover.attained.max()))
        excess = cover.bounds - level
        room = min(most_edges - len(cover.edges), CONES_PER_EDGE * most_edges - len(cover.cones))
        if excess.max() <= 0 or room <= 0:
            break
        # The loosest cones go first, so that a spent budget leaves an even cover.
        chosen = np.flatnonzero(excess > min(excess.max() / 3, 0.5))
        cover.bisect(chosen[np.argsort(-excess[chosen], kind="stable")[: 4 * room]])

    losses = np.full(len(cover.edges), np.inf)
    np.minimum.at(losses, cover.cones.ravel(), cover.least_losses(cover.cones).ravel())
    rounding = (
        (cover.edges.shape[1] + 1) * coordinates.rounding * coordinates.zonotope.lengths.sum()
    )
    losses -= rounding * row_lengths(cover.edges)
    shares, _ = largest_shares(coordinates, cover.edges, np.maximum(losses, 1e-100))
    return shares, cover.edges[cover.attained.argmax()]
