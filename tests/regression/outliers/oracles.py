"""Slow, literal statements of what the certificates compute, and designs to try them on."""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from statsmodels import datasets

FAMILIES = ("gaussian", "heavy-tailed", "tied", "categorical", "mixed", "ill-conditioned")


def draw_design(family, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(rows, columns))
    dummies = np.eye(columns + 1)[rng.permutation(rows) % (columns + 1)][:, 1:]
    rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return {
        "gaussian": normal,
        "heavy-tailed": rng.standard_t(2, size=(rows, columns)),
        "tied": rng.integers(0, 4, size=(rows, columns)).astype(float),
        "categorical": dummies,
        "mixed": np.column_stack([dummies[:, 1:], normal[:, 0]]),
        "ill-conditioned": normal * np.logspace(0, -4, columns) @ rotation,
    }[family]


def public_design(name):
    response = {"engel": "foodexp", "stackloss": "STACKLOSS"}[name]
    return getattr(datasets, name).load_pandas().data.drop(columns=response)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def least_sup_norm(rows, vector):
    """min{|g|_inf : rows'g = vector}, by HiGHS."""
    solved = linprog(
        np.append(np.zeros(len(rows)), -1),
        A_eq=np.column_stack([rows.T, -vector]),
        b_eq=np.zeros(len(vector)),
        bounds=[(-1, 1)] * len(rows) + [(0, 1e12)],
    )
    return 1 / solved.x[-1] if solved.x[-1] > 1e-9 else np.inf


def literal_xi(design):
    """Equation (12), one linear program a row."""
    return max(least_sup_norm(np.delete(design, k, axis=0), row) for k, row in enumerate(design))


def literal_share(design, count):
    """The left side of (9), over every set of `count` rows and every pattern of signs."""
    signs = [(1, *rest) for rest in np.ndindex(*[2] * (count - 1))]
    return max(
        least_sup_norm(design, (2 * np.array(sign) - 1) @ design[list(rows)])
        for rows in combinations(range(len(design)), count)
        for sign in signs
    )


def vertex_directions(design):
    subsets = combinations(range(len(design)), design.shape[1] - 1)
    spaces = [null_space(design[list(rows)]) for rows in subsets]
    return np.array([space[:, 0] for space in spaces if space.shape[1] == 1])


def rational_count(design):
    """pi^c of three columns, with no rounding at all."""
    exact = np.frompyfunc(Fraction, 1, 1)(design)
    count = len(design)
    for first, second in combinations(exact, 2):
        normal = np.roll(first * np.roll(second, -1) - np.roll(first, -1) * second, -1)
        carried = np.cumsum(sorted(np.abs(exact @ normal), reverse=True))
        if carried[-1]:
            count = min(count, int((2 * carried < carried[-1]).sum()))
    return count


def corrupt(witness, rows, size=1e6):
    responses = np.zeros(rows)
    responses[witness.rows] = size * witness.values
    return responses
