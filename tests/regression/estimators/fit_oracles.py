"""The estimator (3), written out for solvers that share nothing with ours."""

from fractions import Fraction
from itertools import product

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog

import certest as ce


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def stacked(fit):
    """The coefficients as (n + 1, m), the intercept last."""
    return np.vstack([np.atleast_2d(fit.coef_).T, np.atleast_1d(fit.intercept_)])


def objective(X, Y, coefficients, norm=2, dead_zone=0.0, weights=1.0):
    residuals = Y.reshape(len(Y), -1) - with_ones(X) @ coefficients
    return np.sum(weights * np.maximum(np.linalg.norm(residuals, norm, axis=1) - dead_zone, 0))


def exact_objective(X, Y, coefficients, norm):
    """The l1 or maximum-norm objective, in rational numbers."""
    exact = np.frompyfunc(Fraction, 1, 1)
    sizes = abs(exact(Y.reshape(len(Y), -1)) - exact(with_ones(X)) @ exact(coefficients))
    return sizes.sum() if norm == 1 else sizes.max(axis=1).sum()


def by_cvxpy(X, Y, norm=2, dead_zone=0.0, weights=None):
    """Return Clarabel's coefficients."""
    Y = Y.reshape(len(Y), -1)
    coefficients = cp.Variable((X.shape[1] + 1, Y.shape[1]))
    residuals = Y - with_ones(X) @ coefficients
    if norm in (1, 2, np.inf):
        sizes = cp.norm(residuals, norm, axis=1)
    else:
        sizes = cp.hstack([cp.norm(residuals[row], norm) for row in range(len(Y))])
    weights = np.ones(len(Y)) if weights is None else weights
    cp.Problem(cp.Minimize(weights @ cp.pos(sizes - dead_zone))).solve(solver=cp.CLARABEL)
    return coefficients.value


def least_deviations_by_highs(X, y, weights=1.0):
    """The least sum of absolute residuals, from the dual linear program."""
    bounds = np.broadcast_to(weights, len(y))[:, None] * [-1, 1]
    return -linprog(-y, A_eq=with_ones(X).T, b_eq=np.zeros(X.shape[1] + 1), bounds=bounds).fun


def width_of_the_minimisers(X, Y, norm, dead_zone):
    """How far the set of minimisers reaches in a random direction, for the l1 or maximum norm."""
    rows, outputs = Y.shape
    corners = list(product([-1, 1], repeat=outputs))
    facets = corners if norm == 1 else np.vstack([np.eye(outputs), -np.eye(outputs)])
    left = np.vstack([np.hstack([-np.kron(with_ones(X), v), -np.eye(rows)]) for v in facets])
    right = np.concatenate([dead_zone - Y @ v for v in facets])
    unknowns = left.shape[1] - rows
    bounds = [(None, None)] * unknowns + [(0, None)] * rows
    cost = np.append(np.zeros(unknowns), np.ones(rows))
    least = linprog(cost, left, right, bounds=bounds).fun
    direction = np.append(np.random.default_rng(0).normal(size=unknowns), np.zeros(rows))
    optimal = np.vstack([left, cost]), np.append(right, least + 1e-10)
    return -sum(linprog(sign * direction, *optimal, bounds=bounds).fun for sign in (1, -1))


def contaminated(rows, columns, outputs, seed=0):
    """Gaussian X and unit noise, with gross errors in a tenth of the rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    Y = 1 + X @ rng.normal(size=(columns, outputs)) + rng.normal(size=(rows, outputs))
    Y[::10] += 100 * rng.normal(size=Y[::10].shape)
    return X, Y


def plain(*arguments, **options):
    """The paper's estimator, without the high-breakdown check."""
    return ce.RobustRegressor(*arguments, balance=None, **options)
