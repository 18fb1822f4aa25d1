"""The recovery (17) for a batch of observations: min |C z - y|_inf over z in an ellitope.

One primal-dual interior-point method (Mehrotra's) runs on all rows at once, in (z, t) with
constraints +-(C z - y) <= t and |P_g z|^2 <= 1. Its points are only proposals: each is pulled
into the set, and judged by its own residual.
"""

import numpy as np

from certest.common.checks import Array
from certest.common.interior import centring, step_to_boundary
from certest.inverse.models.signals import Ellitope

_ACCURACY = 1e-5  # of the residual, whose threshold is 1
_MOST_STEPS = 60
_CHUNK_NUMBERS = 2**19


class LeastResidual:
    """Finds z in signals - centre that makes |C z - y|_inf small, for C of shape (M, n)."""

    def __init__(self, signals: Ellitope, C: Array) -> None:
        self._signals, self._axes = signals, signals.axes
        _, singular, right = np.linalg.svd(C @ signals.axes, full_matrices=False)
        rank = max(1, int((singular > 1e-12 * singular[0]).sum()))
        if signals.constraints == 1:  # in a ball, the null space of C is of no use
            self._axes = signals.axes @ right[:rank].T
        self._C, self._P = C @ self._axes, signals.rows @ self._axes
        self._interpolator = np.linalg.pinv(self._C, 1e-12).T

    def __call__(self, y: Array) -> Array:
        """The points z (batch, n), for y of shape (batch, M)."""
        best, residuals = self._judged(y @ self._interpolator, y)
        unsolved = np.flatnonzero(residuals > _ACCURACY)
        numbers = self._C.shape[1] * (len(self._C) + len(self._P))
        step = max(1, _CHUNK_NUMBERS // numbers)
        for first in range(0, len(unsolved), step):
            rows = unsolved[first : first + step]
            found, smaller = self._judged(self._interior_point(y[rows]), y[rows])
            better = smaller < residuals[rows]
            best[rows[better]] = found[better]
        return np.asarray(best @ self._axes.T)

    def _judged(self, z: Array, y: Array) -> tuple[Array, Array]:
        gauge = self._signals.group_norms(z @ self._P.T).max(axis=1, keepdims=True)
        inside = z / np.maximum(gauge * (1 + 1e-11), 1)
        return inside, np.abs(inside @ self._C.T - y).max(axis=1)

    def _set_derivatives(self, z: Array, duals: Array) -> tuple[Array, Array, Array]:
        """|P_g z|^2 (batch, G), its gradients (batch, G, d), and the Hessian of their dual sum."""
        signals, P = self._signals, self._P
        if signals.constraints == 1:
            return (
                (z * z).sum(axis=1, keepdims=True),
                2 * z[:, None],
                2 * duals[..., None] * np.eye(P.shape[1]),
            )
        images, groups, p = z @ P.T, signals.row_groups, signals.exponents
        norms = np.maximum(signals.group_norms(images), 1e-100)
        slopes = np.minimum(np.abs(images) / norms[:, groups], 1) ** (p[groups] - 2)
        gradients = (2 * slopes * images)[:, :, None] * P
        if len(p) < len(P):
            gradients = np.add.reduceat(gradients, signals.starts, axis=1)
        hessian = (P.T * (slopes * (2 * (p - 1) * duals)[:, groups])[:, None]) @ P
        if p.max() > 2:
            hessian -= (gradients.mT * (duals * (p - 2) / (2 * norms**2))[:, None]) @ gradients
            # An l_p boundary is flat at its axes, where the system would be singular.
            hessian += 1e-8 * duals.sum(axis=1)[:, None, None] * np.eye(P.shape[1])
        return norms**2, gradients, hessian

    def _interior_point(self, y: Array) -> Array:
        (M, d), groups = self._C.shape, len(self._signals.starts)
        # Rows of the slabs' constraints in (z, t).
        slabs = np.block([[self._C, -np.ones((M, 1))], [-self._C, -np.ones((M, 1))]])
        bounds = np.hstack([y, -y])
        point = np.zeros((len(y), d + 1))
        point[:, d] = 2 * np.abs(y).max(axis=1) + 1
        slack = np.hstack([bounds + point[:, d:], np.ones((len(y), groups))])
        dual = point[:, d:] / (2 * M) / slack
        result, rows = np.empty((len(y), d)), np.arange(len(y))
        for _ in range(_MOST_STEPS):
            squares, gradients, hessian = self._set_derivatives(point[:, :d], dual[:, 2 * M :])
            infeasible = np.hstack([point @ slabs.T - bounds, squares - 1]) + slack
            result[rows] = point[:, :d]
            outside = (np.abs(infeasible[:, 2 * M :]) * (squares > 1)).max(axis=1)
            error = (dual * slack).sum(axis=1) + outside * np.abs(bounds).max(axis=1)
            going = error > _ACCURACY * np.maximum(point[:, d], 1)
            if not going.any():
                break
            if not going.all():
                rows, bounds, point, slack, dual, gradients, hessian, infeasible = (
                    part[going]
                    for part in (rows, bounds, point, slack, dual, gradients, hessian, infeasible)
                )
            step = _Newton(slabs, gradients, hessian, slack, dual, infeasible)
            moves = step.corrected()
            length = np.minimum(step.room(*moves[1:], 0.99), self._trusted(moves[0][:, :d]))
            point, slack, dual = (
                old + length * move for old, move in zip((point, slack, dual), moves, strict=True)
            )
        return result

    def _trusted(self, move: Array) -> Array:
        """Steps longer than the set itself make the linearised boundary inaccurate."""
        reach = self._signals.group_norms(move @ self._P.T).max(axis=1, keepdims=True)
        return np.asarray(1 / np.maximum(reach, 1))


class _Newton:
    """The Newton system at one batch of points."""

    def __init__(
        self,
        slabs: Array,
        gradients: Array,
        hessian: Array,
        slack: Array,
        dual: Array,
        infeasible: Array,
    ) -> None:
        self._slabs, self._gradients = slabs, gradients
        self._slack, self._dual, self._infeasible = slack, dual, infeasible
        self._ratio, count = dual / slack, len(slabs)
        if slabs.size * slabs.shape[1] < _CHUNK_NUMBERS:  # one large product beats many small
            products = (slabs[:, :, None] * slabs[:, None, :]).reshape(count, -1)
            matrix = (self._ratio[:, :count] @ products).reshape(len(slack), slabs.shape[1], -1)
        else:
            matrix = (slabs.T * self._ratio[:, None, :count]) @ slabs
        matrix[:, :-1, :-1] += hessian + (gradients.mT * self._ratio[:, None, count:]) @ gradients
        np.einsum("bii->bi", matrix)[...] *= 1 + 1e-14
        self._matrix = matrix

    def _towards(self, products: Array | float) -> tuple[Array, Array, Array]:
        """The moves of point, slack and dual that aim at slack * dual = products."""
        count = len(self._slabs)
        aim = products / self._slack + self._ratio * self._infeasible
        right = aim[:, :count] @ self._slabs
        right[:, :-1] += np.einsum("bg,bgd->bd", aim[:, count:], self._gradients)
        right[:, -1] += 1
        move = -np.linalg.solve(self._matrix, right[:, :, None])[:, :, 0]
        curved = np.einsum("bgd,bd->bg", self._gradients, move[:, :-1])
        change = np.hstack([move @ self._slabs.T, curved])
        return move, -self._infeasible - change, aim + self._ratio * change - self._dual

    def room(self, slack_move: Array, dual_move: Array, fraction: float) -> Array:
        """Steps (batch, 1), at most 1, that use this fraction of the room in slack and dual."""
        shrink = np.minimum(slack_move / self._slack, dual_move / self._dual)
        return step_to_boundary(-shrink.min(axis=1, keepdims=True), fraction)

    def corrected(self) -> tuple[Array, Array, Array]:
        """Mehrotra's predictor, then his corrector."""
        _, slack_move, dual_move = self._towards(0.0)
        length = self.room(slack_move, dual_move, 1.0)
        now = (self._slack * self._dual).mean(axis=1, keepdims=True)
        then = (self._slack + length * slack_move) * (self._dual + length * dual_move)
        aim = centring(then.mean(axis=1, keepdims=True), now, 0.2) * now
        return self._towards(aim - length * slack_move * dual_move)
