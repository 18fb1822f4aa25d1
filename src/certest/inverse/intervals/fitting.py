"""The point estimate: weighted least squares within the set, with a penalty where that gains.

The penalty is the entropy of the signal's height above its lower bounds, relative to a typical
signal, or else a flat one. Near a bound it leaves spikes sharp, and far from one it is Tikhonov's.
The estimate carries no certificate, so it may use every replicate, and weights that follow the fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

from certest.common.checks import Array
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.certificates.residuals import is_worth_compressing
from certest.inverse.intervals.space import Space
from certest.inverse.intervals.weights import Covariance, working_families
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Entrywise
from certest.ranges.active_set import Indices
from certest.ranges.duality import images
from certest.ranges.one_ball import Frame
from certest.ranges.programs import Ball, joined
from certest.ranges.solver import LARGEST_FACTORED, least_squares

# The penalty's curvature, in units of one over the variance that the readings suggest for x.
_USUAL = 0.5
_STRENGTHS = _USUAL * 10.0 ** np.arange(2, -3.1, -0.5)
_TIE_BREAK = 0.3  # times the squared logarithm of a strength over the usual one, where C_p is flat
_PRICE = 2.8  # of a degree of freedom: 1.4 times C_p's own, as is usual against undersmoothing
_STEIN = 3  # dimensions; shrinking fewer cannot lower the risk for every signal (Stein, 1956)
_NEGLIGIBLE = 0.04  # a fit's variance, in the prior's, that the usual penalty moves by 0.1 SD
_ACCURATE = 0.04  # a fit's variance, over its squared distance from the prior, that needs none
_WEAK = 0.01  # of the columns' mean square: above it, standardising a column changes little
_DOMINANT = 1e6  # times the median signal-to-noise ratio, in power; empty bins seldom reach it
_LEAST_HEIGHT = 1e-3  # of the prior's, below which the entropy's slope grows no further


@dataclass(frozen=True, eq=False)
class Fit:
    """Signals (B, N), each of which minimises |data's residuals|^2 + weights'(u - prior)^2."""

    signal: Array
    freedom: Array  # (B,): the degrees of freedom
    weights: Array  # (B, N)
    prior: Array  # (B, N)
    data: Ball
    active: Indices  # (B, N + 1): the set's rows that bind

    def objective(self, which: NDArray[np.intp]) -> Ball:
        """That sum of squares, for some of the fits."""
        return _with_penalty(self.data[which], self.weights[which], self.prior[which])

    def risk(self) -> Array:
        """(B,): Mallows' C_p, apart from a constant."""
        residuals = self.data.residuals(self.signal)
        return np.asarray(np.vecdot(residuals, residuals) + _PRICE * self.freedom)

    def lack_of_fit(self) -> Array:
        """(B,): the length of the residual that only the set or the penalty leaves unfitted.

        What chance would give, up to two standard deviations, does not count.
        """
        count = min(self.data.rows.shape[1:])
        residuals, left = self.data.residuals(self.signal), np.maximum(count - self.freedom, 0)
        residuals = residuals[:, :-1] if residuals.shape[1] == count + 1 else residuals
        left = left + max(residuals.shape[1] - count, 0)
        excess = np.vecdot(residuals, residuals) - left - np.sqrt(8 * left)
        return np.asarray(np.sqrt(np.maximum(excess, 0)))

    def take(self, which: NDArray[np.intp], other: "Fit", chosen: NDArray[np.bool_]) -> None:
        """Put the `chosen` of the `other` fits of the same data in the places `which`."""
        for name in ("signal", "freedom", "weights", "active")[: 3 + bool(other.active.size)]:
            getattr(self, name)[which[chosen]] = getattr(other, name)[chosen]


class Fitter:
    """Fits observations of one problem. Only the first `count` unknowns are penalised.

    `last` is a guess at the last few.
    """

    def __init__(
        self,
        space: Space,
        typical: Array | None,
        count: int | None = None,
        last: Array | None = None,
    ) -> None:
        self._space, problem = space, space.problem
        self._families = working_families(problem)
        listed = sum(family.count for family in self._families if not isinstance(family, Entrywise))
        self.shared_errors = listed + len(problem.A) * (not problem.noise.is_uncorrelated)
        follows = bool(self._families) or problem.uncertainty.limits is not None
        self._passes = 3 if isinstance(problem.noise, Poisson) else 1 + follows  # of reweighting
        self._has_level = not len(problem.signals.description.e)
        n = count or space.n
        widths = (space.upper - space.lower)[:n]
        is_sized = np.isfinite(widths).all() and widths.all()
        # The prior is `base` plus a fitted multiple of `level`, with deviations like `shape`.
        self._level = self._shape = widened(widths if is_sized else np.ones(n), space.region)
        self._base = space.anchor
        if typical is not None:
            self._base = np.concatenate([typical, space.anchor[len(typical) :]])
            heights = typical[:n] - space.lower[:n]
            if np.isfinite(heights).all() and heights.max() > 0:
                heights = np.maximum(heights, 0) + 0.01 * heights.max() / n
                self._level, self._shape = (
                    widened(h, space.region) for h in (heights, heights**0.5)
                )
        if last is not None:
            self._base = np.append(
                self._base[: space.n - len(last)], [*last, *self._base[space.n :]]
            )

    def __call__(
        self, mean: Array, used: NDArray[np.bool_] | None = None, variances: Array | None = None
    ) -> Fit:
        """For the `used` readings (B, m), whose noise may have its own `variances` (B, m)."""
        space, data = self._space, mean - self._background
        data = data if used is None else data * used
        origin, scales = np.tile(space.smallest, (len(mean), 1)), space.scales(data)
        frame = space.frame(origin, (space.lower, space.upper), scales)
        x, means = np.broadcast_to(space.anchor, origin.shape), data
        for left in reversed(range(self._passes)):
            if used is None and variances is None and self._fixed_weights:
                S, system = self._fixed_weights[0], self._with_fixed_weights(data)
            else:
                S = Covariance.at(space.problem, self._families, x[:, : space.n], means, variances)
                system = self._weighted(S, data, used)
            noisier = self._with_capped_weights(S, used)
            capped = self._weighted(noisier, data, used) if noisier else system
            fit = self._fitted(system, capped, frame, is_last=not left)
            frame = replace(frame, guesses=fit.active)
            x, means = fit.signal, fit.signal @ space.A.T if left else means
        fit.signal[:] = space.inside(x)
        if fit.weights.any():
            fit.signal[:] = self._rescaled(fit)
        return fit

    def _rescaled(self, fit: Fit) -> Array:
        """The signals times the factor that fits best, where the set allows it.

        A penalty biases all unknowns one way, which would add up in their sums.
        """
        means = images(fit.data.rows, fit.signal)
        factors = np.vecdot(means, fit.data.centre) / (np.vecdot(means, means) + 1e-300)
        scaled, space = factors[:, None] * fit.signal, self._space
        is_inside = ((space.lower <= scaled) & (scaled <= space.upper)).all(axis=1)
        return np.where((is_inside & space.contains(scaled))[:, None], scaled, fit.signal)

    @property
    def _background(self) -> Array | float:
        noise = self._space.problem.noise
        return noise.background if isinstance(noise, Poisson) else 0.0

    def standardised(self, mean: Array, x: Array) -> Array:
        """(B, m): each residual at the signals x (B, N), in its own standard deviations."""
        means = x @ self._space.A.T
        S = Covariance.at(self._space.problem, self._families, x[:, : self._space.n], means)
        return np.asarray((mean - self._background - means) / np.sqrt(S.variances))

    @cached_property
    def _fixed_weights(self) -> tuple[Covariance, Array | None, Array] | None:
        """If no weight depends on the signal: the covariance, and the whitened matrix's factors."""
        space, noise, (m, size) = self._space, self._space.problem.noise, self._space.A.shape
        if self._passes > 1 or not (noise.variances(m) + noise.limits(m)).all():
            return None
        S = Covariance.at(space.problem, (), np.zeros((1, space.n)), np.zeros((1, m)))
        rows = S.whitened(space.A[None])[0]
        return (S, *np.linalg.qr(rows)) if is_worth_compressing(m, size) else (S, None, rows)

    def _with_fixed_weights(self, data: Array) -> Ball:
        """`_weighted`, with rows that all observations share."""
        assert self._fixed_weights
        S, axes, rows = self._fixed_weights
        whole = S.whitened(data.T[None])[0].T
        if axes is None:
            return Ball(rows[None], whole, np.ones(1))
        rest = whole - (along := whole @ axes) @ axes.T
        centre = np.column_stack([along, np.sqrt(np.vecdot(rest, rest))])
        return Ball(np.pad(rows, [(0, 1), (0, 0)])[None], centre, np.ones(1))

    def _weighted(self, S: Covariance, data: Array, used: NDArray[np.bool_] | None) -> Ball:
        """The whitened residuals, in at most N + 1 rows that have the same sum of squares."""
        space, (m, size) = self._space, self._space.A.shape
        sides = joined(space.A.T[None], data[:, None]).mT
        both = S.whitened(sides) if used is None else S.of(used).whitened(sides * used[..., None])
        both = np.asarray(np.linalg.qr(both, mode="r")) if is_worth_compressing(m, size) else both
        return Ball(both[..., :-1], both[..., -1], np.ones(1))

    def _with_capped_weights(
        self, S: Covariance, used: NDArray[np.bool_] | None
    ) -> Covariance | None:
        """With more noise in readings that are far more precise than most, if there are any.

        An exact reading that agrees with the prior would otherwise make the prior seem exact too.
        """
        powers, variances = self._row_powers, S.variances
        counts = (powers > 0) & (True if used is None else used)
        ratios = np.sort(np.where(counts, powers / variances, np.inf), axis=1)
        median = ratios[np.arange(len(ratios)), counts.sum(axis=-1) // 2, None]
        extra = np.maximum(powers / (_DOMINANT * median) - variances, 0) * counts
        return replace(S, own=S.own + extra) if extra.any() else None

    @cached_property
    def _row_powers(self) -> Array:
        """(m,): each reading's variance under the prior, apart from one factor."""
        return np.asarray(self._space.A**2 @ self._shape**2)

    def _prior(self, system: Ball) -> tuple[Array, Array]:
        """The prior signal (B, N) that fits best, and one over the signal's variance about it."""
        space, shape, A = self._space, self._shape, system.rows
        residual, flat = system.centre - A @ self._base, A @ self._level
        level = np.vecdot(residual, flat) / np.maximum(np.vecdot(flat, flat), 1e-300)
        level = level[:, None] * self._has_level
        spread = np.sum((residual - level * flat) ** 2, axis=1) + len(space.A)
        precision = np.einsum("bij,bij->bj", A, A) @ shape**2 / spread
        precision = precision[:, None] / np.where(shape > 0, shape**2, np.inf)
        room = 0.01 * np.minimum(space.upper - space.lower, np.maximum(precision, 1e-300) ** -0.5)
        room *= shape > 0
        prior = np.clip(self._base + level * self._level, space.lower + room, space.upper - room)
        return prior, precision

    def _fitted(self, system: Ball, capped: Ball, frame: Frame, is_last: bool) -> Fit:
        """The fit about the prior, unless the data reject it and accept standardised columns.

        The prior takes the unknowns to be of like size, which is wrong if their units differ. It is
        chosen from the system whose weights are `capped`.
        """
        prior, precision = self._prior(capped)
        fit = self._fitted_about(system, capped, prior, precision, frame, is_last)
        if not (is_last and fit.weights.any()):
            return fit
        powers = np.einsum("bij,bij->bj", capped.rows, capped.rows) * self._shape**2
        shares = np.where(powers > 0, powers / (powers.mean(axis=1, keepdims=True) + 1e-300), 1)
        is_rejected = (
            fit.weights.any(axis=1) & (shares.min(axis=1) < _WEAK) & (fit.lack_of_fit() > 0)
        )
        if len(poor := np.flatnonzero(is_rejected)):
            precision = (precision * np.minimum(shares, 1))[poor]
            other = self._fitted_about(
                system[poor], capped[poor], prior[poor], precision, frame[poor], is_last
            )
            is_accepted = other.lack_of_fit() < fit.lack_of_fit()[poor] / 2
            fit.take(poor, other, is_accepted & (other.risk() < fit.risk()[poor]))
        return fit

    def _fitted_about(
        self,
        system: Ball,
        capped: Ball,
        prior: Array,
        precision: Array,
        frame: Frame,
        is_last: bool,
    ) -> Fit:
        """Plain least squares, unless it is noisy and the penalty lowers the risk."""
        batch, size = frame.origin.shape
        noise, distance = _plain_fit(capped, prior, precision, frame)
        fit = Fit(
            prior.copy(), np.zeros(batch), 0 * prior, prior, system, np.full((batch, size + 1), -1)
        )
        is_plain = noise < np.maximum(_NEGLIGIBLE, _ACCURATE * distance)
        if len(noisy := np.flatnonzero(~is_plain)):
            strengths = _STRENGTHS if is_last else np.array([_USUAL])
            removed = self._penalise(fit, noisy, precision, frame, strengths)
            signal = np.vecdot((fit.signal - prior) ** 2, precision)
            signal = np.maximum(signal, _ACCURATE * np.vecdot(fit.signal**2, precision))
            is_plain |= (removed < _STEIN) & (noise < signal) & is_last
        if len(plain := np.flatnonzero(is_plain)):
            fit.take(
                plain, self._solved(fit, plain, frame[plain], 0 * prior[plain]), is_plain[plain]
            )
        return fit

    def _penalise(
        self, best: Fit, pending: NDArray[np.intp], precision: Array, frame: Frame, strengths: Array
    ) -> Array:
        """Make `best` the fit of least Mallows' C_p. Return the degrees of freedom that it saves.

        The strengths fall, and each takes the entropy's slope from the fit before it.
        """
        least, removed = np.full(len(best.signal), np.inf), np.zeros(len(best.signal))
        x, lower, frame = best.prior[pending], self._space.lower, frame[pending]
        for strength in strengths:
            heights = 1 + (x - best.prior[pending]) / (best.prior[pending] - lower + 1e-300)
            # These weights times x - prior are the logarithms of the heights, as the entropy asks.
            weights = (
                strength * precision[pending] / exprel(np.log(np.maximum(heights, _LEAST_HEIGHT)))
            )
            fit = self._solved(best, pending, frame, weights)
            before, misfit = np.sum(fit.data.residuals(np.array([x, fit.signal])) ** 2, axis=-1)
            risks = misfit + _PRICE * fit.freedom
            risks += _TIE_BREAK * np.log(strength / _USUAL) ** 2
            best.take(pending, fit, risks < least[pending])
            least[pending] = np.fmin(least[pending], risks)
            removed[pending] = fit.freedom - best.freedom[pending]
            is_open = removed[pending] < _STEIN  # past that, the risk is rising
            is_open &= (strength > _USUAL) | (np.abs(before - misfit) > _TIE_BREAK)
            if not len(pending := pending[is_open]):
                break
            x, frame = fit.signal[is_open], replace(frame, guesses=fit.active)[is_open]
        return removed

    def _solved(self, like: Fit, which: NDArray[np.intp], frame: Frame, weights: Array) -> Fit:
        data, prior = like.data[which], like.prior[which]
        objective = _with_penalty(data, weights, prior) if weights.any() else data
        found = least_squares(self._space.region, objective, frame)
        influence = (data.rows @ found.axes).reshape(len(which), -1)
        return Fit(
            found.points[:, 0],
            np.vecdot(influence, influence),
            weights,
            prior,
            data,
            found.multipliers.active[:, 0],
        )


def _plain_fit(data: Ball, prior: Array, precision: Array, frame: Frame) -> tuple[Array, Array]:
    """(B,), (B,): the summed variance of least squares without the set, and its squared distance
    from the prior, both in units of the prior's variance.
    """
    batch, size = prior.shape
    if size > LARGEST_FACTORED:
        return np.full(batch, np.inf), np.zeros(batch)
    gram = data.rows.mT @ data.rows
    ridge = 1e-6 * precision + 1e-12 * np.einsum("bii->bi", gram) + frame.units**-2.0
    covariance = np.linalg.inv(gram + ridge[:, None] * np.eye(size))
    move = np.matvec(covariance, np.vecmat(data.residuals(prior), data.rows))
    return np.einsum("bii,bi->b", covariance, precision), np.vecdot(move**2, precision)


def _with_penalty(data: Ball, weights: Array, prior: Array) -> Ball:
    (batch, size), count, roots = weights.shape, data.rows.shape[1], np.sqrt(weights)
    rows = np.zeros((batch, count + size, size))
    rows[:, :count], rows[:, count + np.arange(size), np.arange(size)] = data.rows, roots
    return Ball(rows, joined(data.centre, roots * prior), data.radius)
