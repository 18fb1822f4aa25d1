"""Least absolute deviations on many rows, of which only the few near the fit are solved for.

A row's loss is linear until its residual changes sign. So the linear parts of all rows are folded
into one row, and the kinks are kept for a sample, which closes in on the fit round by round. The
last round keeps every kink in a narrow band and verifies the sign of every other row, as in the
preprocessing of Portnoy and Koenker.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from certest.common.checks import Array
from certest.regression.models.basis import Basis
from certest.regression.models.matrices import add_ridge, map_blocks, row_blocks, take_rows
from certest.regression.solvers.absolute_deviations import FAR, TOLERANCE, solve_lad

SAMPLE_PER_COLUMN = 120
BAND_PER_COLUMN = 40
RANKED_ROWS = 30_000
MAX_ROUNDS = 6
ROUGH = 1e-3
TIED = 1e-9  # in typical residuals
MARGIN = 5  # the band's half-width, in expected moves of a residual
GATHERING_COST = 15  # of a row picked from anywhere, in rows that are read in order


def worth_folding(basis: Basis) -> bool:
    """Whether there are enough rows for folding to beat one interior-point solve."""
    return len(basis.rows) > max(6000, 4 * SAMPLE_PER_COLUMN * basis.rank)


@dataclass(frozen=True, eq=False)
class _Iterate:
    """A trial `fit`, with the signs and sizes of its residuals."""

    basis: Basis
    targets: Array
    tilt: float
    fit: Array
    signs: Array
    distances: Array  # how far the fit must move, at least, to change a row's sign
    slope: Array  # Q'(signs + tilt)

    @classmethod
    def at(
        cls, basis: Basis, targets: Array, tilt: float, fit: Array, signs: Array, distances: Array
    ) -> "_Iterate":
        """Visit every row, and overwrite `signs` and `distances`."""
        coefficients, row_norms = basis.whitener @ fit, basis.row_norms

        @np.errstate(over="ignore")
        def fill(part: slice) -> Array:
            residuals = targets[part] - basis.rows[part] @ coefficients
            np.sign(residuals, out=signs[part])
            np.divide(np.abs(residuals, out=residuals), row_norms[part], out=distances[part])
            return np.asarray((signs[part] + tilt) @ basis.rows[part])

        slope = basis.whitener.T @ sum(map_blocks(fill, *basis.rows.shape))
        return cls(basis, targets, tilt, fit, signs, distances, slope)

    def moved(self, move: Array, horizon: float) -> "_Iterate":
        """Return the iterate after `move`, which takes over this one's arrays.

        Distances beyond `horizon` may be lower bounds, so a short move visits only the near rows.
        """
        basis, fit, length = self.basis, self.fit + move, float(np.linalg.norm(move))
        signs, distances = self.signs, self.distances
        if GATHERING_COST * self.rows_within(length + horizon) > len(signs):
            return self.at(basis, self.targets, self.tilt, fit, signs, distances)
        distances -= 1.01 * length
        near = np.flatnonzero(distances <= horizon)
        rows = take_rows(basis.rows, near)
        residuals = self.targets[near] - rows @ (basis.whitener @ fit)
        slope = self.slope + basis.whitener.T @ ((np.sign(residuals) - signs[near]) @ rows)
        signs[near], distances[near] = np.sign(residuals), np.abs(residuals) / basis.row_norms[near]
        return replace(self, fit=fit, slope=slope)

    @cached_property
    def ranked(self) -> Array:
        """Some of the distances, sorted."""
        return np.sort(self.distances[:: len(self.distances) // RANKED_ROWS | 1])

    def nearness(self, distance: float, rows: slice | np.ndarray) -> Array:
        """Return how much the kinks of `rows` matter to a move of about this `distance`."""
        ratios: Array = self.distances[rows] + 2 * distance
        np.square(np.divide(distance, ratios, out=ratios), out=ratios)
        ratios *= self.basis.row_norms[rows]
        return ratios

    def rows_within(self, distance: float) -> float:
        return float(np.searchsorted(self.ranked, distance) / len(self.ranked) * len(self.signs))

    def distance_for(self, rows: float) -> float:
        part = rows / len(self.signs)
        return float(self.ranked[int(part * len(self.ranked))]) if part < 0.6 else np.inf

    def solve(
        self, picked: np.ndarray, weights: Array, scale: float, tolerance: float
    ) -> tuple[Array, Array]:
        """Keep the kinks of the `picked` rows. Return the move, and the dual with the fold last."""
        rows = self.basis.whitened(picked)
        residuals = (self.targets[picked] - rows @ self.fit) * weights
        rows *= weights[:, None]
        folded = self.slope - (self.signs[picked] + self.tilt) @ rows
        folded /= 1 + self.tilt  # the slope of a positive residual's loss
        rows = np.asfortranarray(np.vstack([rows, folded]))
        typical = np.clip(np.quantile(np.abs(residuals), 0.9), scale / FAR, scale * weights.max())
        targets = np.append(residuals, np.inf)[:, None]
        move, dual = solve_lad(rows, targets, np.array([typical]), tolerance, self.tilt)
        return move[:, 0], dual[:, 0]


def solve_folded(basis: Basis, targets: Array, scale: float, tilt: float) -> tuple[Array, Array]:
    """Do as `solve_lad` does, for `targets` (M,) of typical size `scale`; return b and a."""
    tied = TIED * scale / float(basis.row_norms.mean())
    current, expected = _approach(basis, targets, scale, tied, tilt)
    if current.rows_within(tied) > 2 * _sample_size(basis) and (
        ties := _dual_on_ties(current, tied)
    ):
        return ties
    expected = max(expected, tied)
    size = max(current.rows_within(MARGIN * expected), BAND_PER_COLUMN * basis.rank)
    in_band = current.distances <= current.distance_for(size)
    while not in_band.all():
        band = np.flatnonzero(in_band)
        move, dual = current.solve(band, np.ones(len(band)), scale, TOLERANCE)
        # Only a row within the move's length of the fit can have changed its sign.
        near = np.flatnonzero((current.distances <= 1.01 * np.linalg.norm(move)) & ~in_band)
        residuals = targets[near] - basis.rows[near] @ (basis.whitener @ (current.fit + move))
        crossed = near[residuals * current.signs[near] < 0]
        held = dual[-1] > 1 - 1e-6
        if held and not len(crossed):
            current.signs[band] = dual[:-1]
            return current.fit + move, current.signs
        few = held and len(crossed) <= len(band)
        size = max(size, len(band)) * (1.2 if few else 3)
        in_band |= current.distances <= current.distance_for(size)
        in_band[crossed] |= few
    move, dual = solve_lad(basis.whitened(), targets[:, None], np.array([scale]), tilt=tilt)
    return move[:, 0], dual[:, 0]


def _approach(
    basis: Basis, targets: Array, scale: float, tied: float, tilt: float
) -> tuple[_Iterate, float]:
    """Return an iterate near the best fit, and the expected distance to it."""
    row_norms, rank, draws = basis.row_norms, basis.rank, basis.draws
    size = _sample_size(basis)
    # High leverage is favoured, so that rare categories are not missed.
    offset = rank / (0.4 * row_norms.sum())
    picked, weights = _draw(lambda rows: row_norms[rows] * (row_norms[rows] + offset), size, draws)
    rows = basis.whitened(picked) * weights[:, None]
    typical = np.array([scale * np.median(weights)])
    fit = solve_lad(rows, (targets[picked] * weights)[:, None], typical, ROUGH, tilt)[0][:, 0]

    current = _Iterate.at(basis, targets, tilt, fit, np.empty_like(targets), np.empty_like(targets))
    progress = np.sqrt(rank / size)
    expected = current.distance_for(progress * len(row_norms))
    for _ in range(MAX_ROUNDS):
        if current.rows_within(MARGIN * expected) <= 2 * size or expected == 0:
            break
        picked, weights = _draw(partial(current.nearness, expected), size, draws)
        # If the rows crowd at the fit, it may pass through them all; a precise solve will tell.
        crowded = current.rows_within(MARGIN * expected) > 0.8 * current.rows_within(50 * expected)
        move, dual = current.solve(picked, weights, scale, TOLERANCE if crowded else ROUGH)
        if dual[-1] < 0.9 or np.linalg.norm(move) > 100 * rank * expected:
            break  # the sample does not hold the fit in some direction
        moved = np.sqrt(np.mean((basis.whitened(picked) @ move / row_norms[picked]) ** 2))
        expected = 2 * progress * max(moved, expected / 2)
        current = current.moved(move, 2 * MARGIN * expected)
        if current.rows_within(tied) > 2 * size:
            break
    return current, expected


def _dual_on_ties(current: _Iterate, tied: float) -> tuple[Array, Array] | None:
    """Prove a fit through many rows optimal, by a dual on them that balances the other rows."""
    basis, free = current.basis, current.distances <= tied
    dual, parts = current.signs * ~free, row_blocks(*basis.rows.shape)
    for _ in range(MAX_ROUNDS):
        room, gram = free * (1 - dual**2) / basis.row_norms, np.zeros((1, basis.rank, basis.rank))
        for part in parts:
            block = basis.whitened(part)
            gram += (block.T * room[part]) @ block
        imbalance = basis.whitener.T @ ((dual + current.tilt) @ basis.rows)
        pull = np.linalg.solve(add_ridge(gram)[0], imbalance)
        change = room * (basis.rows @ (basis.whitener @ -pull))
        closing = np.max(np.abs(change[free]) / (1 - np.sign(change[free]) * dual[free]))
        dual += change * (0.9 / max(closing, 0.9))
        if closing <= 0.9 and basis.imbalance(dual[:, None] + current.tilt)[0] < 1e-9:
            return current.fit, dual
    return None


def _sample_size(basis: Basis) -> int:
    return SAMPLE_PER_COLUMN * basis.rank + len(basis.rows) // 500


def _draw(
    priority: Callable[[slice | np.ndarray], Array], size: int, draws: np.ndarray
) -> tuple[np.ndarray, Array]:
    """Draw about `size` rows, with chances in proportion to `priority`, and weights 1 / chance.

    `draws` holds a uniform random number for each row.
    """
    total = len(draws)
    factor = size / total / priority(slice(None, None, total // RANKED_ROWS | 1)).mean()
    drawn = map_blocks(lambda part: draws[part] < factor * priority(part), total, 2)
    picked = np.flatnonzero(np.concatenate(drawn))
    return picked, 1 / np.clip(factor * priority(picked), 1e-7, 1)
