"""Error norms: the largest of several Euclidean seminorms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.limits import require_room, side
from certest.inverse.models.semidefinite import has_full_column_rank, narrowed, root


@storable
@dataclass(frozen=True, eq=False, init=False, repr=False)
class ErrorNorm:
    """The norm in which a radius measures the error: the largest of several seminorms.

    Calling it on errors (..., nu) gives their norms.

    Parameters
    ----------
    matrices : list of array_like (nu, nu)
        Positive semidefinite matrices R whose sum is definite. The norm of u is the largest
        ``sqrt(u' R u)``.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> print(ce.ErrorNorm([np.diag([1, 4])])([3, 2]), ce.ErrorNorm.linf(2)([3, 2]))
    5.0 3.0
    """

    roots: Array  # (L, r, nu): roots[l]' roots[l] = R_l, padded with zero rows to one height

    def __init__(self, matrices: Sequence[ArrayLike]) -> None:
        if not np.iterable(matrices) or any(np.ndim(matrix) != 2 for matrix in matrices):
            raise ValueError("The norm needs a list of matrices; for one, write ErrorNorm([R]).")
        roots = [root(f"R[{index}]", matrix) for index, matrix in enumerate(matrices)]
        if len(sizes := {part.shape[1] for part in roots}) != 1:
            raise ValueError(f"The norm needs matrices R of one size, not sizes {sorted(sizes)}.")
        if not has_full_column_rank(np.vstack(roots)):
            raise ValueError(
                "The norm's matrices R must have a positive definite sum, or some errors count "
                "as zero. Drop the unwanted rows of B instead."
            )
        height = max(len(part) for part in roots)
        require_room("The norm", len(roots) * height * roots[0].shape[1])
        padded = [np.pad(part, ((0, height - len(part)), (0, 0))) for part in roots if part.any()]
        object.__setattr__(self, "roots", np.array(padded))

    @staticmethod
    def euclidean(size: int) -> "ErrorNorm":
        """Measure the error by its Euclidean length.

        Parameters
        ----------
        size : int
            The number of quantities.

        Returns
        -------
        ErrorNorm
            The default norm of a problem.
        """
        return _from_roots(np.eye(side("size", size))[None])

    @staticmethod
    def linf(size: int) -> "ErrorNorm":
        """Measure the error by its largest absolute entry.

        Parameters
        ----------
        size : int
            The number of quantities.

        Returns
        -------
        ErrorNorm
            Under it, a design gives each quantity its own least radius.
        """
        return _from_roots(np.eye(side("size", size))[:, None])

    def __repr__(self) -> str:
        return f"ErrorNorm(dimension={self.dimension}, seminorms={self.seminorms})"

    def __call__(self, errors: ArrayLike) -> Array:
        """The norms (...) of errors (..., nu)."""
        return np.asarray(self.by_seminorm(errors).max(axis=-1))

    def by_seminorm(self, errors: ArrayLike) -> Array:
        """The seminorms (..., L) of errors (..., nu)."""
        if np.shape(errors)[-1:] != (self.dimension,):
            raise ValueError(
                f"errors must end in an axis of {self.dimension} quantities, but their shape is "
                f"{np.shape(errors)}."
            )
        images = np.tensordot(np.asarray(errors, dtype=float), self.roots, (-1, -1))
        return np.asarray(np.linalg.norm(images, axis=-1))

    @property
    def seminorms(self) -> int:
        """L."""
        return len(self.roots)

    @property
    def dimension(self) -> int:
        """nu."""
        return int(self.roots.shape[2])

    @cached_property
    def is_separable(self) -> bool:
        """Whether the seminorms see independent coordinates, so each can be estimated alone."""
        return int(self.roots.any(axis=2).sum()) == self.dimension

    @cached_property
    def half_widths(self) -> Array:
        """(nu,): upper bounds of each coordinate of an error whose norm is 1."""
        rows = self.roots.reshape(-1, self.dimension)
        return narrowed(np.sqrt(self.seminorms) * self._lengths, rows)

    @cached_property
    def _lengths(self) -> Array:
        """(nu,): the largest coordinates of an error whose squared seminorms add up to 1."""
        if self._diagonal is not None:
            return np.asarray(1 / np.abs(self._diagonal))
        rows = self.roots.reshape(-1, self.dimension)
        return np.asarray(np.sqrt(np.diag(np.linalg.inv(rows.T @ rows))))

    @cached_property
    def is_blockwise(self) -> bool:
        """Whether each coordinate enters one seminorm alone, as in `linf`."""
        return self.is_separable and bool((self.roots.any(axis=1).sum(axis=0) == 1).all())

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """(nu,): the first seminorm that each coordinate enters."""
        return np.asarray(self.roots.any(axis=1).argmax(axis=0))

    def coordinate_bounds(self, radii: Array) -> Array:
        """(nu,): upper bounds of each coordinate of an error whose seminorms are within (L,)."""
        if self.is_blockwise:  # a block's coordinates feel its own radius alone
            return np.asarray(radii[self.owners] * self._lengths)
        return np.asarray(radii.max() * self.half_widths)

    @cached_property
    def _diagonal(self) -> Array | None:
        """(nu,), if the roots together are a diagonal matrix, as for `euclidean` and `linf`."""
        rows = self.roots.reshape(-1, self.dimension)
        is_diagonal = (
            len(rows) == self.dimension == np.count_nonzero(rows) and rows.diagonal().all()
        )
        return rows.diagonal() if is_diagonal else None

    def images(self, U: Array) -> Array:
        """roots[l] U, of shape (L, r, k), for U of shape (nu, k)."""
        if self._diagonal is None:
            return self.roots @ U
        return np.multiply(self._diagonal[:, None], U, order="C").reshape(*self.roots.shape[:2], -1)

    def assemble(self, images: Array) -> Array:
        """The U (nu, k) with roots[l] U = images[l], given such images of shape (L, r, k)."""
        if self._diagonal is not None:
            return images.reshape(self.dimension, -1) / self._diagonal[:, None]
        used = self.roots.any(axis=2)
        rows = self.roots[used]
        if self.is_separable:
            return np.linalg.solve(rows, images[used])
        Q, R = np.linalg.qr(rows)
        return np.linalg.solve(R, Q.T @ images[used])

    def describe(self) -> str:
        """A name for the norm, for summaries."""
        identity = np.eye(self.dimension)
        if np.array_equal(self.roots, identity[None]):
            return "Euclidean norm"
        if np.array_equal(self.roots, identity[:, None]):
            return "largest absolute error"
        return "weighted norm" if self.seminorms == 1 else f"largest of {self.seminorms} seminorms"


def _from_roots(roots: Array) -> ErrorNorm:
    norm = object.__new__(ErrorNorm)
    object.__setattr__(norm, "roots", roots)
    return norm
