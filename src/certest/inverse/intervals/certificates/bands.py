"""Tests of single linear functions of the readings, as inequalities on the signal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.certificates.disturbance import Disturbance
from certest.inverse.models.semidefinite import rounding
from certest.ranges.duality import images
from certest.ranges.margin import raised_limits, ranks


@dataclass(frozen=True, eq=False)
class Bands:
    """k inequalities on each of B observations: observed - matrix u <= margin(u).

    The matrix and the margin are the `disturbance`'s. An inequality is absent if observed is -inf.
    """

    disturbance: Disturbance
    observed: Array  # (B, k)
    allowance: Array  # (B, k): the part of the margin that is already taken off `observed`
    sizes: Array  # (k, n) or (B, k, n): |H| |A|, which bounds the rounding of the matrix
    tested: NDArray[np.intp]  # (k,): the reading or the contrast that each is about

    def __getitem__(self, which: Any) -> "Bands":
        sizes = self.sizes[which] if self.sizes.ndim == 3 else self.sizes
        return Bands(
            self.disturbance.of(which),
            self.observed[which],
            self.allowance[which],
            sizes,
            self.tested,
        )

    def part(self, chosen: NDArray[np.intp]) -> "Bands":
        """Some of the inequalities."""
        parts = self.observed[:, chosen], self.allowance[:, chosen], self.sizes[..., chosen, :]
        return Bands(self.disturbance.part(chosen), *parts, self.tested[chosen])

    def only(self, used: NDArray[np.bool_]) -> "Bands":
        """Without the inequalities that are not `used` (B, k)."""
        return replace(self, observed=np.where(used, self.observed, -np.inf))

    def misfits(self, signals: Array) -> Array:
        """(B, k): each residual over its margin. The signals (B, n) pass where it is at most 1.

        The margin includes what the solver cannot resolve, so that a fit passes an exact reading.
        """
        residuals = self.observed + self.allowance - images(self.disturbance.matrix, signals)
        margins = self.disturbance.margin(signals) + self.allowance
        return np.asarray(
            residuals / (margins + 1e-12 * images(self.sizes, np.abs(signals)) + 1e-200)
        )

    def raised(
        self,
        signals: Array,
        slacks: Callable[[Array], tuple[Array, Array]] | None = None,
        used: NDArray[np.bool_] | None = None,
    ) -> "Bands":
        """With limits that the signals (B, n) pass with room to spare, where `used` (B, k).

        `slacks` gives the shares of the hard and of the random margin that typical data leave,
        from the ranks of the residuals. By default they leave all.
        """
        stated = self.disturbance
        hard = stated.hard_margin(signals)
        random = np.sqrt(stated.variance(signals)) + self.allowance
        values = self.observed - images(stated.matrix, signals) + self.allowance
        limits = typical = hard + random
        if used is not None:
            values = np.where(used, values, -np.inf)
        if slacks:
            shares = slacks(ranks(values / (limits + 1e-200)))
            typical = shares[0] * hard + shares[1] * random
        raised = raised_limits(limits, values, typical, hard)
        return replace(self, observed=self.observed - (raised - limits))

    @cached_property
    def rows(self) -> Array:
        """(B or 1, k, n), so that rows u <= limits + margin(u) - margin(0)."""
        matrix = self.disturbance.matrix
        return -matrix.reshape(-1, *matrix.shape[-2:])

    @property
    def limits(self) -> Array:
        """(B, k)."""
        return self.disturbance.growth[0] - self.observed

    def _roundoff(self, lower: Array, upper: Array) -> Array:
        return images(self.sizes, rounding(sum(self.sizes.shape[-2:])) * np.maximum(-lower, upper))

    def largest_margins(self, lower: Array, upper: Array) -> Array:
        """(B, k): upper bounds of the margins on finite boxes (B, n)."""
        return self.disturbance.largest(lower, upper) + self._roundoff(lower, upper)

    def on_box(self, lower: Array, upper: Array, near: Array) -> tuple[Array, Array]:
        """rows (B or 1, k, n) and limits (B, k) that hold on the boxes (B, n).

        They are closest to the tests at the points `near` (B, k or 1, n).
        """
        stated, is_open = self.disturbance, np.isinf(lower) | np.isinf(upper)
        lower, upper = np.where(is_open, 0, lower), np.where(is_open, 0, upper)
        if stated.is_constant:
            return self.rows, self.limits + self._roundoff(lower, upper)
        fixed, slopes = stated.majorant(lower, upper, near)
        limits = fixed - self.observed + self._roundoff(lower, upper)
        if is_open.any():
            limits = np.where(images(stated.growth[1], 1.0 * is_open) > 0, np.inf, limits)
        return self.rows - slopes, limits
