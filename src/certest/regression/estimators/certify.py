"""`certify_outliers`: how many gross errors a design provably survives, before any response."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, count, flag, nonnegative, real_array, real_number
from certest.common.threads import blas_threads_for
from certest.regression.certificates.cones import cover_with_cones
from certest.regression.certificates.frame import Frame, build_frame
from certest.regression.certificates.gains import Gains, LeverageOracle
from certest.regression.certificates.outliers import OutlierCertificate
from certest.regression.certificates.shares import (
    largest_shares,
    nearly_breaks_at,
    safe_count,
    shares_for_norm,
    top_sums,
)
from certest.regression.certificates.vertices import enumeration_cost, find_vertices
from certest.regression.certificates.witness import find_witness
from certest.regression.estimators.certify_leverages import (
    Brackets,
    SolvedLeverages,
    bracket_rows,
    settle_sum,
)
from certest.regression.models.balancing import balancing_weights
from certest.regression.models.zonotope import row_lengths
from certest.regression.solvers.share_search import climb_shares

# Budgets count products of a direction with a row.
ENUMERATION_PRODUCTS = 3e7
CONE_PRODUCTS = 3e6
SEARCH_PRODUCTS = 1e5
MOST_CONE_EDGES = 4000


@dataclass(frozen=True, eq=False)
class _Evidence:
    """What is known about Q, before it is carried over to the exact design."""

    leverages: Array  # (M,), upper bounds for the distinct rows
    shares: dict[str, Array]  # upper bounds of r(d) for one output, by method
    attained: Array  # lower bounds of r(d)
    worst: Array  # the direction that breaks first
    oracle: LeverageOracle


def certify_outliers(
    X: ArrayLike,
    norm: float = 2,
    fit_intercept: bool = True,
    outputs: int = 1,
    *,
    sample_weight: ArrayLike | None = None,
    balance: str | None = None,
    dead_zone: float = 0.0,
    effort: float = 1.0,
) -> OutlierCertificate:
    """Certify how many arbitrary outliers `RobustRegressor` survives on the design `X`.

    Parameters
    ----------
    X : (N, n) array or data frame, one sample a row, without a column for the intercept.
    norm, fit_intercept, sample_weight, balance, dead_zone : as in the fit.
    outputs : the number of responses that are fitted together.
    effort : multiplies every budget of operations. More can narrow the bracket from
        `max_outliers` to `breaks_at`; the certificate is valid at any effort.

    Raises
    ------
    ValueError
        If the columns are linearly dependent, so that even clean data has many fits.
    """
    norm = real_number("norm", norm)
    if norm < 1:
        raise ValueError(f"norm must be at least 1, such as 1, 2 or inf, not {norm:g}.")
    outputs, dead_zone = count("outputs", outputs), nonnegative("dead_zone", dead_zone)
    effort = nonnegative("effort", effort)
    design, names, index = _design(X, flag("fit_intercept", fit_intercept))
    multiplicity = _multiplicity(sample_weight, len(design))
    side = design.shape[1]
    for_norm = partial(shares_for_norm, norm, outputs, side)

    with blas_threads_for(side):
        weights = multiplicity * balancing_weights(design, multiplicity, balance)
        kept = np.flatnonzero((weights > 0) & design.any(axis=1))
        rows = design if len(kept) == len(design) else design[kept]
        frame = build_frame(rows, weights[kept], fit_intercept, names)
        if side == 1 or enumeration_cost(frame) <= int(effort * ENUMERATION_PRODUCTS):
            evidence = _enumerate(frame)
        else:
            evidence = _bracket(frame, effort, for_norm)
        witness = find_witness(frame, evidence.worst)

    leverages = np.zeros(len(design))
    row_bounds = evidence.leverages[frame.group]
    leverages[kept] = np.minimum(frame.safe_leverages(row_bounds, frame.row_errors), 1)
    shares = {
        method: for_norm(frame.safe_shares(bounds)) for method, bounds in evidence.shares.items()
    }
    shares["sum of leverages"] = frame.safe_shares(top_sums(row_bounds))
    isotropic = partial(
        certify_outliers,
        design[:, : side - fit_intercept],
        norm,
        fit_intercept,
        outputs,
        sample_weight=multiplicity,
        balance="isotropic",
        effort=effort,
    )
    return OutlierCertificate(
        leverages=leverages,
        shares=np.min(list(shares.values()), axis=0),
        attained_shares=frame.attained_shares(evidence.attained),
        counts={method: safe_count(bounds) for method, bounds in shares.items()},
        witness=witness.renumbered(kept),
        columns=names[: side - fit_intercept],
        index=index,
        norm=norm,
        outputs=outputs,
        dead_zone=dead_zone,
        gains=Gains(frame, evidence.oracle, float(row_bounds.max()), fit_intercept),
        certify_balanced=None if balance == "isotropic" else isotropic,
    )


def _enumerate(frame: Frame) -> _Evidence:
    vertices = find_vertices(frame)
    attained, worst = largest_shares(frame.rows, vertices.points)
    shares = attained + 2 * vertices.error * frame.zonotope.lengths.sum()
    leverages = vertices.leverages(frame.distinct_rows)
    return _Evidence(leverages, {"enumeration": shares}, attained, worst, vertices)


def _bracket(frame: Frame, effort: float, for_norm: partial[Array]) -> _Evidence:
    total, side = frame.rows.shape
    brackets = bracket_rows(frame, effort)
    candidates = _search(frame, brackets, effort)
    attained, worst = largest_shares(frame.rows, candidates)
    hoped = nearly_breaks_at(attained) - 1

    heaviest = top_sums(row_lengths(frame.rows))[1:] * (1 + frame.rounding)
    shares = {"moments": np.concatenate([[0], frame.moments.shares(heaviest)])}
    by_leverages = safe_count(top_sums(brackets.upper[frame.group]))
    edges = int(effort * min(CONE_PRODUCTS / total + 64, MOST_CONE_EDGES))
    # A cover with fewer than 4^n edges is too coarse to beat the other bounds.
    if edges >= 4**side and by_leverages < hoped:
        shares["cones"], direction = cover_with_cones(frame, hoped, edges)
        attained, worst = largest_shares(frame.rows, np.vstack([candidates, direction]))
    proved = max(safe_count(for_norm(frame.safe_shares(each))) for each in shares.values())
    settle_sum(brackets, proved)
    return _Evidence(brackets.upper, shares, attained, worst, SolvedLeverages(frame, effort))


def _search(frame: Frame, brackets: Brackets, effort: float) -> Array:
    """Return a few directions along which few rows carry much of the loss."""
    starts = int(min(effort * SEARCH_PRODUCTS / len(frame.rows), 64 * effort)) + 4
    highest = brackets.directions_found()[: 8 * starts : 8]
    # A single column's direction singles out a category.
    axes = np.linalg.inv(frame.basis).T
    axes /= np.abs(axes).max(axis=1, keepdims=True)
    axes = axes[np.argsort(np.count_nonzero(frame.design != frame.centre, axis=0))[:starts]]
    directions = np.vstack([highest, axes])
    best, heavy = climb_shares(frame.rows, frame.zonotope, directions, rounds=4 + min(starts, 16))
    polished = Brackets(frame, heavy[None], effort)
    polished.solve(np.arange(1))
    return np.vstack([directions[0], best, polished.directions_found()])


def _design(X: ArrayLike, fit_intercept: bool) -> tuple[Array, list[str], Collection[object]]:
    """Return the design, with the intercept's ones last, its column names and its row labels."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if fit_intercept and len(shape) == 2 and shape[0] > 0 and shape[1] == 0:
        return np.ones((shape[0], 1)), ["the intercept"], range(shape[0])
    index: Collection[object]
    if hasattr(X, "iloc"):
        from certest.regression.estimators.tables import as_table  # slow to import

        table = as_table("x", X, allow_flat=True)
        table.incomplete_rows(drop=False)
        columns, names, index = real_array("X", table.values, 2), table.names, table.index
    else:
        columns = real_array("X", X, 1, 2)
        columns, index = columns.reshape(len(columns), -1), range(len(columns))
        names = [f"column {number}" for number in range(columns.shape[1])]
    if fit_intercept:
        return np.column_stack([columns, np.ones(len(columns))]), [*names, "the intercept"], index
    return columns, names, index


def _multiplicity(sample_weight: ArrayLike | None, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights = real_array("sample_weight", sample_weight, 0, 1)
    if weights.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {rows} rows.")
    nonnegative(f"sample_weight[{weights.argmin()}]", weights.min())
    return np.full(rows, weights)
