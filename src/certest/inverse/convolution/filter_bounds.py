"""The radius of a filter, from any multipliers. It knows no solver.

A radius is a weighted sum of four squares, and the filter's bias is split into filters of the
signal and of its differences. docs/theory/convolution-proofs.md has the proofs.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import ndtri

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.certificates.arguments import LARGEST_GAUSSIAN_LEVEL
from certest.inverse.certificates.formulas import Formula, Node, hypot, times, total, without
from certest.inverse.certificates.quantities import (
    BIAS,
    MATRIX_ERROR,
    NOISE,
    SPECTRAL_NOISE,
    Quantity,
)
from certest.inverse.models.filters import (
    Filter,
    Sizes,
    difference_power,
    fast_grid,
    padded_response,
    power,
)
from certest.inverse.models.problem import ConvolutionProblem
from certest.inverse.models.semidefinite import EPS
from certest.inverse.models.tails import NORMAL

Parts = list[tuple[int, Array]]  # the order of the differences that each part acts on, and its taps

LARGEST_LOGIT = 30.0
_OVERSAMPLING = {1: 64, 2: 16}  # by dimensions; the grid then misses under 0.04% and 1% of a peak
_MOST_FREQUENCIES = 2**22
_RESERVE, _LEAST_SINGLE_SAMPLES = 0.005, 2**17
_ROUNDING = 2**10 * EPS  # of a few Fourier transforms in turn, relative to the l_1 norms


class Weights(NamedTuple):
    """radius^2 <= the sum of these times the squares of the `quantities` so named."""

    bias: float
    matrix_error: float
    noise: float
    spectral_noise: float


@dataclass(frozen=True)
class Argument:
    """A radius, whose sums are bounded by weighted squares. `size` numbers choose the weights."""

    formula: Formula

    @property
    def name(self) -> str:
        """A key of `MEANINGS`."""
        return self.formula.name

    @cached_property
    def _free_edges(self) -> Array:
        """(size, E): picks every edge of a sum but its first."""
        siblings = self.formula.siblings
        return np.asarray(np.eye(len(siblings))[np.tril(siblings, -1).any(axis=1)])

    @cached_property
    def _quantities(self) -> Array:
        """(J, 4): 1 where a leaf is each quantity."""
        order = (BIAS, MATRIX_ERROR, NOISE, SPECTRAL_NOISE)
        return np.eye(len(order))[[order.index(each) for each in self.formula.quantities]]

    @property
    def size(self) -> int:
        """The number of logits."""
        return len(self._free_edges)

    def weights(self, logits: Array) -> Weights:
        """Valid weights, whatever the `logits` (size,)."""
        shares = self.formula.shares(np.exp(logits @ self._free_edges))
        return Weights(*(self.formula.weights(shares) @ self._quantities).tolist())


def arguments(problem: ConvolutionProblem, epsilon: float, bound: str = "best") -> list[Argument]:
    """Those that the declared noise justifies, leaving out any that another never exceeds."""
    joined = hypot if problem.is_independent else total
    deviation, tail = joined(NOISE, MATRIX_ERROR), np.sqrt(2 * np.log(1 / epsilon))
    trees: dict[str, Node] = {}
    if bound == "paper" and problem.is_sub_gaussian:
        factor = 1 + np.sqrt(2 * np.log(2 / epsilon))
        trees["paper"] = total(BIAS, times(factor, total(NOISE, MATRIX_ERROR)))
    elif bound == "paper":
        trees["paper-markov"] = times(epsilon**-0.5, total(BIAS, NOISE, MATRIX_ERROR))
    else:
        if problem.tails is NORMAL and epsilon <= LARGEST_GAUSSIAN_LEVEL:
            trees["gaussian"] = total(BIAS, times(-ndtri(epsilon / 2), deviation))
        if problem.is_sub_gaussian:
            peak = times(tail, joined(SPECTRAL_NOISE, MATRIX_ERROR))
            trees["sub-gaussian"] = total(hypot(BIAS, deviation), peak)
        if not problem.is_sub_gaussian or epsilon**-0.5 < 1 + tail:
            trees["chebyshev"] = total(BIAS, times(epsilon**-0.5, deviation))
            trees["markov"] = times(epsilon**-0.5, hypot(BIAS, deviation))
    absent: set[Quantity] = set() if problem.tap_error else {MATRIX_ERROR}
    absent |= set() if problem.noise.sigma else {NOISE, SPECTRAL_NOISE}
    return [Argument(Formula(name, without(tree, absent) or tree)) for name, tree in trees.items()]


def decomposed(taps: Array, weights: dict[int, float]) -> Parts:
    """g_0, and a g_j for each order and axis, with taps = g_0 + sum_j D_j' g_j.

    They have the least sum of |g_j|^2 / weights[order], as far as rounding allows. g_0 is whatever
    the others leave, so the identity does not depend on that.
    """
    potential, rest, parts = _solved(taps, weights), taps.copy(), Parts()
    for order in filter(None, weights):
        for axis, size in enumerate(taps.shape):
            part: Array = np.zeros((1,) * taps.ndim)  # if the window holds no difference
            if size > order:
                part = weights[order] * np.diff(potential, order, axis)
                rest -= (-1) ** order * np.diff(_padded(part, order, axis), order, axis)
            parts.append((order, part))
    return [(0, rest), *parts]


def split_roundoff(parts: Parts) -> float:
    """A bound on the l_1 norm of what rounding leaves out of that identity."""
    return float(8 * EPS * sum((j + 1) * 2**j * np.abs(part).sum() for j, part in parts))


def _padded(part: Array, order: int, axis: int) -> Array:
    return np.pad(part, [(order, order) if each == axis else (0, 0) for each in range(part.ndim)])


def _solved(taps: Array, weights: dict[int, float]) -> Array:
    """v with sum_j weights[j] D_j' D_j v = taps, where D_0 is the identity."""
    bands = [_bands(size, weights) for size in taps.shape]
    ridge = max(weights[0], 1e-13 * max(band[0].max() for band in bands))
    if taps.ndim == 1:
        bands[0][0] += ridge
        return np.asarray(solveh_banded(bands[0], taps, lower=True, check_finite=False))
    (down, U), (across, V) = (
        np.linalg.eigh(sum(np.diag(row[: len(row) - k], -k) for k, row in enumerate(band)))
        for band in bands
    )
    return np.asarray(U @ (U.T @ taps @ V / (ridge + np.abs(down[:, None] + across))) @ V.T)


def _bands(size: int, weights: dict[int, float]) -> Array:
    """The diagonal and subdiagonals of the differences' sum_j weights[j] D_j' D_j on one axis."""
    orders = [order for order in weights if 0 < order < size]
    bands = np.zeros((max(orders, default=0) + 1, size))
    for order in orders:
        stencil = np.diff(np.eye(order + 1), order, axis=0)[0]
        for i, j in zip(*np.tril_indices(order + 1), strict=True):
            bands[i - j, j : j + size - order] += weights[order] * stencil[i] * stencil[j]
    return bands


@storable
@dataclass(frozen=True, eq=False)
class FilterProof:
    """Any real `logits` prove a radius: the argument's, then one for each order of differences."""

    argument: str
    logits: Array


def unpacked(
    problem: ConvolutionProblem, argument: Argument, logits: Array
) -> tuple[Weights, Array]:
    """The argument's weights, and m_j for the budgets, with sum_j m_j |D_j (x - level)|^2 <= 1."""
    logits = np.minimum(np.maximum(logits, -LARGEST_LOGIT), LARGEST_LOGIT)
    shares = np.exp([0, *logits[argument.size :]])
    budgets = np.array([*problem.scene.budgets.values()])
    return argument.weights(logits[: argument.size]), shares / (shares.sum() * budgets**2)


def with_level(top: float, bias: float, gain: float, cross: float, level: float) -> float:
    """A bound on |Psi u + (0, f)|^2 over |u| <= 1, for a constant f with |f|^2 = `level`.

    `top` bounds |Psi|^2, and [[bias, cross], [cross, gain]] is Psi Psi' at frequency 0.
    """
    if not level:
        return top
    half_gap = float(np.hypot((gain - bias) / 2, cross))
    first, second = (bias + gain) / 2 + half_gap, max((bias + gain) / 2 - half_gap, 0)
    along = 0.5 + (gain - bias) / (4 * half_gap) if half_gap else 1.0
    bound = max(top, first * (1 + 1e-5) + sqrt(level * max(along, 0) * first), 1e-300)
    return bound + level * bound * (along / (bound - first) + (1 - along) / (bound - second))


def region_of(problem: ConvolutionProblem, delays: list[tuple[int, int]]) -> tuple[slice, ...]:
    """The samples at which a filter with these `delays` sees only the scene within the frame."""
    if problem.is_periodic:
        return tuple(slice(0, size) for size in problem.A.shape)
    spans = np.add(delays, problem.kernel.delays).tolist()
    return tuple(
        slice(last, max(size + first, last))
        for (first, last), size in zip(spans, problem.A.shape, strict=True)
    )


def samples_in(region: tuple[slice, ...]) -> int:
    """The size of a region."""
    return int(prod(axis.stop - axis.start for axis in region))


@dataclass(frozen=True, eq=False)
class FilterCertificate:
    """Bounds on h * (y - kernel * level) - target (x - level), over `region`."""

    problem: ConvolutionProblem
    h: Filter
    target: float = 1.0  # 1 for an estimate's error, and 0 for the size of the filtered data

    @cached_property
    def region(self) -> tuple[slice, ...]:
        """The samples that the bounds cover."""
        return region_of(self.problem, self.h.delays)

    @cached_property
    def wraps(self) -> bool:
        """Whether the bias filter meets itself around a periodic frame."""
        spans = np.add(self.h.taps.shape, self.problem.kernel.taps.shape) - 1
        return bool(self.problem.is_periodic and (spans > self.problem.A.shape).any())

    @cached_property
    def bias(self) -> Filter:
        """g = h * kernel - target identity."""
        g = self.h.then(self.problem.kernel)
        g.taps[g.origin] -= self.target
        frame = self.problem.A.shape
        return Filter.from_torus(g.on_torus(frame), frame) if self.wraps else g

    @cached_property
    def rounding(self) -> float:
        """A bound on the rounding in g and in filtering, as a share of the scene's size."""
        gain = np.abs(self.problem.kernel.taps).sum() + self.problem.tap_error
        return float(_ROUNDING * (1 + np.abs(self.h.taps).sum() * gain))

    @property
    def reserve(self) -> float:
        """The share of the radius that filtering may spend on rounding, in single precision.

        There is none where a narrow band is possible, since one sample might take all of it.
        """
        scene = self.problem.scene
        has_band = len(scene.shape) == 1 or any(j.order and j.p > 2 for j in scene.limits)
        return 0.0 if has_band or prod(scene.shape) < _LEAST_SINGLE_SAMPLES else _RESERVE

    def radius(self, argument: Argument, logits: Array) -> float:
        """The error's Euclidean norm exceeds this with probability at most the argument's."""
        problem, scene, n = self.problem, self.problem.scene, prod(self.problem.A.shape)
        if (np.array(self.h.taps.shape) > problem.A.shape).any() or not samples_in(self.region):
            raise ValueError("The filter is too long for the data.")
        w, multipliers = unpacked(problem, argument, logits)
        by_order = dict(zip(scene.budgets, multipliers.tolist(), strict=True))
        gram = self._periodic_gram if self.wraps else self._windowed_gram
        (bias, gain, cross), excess, lost = gram(by_order)
        on_taps = w.matrix_error * problem.tap_error**2
        bias, gain, cross = w.bias * bias, on_taps * gain, w.bias * on_taps * cross
        top = excess * ((bias + gain) / 2 + np.sqrt(((bias - gain) / 2) ** 2 + cross)).max()
        level = on_taps * n * (scene.level * self.h.taps.sum()) ** 2
        signal = with_level(top, bias.item(0), gain.item(0), sqrt(cross.item(0)), level)
        energy = samples_in(self.region) * np.vdot(self.h.taps, self.h.taps)
        noise = problem.noise.sigma**2 * (w.noise * energy + w.spectral_noise * self._peak_gain**2)
        size = abs(scene.level) * sqrt(n) + scene.budgets[0]
        allowance = (self.rounding + lost @ np.sqrt([w.bias, on_taps])[: len(lost)]) * size
        error = sqrt(signal + noise) + problem.rounding_norm * self._peak_gain
        return float(error * (1 + 1e-9) + allowance) / (1 - self.reserve)

    def _periodic_gram(self, multipliers: dict[int, float]) -> tuple[list[Array], float, Array]:
        """As `_windowed_gram`. Here every matrix is a circulant, so nothing is lost."""
        grid = self.problem.A.shape
        form = sum(m * difference_power(grid, order) for order, m in multipliers.items())
        bias, gain = (power(padded_response(g.taps, grid)) / form for g in (self.bias, self.h))
        return [bias, gain, bias * gain], 1.0, np.zeros(2)

    def _windowed_gram(self, multipliers: dict[int, float]) -> tuple[list[Array], float, Array]:
        """Psi Psi' at each frequency, where Psi's rows are the parts of g and of h.

        Returns its diagonal and its squared off-diagonal entry, the factor by which its norm
        may be larger between the frequencies, and a bound on the rounding in each row's parts.
        """
        grid, excess = self._grid(self.bias.taps.shape)
        filters = (self.bias, self.h) if self.problem.tap_error else (self.bias,)
        rows = [decomposed(each.taps, multipliers) for each in filters]
        half = (*grid[:-1], grid[-1] // 2 + 1)
        diagonal, cross = np.zeros((2, *half)), np.zeros(half, complex)
        for column in zip(*rows, strict=True):
            order, responses = column[0][0], []
            for row, (_, part) in enumerate(column):
                responses.append(padded_response(part / sqrt(multipliers[order]), grid))
                diagonal[row] += power(responses[-1])
            if len(responses) == 2:
                cross += responses[0] * responses[1].conj()
        return [*diagonal, power(cross)], excess**2, np.array(list(map(split_roundoff, rows)))

    @cached_property
    def _peak_gain(self) -> float:
        grid, excess = self._grid(self.h.taps.shape)
        if self.wraps:
            grid, excess = self.problem.A.shape, 1.0
        return excess * sqrt(power(padded_response(self.h.taps, grid)).max())

    def _grid(self, window: Sizes) -> tuple[Sizes, float]:
        """Frequencies, and a factor by which a response on the frame can exceed its values there.

        A response is a trigonometric polynomial, which falls from its peak no faster than a cosine.
        """
        affordable = int((_MOST_FREQUENCIES / prod(window)) ** (1 / len(window)))
        times = max(min(_OVERSAMPLING[len(window)], affordable), 4)
        fine = fast_grid([times * size for size in window])
        grid, excess = [], 1.0
        for taps, sampled, frame in zip(window, fine, self.problem.A.shape, strict=True):
            grid.append(min(sampled, frame))
            excess /= np.cos(np.pi * (taps - 1) / (2 * sampled)) if sampled < frame else 1
        return tuple(grid), float(excess)

    def band(self, level: float) -> float:
        """Each sample's error in the region exceeds this with probability at most `level`."""
        problem, scene = self.problem, self.problem.scene
        blurred = abs(scene.level * self.h.taps.sum()) + self._largest_output(self.h.taps)
        scales = problem.noise.sigma * np.linalg.norm(self.h.taps), problem.tap_error * blurred
        deviation = np.hypot(*scales) if problem.is_independent else sum(scales)
        size = abs(scene.level) * sqrt(prod(scene.shape)) + scene.budgets[0]
        random = problem.tails.factor(level, sides=2) * deviation
        bias = self._largest_output(self.bias.taps)
        rounded = problem.noise.resolution / 2 * np.abs(self.h.taps).sum()
        return float((bias + random + rounded) * (1 + 1e-9) + self.rounding * size)

    def _largest_output(self, taps: Array) -> float:
        """A bound on |taps * (x - level)| at one sample: Hoelder's, on each part of the filter."""
        scene = self.problem.scene
        trials = [{0: 1.0}] + [
            {0: 1.0, order: length ** (2 * order)}
            for order in filter(None, scene.budgets)
            for length in np.geomspace(0.1, 10 * max(taps.shape), 12)
        ]
        bounds = []
        for weights in trials:
            parts = decomposed(taps, weights)
            bounds.append(split_roundoff(parts) * (scene.upper - scene.lower))
            for order in weights:
                values = np.concatenate([part.ravel() for j, part in parts if j == order])
                bounds[-1] += min(
                    float(limit.radius * np.linalg.norm(values, 1 / (1 - 1 / limit.p)))
                    for limit in scene.limits
                    if limit.order == order
                )
        return float(min(bounds))
