"""The periodic problem on a small grid, which stands in for the real one during a design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.optimize import brentq

from certest.common.checks import Array
from certest.inverse.convolution.problem import ConvolutionProblem
from certest.inverse.convolution.spectra import (
    Filter,
    Sizes,
    Spectrum,
    difference_power,
    frequency_shares,
    power,
)

_LEAST_NOISE = 1e-7  # of the scene's size: a filter for exact data would grow until rounding won
_TYPICAL_ROUGHNESS = 0.7  # of the limit's square, since a limit is set with a margin
_PHOTOGRAPH_ROUGHNESS = 0.2  # over the limit on its size, for a picture that is given no other
_FIT_TOL, _PATIENCE = 2e-3, 8  # a fit stops when it gains less than that share in so many steps
_MOST_FIT_STEPS = 60
_ROUGHNESS_BINS = 96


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
        """sigma^2, with a floor."""
        scene = self.problem.scene
        floor = _LEAST_NOISE * self.gain.max() * scene.spread(self._samples) / self._samples**0.5
        return float(max(self.problem.noise.sigma, floor) ** 2)

    @property
    def _samples(self) -> int:
        return int(np.prod(self.problem.A.shape))

    @cached_property
    def typical(self) -> Array:
        """S, a power spectrum that spreads the roughness evenly over the sizes of frequencies.

        For first differences it is the spectrum of sharp edges, |frequency|^-(dimensions + 1).
        """
        budgets = dict(self.problem.stated_scene.budgets)
        size = budgets.pop(0)
        if not budgets and len(self.grid) == 2:
            budgets = {1: _PHOTOGRAPH_ROUGHNESS * size}
        shells = difference_power(self.grid, 1).ravel() ** ((len(self.grid) - 1) / 2)
        shells *= max(float(self.shares[1:] @ (1 / shells[1:])), 1e-3) / _TYPICAL_ROUGHNESS
        by_order = [difference_power(self.grid, j) * (size / r) ** 2 for j, r in budgets.items()]
        rough = shells * np.max(by_order, axis=0, initial=0).ravel()
        ridge = brentq(lambda t: self.shares @ (1 / (np.exp(t) + rough)) - 1, -40, 1, xtol=0.01)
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

        This is conjugate gradients on a Toeplitz system. The preconditioner is the circulant of
        the weights as the window resolves them.
        """
        window = Filter.from_torus(np.ones(self.grid), reach)
        if window.taps.shape == self.grid:
            return Filter.from_torus(self.taps(target), reach)
        inside = window.on_torus(self.grid)
        overlaps = self.taps(power(self.response(window))) / window.taps.size
        inverse = 1 / np.abs(fft.rfftn(overlaps * self.taps(weights))).ravel()

        def times(factors: Array, taps: Array) -> Array:
            return inside * self.taps(factors * fft.rfftn(taps).ravel())

        taps, miss = start.on_torus(self.grid), target - self.response(start)
        residual = inside * self.taps(weights * miss)
        errors = [floor + self.shares @ (weights * power(miss))]
        direction, previous = np.zeros(self.grid), np.inf
        for _ in range(_MOST_FIT_STEPS):
            step = times(inverse, residual)
            if not (size := float(np.vdot(residual, step))) > 1e-9 * errors[0]:
                break
            direction, previous = step + size / previous * direction, size
            image = times(weights, direction)
            length = size / np.vdot(direction, image)
            taps, residual = taps + length * direction, residual - length * image
            errors.append(errors[-1] - length * size)
            if len(errors) > _PATIENCE and errors[-_PATIENCE] < (1 + _FIT_TOL) * errors[-1]:
                break
        return Filter.from_torus(taps, reach)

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
