"""Draw observations under laws that meet a problem's declared noise class with nothing to spare."""

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, choice, count, flag, fraction, real_array, require_type
from certest.inverse.models.limits import require_square
from certest.inverse.models.noise import AdditiveNoise, Poisson
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.models.semidefinite import root
from certest.inverse.models.tails import NORMAL
from certest.inverse.models.uncertainty import dropout_scale

LAWS = ("gaussian", "rademacher", "two-point", "dependent", "student", "spike")
_RARE = 0.1  # the probability of the two-point law's large value
_DEGREES = 3
_CHUNK_NUMBERS = 2**22


def allowed_laws(problem: InverseProblem) -> tuple[str, ...]:
    """The laws that the declared class contains."""
    if problem.noise.tails is NORMAL:
        return LAWS[:1]
    light = problem.is_sub_gaussian
    excluded = {"dependent": problem.is_independent, "student": light, "spike": light}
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
    spike_rate: float = 0.07,
) -> Array:
    """Draw observations of a signal from a problem's model.

    Dropout is drawn as real dropout, and the errors of replicates have their sample covariance.
    Errors that may have any pattern are put at their limits.

    Parameters
    ----------
    problem : InverseProblem
        A problem with no `Convolution`.
    x : array_like (n,)
        The signal.
    law : {"gaussian", "rademacher", "two-point", "dependent", "student", "spike"}
        The distribution of the random errors, at the declared scales. "rademacher" has random
        signs. "two-point" is skewed, with one value of probability 0.1. Under "dependent" the
        noise is a rotation of the matrix's errors, so that the two add up. "student" has 3 degrees
        of freedom and one scale for a whole draw. "spike" is zero but for rare, large shocks.
    trials : int
        The number of observations.
    rng : numpy.random.Generator
        The source of randomness.
    samples : int, optional
        The number of repeats in each trial.
    redrawn : bool, default True
        Whether each repeat has a fresh error in the matrix.
    probe : ndarray (k, m), optional
        Combinations of readings in which dependent errors line up. Bounded errors take the signs
        of its first row, and otherwise random ones.
    spike_rate : float, default 0.07
        The share of trials with a spike.

    Returns
    -------
    ndarray (trials, m) or (trials, samples, m)
        The observations.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> omega = ce.simulate(problem, [0.3, 0.7], "gaussian", 1000, np.random.default_rng(0))
    >>> omega.std(axis=0).round(2)
    array([0.01, 0.01, 0.01])
    """
    require_dense(problem)
    require_type("rng", rng, np.random.Generator)
    signal, redrawn = real_array("x", x, 1), flag("redrawn", redrawn)
    if len(signal) != problem.A.shape[1]:
        raise ValueError(f"x must have {problem.A.shape[1]} entries, not {len(signal)}.")
    sampler = _Sampler(
        problem, signal, choice("law", law, LAWS), rng, probe, fraction("spike_rate", spike_rate)
    )
    repeats = 1 if samples is None else count("samples", samples)
    step = max(1, _CHUNK_NUMBERS // (repeats * (sampler.count + len(problem.A))))
    sizes = np.diff([*range(0, count("trials", trials), step), trials])
    omega = np.concatenate([sampler.draw(size, repeats, redrawn) for size in sizes])
    if problem.is_complex:
        real, imaginary = np.split(omega, 2, axis=-1)
        omega = real + 1j * imaginary
    return omega[:, 0] if samples is None else omega


class _Sampler:
    def __init__(
        self,
        problem: InverseProblem,
        x: Array,
        law: str,
        rng: np.random.Generator,
        probe: Array | None,
        spike_rate: float,
    ) -> None:
        self._spike_rate = spike_rate
        self._problem, self._x, self._law, self._rng = problem, x, law, rng
        measured, noise, m = problem.uncertainty.measured, problem.noise, len(problem.A)
        self._families = ((measured.spread(),) if measured else ()) + problem.families
        self.count = sum(family.count for family in self._families)
        self._noise_root: Array = np.zeros((1, m))  # or its diagonal
        if not noise.is_uncorrelated:
            self._noise_root = root("noise", noise.scale_matrix(m))
        elif isinstance(noise, AdditiveNoise):
            self._noise_root = np.sqrt(noise.variances(m))
        self._pattern = None if probe is None else np.sign(probe[0])
        self._rotation, self._eta_axes = None, None
        if law not in ("dependent", "spike"):
            return
        require_square(f"The law {law!r}", m)
        if self._noise_root.ndim == 1:
            self._noise_root = np.diag(self._noise_root)
        rows = np.eye(m) if probe is None else probe
        probed_noise = rows @ self._noise_root.T
        if law == "spike":  # signs along singular vectors make every spike equally large
            self._noise_root = np.linalg.svd(probed_noise)[2] @ self._noise_root
        if problem.families:
            effects = np.hstack([family.sensitivities(rows, x) for family in problem.families])
            if law == "spike":
                self._eta_axes = np.linalg.svd(effects, full_matrices=False)[2]
            else:
                left, _, right = np.linalg.svd(effects.T @ probed_noise, full_matrices=False)
                self._rotation = left, right

    def _standard(self, draws: int, size: int) -> Array:
        rng, shape = self._rng, (draws, size)
        if self._law in ("rademacher", "spike"):
            return 2.0 * rng.integers(0, 2, shape) - 1
        if self._law == "two-point":
            scale = dropout_scale(_RARE, self._problem.is_sub_gaussian)
            return np.asarray(((rng.random(shape) < _RARE) - _RARE) / scale)
        normal = rng.standard_normal(shape)
        if self._law == "student":
            variances = (_DEGREES - 2) / rng.chisquare(_DEGREES, (draws, 1))
            return np.asarray(normal * np.sqrt(variances))
        return normal

    def _spikes(self, trials: int, repeats: int) -> Array:
        """Sizes (trials, repeats, 1) of mean square 1, which are nearly always 0."""
        rate = -np.expm1(np.log1p(-self._spike_rate) / repeats)
        return np.asarray((self._rng.random((trials, repeats, 1)) < rate) / np.sqrt(rate))

    def draw(self, trials: int, repeats: int, redrawn: bool) -> Array:
        problem, x = self._problem, self._x
        draws = trials * repeats if redrawn else trials
        eta = self._standard(draws, self.count)
        xi_sizes: Array = np.ones(1)
        if self._eta_axes is not None:
            eta = eta[:, : len(self._eta_axes)] @ self._eta_axes
        if self._law == "spike":
            xi_sizes = self._spikes(trials, repeats)
            together = redrawn and not problem.is_independent
            eta *= (xi_sizes if together else self._spikes(trials, draws // trials)).reshape(-1, 1)
        if (rate := problem.uncertainty.dropout_rate) and problem.A.any():
            dropped = self._rng.random((draws, len(x))) < rate
            eta[:, -len(x) :] = (rate - dropped) / dropout_scale(rate, problem.is_sub_gaussian)
        signal, first = np.tile(problem.mean_matrix @ x, (draws, 1)), 0
        for family in self._families:
            signal += family.perturb(eta[:, first : first + family.count], x)
            first += family.count
        xi = self._standard(trials * repeats, len(self._noise_root)).reshape(trials, repeats, -1)
        if self._rotation is not None:
            # A shared eta can steer only one repeat, as the repeats' noises are independent.
            left, right = self._rotation
            tied = xi if redrawn else xi[:, :1]
            tied += ((eta @ left).reshape(trials, -1, len(right)) - tied @ right.T) @ right
        xi = xi * self._noise_root if self._noise_root.ndim == 1 else xi @ self._noise_root
        omega = signal.reshape(trials, -1, signal.shape[1]) + xi_sizes * xi
        return self._with_other_errors(omega)

    def _with_other_errors(self, omega: Array) -> Array:
        """Add what is bounded, and turn means into counts."""
        problem, (trials, _, m) = self._problem, omega.shape
        limits = problem.noise.limits(m)
        if problem.uncertainty.limits is not None:
            limits = limits + problem.uncertainty.limits @ np.abs(self._x)
        if limits.any():
            signs = self._rng.choice([-1, 1], (trials, 1, m))
            omega = omega + limits * (signs if self._pattern is None else self._pattern)
        if isinstance(problem.noise, Poisson):
            means = np.maximum(omega + problem.noise.background, 0)
            return np.asarray(self._rng.poisson(means), dtype=float)
        return omega
