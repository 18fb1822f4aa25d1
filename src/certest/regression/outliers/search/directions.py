"""Propose directions and dual points for a leverage s(v), and directions that break the fit.

Rough ones come from Barzilai-Borwein steps, in single precision, on a Huber-smoothed |Q lam|_1 over
the plane v'lam = |v|. A step costs two matrix products. Q must be near Lewis's position.

Precise ones come from Mehrotra's predictor-corrector method for max c subject to Q'g = c v and
|g|_inf <= 1, whose dual is min |Q lam|_1 subject to v'lam = 1. There, arrays of shape (2, B, M)
hold the slacks 1 -+ g and their multipliers, which are the positive and negative parts of Q lam.
"""

import numpy as np

from certest.common.checks import Array
from certest.common.interior import centring, step_to_boundary
from certest.regression.models.matrices import BLOCK_ENTRIES, blocks, row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates
from certest.regression.outliers.proofs.zonotope import Zonotope

ROUGH_TOLERANCE = 1e-3
MOST_STEPS = 50
TOLERANCE = 1e-11
SIDES = np.array([1.0, -1.0])[:, None, None]


def propose_slopes(
    zonotope: Zonotope, targets: Array, most_steps: int = 40, floor: float = 0
) -> Array:
    """Return, for `targets`, (B, n), directions divided by the smoothing width.

    Their `Zonotope.points` are parallel to the targets to within ROUGH_TOLERANCE, given steps.
    A target is left alone once its leverage is clearly below `floor`.
    """
    total, side = zonotope.generators.shape
    # The band must hold many more than n rows for the smoothed loss to be curved.
    width = np.clip(2.5 * np.sqrt(side / total), 0.05, 0.4) / np.sqrt(side)
    lengths = row_lengths(targets)
    normals = targets / lengths[:, None]
    directions, best = normals.copy(), normals.copy()
    least = np.full(len(targets), np.inf)
    active = np.arange(len(targets))
    moves = previous = np.zeros_like(normals)
    for index in range(most_steps):
        points = zonotope.points((directions / width).astype(np.float32))
        heights = np.maximum(np.einsum("bj,bj->b", points, normals), 1e-6)
        gradients = points - heights[:, None] * normals
        errors = row_lengths(gradients) / heights
        better = errors < least[active]
        best[active[better]], least[active[better]] = directions[better], errors[better]

        steps = 1 / heights  # Newton's step if the zonotope were a ball
        if index:
            changes = gradients - previous
            secants = np.einsum("bj,bj->b", moves, changes) / row_lengths(changes) ** 2
            steps = np.clip(secants, width, 8 * steps)
        # In Lewis's position the zonotope holds the unit ball, so this bounds the leverage.
        ceilings = lengths[active] * (1 / heights + errors)
        going = (errors > ROUGH_TOLERANCE) & (ceilings >= floor)
        if not going.any():
            break
        active, normals, previous = active[going], normals[going], gradients[going]
        moves = -steps[going, None] * previous
        directions = directions[going] + moves
    slopes: Array = best / width
    return slopes


def climb_shares(coordinates: Coordinates, starts: Array, rounds: int) -> tuple[Array, Array]:
    """Return the best direction reached from `starts`, (B, n), and its heavy rows' signed sum.

    Two steps alternate, neither of which can lower the share: take the heaviest rows along a
    direction, then the direction that gives their signed sum its leverage. The worse half of the
    directions is dropped in each of the first rounds.
    """
    best = np.inf, starts[0], starts[0]
    directions = starts
    for index in range(rounds):
        counts, sums = _heavy_rows(coordinates, directions)
        order = np.argsort(counts, kind="stable")
        if counts[order[0]] < best[0] - 1e-3:
            best = counts[order[0]], directions[order[0]], sums[order[0]]
        elif index > 2:
            break
        kept = order[: max(2, len(order) // 2)]
        directions = propose_slopes(coordinates.zonotope, sums[kept], most_steps=8)
    return best[1], best[2]


def _heavy_rows(coordinates: Coordinates, directions: Array) -> tuple[Array, Array]:
    """Return how many rows, as a fraction, carry half of the loss, and those rows' signed sum."""
    rows = coordinates.rows
    counts, sums = np.empty(len(directions)), np.empty_like(directions)
    # A few directions at a time share each pass over a large table.
    for part in blocks(len(directions), max(BLOCK_ENTRIES // len(rows), 4)):
        fitted = directions[part] @ rows.T
        sizes = coordinates.by_group(np.abs(fitted))
        descending = np.sort(sizes)[:, ::-1][:, : sizes.shape[1] // 2 + 1]
        excess = np.cumsum(descending, axis=1)
        excess -= sizes.sum(axis=1, keepdims=True) / 2
        last = np.arange(len(sizes)), (excess >= 0).argmax(axis=1)
        counts[part] = last[1] + 1 - excess[last] / descending[last]
        heavy = coordinates.for_rows(sizes >= descending[last][:, None])
        sums[part] = np.copysign(heavy, fitted, out=fitted) @ rows
    return counts, sums


def propose_duals(zonotope: Zonotope, targets: Array) -> tuple[Array, Array]:
    """Return the dual points g, (B, M), and the directions lam, (B, n), for `targets`, (B, n)."""
    rows = zonotope.generators
    normals = targets / row_lengths(targets)[:, None]
    directions = normals.copy()
    parts = np.maximum(SIDES * (directions @ rows.T), 0) + 0.1 * zonotope.lengths
    slacks = np.ones_like(parts)
    duals = np.zeros(parts.shape[1:])
    active = np.arange(len(targets))
    for _ in range(MOST_STEPS):
        directions[active] += _step(zonotope, normals[active], parts, slacks)
        duals[active] = (slacks[1] - slacks[0]) / 2
        going = np.einsum("sbk,sbk->b", parts, slacks) > TOLERANCE
        if not going.all():
            active, parts, slacks = active[going], parts[:, going], slacks[:, going]
        if not len(active):
            break
    return duals, directions


def _step(zonotope: Zonotope, normals: Array, parts: Array, slacks: Array) -> Array:
    """Advance `parts` and `slacks` in place, and return the change of the directions."""
    rows = zonotope.generators
    batch, side = normals.shape
    ratios = parts / slacks
    stiffness = 1 / (ratios[0] + ratios[1])
    system = np.zeros((batch, side + 1, side + 1))
    system[:, :side, :side] = (stiffness[:, None, :] * np.ascontiguousarray(rows.T)) @ rows
    system[:, range(side), range(side)] *= 1 + 1e-14
    system[:, side, :side] = system[:, :side, side] = normals
    point = (slacks[1] - slacks[0]) @ rows / 2

    def newton(wanted: Array) -> tuple[Array, Array, Array]:
        pull = (wanted[0] - wanted[1]) * stiffness
        right = np.zeros((batch, side + 1, 1))
        right[:, :side, 0] = pull @ rows - point
        move = np.linalg.solve(system, right)[:, :side, 0]
        slack_moves = SIDES * (pull - (move @ rows.T) * stiffness)
        return move, wanted - ratios * slack_moves, slack_moves

    _, part_moves, slack_moves = newton(-parts)
    gap = np.einsum("sbk,sbk->b", parts, slacks)
    predicted = np.einsum(
        "sbk,sbk->b",
        parts + _reach(parts, part_moves) * part_moves,
        slacks + _reach(slacks, slack_moves) * slack_moves,
    )
    # Centring in proportion to each row's length treats long and short rows alike.
    barrier = np.outer(
        centring(predicted, gap, 0) * gap, zonotope.lengths / zonotope.lengths.sum() / 2
    )
    move, part_moves, slack_moves = newton((barrier - part_moves * slack_moves) / slacks - parts)
    reach = _reach(parts, part_moves)
    parts += reach * part_moves
    slacks += _reach(slacks, slack_moves) * slack_moves
    return reach * move


def _reach(values: Array, moves: Array) -> Array:
    """Return the step, (B, 1), that keeps `values` positive, at most 1."""
    return step_to_boundary(-(moves / values).min(axis=2).min(axis=0), 0.9995)[:, None]
