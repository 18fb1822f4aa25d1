"""The certificate that users hold: safe and breaking counts, and error bounds under noise."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, count, nonnegative, real_array
from certest.regression.certificates.explanation import explain
from certest.regression.certificates.gains import Gains
from certest.regression.certificates.shares import distortion, safe_count
from certest.regression.certificates.witness import Witness


class UncertifiedWarning(UserWarning):
    """An error bound was asked for with more outliers than are certified, and is infinite."""


@dataclass(frozen=True, eq=False, repr=False)
class OutlierCertificate:
    """What a design guarantees, wherever the outliers lie and however large they are.

    Attributes
    ----------
    leverages : (N,) upper bounds of s_k, the largest share of the loss that row k can carry.
        They are tight for the rows that decide xi and the count; a row without weight has 0.
    shares, attained_shares : upper and lower bounds of r(d), the largest share that d rows can
        carry, indexed by d up to half of the rows.
    counts : the count that each method proves by itself.
    witness : `breaks_at` outliers that break the fit.
    columns, index : the names of the columns of X, and the labels of its rows.
    gap : the absolute duality gap of the fit, which enters every error bound.
    """

    leverages: Array
    shares: Array
    attained_shares: Array
    counts: Mapping[str, int]
    witness: Witness
    columns: list[str]
    index: Collection[object]
    norm: float
    outputs: int
    dead_zone: float
    balance: str | None
    gains: Gains
    certify_balanced: Callable[[], "OutlierCertificate"] | None
    gap: float = 0.0

    @property
    def max_outliers(self) -> int:
        """Any this many outliers are proved harmless: r(d) < 1/2, Theorem 1."""
        return safe_count(self.shares)

    @property
    def breaks_at(self) -> int:
        """This many outliers are shown, by `witness`, to break the fit."""
        return len(self.witness.rows)

    @property
    def exact(self) -> bool:
        """Whether the bracket is closed, so that `max_outliers` is the paper's pi^c."""
        return self.breaks_at == self.max_outliers + 1

    @property
    def self_decomposable(self) -> bool:
        """Whether every row is proved to be a combination of the others (Definition 1)."""
        return bool(self.leverages.max() < 1)

    @property
    def xi(self) -> float:
        """The self-decomposability amplitude (12), rounded up; infinite if there is none."""
        largest = float(self.leverages.max())
        return largest / (1 - largest) if self.self_decomposable else np.inf

    @property
    def threshold(self) -> float:
        """T(xi) = (1 + 1/xi) / 2, rounded down."""
        return 0.5 / float(self.leverages.max())

    @property
    def paper_count(self) -> int:
        """The count of Theorem 2: the last whole number strictly below T(xi)."""
        return ceil(self.threshold) - 1

    @property
    def sigma(self) -> float:
        """A lower bound of (25): the least weighted loss of a change with Frobenius norm 1."""
        return 1 / (self.gains.matrix * distortion(self.norm, self.outputs))

    def error_bound(self, noise: float, outliers: int) -> float:
        """Bound the Frobenius norm of the coefficients' error, intercept included.

        At most `outliers` rows are arbitrary, and in each other row the error of the response is
        at most `noise`, in the loss's norm. Past `max_outliers` the bound is infinite, with an
        `UncertifiedWarning`.

        Notes
        -----
        [W (noise + max(noise, dead_zone)) + gap] / [sigma (1 - 2 r(d))], where W is the sum of the
        N - d largest weights. Rows of great weight are counted as further outliers, if the count
        has room for them and that gives less.
        """
        return self._loss_of_error(noise, outliers) / self.sigma

    def coefficient_bounds(self, noise: float, outliers: int) -> Array:
        """Bound each coefficient's error in its own units; (n,), and then the intercept's.

        With several outputs, each entry bounds the norm of the error across them.
        """
        return self._loss_of_error(noise, outliers) * self.gains.coefficients

    def prediction_bound(self, X: ArrayLike, noise: float, outliers: int) -> Array | float:
        """Bound the error of the fitted mean at one new row, (n,), or at each of several, (B, n).

        A new response differs from the prediction by up to `noise` more.
        """
        points = real_array("X", X, 1, 2)
        vectors = np.atleast_2d(points)
        columns = len(self.columns)
        labels = [str(label) for label in getattr(X, "axes", [()])[-1]]
        if labels != self.columns and set(labels) & set(self.columns):
            raise ValueError(f"X must have its columns in the order {', '.join(self.columns)}.")
        if vectors.shape[1] != columns:
            raise ValueError(
                f"X must be one row, of shape ({columns},), or B rows, of shape (B, {columns}), "
                f"but its shape is {points.shape}."
            )
        if self.gains.intercept:
            vectors = np.column_stack([vectors, np.ones(len(vectors))])
        bounds = self._loss_of_error(noise, outliers) * self.gains.along(vectors)
        return float(bounds[0]) if points.ndim == 1 else bounds

    def explain(self, row_names: Collection[object] | None = None) -> str:
        """Say in words what is certified and, if that is little, why and what would help.

        Rows are called by `row_names`, by a data frame's labels, or else by their positions from 0.
        For a weak certificate this also certifies the balanced design, unless that is large.
        """
        names = self.index if row_names is None else row_names
        if len(names) != len(self.index):
            raise ValueError(
                f"row_names has {len(names)} entries, but X has {len(self.index)} rows."
            )
        return explain(self, names)

    def __repr__(self) -> str:
        return (
            f"OutlierCertificate(max_outliers={self.max_outliers}, breaks_at={self.breaks_at}, "
            f"xi={self.xi:.6g})"
        )

    def _loss_of_error(self, noise: float, outliers: int) -> float:
        """Bound the weighted sum over the rows of |(A_hat - A) x_k|."""
        noise, outliers = nonnegative("noise", noise), count("outliers", outliers, least=0)
        if outliers > self.max_outliers:
            warnings.warn(
                f"No bound is certified for {outliers} outliers: the certified count is "
                f"{self.max_outliers}.",
                UncertifiedWarning,
                stacklevel=3,
            )
            return np.inf
        frame = self.gains.frame
        # Entry j gives up the j heaviest rows as outliers too: balancing can make a weight huge.
        shares = self.shares[outliers : self.max_outliers + 1]
        clean_weights = np.cumsum(np.sort(frame.weights)[outliers:])[::-1][: len(shares)]
        budgets = clean_weights * (noise + max(noise, self.dead_zone)) + self.gap
        return float(np.min(budgets / (1 - 2 * shares)) * (1 + frame.rounding))
