"""`certify_outliers`: how many gross errors a design provably survives, before any response."""

from numpy.typing import ArrayLike

from certest.common.checks import count, flag, nonnegative
from certest.regression.models.balancing import row_weights
from certest.regression.models.design_matrix import read_design
from certest.regression.models.loss import Loss
from certest.regression.outliers.counting import count_outliers
from certest.regression.outliers.outlier_certificate import OutlierCertificate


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
    quantile: float | None = None,
    effort: float = 1.0,
) -> OutlierCertificate:
    """Certify how many arbitrary outliers `RobustRegressor` survives on the design `X`.

    Parameters
    ----------
    X : array or data frame of shape (N, n)
        One sample a row, without a column for the intercept.
    norm : float, default 2
        The p of the l_p norm across a row's outputs.
    fit_intercept : bool, default True
        Whether the fit has a constant term.
    outputs : int, default 1
        The number of responses that are fitted together.
    sample_weight : array of shape (N,), optional
        Each row's weight in the loss.
    groups : array of shape (N,), optional
        Labels of rows that fail together. The counts are then of groups.
    balance : {None, "unit", "isotropic"}
        The weights that the fit gives to far-out rows. "auto" needs the responses, so for it take
        the certificate of a fit.
    dead_zone : float, default 0
        Residuals up to this size cost nothing.
    quantile : float, optional
        The quantile that is fitted.
    effort : float, default 1
        Multiplies every budget of operations. More can narrow the bracket from `max_outliers` to
        `breaks_at`; the certificate is valid at any effort.

    Returns
    -------
    OutlierCertificate
        The counts, and error bounds under noise.

    Raises
    ------
    ValueError
        If the columns are linearly dependent, so that even clean data has many fits.

    References
    ----------
    L. Bako, "On a class of optimization-based robust estimators".

    Examples
    --------
    >>> import numpy as np
    >>> import certest as ce
    >>> X = np.arange(100.0)[:, None]
    >>> ce.certify_outliers(X).max_outliers, ce.certify_outliers(X, quantile=0.9).max_outliers
    (24, 4)
    """
    loss = Loss.checked(norm, dead_zone, count("outputs", outputs), quantile)
    design = read_design(X, flag("fit_intercept", fit_intercept), sample_weight, groups)
    if balance == "auto":
        raise ValueError(
            'balance="auto" needs the responses: use RobustRegressor().fit(X, y).certificate().'
        )
    weights = row_weights(design.matrix, design.sample_weight, balance)
    found = count_outliers(design, weights, loss, nonnegative("effort", effort))
    return OutlierCertificate(design, weights, loss, balance, found)
