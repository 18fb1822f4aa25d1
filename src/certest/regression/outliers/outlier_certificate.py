"""The certificate that users hold: safe and breaking counts, and error bounds under noise."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common import checks
from certest.common.checks import Array, nonnegative
from certest.common.intervals import Intervals, by_output
from certest.common.wording import abridged
from certest.regression.models.design_matrix import Design
from certest.regression.models.loss import Loss, lengths
from certest.regression.outliers.categories import coefficient_counts
from certest.regression.outliers.consistent_fits import ErrorLimits, Observed, residual_loss
from certest.regression.outliers.counting import Count, balanced_count, count_outliers
from certest.regression.outliers.explanation import (
    describe_count,
    describe_high_leverage,
    named_rows,
)
from certest.regression.outliers.lone_rows import no_rows
from certest.regression.outliers.proofs.shares import distortion, safe_count
from certest.regression.outliers.proofs.witness import Witness

# Up to this many entries, explaining a weak certificate also certifies the balanced design.
MOST_RECERTIFIED = 200_000
WEAK = 0.15  # a certificate that covers a smaller share of the rows is explained


class UncertifiedWarning(UserWarning):
    """An error bound was asked for that cannot be certified, and is infinite or NaN.

    Examples
    --------
    >>> import warnings
    >>> import certest as ce
    >>> certificate = ce.certify_outliers([[0], [1], [2], [3], [4], [5]])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     bound = certificate.error_bound(noise=0.1, outliers=3)
    >>> caught[0].category.__name__, bound
    ('UncertifiedWarning', inf)
    """


@dataclass(frozen=True, eq=False, repr=False)
class OutlierCertificate:  # numpydoc ignore=PR01
    """How many outliers a linear fit survives, and how far off its coefficients can be until then.

    It comes from `certify_outliers`, or from a regressor's `certificate`. Its promises hold
    wherever the outliers lie and however large they are. With groups, the counts and shares are of
    groups. Numbers in parentheses are equations of the reference.

    Attributes
    ----------
    max_outliers : int
        With so many outliers the error is bounded. Without noise or a dead zone, it is 0.
    coefficient_counts : ndarray of shape (n + 1,)
        The same for each coefficient, the intercept last. A rare category limits `max_outliers`,
        but here mainly its own entry.
    breaks_at : int
        So many outliers are shown to break the fit.
    witness : Witness
        Those outliers: add `witness.values` to the responses at the positions `witness.rows`. If
        `witness.tie`, the truth is then one of many minimisers; otherwise it is none.
    exact : bool
        Whether `breaks_at` is `max_outliers + 1`, so that `max_outliers` is the count (11).
    uncertified : list of str
        The coefficients that one row decides alone. The counts are about the others. With any
        outlier, these and `error_bound` have infinite bounds.
    leverages : ndarray of shape (N,)
        Upper bounds of the share of the loss that each row can carry; 0 for a row without weight.
        They are tight for the rows that decide the count.
    shares, attained_shares : ndarray
        Entry d bounds r(d), the share of the loss that d rows can carry, from above and from
        below. The fit breaks at one half. For a quantile they are the tilted shares.
    counts : dict
        The count that each method of proof reaches by itself.
    self_decomposable : bool
        Whether every row is proved to be a combination of the others (Definition 1).
    xi : float
        The self-decomposability amplitude (12), rounded up; infinite if there is none.
    threshold : float
        T(xi) = (1 + 1/xi) / 2, rounded down; for a quantile tau, times 2 min(tau, 1 - tau).
    paper_count : int
        The count of rows by Theorem 2: the last whole number strictly below `threshold`.
    sigma : float
        A lower bound of (25), the least weighted loss of a change with Frobenius norm 1.
    gap : float
        The absolute duality gap of the fit, which enters the error bounds.

    References
    ----------
    L. Bako, "On a class of optimization-based robust estimators".

    Examples
    --------
    >>> import numpy as np
    >>> import certest as ce
    >>> X = np.arange(100.0)[:, None]
    >>> y = 1 + 2 * X[:, 0] + np.random.default_rng(0).uniform(-0.1, 0.1, 100)
    >>> y[:5] = 999
    >>> certificate = ce.RobustRegressor(balance=None).fit(X, y).certificate()
    >>> certificate.max_outliers, certificate.breaks_at
    (24, 25)
    >>> certificate.coefficient_intervals(noise=0.1, outliers=5)["x0"].round(3)
    array([2., 2.])
    """

    design: Design
    weights: Array
    loss: Loss
    balance: str | None  # "auto" if the weights were chosen by looking at the responses
    count: Count
    observed: Observed | None = None
    gap: float = 0.0
    warns: bool = True

    def quiet(self) -> Self:
        """Turn off the warning that comes with an infinite or NaN bound.

        Returns
        -------
        OutlierCertificate
            A copy that raises no `UncertifiedWarning`.
        """
        return replace(self, warns=False)

    @property
    def columns(self) -> list[str]:
        """The names of the columns of X."""
        return self.design.columns

    @property
    def dead_zone(self) -> float:
        return self.loss.dead_zone

    @property
    def leverages(self) -> Array:
        return self.count.leverages

    @property
    def shares(self) -> Array:
        return self.count.shares

    @property
    def attained_shares(self) -> Array:
        return self.count.attained_shares

    @property
    def counts(self) -> Mapping[str, int]:
        return self.count.counts

    @property
    def witness(self) -> Witness:
        return self.count.witness

    @property
    def max_outliers(self) -> int:
        return safe_count(self.shares)

    @cached_property
    def coefficient_counts(self) -> NDArray[np.intp]:
        return coefficient_counts(self.design, self.weights, self.loss, self.count)

    @property
    def breaks_at(self) -> int:
        return self.design.tally(self.witness.rows)

    @property
    def exact(self) -> bool:
        return self.breaks_at == self.max_outliers + 1

    @property
    def uncertified(self) -> list[str]:
        return [self.design.terms[at] for at in np.flatnonzero(self.count.lone.changes.any(axis=0))]

    @property
    def self_decomposable(self) -> bool:
        return bool(self.leverages.max() < 1)

    @property
    def xi(self) -> float:
        largest = float(self.leverages.max())
        return largest / (1 - largest) if self.self_decomposable else np.inf

    @property
    def threshold(self) -> float:
        return (1 - abs(self.loss.tilt)) / 2 / float(self.leverages.max())

    @property
    def paper_count(self) -> int:
        return ceil(self.threshold) - 1

    @property
    def sigma(self) -> float:
        return 1 / (self._whole.gains.matrix * distortion(self.loss.norm, self.loss.outputs))

    def error_bound(self, noise: float, outliers: int) -> float:
        """Bound the Frobenius norm of the coefficients' error, intercept included.

        Parameters
        ----------
        noise : float
            The largest error of a response in a row that is no outlier, in the loss's norm.
        outliers : int
            The most rows, or groups, that may be arbitrary.

        Returns
        -------
        float
            Past `max_outliers` it is infinite, with an `UncertifiedWarning`.
        """
        return self._loss_of_error(self._whole, noise, outliers) / self.sigma

    def coefficient_bounds(self, noise: float, outliers: int) -> Array:
        """Bound each coefficient's error in its own units, whatever the responses are.

        Parameters
        ----------
        noise : float
            The largest error of a response in a row that is no outlier, in the loss's norm.
        outliers : int
            The most rows, or groups, that may be arbitrary.

        Returns
        -------
        ndarray of shape (n + 1,)
            The intercept is last. With several outputs, each entry bounds the norm of the error
            across them. Past `max_outliers` they are infinite, with an `UncertifiedWarning`.
        """
        count = self._count_for(outliers)
        return _times(self._loss_of_error(count, noise, outliers), count.coefficient_gains)

    def prediction_bound(self, X: ArrayLike, noise: float, outliers: int) -> Array | float:
        """Bound the error of the fitted mean at new rows.

        Parameters
        ----------
        X : array or data frame of shape (n,) or (B, n)
            One new row, or several.
        noise : float
            The largest error of a response in a row that is no outlier, in the loss's norm.
        outliers : int
            The most rows, or groups, that may be arbitrary.

        Returns
        -------
        float or ndarray of shape (B,)
            A new response differs from the prediction by up to `noise` more.
        """
        points = self.design.read_new_rows(X)
        count = self._count_for(outliers)
        bounds = _times(
            self._loss_of_error(count, noise, outliers), count.along(np.atleast_2d(points))
        )
        return float(bounds[0]) if points.ndim == 1 else bounds

    def coefficient_intervals(self, noise: float, outliers: int) -> Intervals:
        """Return the ranges of all coefficients that fit the data within the stated limits.

        They use the residuals, so they need the certificate of a fit, and are far narrower than
        `coefficient_bounds`. A margin is added to `noise`, so that a limit which barely fits gives
        no narrow interval.

        Parameters
        ----------
        noise : float
            The largest error of a response in a row that is no outlier, in the loss's norm.
        outliers : int
            The most rows, or groups, that may be arbitrary.
            Rows that the fit excluded count too. It may exceed `max_outliers`.

        Returns
        -------
        Intervals
            Of shape (n + 1,), or (m, n + 1) for y of shape (N, m), with the intercept last. With an
            `UncertifiedWarning`, they are infinite if the outliers are too many to prove anything,
            and NaN if the data contradict the two limits.
        """
        noise, outliers = nonnegative("noise", noise), checks.count("outliers", outliers, least=0)
        if self.observed is None:
            raise ValueError("Intervals need the responses: use the certificate of a fit.")
        median = replace(self.loss, tilt=0.0)  # the ranges do not depend on the quantile
        limits = ErrorLimits(self.design, self.weights, median, self._given, noise, outliers)
        changes = limits.changes_with_margin(self._count_for(outliers), self.observed)
        fit, observed = self.observed.coefficients.T, self.observed
        text = (
            f"Certified. If at most {outliers} {self.unit} are outliers, and the others err by at "
            f"most {noise!r}, these intervals hold all the true coefficients."
        )
        if changes is None:
            text = (
                f"No coefficients fit all but {outliers} {self.unit} to within {noise:g}: the "
                "noise is larger, or the outliers are more."
            )
            self._warn(text)
            changes = np.full((1, 2), np.nan)
        elif np.isinf(changes).all():
            text = f"No interval is certified for so many outliers: {outliers}."
            self._warn(text)
        ends = np.nextafter(fit[..., None] + changes, [-np.inf, np.inf])
        labels = {"output": observed.outputs, "term": self.design.labels}
        return by_output(fit, ends, text, observed.flat, **labels)

    def explain(self, row_names: Collection[object] | None = None) -> str:
        """Say in words what is certified and, if that is little, why and what would help.

        For a weak certificate this also certifies the balanced design, unless X has more than
        200,000 entries for each unit of `effort`.

        Parameters
        ----------
        row_names : sequence, optional
            By default, rows go by a data frame's labels, or else by their positions from 0.

        Returns
        -------
        str
            A few sentences.
        """
        index = self.design.index
        names = index if row_names is None else row_names
        if len(names) != len(index):
            raise ValueError(f"row_names has {len(names)} entries, but X has {len(index)} rows.")
        total, safe = self.design.tally(self.count.rows), self.max_outliers
        among = f"the {total} {self.unit}" + " that were kept" * bool(self.excluded)
        minimises = self.observed is None or self.observed.minimises_loss
        sentences = [describe_count(self.count, among, self.breaks_at if minimises else None)]
        if self.balance == "auto":
            sentences.append(
                "This is about the fit of these data: with other responses, other rows may be kept."
            )
        if self.uncertified:
            sentences.append(
                f"It does not cover {abridged(self.uncertified)}, which these rows decide alone, "
                f"as a category seen once does: {named_rows(self.count.lone.rows, names)}."
            )
        if (strongest := self.coefficient_counts.max()) > safe:
            sentences.append(
                f"Small categories limit that count; other coefficients survive up to {strongest}."
            )
        elif safe < WEAK * total * (1 - abs(self.loss.tilt)):
            cause = describe_high_leverage(self.count, names)
            sentences.append(
                cause
                or f"No row stands out in leverage; more {self.unit} or fewer columns would "
                "raise the count."
            )
            if minimises and self.balance != "isotropic":
                sentences.append(self._effect_of_balancing(bool(cause)))
        return " ".join(filter(None, sentences))

    @property
    def unit(self) -> str:
        """What the counts count."""
        return "rows" if self.design.groups is None else "groups"

    @property
    def excluded(self) -> int:
        """The number of rows that the fit left out as outliers."""
        return int(np.count_nonzero(self._given & (self.weights == 0)))

    @cached_property
    def balanced_count(self) -> int | None:
        """What isotropic balancing would certify, or None if the design is too large to try."""
        if self.design.matrix.size > MOST_RECERTIFIED * self.count.gains.effort:
            return None
        balanced = balanced_count(self.design, self._given, self.loss, self.count.gains.effort)
        return safe_count(balanced.shares) if balanced else 0

    def __repr__(self) -> str:
        return (
            f"OutlierCertificate(max_outliers={self.max_outliers}, breaks_at={self.breaks_at}, "
            f"xi={self.xi:.6g})"
        )

    @cached_property
    def _given(self) -> NDArray[np.bool_]:
        weights = self.design.sample_weight
        return np.ones(len(self.weights), dtype=bool) if weights is None else weights > 0

    @cached_property
    def _whole(self) -> Count:
        """The count with the lone rows in it."""
        if not len(self.count.lone.rows):
            return self.count
        effort = self.count.gains.effort
        return count_outliers(self.design, self.weights, self.loss, effort, apart=no_rows)

    def _effect_of_balancing(self, rows_stand_out: bool) -> str:
        how = 'For that, use balance="isotropic", or --balance isotropic.'
        if (reached := self.balanced_count) is None:
            return f"Isotropic balancing may certify more. {how}" if rows_stand_out else ""
        if reached > self.max_outliers:
            return f"Isotropic balancing would certify {reached}. {how}"
        return "Isotropic balancing would certify no more."

    def _warn(self, message: str, stacklevel: int = 3) -> None:
        if self.warns:
            warnings.warn(message, UncertifiedWarning, stacklevel=stacklevel)

    def _count_for(self, outliers: int) -> Count:
        return self.count if outliers else self._whole

    def _loss_of_error(self, count: Count, noise: float, outliers: int) -> float:
        """Bound the weighted sum over the rows of |(A_hat - A) x_k|.

        For a minimiser of the loss it is [W (noise + max(noise, dead_zone)) + gap] / [1 - 2 r(d)],
        where W is the sum of the N - d largest weights. Rows of great weight are counted as further
        outliers, if the count has room for them and that gives less.
        """
        noise, outliers = nonnegative("noise", noise), checks.count("outliers", outliers, least=0)
        if outliers > (safe := safe_count(count.shares)):
            self._warn(
                f"No bound is certified for {outliers} outliers: the certified count is {safe}.", 4
            )
            return np.inf
        if self.observed and not self.observed.minimises_loss:
            residuals, errors = self.observed.residuals(self.design.matrix)
            sizes = lengths(np.abs(residuals) + errors, self.loss.norm)
            return residual_loss(count, noise + sizes, outliers)[0]
        coordinates, shares = count.coordinates, count.shares[outliers : safe + 1]
        weights = np.sort(coordinates.by_group(coordinates.weights))
        clean_weights = np.cumsum(weights[outliers:])[::-1][: len(shares)]
        budgets = clean_weights * (noise + max(noise, self.dead_zone)) + self.gap
        return float(np.min(budgets / (1 - 2 * shares)) * (1 + coordinates.rounding))


def _times(loss: float, gains: Array) -> Array:
    """Multiply, so that a quantity which is not certified stays so when the loss is 0."""
    return np.multiply(loss, gains, out=np.full_like(gains, np.inf), where=np.isfinite(gains))
