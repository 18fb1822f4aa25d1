"""Seeded problems: the paper's example, and small ones with every kind of part."""

import numpy as np
from scipy.fft import dct

import certest as ce
from certest.inverse.models.perturbations import RankOneColumns

HANNING = np.hanning(11)[1:-1]
GEOMETRIC = 0.6 ** np.arange(9)


def example(gamma=1e-2, n=32, kernel=HANNING, noise=None, **parts):
    kernel = np.asarray(kernel) / np.sum(kernel)
    weighted = np.arange(1, n + 1)[:, None] * dct(np.eye(n), axis=0, norm="ortho")
    parts.setdefault("signals", ce.Ellitope.ellipsoid(weighted.T @ weighted))
    return ce.InverseProblem(
        sum(tap * np.eye(n, k=-a) for a, tap in enumerate(kernel)),
        np.eye(n)[: n // 2],
        ce.Uncertainty.convolution((n, n), [gamma] * len(kernel)),
        noise=noise or ce.SubGaussian(1e-4),
        **parts,
    )


def form(rng, n, rank=None):
    factor = rng.standard_normal((rank or n + 2, n))
    return factor.T @ factor / len(factor)


SETS = {
    "ellipsoid": lambda rng, n: ce.Ellitope.ellipsoid(form(rng, n)),
    "cylinders": lambda rng, n: ce.Ellitope.intersection([form(rng, n, n - 2) for _ in range(3)]),
    "box": lambda rng, n: ce.Ellitope.box(-(width := rng.uniform(0.3, 1, n)), width),
    "lp ball": lambda rng, n: ce.Ellitope.lp_ball(n, 4),
    "lp ellipsoid": lambda rng, n: ce.Ellitope.lp_ellipsoid(rng.standard_normal((n + 3, n)), 3),
    "box and ball": lambda rng, n: ce.Ellitope.intersection(
        [ce.Ellitope.box(-0.6, np.full(n, 0.6)), ce.Ellitope.ball(n)]
    ),
    "product": lambda rng, n: ce.Ellitope.product(
        [ce.Ellitope.ellipsoid(form(rng, 2)), ce.Ellitope.lp_ball(n - 2, 6)]
    ),
    "off-centre box": lambda rng, n: ce.Ellitope.box(0, rng.uniform(0.5, 2, n)),
    "off-centre ball": lambda rng, n: ce.Ellitope.ball(n, centre=rng.standard_normal(n) / 2),
}
NORMS = {
    "euclidean": lambda rng, size: None,
    "linf": lambda rng, size: ce.ErrorNorm.linf(size),
    "overlapping": lambda rng, size: ce.ErrorNorm(
        [form(rng, size, rank) for rank in (size, size - 1, 1)]
    ),
}


def rank_one_columns(rng, A, size):
    owners = np.repeat(np.eye(A.shape[1]), [2 + j % 3 for j in range(A.shape[1])], axis=0)
    return ce.Uncertainty(
        (RankOneColumns(size * rng.standard_normal((len(owners), len(A))), owners),)
    )


def mixed(rng, A, size):
    listed = ce.Uncertainty.dense(size * rng.standard_normal((4, *A.shape)))
    return listed + ce.Uncertainty.entrywise(size * rng.random(A.shape))


UNCERTAINTIES = {
    "none": lambda rng, A, size: None,
    "dense": lambda rng, A, size: size * rng.standard_normal((3, *A.shape)),
    "convolution": lambda rng, A, size: ce.Uncertainty.convolution(
        A.shape, 3 * size * rng.random(3), origin=1
    ),
    "entrywise": lambda rng, A, size: ce.Uncertainty.entrywise(3 * size * rng.random(A.shape)),
    "dropout": lambda rng, A, size: ce.Uncertainty.dropout(size),
    "mixed": mixed,
    "rank-one columns": rank_one_columns,
}


def small(
    seed=0,
    signals="ellipsoid",
    norm="euclidean",
    uncertainty="dense",
    noise=None,
    shape=(6, 5, 3),
    size=0.02,
):
    rng = np.random.default_rng(seed)
    m, n, targets = shape
    A = rng.standard_normal((m, n)) * np.geomspace(1, 0.1, n)
    return ce.InverseProblem(
        A,
        rng.standard_normal((targets, n)),
        UNCERTAINTIES[uncertainty](rng, A, size),
        noise=noise or ce.SubGaussian(0.02),
        signals=SETS[signals](rng, n),
        norm=NORMS[norm](rng, targets),
    )


def every_kind():
    """Each set with each norm, and the uncertainties in turn, so that each meets each norm."""
    kinds = list(UNCERTAINTIES)
    return [
        (signals, norm, kinds[(3 * row + column + 1) % len(kinds)])
        for row, signals in enumerate(SETS)
        for column, norm in enumerate(NORMS)
    ]
