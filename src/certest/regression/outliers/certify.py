"""`certify_outliers`: how many gross errors a design provably survives, before any response."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, count, flag, nonnegative
from certest.common.threads import blas_threads_for
from certest.regression.certificates.frame import build_frame
from certest.regression.certificates.gains import Gains
from certest.regression.certificates.shares import (
    safe_count,
    shares_for_norm,
    top_sums,
)
from certest.regression.certificates.witness import find_witness
from certest.regression.estimators.design import Design, read_design
from certest.regression.estimators.evidence import gather_evidence
from certest.regression.models.balancing import row_weights
from certest.regression.models.loss import Loss
from certest.regression.outliers.certificate import OutlierCertificate

# Up to this many entries, explaining a weak certificate also certifies the balanced design.
MOST_RECERTIFIED = 200_000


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
    loss = Loss.checked(norm, dead_zone, count("outputs", outputs))
    design = read_design(X, flag("fit_intercept", fit_intercept), sample_weight)
    return certify_design(design, loss, balance, nonnegative("effort", effort))


def certify_design(
    design: Design, loss: Loss, balance: str | None, effort: float, weights: Array | None = None
) -> OutlierCertificate:
    """Certify a checked design. A fit passes its `weights`, so that they are not found again."""
    matrix, multiplicity = design.matrix, design.sample_weight
    total, side = matrix.shape
    for_norm = partial(shares_for_norm, loss.norm, loss.outputs, side)
    with blas_threads_for(side):
        if weights is None:
            weights = row_weights(matrix, multiplicity, balance)
        kept = np.flatnonzero((weights > 0) & matrix.any(axis=1))
        rows = matrix if len(kept) == total else matrix[kept]
        names = design.columns + ["the intercept"] * design.intercept
        frame = build_frame(rows, weights[kept], design.intercept, names)
        evidence = gather_evidence(frame, effort, for_norm)
        witness = find_witness(frame, evidence.worst)

    leverages = np.zeros(total)
    row_bounds = evidence.leverages[frame.group]
    leverages[kept] = np.minimum(frame.safe_leverages(row_bounds, frame.row_errors), 1)
    shares = {
        method: for_norm(frame.safe_shares(bounds)) for method, bounds in evidence.shares.items()
    }
    shares["sum of leverages"] = frame.safe_shares(top_sums(row_bounds))
    recertify = balance != "isotropic" and matrix.size <= MOST_RECERTIFIED * effort
    balanced = partial(certify_design, design, loss, "isotropic", effort)
    return OutlierCertificate(
        leverages=leverages,
        shares=np.stack(list(shares.values())).min(axis=0),
        attained_shares=frame.attained_shares(evidence.attained),
        counts={method: safe_count(bounds) for method, bounds in shares.items()},
        witness=witness.renumbered(kept),
        columns=design.columns,
        index=design.index,
        norm=loss.norm,
        outputs=loss.outputs,
        dead_zone=loss.dead_zone,
        balance=balance,
        gains=Gains(frame, evidence.oracle, float(row_bounds.max()), design.intercept),
        certify_balanced=balanced if recertify else None,
    )
