"""Outlier certificates, against one linear program a row and against the fit itself."""

from functools import partial

import numpy as np
from scipy.optimize import linprog

import certest as ce
from benchmarks.harness import Case

FAMILIES = ("Gaussian", "heavy-tailed", "tied", "categorical", "ill-conditioned")
HIGHS = "one HiGHS LP a row"
ROWS_SOLVED = 40


def make_data(family, rows, coefficients, tiny):
    """Return X, which leaves one coefficient for the intercept, and y with 10% of outliers."""
    rng = np.random.default_rng(2027)
    shape = (400 if tiny else rows, coefficients - 1)
    X = rng.standard_normal(shape)
    if family == "heavy-tailed":
        X = rng.standard_t(2, shape)
    elif family == "tied":
        X = np.round(X)
    elif family == "categorical":  # half of the columns are the dummies of one factor
        dummies = shape[1] // 2
        X[:, :dummies] = rng.integers(dummies + 1, size=(len(X), 1)) == np.arange(dummies)
    elif family == "ill-conditioned":
        rotation, _ = np.linalg.qr(rng.standard_normal((shape[1], shape[1])))
        X = X * np.logspace(0, -6, shape[1]) @ rotation
    scale = np.where(rng.random(len(X)) < 0.1, 100, 1)
    return X, X.sum(axis=1) + scale * rng.standard_normal(len(X))


def leverages(data):
    return ce.certify_outliers(data[0]).leverages


def leverages_by_highs(data):
    """Solve the rows of highest least-squares leverage, in the program's fastest form."""
    total = len(data[0])
    rows = np.sqrt(total) * np.linalg.qr(np.column_stack([data[0], np.ones(total)]))[0]
    chosen = np.argsort(-np.linalg.norm(rows, axis=1))[:ROWS_SOLVED]
    cost, bounds = np.append(np.zeros(total), -1), np.tile([-1, 1], (total + 1, 1))
    bounds[-1] = 0, total**2
    zeros = np.zeros(rows.shape[1])
    solutions = [
        linprog(cost, A_eq=np.column_stack([rows.T, -row]), b_eq=zeros, bounds=bounds)
        for row in rows[chosen]
    ]
    return chosen, np.array([-1 / solution.fun for solution in solutions])


def bounds_each_and_matches_the_largest(ours, peer):
    chosen, exact = peer
    return bool((ours[chosen] >= exact * (1 - 1e-7)).all() and ours.max() <= 1.001 * exact.max())


def bracket(data):
    cert = ce.certify_outliers(data[0])
    return cert.max_outliers, cert.breaks_at


def fit(data):
    return ce.RobustRegressor(balance=None).fit(*data).objective_


def against_highs(family, rows, coefficients):
    return Case(
        f"certificate, {rows:,} x {coefficients}, {family}",
        partial(make_data, family, rows, coefficients),
        leverages,
        {HIGHS: leverages_by_highs},
        agrees=bounds_each_and_matches_the_largest,
        scale={HIGHS: rows / ROWS_SOLVED},
    )


def against_the_fit(family):
    return Case(
        f"certificate, 1,000,000 x 10, {family}",
        partial(make_data, family, 1_000_000, 10),
        bracket,
        {"certest's plain fit": fit},
        agrees=lambda counts, _: 0 < counts[0] < counts[1],
    )


CASES = [
    *(against_highs(family, *size) for size in [(2000, 5), (10_000, 10)] for family in FAMILIES),
    *(against_the_fit(family) for family in FAMILIES),
]
