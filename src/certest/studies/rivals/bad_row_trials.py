"""A regression in which some rows are wrong, in y or in X."""

import numpy as np
from scipy.stats import truncnorm
from sklearn.linear_model import RANSACRegressor

from certest.common.checks import Array
from certest.regression.estimators.regressor import MMRegressor, RobustRegressor
from certest.studies.rivals.linear_fits import huber, least_squares
from certest.studies.rivals.scores import Answers, Named, scores, stacked

COEFFICIENTS = np.array([2, -1, 0.5, 1])  # the intercept is last
SIGMA = 0.1
NOISE = 3 * SIGMA  # where the normal noise is cut off
RANSAC_THRESHOLD = 1.0  # between the noise and the least fault, where RANSAC does best


def simulated(faults: str, rows: int, share: float, trials: int, seed: int) -> Named:
    """Return each trial's "X" and "y", and the count of "bad" rows.

    A fault adds 2 to 10 to the response, or 5 to 15 deviations to the first regressor.
    """
    rng, bad = np.random.default_rng(seed), 0 if faults == "none" else round(share * rows)
    X = rng.normal(size=(trials, rows, len(COEFFICIENTS) - 1))
    noise = truncnorm.rvs(-3, 3, scale=SIGMA, size=(trials, rows), random_state=rng)
    y = X @ COEFFICIENTS[:-1] + COEFFICIENTS[-1] + noise
    if faults == "in X":
        X[:, :bad, 0] += rng.uniform(5, 15, (trials, bad))
    else:
        y[:, :bad] += rng.uniform(2, 10, (trials, bad))
    return {"X": X, "y": y, "bad": bad, "truth": COEFFICIENTS}


def usual(data: Named, epsilon: float, seed: int) -> Named:
    """Score three fits. RANSAC gets the least-squares intervals of its inliers."""
    methods: dict[str, list[Answers]] = {"least squares": [], "Huber": [], "RANSAC, tuned": []}
    for X, y in zip(data["X"], data["y"], strict=True):
        design = np.column_stack([X, np.ones(len(X))])
        search = RANSACRegressor(residual_threshold=RANSAC_THRESHOLD, random_state=seed % 2**32)
        inliers = search.fit(X, y).inlier_mask_
        methods["least squares"].append(least_squares(design, y, epsilon))
        methods["Huber"].append(huber(design, y, epsilon))
        methods["RANSAC, tuned"].append(least_squares(design[inliers], y[inliers], epsilon))
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def ours(data: Named, epsilon: float) -> Named:
    """Score both regressors, and certified intervals that know the noise's limit and the count."""
    lad, mm, certified = [], [], []
    for X, y in zip(data["X"], data["y"], strict=True):
        fit = RobustRegressor().fit(X, y)
        lad.append(_asymptotic(fit, epsilon))
        mm.append(_asymptotic(MMRegressor().fit(X, y), epsilon))
        lower, upper = fit.certificate().quiet().coefficient_intervals(NOISE, data["bad"]).T
        certified.append(Answers(None, lower, upper, "all", True))
    methods = {"certest, LAD": lad, "certest, MM": mm, "certest, certified": certified}
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def _asymptotic(fit: RobustRegressor | MMRegressor, epsilon: float) -> Answers:
    estimate: Array = np.append(fit.coef_, fit.intercept_)
    lower, upper = fit.conf_int(epsilon).T
    return Answers(estimate, lower, upper)
