"""Models of every kind, each with a simulator that shares no code with the library."""

from dataclasses import dataclass, field

import numpy as np

import certest as ce

M, N = 10, 3
RNG = np.random.default_rng(0)
A = RNG.random((M, N)) + 0.8 * np.resize(np.eye(N), (M, N))
SHARES = A / A.sum(axis=0)
PHASES = np.exp(2j * np.pi * RNG.random((M, N)))
STACK = 0.02 * RNG.normal(size=(2, M, N))
ADVERSE = np.sign(np.linalg.pinv(A)[0])
SIGNALS = {"interior": [0.5, 0.3, 0.2], "boundary": [0.6, 0.4, 0], "corner": [1, 0, 0]}
U = ce.Uncertainty


@dataclass
class Model:
    noise: object
    draw: object  # (x, rng, trials) -> observations
    uncertainty: object = None
    A: object = field(default_factory=lambda: A)
    options: dict = field(default_factory=dict)
    normalised: bool = False
    widest: float = 0.6  # a median width past which the intervals say too little

    def design(self, signals=None, **options):
        problem = ce.InverseProblem(
            self.A,
            uncertainty=self.uncertainty,
            noise=self.noise,
            signals=signals or ce.Polyhedron.simplex(N),
            normalised=self.normalised,
        )
        return ce.design_intervals(problem, **self.options, **options)


def normal(rng, *shape):
    return rng.normal(size=shape)


def gaussian(x, rng, k):
    return A @ x + 0.02 * normal(rng, k, M)


def signs(rng, *shape):
    return rng.choice([-1.0, 1.0], shape)


def dependent(x, rng, k):
    eta = signs(rng, k, M)
    return A @ x + 0.01 * eta + eta[:, :2] @ (STACK @ x)


def rare_shocks(x, rng, k):
    direction = np.linalg.pinv(A)[0] / np.linalg.norm(np.linalg.pinv(A)[0])
    return A @ x + 0.002 * (signs(rng, k, 1) * (rng.random((k, 1)) < 0.04) / 0.2) * direction


def with_outliers(draw, size):
    """Two readings are moved after the noise is seen, the way that it already leans."""

    def spoilt(x, rng, k):
        omega = draw(x, rng, k)
        errors = (omega - A @ x) * ADVERSE
        lean = np.sign(errors.sum(axis=1, keepdims=True))
        against = np.argsort(np.argsort(lean * errors, axis=1), axis=1) < 2
        return omega + against * lean * ADVERSE * size * 10 ** rng.uniform(0, 1.3, (k, 1))

    return spoilt


def adverse(x, rng, k):
    return A @ x * (1 + 0.02 * ADVERSE) + 0.01 * rng.uniform(-1, 1, (k, M)) ** 3


def counts(scale, background=0, sd=0):
    def draw(x, rng, k):
        return rng.poisson(scale * (A * (1 + sd * normal(rng, k, M, N))) @ x + background)

    return draw


def repeats(redrawn):
    def draw(x, rng, k):
        matrices = A * (1 + 0.03 * normal(rng, k, 4 if redrawn else 1, M, N))
        return matrices @ x + 0.02 * normal(rng, k, 4, M)

    return draw


LEVELS = np.where(np.arange(M) < 3, 0.01, 0.001)
MODELS = {
    "gaussian": Model(ce.Gaussian(0.02), gaussian),
    "correlated": Model(
        ce.Gaussian(0.02, covariance=np.eye(M) + 4),
        lambda x, rng, k: gaussian(x, rng, k) + 0.04 * normal(rng, k, 1),
    ),
    "sub-gaussian, dependent": Model(ce.SubGaussian(0.01), dependent, STACK),
    "finite variance": Model(ce.FiniteVariance(0.002), rare_shocks),
    "entrywise": Model(
        ce.Gaussian(0.002),
        lambda x, rng, k: (A * (1 + 0.03 * normal(rng, k, M, N))) @ x + 0.002 * normal(rng, k, M),
        U.entrywise(0.03 * A),
    ),
    "gain": Model(
        ce.Gaussian(0.02),
        lambda x, rng, k: gaussian(x, rng, k) + 0.05 * normal(rng, k, 1) * (A @ x),
        0.05 * A[None],
    ),
    "dropout": Model(
        ce.Gaussian(0.02),
        lambda x, rng, k: gaussian(x, rng, k) - ((rng.random((k, N)) < 1e-3) * x) @ A.T,
        U.dropout(1e-3),
        widest=np.inf,  # a column's sub-Gaussian scale stays large however rarely it drops
    ),
    "shift": Model(
        ce.Gaussian(0.02),
        lambda x, rng, k: gaussian(x, rng, k) + (0.5 + 0.03 * normal(rng, k, M, N)) @ x,
        U.shift(np.full((M, N), 0.5), 0.03),
    ),
    "few counts": Model(ce.Poisson(0.3), counts(12, 0.3), A=12 * A, widest=1),
    "many counts": Model(ce.Poisson(), counts(1e6), A=1e6 * A),
    "counts, uncertain matrix": Model(
        ce.Poisson(5), counts(1e3, 5, 0.03), U.entrywise(30 * A), A=1e3 * A
    ),
    "repeated counts": Model(
        ce.Poisson(2),
        lambda x, rng, k: rng.poisson(30 * A @ x + 2, (k, 4, M)),
        A=30 * A,
        options={"samples": 4, "redrawn": False},
    ),
    "tolerance": Model(ce.Bounded(0.01), adverse, U.tolerance(0.02 * A)),
    "tolerance and noise": Model(
        ce.Gaussian(0.02),
        lambda x, rng, k: gaussian(x, rng, k) + 0.02 * ADVERSE * (A @ x),
        U.tolerance(0.02 * A),
    ),
    "outliers": Model(ce.Gaussian(0.02), with_outliers(gaussian, 0.02), options={"outliers": 2}),
    "tolerance and outliers": Model(
        ce.Bounded(0.01),
        with_outliers(adverse, 0.02),
        U.tolerance(0.02 * A),
        options={"outliers": 2},
    ),
    "fresh repeats": Model(
        ce.Gaussian(0.02),
        repeats(True),
        U.entrywise(0.03 * A),
        options={"samples": 4, "redrawn": True},
    ),
    "shared repeats": Model(
        ce.Gaussian(0.02),
        repeats(False),
        U.entrywise(0.03 * A),
        options={"samples": 4, "redrawn": False},
    ),
    "complex": Model(
        ce.Gaussian(0.02),
        lambda x, rng, k: (A * PHASES) @ x + 0.02 * (normal(rng, k, M) + 1j * normal(rng, k, M)),
        A=A * PHASES,
    ),
    "normalised": Model(
        ce.Gaussian(1, covariance=LEVELS**2),
        lambda x, rng, k: 37 * (SHARES @ x + LEVELS * normal(rng, k, M)),
        A=SHARES,
        normalised=True,
    ),
}


def missed(found, truth):
    """For each observation and quantity. A false contradiction counts as a miss."""
    return (truth < found.lower) | (truth > found.upper) | found.contradicts[:, None]
