"""Slacks and multipliers in the orthant and in second-order cones, with Nesterov-Todd scaling.

Each block stands for G x + s = h with s and z in its cone. Arrays are (B, K, size): K problems on
each of B sets. A Newton step solves (sum of G' W^-2 G) dx = right side, where W z = s / W.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import blas

from certest.common.checks import Array
from certest.inverse.intervals.certificates.programs import taken

_LARGEST_TABULATED = 48  # unknowns, up to which the rows' outer products are kept


def dot(first: Array, second: Array) -> Array:
    """Along the last axis, which is kept with length 1."""
    return np.asarray(np.einsum("...i,...i->...", first, second)[..., None])


class Block(ABC):
    """Constraints of one kind."""

    degree: int
    G: Array
    h: Array
    s: Array
    z: Array

    def image(self, x: Array) -> Array:
        """G x."""
        return x @ self.G.mT

    def pull(self, z: Array) -> Array:
        """G' z."""
        return z @ self.G

    def keep(self, which: Any) -> None:
        """Go on with part of the batch."""
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(self, name, taken(value, which))

    @abstractmethod
    def start(self, mu: Array) -> None:
        """Put z on the central path at `mu` (B, K, 1)."""

    @abstractmethod
    def weighted(self, v: Array) -> Array:
        """W^-2 v."""

    @abstractmethod
    def correction(self, mu: Array, ds: Array, dz: Array) -> Array:
        """What centring at mu and the predicted step's second order add to dz."""

    @abstractmethod
    def steepness(self, ds: Array, dz: Array) -> Array:
        """(B, K, 1): one over the longest step that stays in the cone."""


class Orthant(Block):
    """Lower bounds, upper bounds and rows, in that order, about the origin."""

    def __init__(self, below: Array, above: Array, rows: Array, slacks: Array) -> None:
        self.G, self.n = rows, rows.shape[-1]
        self.h = np.hstack([below, above, slacks])[:, None]
        self.degree, reach = self.h.shape[-1], (below + above) / 2
        sizes = np.hstack([reach, reach, (np.abs(rows) @ reach[..., None])[..., 0]])[:, None]
        self.s = np.where(self.h > 1e-14 * sizes, self.h, 0.1 * sizes - self.h + 1e-100)
        self.outer = None
        if self.n <= _LARGEST_TABULATED:
            self.outer = (rows[..., None] * rows[..., None, :]).reshape(len(rows), -1, self.n**2)

    def image(self, x: Array) -> Array:
        return np.concatenate([-x, x, super().image(x)], axis=-1)

    def pull(self, z: Array) -> Array:
        n = self.n
        return z[..., n : 2 * n] - z[..., :n] + super().pull(z[..., 2 * n :])

    def start(self, mu: Array) -> None:
        self.z = mu / self.s
        self.s = np.broadcast_to(self.s, self.z.shape)

    def hessian(self) -> Array:
        """Scale at the present s and z, and return G' W^-2 G, of shape (B, K, n, n)."""
        self.weights, n = self.z / self.s, self.n
        general = self.weights[..., 2 * n :]
        if self.outer is None:
            scaled = np.sqrt(general)[..., None] * self.G[:, None]
            flat = (scaled.mT @ scaled).reshape(*general.shape[:2], -1)
        else:
            flat = general @ self.outer
        flat[..., :: n + 1] += self.weights[..., :n] + self.weights[..., n : 2 * n]
        return np.asarray(flat.reshape(*flat.shape[:2], n, n))

    def weighted(self, v: Array) -> Array:
        return self.weights * v

    def correction(self, mu: Array, ds: Array, dz: Array) -> Array:
        return (mu - ds * dz) / self.s

    def steepness(self, ds: Array, dz: Array) -> Array:
        return np.asarray(-np.minimum(ds / self.s, dz / self.z).min(axis=-1, keepdims=True))


class SecondOrder(Block):
    """|rows x - centre| <= radius + widening'x. The first entry of s is the right side."""

    degree = 1

    def __init__(self, rows: Array, centre: Array, radius: Array, widening: Array) -> None:
        batch = max(len(rows), len(widening))
        parts = widening[:, None], rows
        self.G = -np.concatenate([np.broadcast_to(p, (batch, *p.shape[1:])) for p in parts], axis=1)
        self.h = np.column_stack([radius, -centre])[:, None]
        self.form = -(_reflected(self.G.mT) @ self.G)[:, None]
        length = np.linalg.norm(centre, axis=1)
        inside = np.where(radius > length * (1 + 1e-9), radius, 2 * length + 1e-100)
        self.s = np.column_stack([inside, -centre])[:, None]

    def start(self, mu: Array) -> None:
        self.z = mu * _reflected(self.s) / _determinant(self.s)
        self.s = np.broadcast_to(self.s, self.z.shape)

    def add_hessian(self, hessians: Array) -> None:
        """As `Orthant.hessian`, but added to `hessians`."""
        s_size, z_size = np.sqrt(_determinant(self.s)), np.sqrt(_determinant(self.z))
        s, z = self.s / s_size, self.z / z_size
        self.w = (s + _reflected(z)) / np.sqrt(2 + 2 * np.abs(dot(s, z)))
        self.v, self.eta = _reflected(self.w), np.sqrt(s_size / z_size)
        self.scaled = self.eta * _boosted(self.w, self.z)
        g = self.pull(self.v) * (np.sqrt(2) / self.eta)
        if g.shape[-1] <= _LARGEST_TABULATED:
            hessians += self.form / self.eta[..., None] ** 2
            hessians += g[..., None] * g[..., None, :]
            return
        for at in np.ndindex(g.shape[:2]):  # in place, since large temporaries cost as much again
            form = self.form[at[0] % len(self.form), 0]
            blas.daxpy(form.ravel(), hessians[at].ravel(), a=1 / self.eta[at][0] ** 2)
            blas.dger(1.0, g[at], g[at], a=hessians[at].T, overwrite_a=True)

    def weighted(self, v: Array) -> Array:
        return np.asarray((2 * dot(self.v, v) * self.v - _reflected(v)) / self.eta**2)

    def correction(self, mu: Array, ds: Array, dz: Array) -> Array:
        a, b, point = _boosted(self.v, ds), _boosted(self.w, dz), self.scaled
        target = -(a[..., :1] * b + b[..., :1] * a)
        target[..., :1] = mu - dot(a, b)
        first = dot(_reflected(point), target) / _determinant(point)
        quotient = (target - first * point) / point[..., :1]
        quotient[..., :1] = first
        return np.asarray(_boosted(self.v, quotient) / self.eta)

    def steepness(self, ds: Array, dz: Array) -> Array:
        return np.asarray(np.maximum(_steepness(self.s, ds), _steepness(self.z, dz)))


def _reflected(v: Array) -> Array:
    """J v: every entry but the first changes sign."""
    result = -v
    result[..., 0] = v[..., 0]
    return result


def _determinant(v: Array) -> Array:
    square = v[..., :1] ** 2
    return np.asarray(np.maximum(2 * square - dot(v, v), 1e-15 * square))


def _boosted(w: Array, v: Array) -> Array:
    """The hyperbolic rotation that takes (1, 0, ..., 0) to w, applied to v."""
    whole = dot(w, v)
    result = v + w * ((whole + v[..., :1]) / (1 + w[..., :1]))
    result[..., :1] = whole
    return result


def _steepness(v: Array, dv: Array) -> Array:
    size, turned = _determinant(v), _reflected(dv)
    linear, square = dot(v, turned) / size, dot(dv, turned) / size
    return np.asarray(np.sqrt(np.maximum(linear**2 - square, 0)) - linear)
