"""`certify_outliers`: how many gross errors a design provably survives, before any response."""

from numpy.typing import ArrayLike

from certest.common.checks import count, flag, nonnegative
from certest.regression.models.balancing import row_weights
from certest.regression.models.design import read_design
from certest.regression.models.loss import Loss
from certest.regression.outliers.certificate import OutlierCertificate
from certest.regression.outliers.counting import count_outliers


def certify_outliers(
    X: ArrayLike,
    norm: float = 2,
    fit_intercept: bool = True,
    outputs: int = 1,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    balance: str | None = None,
    dead_zone: float = 0.0,
    effort: float = 1.0,
) -> OutlierCertificate:
    """Certify how many arbitrary outliers `RobustRegressor` survives on the design `X`.

    Parameters
    ----------
    X : (N, n) array or data frame, one sample a row, without a column for the intercept.
    norm, fit_intercept, sample_weight, groups, dead_zone : as in the fit.
    balance : None, "unit" or "isotropic", as in the fit.
    outputs : the number of responses that are fitted together.
    effort : multiplies every budget of operations. More can narrow the bracket from
        `max_outliers` to `breaks_at`; the certificate is valid at any effort.

    Raises
    ------
    ValueError
        If the columns are linearly dependent, so that even clean data has many fits.
    """
    loss = Loss.checked(norm, dead_zone, count("outputs", outputs))
    design = read_design(X, flag("fit_intercept", fit_intercept), sample_weight, groups)
    if balance == "auto":
        raise ValueError(
            'balance="auto" needs the responses: use RobustRegressor().fit(X, y).certificate().'
        )
    weights = row_weights(design.matrix, design.sample_weight, balance)
    found = count_outliers(design, weights, loss, nonnegative("effort", effort))
    return OutlierCertificate(design, weights, loss, balance, found)
