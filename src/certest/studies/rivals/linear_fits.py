"""The usual linear fits, each with the intervals that its software prints."""

import numpy as np
from statsmodels.robust.robust_linear_model import RLM

from certest.common.checks import Array
from certest.studies.rivals.scores import Answers, about


def least_squares(X: Array, y: Array, epsilon: float) -> Answers:
    """Student's intervals, with the variance that the residuals suggest."""
    inverse, freedom = np.linalg.pinv(X), len(X) - X.shape[1]
    estimate = inverse @ y
    deviation = np.linalg.norm(y - X @ estimate) / np.sqrt(freedom)
    return about(estimate, deviation * np.linalg.norm(inverse, axis=1), epsilon, freedom)


def huber(X: Array, y: Array, epsilon: float) -> Answers:
    """Huber's M-estimate from statsmodels, tuned for 95% efficiency."""
    fit = RLM(y, X).fit()
    return about(fit.params, fit.bse, epsilon, fit.df_resid)
