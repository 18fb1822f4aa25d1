"""The point estimate: weighted least squares within the set, with a penalty that the data weigh.

The penalty is the entropy of the signal's height above its lower bounds, relative to a typical
signal, or else a flat one. Near a bound it leaves spikes sharp, and far from one it is Tikhonov's.
The estimate carries no certificate, so it may use every replicate, and weights that follow the fit.
"""

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.solvers.interior import Curvature, minimise, solved
from certest.inverse.intervals.space import Space
from certest.inverse.intervals.weights import Covariance
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Entrywise, Family
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import Specimens

# The penalty's curvature, in units of one over the variance that the readings suggest for x.
_USUAL = 0.5
_STRENGTHS = _USUAL * 10 ** np.arange(-0.5, 2.1, 0.5)
_PRICE = 2.8  # of a degree of freedom: 1.4 times C_p's own, as is usual against undersmoothing
_GAP = 1e-4  # of chi-square


def working_families(problem: InverseProblem) -> tuple[Family, ...]:
    """The matrix's random errors, with a guess in place of the replicates' unknown covariance."""
    measured = problem.uncertainty.measured
    if isinstance(measured, Specimens):
        return *problem.families, *measured.guess(measured.weights)
    return (*problem.families, measured.spread()) if measured else problem.families


class Fitter:
    """Fits batches of observations of one problem."""

    def __init__(self, space: Space, typical: Array | None) -> None:
        self._space, problem = space, space.problem
        self._families = working_families(problem)
        listed = sum(family.count for family in self._families if not isinstance(family, Entrywise))
        self.shared_errors = listed + len(problem.A) * (not problem.noise.is_uncorrelated)
        follows = isinstance(problem.noise, Poisson) or problem.uncertainty.limits is not None
        self._passes = 1 + 2 * bool(self._families or follows)
        n, widths = space.n, space.upper - space.lower
        is_sized = np.isfinite(widths[:n]).all() and widths[:n].all()
        # The prior is `base` plus a fitted multiple of `level`, with deviations like `shape`.
        self._level = self._shape = widened(widths[:n] if is_sized else np.ones(n), space.region)
        self._base = space.anchor
        if typical is not None:
            self._base = np.concatenate([typical, space.anchor[n:]])
            heights = typical - space.lower[:n]
            if np.isfinite(heights).all() and heights.max() > 0:
                heights = np.maximum(heights, 0) + 0.01 * heights.max() / n
                self._level, self._shape = (
                    widened(h, space.region) for h in (heights, heights**0.5)
                )

    def __call__(self, mean: Array, used: NDArray[np.bool_], lower: Array, upper: Array) -> Array:
        """Signals (B, N) for the `used` readings (B, m), within finite boxes (B, N)."""
        space = self._space
        mean = np.where(used, mean, 0)
        x, means = np.broadcast_to(space.anchor, lower.shape), mean - self._background
        for left in reversed(range(self._passes)):
            strengths = np.array([_USUAL]) if left else _STRENGTHS
            x = self._fitted(*self._weighted(mean, used, x, means), strengths, lower, upper)
            means = x @ space.A.T
        return space.inside(x)

    @property
    def _background(self) -> Array | float:
        noise = self._space.problem.noise
        return noise.background if isinstance(noise, Poisson) else 0.0

    def standardised(self, mean: Array, x: Array) -> Array:
        """(B, m): each residual at the signals x (B, N), in its own standard deviations."""
        means = x @ self._space.A.T
        S = Covariance.at(self._space.problem, self._families, x[:, : self._space.n], means)
        return np.asarray((mean - self._background - means) / np.sqrt(S.variances))

    def _weighted(
        self, mean: Array, used: NDArray[np.bool_], x: Array, means: Array
    ) -> tuple[Array, Array]:
        """The whitened matrix (B, m, N), or (1, m, N) if all share it, and readings (B, m)."""
        space, data = self._space, mean - self._background
        is_shared = self._passes == 1 and used.all()
        if is_shared:
            x, means = x[:1], np.abs(means).max(axis=0, keepdims=True)
        S = Covariance.at(space.problem, self._families, x[:, : space.n], means)
        if is_shared:
            return S.whitened(space.A[None]), S.whitened(data.T[None])[0].T
        sides = np.concatenate([used[..., None] * space.A, (used * data)[..., None]], axis=2)
        both = S.of(used).whitened(sides)
        return both[..., :-1], both[..., -1]

    def _prior(self, A: Array, data: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The prior signal (B, N) that fits best, and one over the signal's variance about it."""
        space, shape = self._space, self._shape
        residual, flat = data - A @ self._base, A @ self._level
        level = np.sum(residual * flat, axis=1) / np.maximum(np.sum(flat**2, axis=1), 1e-300)
        level = level[:, None] * (not len(space.region.e))
        spread = np.sum((residual - level * flat) ** 2, axis=1) + A.shape[1]
        precision = np.sum((A * shape) ** 2, axis=(1, 2)) / spread
        precision = precision[:, None] / np.where(shape > 0, shape**2, np.inf)
        room = 0.01 * np.minimum(upper - lower, np.maximum(precision, 1e-300) ** -0.5)
        return np.clip(self._base + level * self._level, lower + room, upper - room), precision

    def _fitted(self, A: Array, data: Array, strengths: Array, lower: Array, upper: Array) -> Array:
        """The fit of least Mallows' C_p. Where that is nearly flat, the usual strength wins."""
        (prior, precision), Q = self._prior(A, data, lower, upper), A.mT @ A
        heights = (prior - lower)[:, None]
        curvature = Curvature(
            Q[:, None], strengths[:, None] * precision[:, None] * heights, heights
        )
        slopes = ((A @ prior[..., None])[..., 0] - data)[:, None] @ A
        objectives = np.broadcast_to(slopes, curvature.weights.shape)
        program = self._space.regions(lower, upper)
        found = minimise(program, objectives, prior, lambda _: _GAP, curvature)
        if len(strengths) == 1:
            return found.points[:, 0]
        assert found.hessians is not None
        misfit = np.sum((found.points @ A.mT - data[:, None]) ** 2, axis=-1)
        risks = misfit + _PRICE * _freedom(found.hessians, Q) + np.log(strengths / _USUAL) ** 2
        best = np.where(np.isfinite(risks), risks, np.inf).argmin(axis=1)
        return np.asarray(found.points[np.arange(len(best)), best])


def _freedom(hessians: Array, Q: Array) -> Array:
    """(B, K): the trace of the fit's derivative. The barrier freezes what is at a constraint."""
    diagonal = np.einsum("...ii->...i", hessians)
    diagonal *= 1 + 1e-12
    sides = np.broadcast_to(Q[:, None], hessians.shape)
    return np.asarray(np.einsum("...ii->...", solved(hessians, sides)))
