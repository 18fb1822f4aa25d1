"""A problem's matrices as the engine uses them: in a well-scaled basis, in its array namespace."""

from functools import cached_property
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.forms import EPS
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.arrays import add, host, inner, product


class Operators:
    """The engine's variable is V (L, r, k), and the pieces' contrasts are G = V Z'.

    With `rescale`, the basis Z (m, k) makes signal and disturbances together white, and omits
    the observations that carry neither. Units and rank then cease to matter. Otherwise Z = I.
    """

    def __init__(self, problem: InverseProblem, xp: Any, rescale: bool) -> None:
        self.problem, self.xp = problem, xp
        self.families = [family.moved(xp) for family in problem.families]
        self.listed = [family.moved(xp) for family in problem.listed_families]
        self.targets = xp.asarray(problem.targets)
        self.basis: Any = self._whitening_basis() if rescale else None
        self.A = self.pull(xp.asarray(problem.mean_matrix).T).T  # Z'A

    def _whitening_basis(self) -> Any:
        xp, problem = self.xp, self.problem
        signal = xp.asarray(problem.mean_matrix) @ xp.asarray(problem.ellitope.axes)
        disturbance = xp.asarray(problem.noise_matrix + problem.envelope)
        sizes = np.sqrt(host(xp.sum(signal**2, axis=1) + xp.linalg.diagonal(disturbance)))
        units = xp.asarray(1 / np.where(sizes > 0, sizes, 1)[:, None])
        signal, disturbance = signal * units, disturbance * units * units.T
        levels, vectors = xp.linalg.eigh(signal @ signal.T + disturbance)
        if float(levels[0]) > 1e-10 * float(levels[-1]):
            return units * vectors / xp.sqrt(levels)
        # Squaring has lost the small directions: find them again from a square root.
        levels, vectors = xp.linalg.eigh(disturbance)
        levels = host(levels)
        levels = np.where(levels > len(levels) * EPS * levels[-1], levels, 0)
        both = xp.concat([signal, vectors * xp.asarray(np.sqrt(levels))], axis=1)
        vectors, singular, _ = xp.linalg.svd(both, full_matrices=False)
        rank = max(1, int((host(singular) > both.shape[1] * EPS * float(singular[0])).sum()))
        return units * vectors[:, :rank] / (singular[:rank] + float(singular[0] == 0))

    def contrast(self, V: Any) -> Any:
        """G = V Z'."""
        return V if self.basis is None else product(V, self.basis.T, self.xp)

    def pull(self, D: Any) -> Any:
        """D Z: a gradient in G as a gradient in V."""
        return D if self.basis is None else product(D, self.basis, self.xp)

    def in_basis(self, K: Any) -> Any:
        """Z' K Z, for symmetric K (..., m, m)."""
        return self.pull(self.pull(K).mT)

    @cached_property
    def listed_count(self) -> int:
        """How many of the A_a can be listed."""
        return sum(family.count for family in self.listed)

    def images(self, V: Any) -> Any:
        """G A_a for the listed A_a, of shape (L, q, r, n)."""
        G = self.contrast(V)
        images = [family.images(G, self.xp) for family in self.listed]
        return images[0] if len(images) == 1 else self.xp.concat(images, axis=1)

    def pull_images(self, D: Any) -> Any:
        """The adjoint of `images`."""
        parts, first = [], 0
        for family in self.listed:
            parts.append(family.pull(D[:, first : first + family.count, ...], self.xp))
            first += family.count
        return self.pull(add(parts))

    def per_piece(self, values: Array) -> Any:
        """Host numbers (L,), shaped to multiply matrices (L, ., .)."""
        return self.xp.asarray(values[:, None, None])

    def inner(self, left: Any, right: Any) -> Array:
        """`arrays.inner` in this namespace."""
        return inner(left, right, self.xp)
