"""Solve the leverage's linear program for a few targets at once, to nine digits or more.

max c subject to Q'g = c v and |g|_inf <= 1, whose dual is min |Q lam|_1 subject to v'lam = 1,
by Mehrotra's predictor-corrector method. Arrays of shape (2, B, M) hold, for the two bounds on
g, the slacks 1 -+ g and their multipliers, which are the positive and negative parts of Q lam.
"""

import numpy as np

from certest.common.checks import Array
from certest.common.interior import centring, step_to_boundary
from certest.regression.models.matrices import row_lengths
from certest.regression.outliers.proofs.zonotope import Zonotope

MOST_STEPS = 50
TOLERANCE = 1e-11
SIDES = np.array([1.0, -1.0])[:, None, None]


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
