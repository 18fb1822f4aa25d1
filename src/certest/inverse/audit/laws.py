"""Draw observations under laws that meet a problem's declared noise class with nothing to spare."""

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, choice, count, real_array
from certest.inverse.models.forms import root
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import dropout_scale

LAWS = ("gaussian", "rademacher", "two-point", "dependent", "student")
_RARE = 0.1  # the probability of the two-point law's large value
_DEGREES = 3
_CHUNK_NUMBERS = 2**22


def allowed_laws(problem: InverseProblem) -> tuple[str, ...]:
    """The laws that the declared class contains."""
    if isinstance(problem.noise, Gaussian):
        return LAWS[:1]
    excluded = {"dependent": problem.is_independent, "student": problem.is_sub_gaussian}
    return tuple(law for law in LAWS if not excluded.get(law))


def simulate(
    problem: InverseProblem,
    x: ArrayLike,
    law: str,
    trials: int,
    rng: np.random.Generator,
    samples: int | None = None,
    redrawn: bool = True,
    probe: Array | None = None,
) -> Array:
    """Observations (trials, m) of the signal x, or (trials, samples, m).

    "two-point" is skewed, and "student" has 3 degrees of freedom, with one scale for a whole
    draw. Under "dependent", xi is a rotation of eta, chosen so that the two errors line up as
    seen through the rows of `probe` (k, m). Dropout is always drawn as real dropout.
    """
    signal = real_array("x", x, 1)
    if len(signal) != problem.A.shape[1]:
        raise ValueError(f"x must have {problem.A.shape[1]} entries, not {len(signal)}.")
    drawer = _Drawer(problem, signal, choice("law", law, LAWS), rng, probe)
    repeats = 1 if samples is None else count("samples", samples)
    step = max(1, _CHUNK_NUMBERS // (repeats * (drawer.count + len(problem.A))))
    sizes = np.diff([*range(0, count("trials", trials), step), trials])
    omega = np.concatenate([drawer.draw(size, repeats, redrawn) for size in sizes])
    return omega[:, 0] if samples is None else omega


class _Drawer:
    def __init__(
        self,
        problem: InverseProblem,
        x: Array,
        law: str,
        rng: np.random.Generator,
        probe: Array | None,
    ) -> None:
        self._problem, self._x, self._law, self._rng = problem, x, law, rng
        self.count = sum(family.count for family in problem.families)
        noise = problem.noise
        shape = (
            np.eye(len(problem.A)) if noise.covariance is None else root("noise", noise.covariance)
        )
        self._noise_root = noise.sigma * shape
        self._rotation = None
        if law == "dependent" and problem.families:
            rows = np.eye(len(problem.A)) if probe is None else probe
            effects = np.hstack([family.sensitivities(rows, x) for family in problem.families])
            left, _, right = np.linalg.svd(effects.T @ (rows @ self._noise_root.T), False)
            self._rotation = left, right

    def _standard(self, draws: int, size: int) -> Array:
        rng, shape = self._rng, (draws, size)
        if self._law == "rademacher":
            return 2.0 * rng.integers(0, 2, shape) - 1
        if self._law == "two-point":
            scale = dropout_scale(_RARE, self._problem.is_sub_gaussian)
            return np.asarray(((rng.random(shape) < _RARE) - _RARE) / scale)
        normal = rng.standard_normal(shape)
        if self._law == "student":
            return np.asarray(
                normal * np.sqrt((_DEGREES - 2) / rng.chisquare(_DEGREES, (draws, 1)))
            )
        return normal

    def draw(self, trials: int, repeats: int, redrawn: bool) -> Array:
        problem, x = self._problem, self._x
        draws = trials * repeats if redrawn else trials
        eta = self._standard(draws, self.count)
        if (rate := problem.uncertainty.dropout_rate) and problem.A.any():
            dropped = self._rng.random((draws, len(x))) < rate
            eta[:, -len(x) :] = (rate - dropped) / dropout_scale(rate, problem.is_sub_gaussian)
        signal, first = np.tile(problem.mean_matrix @ x, (draws, 1)), 0
        for family in problem.families:
            signal += family.perturb(eta[:, first : first + family.count], x)
            first += family.count
        xi = self._standard(trials * repeats, len(self._noise_root)).reshape(trials, repeats, -1)
        if self._rotation is not None:
            # A shared eta can steer only one repeat, as the repeats' noises are independent.
            left, right = self._rotation
            tied = xi if redrawn else xi[:, :1]
            tied += ((eta @ left).reshape(trials, -1, len(right)) - tied @ right.T) @ right
        return np.asarray(signal.reshape(trials, -1, signal.shape[1]) + xi @ self._noise_root)
