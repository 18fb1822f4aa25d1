"""The periodic problem on a small grid, on which filters are designed, and its Wiener filter."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from math import prod

import numpy as np
import scipy  # loads scipy.optimize, which is slow to import, only when it is used
from numpy.typing import NDArray
from scipy import fft

from certest.common.checks import Array
from certest.common.conjugate_gradients import conjugate_gradients
from certest.inverse.convolution.filter_bounds import region_of, samples_in
from certest.inverse.models.filters import (
    Filter,
    Sizes,
    Spectrum,
    difference_power,
    fast_grid,
    frequency_shares,
    power,
    times_circulant,
)
from certest.inverse.models.problem import ConvolutionProblem

_LEAST_NOISE = 1e-7  # of the scene's size: a filter for exact data would grow until rounding won
_TYPICAL_ROUGHNESS = 0.7  # of the limit's square, since a limit is set with a margin
_PHOTOGRAPH_ROUGHNESS = 0.2  # over the limit on its size, for a picture that is given no other
_PHOTOGRAPH_CURVATURE = 1.2  # second differences over first; a lens blurs the sharpest edge
_MULTIPLIER_STEPS = 25
_FIT_TOL = 0.004  # of the error
_MOST_FIT_STEPS = 60
_ROUGHNESS_BINS = 96

_SMALL_TORUS = 2**14  # samples; up to here a periodic filter goes all the way around
_LONGEST = {1: 2**13, 2: 128}  # by the number of dimensions
_AREA_WEIGHT = 0.2  # 1% of the r.m.s. error is worth 5% of the certified samples
_NEGLIGIBLE = 0.003
_GROWTH = 1.5


@dataclass(frozen=True, eq=False)
class Frequencies:
    """Arrays over the half grid of `grid`, flattened. The first is frequency 0."""

    problem: ConvolutionProblem
    grid: Sizes

    @cached_property
    def kernel(self) -> Spectrum:
        """K."""
        return self.response(self.problem.kernel)

    @cached_property
    def gain(self) -> Array:
        """|K|."""
        return np.abs(self.kernel)

    @cached_property
    def shares(self) -> Array:
        """Weights that turn a sum into the mean over all frequencies."""
        return frequency_shares(self.grid).ravel()

    @cached_property
    def roughness(self) -> Array:
        """(orders, frequencies): |D_j|^2 for each of the scene's budgets."""
        orders = self.problem.scene.budgets
        return np.array([difference_power(self.grid, order).ravel() for order in orders])

    @cached_property
    def variance(self) -> float:
        """sigma^2, plus the usual variance of rounding, with a floor. No bound rests on it."""
        scene, noise = self.problem.scene, self.problem.noise
        floor = _LEAST_NOISE * self.gain.max() * scene.spread(self._samples) / self._samples**0.5
        return float(max(noise.sigma**2 + noise.resolution**2 / 12, floor**2))

    @property
    def _samples(self) -> int:
        return int(np.prod(self.problem.A.shape))

    @cached_property
    def typical(self) -> Array:
        """S, the power spectrum of most entropy that has the typical share of each limit.

        Each size of frequency counts alike, so 1 / S = m_0 + |frequency|^(dimensions - 1) times
        sum_j m_j |D_j|^2. For first differences alone that is the spectrum of sharp edges.
        """
        budgets = dict(self.problem.stated_scene.budgets)
        size = budgets.pop(0)
        if len(self.grid) == 2:
            budgets = budgets or {1: _PHOTOGRAPH_ROUGHNESS * size}
            if set(budgets) == {1}:
                budgets[2] = _PHOTOGRAPH_CURVATURE * budgets[1]
        forms = [difference_power(self.grid, j) * (size / r) ** 2 for j, r in budgets.items()]
        usage = np.reshape(forms, (-1, len(self.shares))) / _TYPICAL_ROUGHNESS
        terms = usage * difference_power(self.grid, 1).ravel() ** ((len(self.grid) - 1) / 2)
        usage *= self.shares
        multipliers = np.ones(len(usage))
        for _ in range(_MULTIPLIER_STEPS if budgets else 0):
            multipliers *= usage[:, 1:] @ (1 / (multipliers @ terms[:, 1:]))
        rough = multipliers @ terms
        ridge = scipy.optimize.brentq(
            lambda t: self.shares @ (1 / (np.exp(t) + rough)) - 1, -40, 1, xtol=0.01
        )
        return np.asarray(size**2 / self._samples / (np.exp(ridge) + rough))

    @cached_property
    def data_power(self) -> Array:
        """The power spectrum of the data, if S is the signal's."""
        return (self.gain**2 + self.problem.tap_error**2) * self.typical + self.variance

    @cached_property
    def wiener(self) -> Spectrum:
        """The response of least average error."""
        return self.kernel.conj() * (self.typical / self.data_power)

    def average_error(self, response: Spectrum) -> float:
        """The mean squared error at a sample, if S is the signal's power spectrum."""
        return self.least_average_error + float(
            self.shares @ (self.data_power * power(response - self.wiener))
        )

    @cached_property
    def least_average_error(self) -> float:
        """That of `wiener`."""
        disturbance = self.problem.tap_error**2 * self.typical + self.variance
        return float(self.shares @ (self.typical * disturbance / self.data_power))

    def response(self, taps: Filter) -> Spectrum:
        """A filter's."""
        return taps.response(self.grid).ravel()

    def undoing(self, amplitudes: Array) -> Spectrum:
        """The response with these amplitudes that undoes the kernel's phase."""
        return np.asarray(amplitudes * np.exp(-1j * np.angle(self.kernel)))

    def taps(self, response: Spectrum | Array) -> Array:
        """A response's taps, on the torus."""
        return np.asarray(fft.irfftn(response.reshape(*self.grid[:-1], -1), self.grid))

    def fitted(
        self, target: Spectrum, weights: Array, reach: Sizes, start: Filter, floor: float
    ) -> Filter:
        """The filter within `reach` of least `floor` + mean(weights |H - target|^2), from `start`.

        This is conjugate gradients on a Toeplitz system. The preconditioner is the Toeplitz matrix
        of 1 / weights, which is at least the inverse, so `size` bounds what is left to gain.
        """
        window = Filter.from_torus(np.ones(self.grid), reach)
        if window.taps.shape == self.grid:
            return Filter.from_torus(self.taps(target), reach)
        taps, miss = start.covering(window.delays).taps, target - self.response(start)
        residual = Filter.from_torus(self.taps(weights * miss), reach).taps
        error = floor + float(self.shares @ (weights * power(miss)))
        weights = weights.reshape(*self.grid[:-1], -1)
        iterates = conjugate_gradients(
            partial(times_circulant, weights, self.grid),
            partial(times_circulant, 1 / weights, self.grid),
            np.vdot,
            taps,
            residual,
        )
        for improved, size, decrease in islice(iterates, _MOST_FIT_STEPS + 1):
            taps, error = improved, error - decrease
            if not size > _FIT_TOL * max(error, floor):
                break
        return Filter(taps, window.origin)

    def extremes(self, *values: Array) -> NDArray[np.int64]:
        """Frequency 0, and where each of `values` peaks among frequencies of like roughness."""
        starts, order = self._bins
        found = [np.zeros(1, int)]
        for each in (each[order] for each in values):
            peaks = np.repeat(np.maximum.reduceat(each, starts), np.diff([*starts, len(each)]))
            at = np.flatnonzero(each == peaks)
            found.append(order[at[np.searchsorted(at, starts)]])
        return np.unique(np.concatenate(found))

    @cached_property
    def _bins(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where each bin starts, among the frequencies in order of roughness; and that order."""
        order = np.argsort(self.roughness[-1])
        starts = np.geomspace(1, len(order), _ROUGHNESS_BINS).astype(int) - 1
        evenly = np.linspace(0, len(order) - 1, _ROUGHNESS_BINS).astype(int)
        return np.union1d(starts, evenly), order


def wiener_filter(problem: ConvolutionProblem) -> tuple[Filter, Sizes, Frequencies]:
    """The filter of least average error, its reach, and the grid to design others of that reach."""
    shape, spans = problem.A.shape, np.array(problem.kernel.taps.shape)
    longest = np.minimum((shape - spans) // 4, _LONGEST[len(shape)])
    if problem.is_periodic and (prod(shape) <= _SMALL_TORUS or (2 * spans > shape).any()):
        torus = Frequencies(problem, shape)
        return Filter.from_torus(torus.taps(torus.wiener), shape), shape, torus
    reach = np.minimum(np.abs(problem.kernel.delays).max(axis=1) + 1, longest)
    trials: list[tuple[float, Filter, Sizes]] = []
    h = Filter(np.zeros((1,) * len(shape)), (0,) * len(shape))
    shorter, before = reach, np.inf
    while True:
        frequencies, sizes = _frequencies(problem, reach, 2), tuple(reach.tolist())
        least = frequencies.least_average_error
        h = frequencies.fitted(frequencies.wiener, frequencies.data_power, sizes, h, least)
        excess = np.log(frequencies.average_error(frequencies.response(h)) / least) / 2
        trials.append((excess + _area_penalty(problem, reach), h, sizes))
        longer = _longer(frequencies, reach, longest)
        best = min(trial[0] for trial in trials)
        # Growing the same axes again gains less than it did the last time.
        is_again = ((longer > reach) == (reach > shorter)).all()
        expected_excess = max(2 * excess - before, 0) if is_again else 0
        cannot_improve = expected_excess + _area_penalty(problem, longer) > best - _NEGLIGIBLE
        has_stalled = len(trials) > 2 and trials[-3][0] - best < _NEGLIGIBLE
        if cannot_improve or has_stalled or (longer == reach).all():
            break
        shorter, reach, before = reach, longer, excess
    _, h, sizes = min(trials, key=lambda trial: trial[0])
    return h, sizes, _frequencies(problem, np.array(sizes), 3)


def _frequencies(problem: ConvolutionProblem, reach: np.ndarray, times: int) -> Frequencies:
    """A grid so many times finer than the bias filter needs."""
    return Frequencies(problem, fast_grid(times * (2 * reach + problem.kernel.taps.shape + 8)))


def _area_penalty(problem: ConvolutionProblem, reach: np.ndarray) -> float:
    covered = samples_in(region_of(problem, [(-r, r) for r in reach.tolist()]))
    return float(_AREA_WEIGHT * np.log(prod(problem.A.shape) / covered))


def _longer(frequencies: Frequencies, reach: np.ndarray, longest: np.ndarray) -> np.ndarray:
    """Grow the axes along which most of the ideal filter is cut off."""
    energy = frequencies.taps(frequencies.wiener) ** 2
    cut = [
        np.moveaxis(energy, i, 0)[r + 1 : energy.shape[i] - r].sum() for i, r in enumerate(reach)
    ]
    tails = np.where(reach < longest, cut, 0)
    grown = np.minimum((_GROWTH * reach).astype(int) + 1, longest)
    return np.where(tails >= tails.max() / 3, grown, reach)
