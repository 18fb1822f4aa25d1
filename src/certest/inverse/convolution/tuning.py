"""Propose multipliers and responses. Given a few logits, each frequency has a closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod, sqrt

import numpy as np
import scipy  # loads scipy.optimize, which is slow to import, only when it is used

from certest.common.checks import Array
from certest.inverse.convolution.filter_bounds import Argument, Weights, unpacked, with_level
from certest.inverse.convolution.frequencies import Frequencies
from certest.inverse.models.filters import Spectrum, power

_MOST_FREQUENCIES = 600  # that a search looks at, besides the extremes
_LEVEL_STEPS = np.linspace(0, 1, 41)[1:-1] ** 2
_STEEPNESS = 30.0  # of the penalty on a radius past its cap


@dataclass(frozen=True, eq=False)
class Tuned:
    """Logits for an argument, and the radius that they give on the design's grid."""

    argument: Argument
    logits: Array
    radius: float


@dataclass(frozen=True, eq=False)
class Tuner:
    """Searches on `frequencies`, for a radius that covers so many `samples`."""

    frequencies: Frequencies
    samples: int
    tol: float
    target: float = 1.0  # as a certificate's, for a fixed response

    def start(self, argument: Argument) -> Tuned:
        """Logits that weigh everything alike."""
        return Tuned(
            argument, np.zeros(argument.size + len(self.frequencies.roughness) - 1), np.inf
        )

    def radius_of(self, response: Spectrum, argument: Argument) -> Callable[[Array], float]:
        """The radius of a fixed response, as a function of the logits."""
        frequencies, problem = self.frequencies, self.frequencies.problem
        bias, gain = power(response * frequencies.kernel - self.target), power(response)
        energy, peak = self.samples * float(frequencies.shares @ gain), float(gain.max())
        at = frequencies.extremes(bias, gain)
        bias, gain, roughness = bias[at], gain[at], frequencies.roughness[:, at]

        def radius(logits: Array) -> float:
            w, multipliers = unpacked(problem, argument, logits)
            noise = problem.noise.sigma**2 * (w.noise * energy + w.spectral_noise * peak)
            signal = self._worst_signal(w, bias, gain, multipliers @ roughness)
            return sqrt(signal + noise) + problem.rounding_norm * sqrt(peak)

        return radius

    def multipliers(self, response: Spectrum, start: Tuned) -> Tuned:
        """The logits that suit a fixed response best."""
        radius = self.radius_of(response, start.argument)
        return Tuned(start.argument, *search(radius, start.logits, self.tol))

    def least_radius(self, start: Tuned) -> tuple[Spectrum, Array, Tuned]:
        """The response of least radius, weights with which to approximate it, and its logits."""
        argument = start.argument

        def radius(point: Array) -> float:
            return self._radius(argument, point, self._few)[0]

        first = min((np.append(start.logits, u) for u in range(-16, 1, 2)), key=radius)
        point, _ = search(radius, first, self.tol)
        value, amplitudes, weights = self._radius(argument, point, self._all)
        return self.frequencies.undoing(amplitudes), weights, Tuned(argument, point[:-1], value)

    def least_average(self, start: Tuned, cap: float) -> tuple[Spectrum, Tuned]:
        """The response of least average error whose radius is about `cap` at most."""
        argument, few = start.argument, self._few
        floor = self.frequencies.least_average_error

        def error(point: Array) -> float:
            radius, amplitudes, _ = self._radius(argument, point[:-1], few, point[-1])
            excess = few.shares @ (few.data_power * (amplitudes - few.wiener) ** 2)
            return sqrt(floor + excess) * (1 + _STEEPNESS * max(radius / cap - 1, 0))

        trials = (np.append(start.logits, [u, v]) for u in range(-12, 1, 2) for v in (-2, 1, 4))
        point, _ = search(error, min(trials, key=error), self.tol)
        value, amplitudes, _ = self._radius(argument, point[:-1], self._all, point[-1])
        return self.frequencies.undoing(amplitudes), Tuned(argument, point[:-2], value)

    def _worst_signal(self, w: Weights, bias: Array, gain: Array, form: Array) -> float:
        """The most that the bias and the taps' errors add to radius^2, given |G|^2 and |H|^2."""
        on_taps = w.matrix_error * self.frequencies.problem.tap_error**2
        top = float(((w.bias * bias + on_taps * gain) / form).max())
        first, second = w.bias * bias[0] / form[0], on_taps * gain[0] / form[0]
        level = on_taps * gain[0] * self._level_energy
        return with_level(top, first, second, sqrt(first * second), level)

    def _radius(
        self, argument: Argument, point: Array, on: "_Sample", damping: float | None = None
    ) -> tuple[float, Array, Array]:
        """The radius and amplitudes for the logits point[:-1], and how much their errors weigh.

        point[-1] sets a ceiling on the worst signal's part, which each frequency keeps within an
        interval of amplitudes. The least has the least noise. With `damping`, the choice is the
        nearest to Wiener's amplitude for noise that is 1 + exp(damping) times as strong.
        """
        problem, variance = self.frequencies.problem, self.frequencies.variance
        w, multipliers = unpacked(problem, argument, point[:-1])
        on_taps = w.matrix_error * problem.tap_error**2 + w.bias * on.least_gain**2
        form, curvature = multipliers @ on.roughness, w.bias * on.gain**2 + on_taps
        lowest = w.bias * on_taps / (curvature * form).min()
        room = form * (lowest + problem.scene.budgets[0] ** 2 * np.exp(min(point[-1], 30)))
        reach = w.bias * on.gain + np.sqrt(np.maximum(curvature * room - w.bias * on_taps, 0))
        amplitudes = np.maximum(w.bias - room, 0) / (reach + 1e-300)
        least, most = amplitudes[0], reach[0] / curvature[0]
        if damping is not None:
            damped = on.wiener / (1 + variance * np.exp(min(damping, 60)) / on.data_power)
            amplitudes = np.maximum(amplitudes, np.minimum(damped, reach / curvature))
        if problem.tap_error and self._level_energy and least:  # the level's error needs room too
            trials = least + (most - least) * _LEVEL_STEPS
            left, used = room[0] - w.bias * (1 - trials * on.gain[0]) ** 2, on_taps * trials**2
            costs = used * self._level_energy * left / np.maximum(left - used, 1e-100 * room[0])
            costs += w.noise * variance * self.samples * on.shares[0] * trials**2
            amplitudes[0] = trials[costs.argmin()]
        gain = amplitudes**2
        noise = variance * (
            w.noise * self.samples * (on.shares @ gain) + w.spectral_noise * gain.max()
        )
        signal = self._worst_signal(w, (1 - amplitudes * on.gain) ** 2, gain, form)
        return (
            sqrt(signal + noise) + problem.rounding_norm * amplitudes.max(),
            amplitudes,
            curvature / form + w.noise * variance * self.samples,
        )

    @cached_property
    def _level_energy(self) -> float:
        problem = self.frequencies.problem
        return prod(problem.A.shape) * problem.scene.level**2

    @cached_property
    def _all(self) -> "_Sample":
        return _Sample(self.frequencies, np.arange(len(self.frequencies.gain)))

    @cached_property
    def _few(self) -> "_Sample":
        frequencies, count = self.frequencies, len(self.frequencies.gain)
        if count <= 2 * _MOST_FREQUENCIES:
            return self._all
        # Steps of the golden ratio spread evenly, whatever the width of the grid.
        spread = (np.arange(_MOST_FREQUENCIES) * (sqrt(5) - 1) / 2 % 1 * count).astype(int)
        at = np.union1d(spread, frequencies.extremes(-frequencies.gain))
        return _Sample(frequencies, at, counted=np.isin(at, spread[1:]))


class _Sample:
    """Some frequencies, 0 first. Means are taken over those that are `counted`."""

    def __init__(self, whole: Frequencies, at: np.ndarray, counted: np.ndarray | int = 1) -> None:
        self.gain, self.roughness = whole.gain[at], whole.roughness[:, at]
        self.wiener, self.data_power = np.abs(whole.wiener[at]), whole.data_power[at]
        self.shares = whole.shares[at] * counted / (whole.shares[at] * counted).sum()
        self.least_gain = 1e-9 * whole.gain.max()


def search(
    cost: Callable[[Array], float], start: Array, tol: float, evaluations: int | None = None
) -> tuple[Array, float]:
    """Nelder and Mead's search, restarted while it improves, since it can stall on a ridge."""
    point, value = start, cost(start)
    for step in (2.0, 1.0, 1.0, 1.0) if len(start) and value else ():
        simplex = point + np.vstack([np.zeros(len(point)), step * np.eye(len(point))])
        options = {"initial_simplex": simplex, "fatol": tol * value / 2, "xatol": np.inf}
        options["maxfev"] = evaluations
        found = scipy.optimize.minimize(cost, point, method="Nelder-Mead", options=options)
        point, value, before = found.x, float(found.fun), value
        if evaluations or before - value < 2 * tol * value:
            break
    return point, value
