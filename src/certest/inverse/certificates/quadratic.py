"""Theorem 2.1: an upper bound of a quadratic form over an ellitope, from any multipliers."""

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.semidefinite import rounding
from certest.inverse.models.signals import Ellitope


def top_eigenvalues(matrices: Array) -> Array:
    """Upper bounds (L,), at least 0, of the largest eigenvalues of symmetric matrices (L, d, d)."""
    values = np.linalg.eigvalsh(matrices)
    slack = rounding(matrices.shape[-1]) * np.abs(values).max(axis=-1)
    return np.asarray(np.maximum(values[:, -1] + slack, 0))


def quadratic_bounds(signals: Ellitope, forms: Array, multipliers: Array) -> Array:
    """Upper bounds (L,) of z' forms[l] z over z in signals - centre.

    Each is phi(mu) lambda_max(forms[l], sum_k mu_k T_k), for mu = multipliers[l] of shape (K,).
    Multipliers that are negative, or whose matrix is not positive definite, prove only infinity.
    """
    axes, extents, stretch = _enclosing_axes(signals, multipliers)
    # Rounding in the forms is magnified along the ellipsoid's long axes.
    sizes = np.sqrt(np.abs(forms).max(axis=-1) if _is_indefinite(forms) else _diagonals(forms))
    slack = rounding(signals.dimension) * ((sizes * extents) ** 2).sum(axis=-1)
    return _stretched(top_eigenvalues(_times(_times(forms, axes).mT, axes)) + slack, stretch)


def squared_norm_bounds(signals: Ellitope, M: Array, multipliers: Array) -> Array:
    """`quadratic_bounds` of M'M, for M of shape (L, r, n), with less rounding."""
    axes, extents, stretch = _enclosing_axes(signals, multipliers)
    whitened = _times(M, axes)
    gram = whitened @ whitened.mT if M.shape[1] < M.shape[2] else whitened.mT @ whitened
    slack = rounding(max(M.shape[1:])) * np.linalg.norm(np.abs(M) @ extents[..., None], axis=(1, 2))
    return _stretched((np.sqrt(top_eigenvalues(gram)) + slack) ** 2, stretch)


def diagonal_bounds(signals: Ellitope, diagonals: Array, multipliers: Array) -> Array:
    """`quadratic_bounds` of forms with these diagonals (L, n) alone, on an axis-aligned set."""
    axes, _, stretch = _enclosing_axes(signals, multipliers)
    return _stretched((diagonals * axes**2).max(axis=1) * (1 + rounding(0)), stretch)


def _diagonals(forms: Array) -> Array:
    return np.diagonal(forms, axis1=1, axis2=2)


def _is_indefinite(forms: Array) -> bool:
    """Whether some entry is larger than the diagonal of a semidefinite matrix would allow."""
    roots = np.sqrt(np.maximum(_diagonals(forms), 0))
    return bool((np.abs(forms) > 2 * roots[:, :, None] * roots[:, None, :]).any())


def _stretched(squares: Array, stretch: Array) -> Array:
    proved = np.isfinite(stretch)
    return np.where(proved, squares * np.where(proved, stretch, 1) ** 2, np.inf)


def _times(M: Array, axes: Array) -> Array:
    if axes.ndim == 2:
        return M * axes[:, None]
    if len(axes) == 1:  # one product, not many thin ones
        return np.asarray((M.reshape(-1, M.shape[2]) @ axes[0]).reshape(M.shape))
    return M @ axes


def _enclosing_axes(signals: Ellitope, multipliers: Array) -> tuple[Array, Array, Array]:
    """W (L, n, n), its rows' lengths, and s (L,) such that signals - centre is in s W (unit ball).

    In exact arithmetic W W' = phi(mu) (sum_k mu_k T_k)^-1 and s = 1. An ellipsoid gives L = 1,
    and a diagonal W comes as its diagonals (L, n).
    """
    mu: Array = np.ones((1, 1))
    n, valid = signals.dimension, np.ones(1, dtype=bool)
    if signals.constraints > 1:
        usable = (multipliers >= 0) & np.isfinite(multipliers)
        valid = np.asarray(usable.all(axis=1) & multipliers.any(axis=1))
        mu = np.where(valid[:, None], multipliers, 1)
        mu = mu / signals.support(mu)[:, None]
    columns = np.sqrt(mu @ signals.diagonals)
    axes: Array
    if signals.is_axis_aligned:
        valid &= columns.all(axis=1)
        axes = extents = 1 / np.where(valid[:, None], columns, 1)
    else:
        axes = signals.axes[None]
        if signals.constraints > 1:
            factors = np.asarray(np.linalg.qr(signals.form_root(mu), mode="r"))
            valid &= _diagonals(factors).all(axis=1)
            axes = np.linalg.inv(np.where(valid[:, None, None], factors, np.eye(n)))
        extents = np.linalg.norm(axes, axis=-1)
    roundoff = rounding(len(signals.rows)) * np.linalg.norm(columns * extents, axis=1)
    stretch = np.where(valid & (roundoff < 0.5), 1 / (1 - np.minimum(roundoff, 0.5)), np.inf)
    return axes, extents, stretch
