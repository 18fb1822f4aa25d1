"""The CSV columns and JSON keys that `certest regress` and `identify` share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from certest.common.checks import Array
from certest.common.intervals import Intervals
from certest.common.summary import Summary


@dataclass(frozen=True, eq=False)
class CertifiedBounds:
    """What follows from --noise and --outliers."""

    intervals: Intervals
    outliers: int
    error_bounds: Array  # (terms,): each holds for every response


@dataclass(frozen=True, eq=False)
class CoefficientReport:
    """The coefficients in the `summary` of a regression or a plant, with all their intervals."""

    summary: Summary
    exact: Intervals | None
    certified: CertifiedBounds | None

    def table(self) -> pd.DataFrame:
        """A row for each term. Each response has its estimates, and columns named after it."""
        summary, certified = self.summary, self.certified
        parts = {"standard_error": summary.standard_errors, **self._ends("", summary.conf_int)}
        parts |= {"p_value": summary.p_values, **self._ends("exact_", self.exact)}
        parts |= self._ends("certified_", certified.intervals if certified else None)
        named = [part.add_suffix(f"_{name}") for name, part in parts.items()]
        bounds = [self._error_bounds(certified)] if certified else []
        table: pd.DataFrame = pd.concat([summary.coefficients, *bounds, *named], axis=1)
        return table.rename_axis("term").reset_index(allow_duplicates=True)

    def record(self) -> dict[str, Any]:
        """With several responses, each coefficient is an object with a value for each."""
        summary, certified = self.summary, self.certified
        return {
            "responses": summary.coefficients.columns,
            "coefficients": by_term(summary.coefficients),
            "standard_errors": by_term(summary.standard_errors),
            "p_values": by_term(summary.p_values),
            "conf_int": self._pairs(summary.conf_int),
            "exact_conf_int": self.exact and self._pairs(self.exact),
            "intervals": certified and self._pairs(certified.intervals),
            "error_bounds": certified and self._error_bounds(certified).to_dict(),
            "error_bounds_claim": certified and certified.intervals.claim,
            "allowed_outliers": certified and certified.outliers,
            "explanation": summary.explanation,
        }

    def _ends(self, prefix: str, intervals: Intervals | None) -> dict[str, pd.DataFrame]:
        if intervals is None:
            return {}
        like, ends = self.summary.coefficients, {"lower": intervals.lower, "upper": intervals.upper}
        return {
            prefix + name: pd.DataFrame(np.atleast_2d(end).T, like.index, like.columns)
            for name, end in ends.items()
        }

    def _pairs(self, intervals: Intervals) -> dict[str, Any]:
        return by_term(*self._ends("", intervals).values())

    def _error_bounds(self, certified: CertifiedBounds) -> "pd.Series[float]":
        terms = self.summary.coefficients.index
        return pd.Series(certified.error_bounds, terms, name="error_bound")


def by_term(*tables: pd.DataFrame) -> dict[str, Any]:
    """Map each term to its entry of one table, or to its entries of two."""
    first = tables[0]
    entries = first.to_numpy() if len(tables) == 1 else np.stack(tables, axis=-1)
    return {
        term: row[0] if len(row) == 1 else dict(zip(first.columns, row, strict=True))
        for term, row in zip(first.index, entries.tolist(), strict=True)
    }
