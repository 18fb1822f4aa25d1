"""How far a filter reaches. Longer ones are more accurate, but certify less of the frame."""

from math import prod

import numpy as np

from certest.inverse.convolution.filter_bounds import region_of, samples_in
from certest.inverse.convolution.filters import Filter, Sizes, fast_grid
from certest.inverse.convolution.frequencies import Frequencies
from certest.inverse.models.problem import ConvolutionProblem

_SMALL_TORUS = 2**14  # samples; up to here a periodic filter goes all the way around
_LONGEST = {1: 2**13, 2: 128}  # by the number of dimensions
_PRICE_OF_AREA = 0.2  # 1% of the r.m.s. error is worth 5% of the certified samples
_NEGLIGIBLE = 0.003
_GROWTH = 1.5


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
        trials.append((excess + _price(problem, reach), h, sizes))
        longer = _longer(frequencies, reach, longest)
        best = min(trial[0] for trial in trials)
        # Growing the same axes again gains less than it did the last time.
        is_again = ((longer > reach) == (reach > shorter)).all()
        hope = max(2 * excess - before, 0) if is_again else 0
        is_hopeless = hope + _price(problem, longer) > best - _NEGLIGIBLE
        has_stalled = len(trials) > 2 and trials[-3][0] - best < _NEGLIGIBLE
        if is_hopeless or has_stalled or (longer == reach).all():
            break
        shorter, reach, before = reach, longer, excess
    _, h, sizes = min(trials, key=lambda trial: trial[0])
    return h, sizes, _frequencies(problem, np.array(sizes), 3)


def _frequencies(problem: ConvolutionProblem, reach: np.ndarray, times: int) -> Frequencies:
    """A grid so many times finer than the bias filter needs."""
    return Frequencies(problem, fast_grid(times * (2 * reach + problem.kernel.taps.shape + 8)))


def _price(problem: ConvolutionProblem, reach: np.ndarray) -> float:
    covered = samples_in(region_of(problem, [(-r, r) for r in reach.tolist()]))
    return float(_PRICE_OF_AREA * np.log(prod(problem.A.shape) / covered))


def _longer(frequencies: Frequencies, reach: np.ndarray, longest: np.ndarray) -> np.ndarray:
    """Grow the axes along which most of the ideal filter is cut off."""
    energy = frequencies.taps(frequencies.wiener) ** 2
    cut = [
        np.moveaxis(energy, i, 0)[r + 1 : energy.shape[i] - r].sum() for i, r in enumerate(reach)
    ]
    tails = np.where(reach < longest, cut, 0)
    grown = np.minimum((_GROWTH * reach).astype(int) + 1, longest)
    return np.where(tails >= tails.max() / 3, grown, reach)
