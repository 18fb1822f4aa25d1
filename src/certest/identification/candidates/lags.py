"""Find each input's delay and number of taps, by least squares and BIC on one Gram matrix.

The equations may first go through a low-pass filter, which takes out most of the bias from sensor
noise. With the plant's own 1 / A(q), equation error is output error (Steiglitz and McBride).
"""

from dataclasses import dataclass

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import DITHER, Orders, feedback, run_recursion
from certest.identification.candidates.algebra import (
    damped,
    eliminated,
    lagged,
    solve,
    with_held_past,
)
from certest.identification.given_orders import Choices
from certest.identification.noise_model import WHITE_NOISE, Autoregression
from certest.identification.readings.segments import Segments

NO_FILTER = np.zeros((0, 1, 1))
EXPLAINED = 1e-11  # of a column's sum of squares; fits that leave less are equally good


@dataclass(frozen=True, eq=False)
class Structure:
    """Orders, with the least-squares `a`, (na, m, m), and the BIC of their equations."""

    orders: Orders
    a: Array
    criterion: float


class LagProducts:
    """The weighted products of the lagged signals of `segments`, after a filter 1 / A(q).

    The outputs have lags 0 to `na`, and the inputs those that the `choices` need. `prefilter`,
    (order, 1, 1), is the feedback of A. `weights`, (S, 1, T), are 0 before sample `first`.
    `added`, (S, p, T), is added to the outputs at lag 0 after the filter.
    """

    def __init__(
        self,
        segments: Segments,
        na: int,
        choices: Choices,
        weights: Array,
        first: int,
        prefilter: Array = NO_FILTER,
        added: Array | float = 0.0,
        noise: Autoregression = WHITE_NOISE,
    ) -> None:
        outputs, length, order = len(segments.floors), segments.length, len(prefilter)
        self.lags = [*[range(na + 1)] * outputs, *choices.lags]
        self.edges = np.cumsum([0, *map(len, self.lags)]).tolist()
        self.outputs, self.intercept = outputs, segments.intercept
        reach = max(order, *(each.stop for each in self.lags))
        signals = with_held_past(segments.signals, reach)
        # The filter's unknown state is the response to impulses at the start of each segment.
        constant_and_impulse = np.zeros((len(signals), 2, reach + length))
        constant_and_impulse[:, 0], constant_and_impulse[:, 1, reach + min(first, length - 1)] = (
            1,
            1,
        )
        signals = np.concatenate([signals, constant_and_impulse], axis=1)
        filtered = run_recursion(prefilter, signals[:, :, None] + DITHER)[:, :, 0]
        rows = lagged(filtered, [*self.lags, range(self.intercept), range(order)], length)
        rows[:, self.edges[:outputs]] += added
        rows = rows[..., first:]
        rows = noise.whitened(rows.swapaxes(0, 1), weights[:, 0, first:] > 0).swapaxes(0, 1)
        rows *= np.sqrt(weights[..., first:])
        shared = rows.shape[1] - order
        grams = eliminated(rows @ rows.mT, range(shared), range(shared, shared + order))
        self.gram: Array = grams.sum(axis=0)
        self.samples = max(int(np.count_nonzero(weights[..., first:])), 2)

    def best(
        self, outputs: list[int], na: int, choices: Choices, correlation_time: float = 1.0
    ) -> Structure:
        """Give each input in turn its best lags, beside those of the others, for these outputs."""
        samples = max(self.samples / correlation_time, min(self.samples, 10))
        targets = [self.edges[at] for at in outputs]
        fixed = [target + lag for target in targets for lag in range(1, na + 1)]
        fixed += [self.edges[-1]] * self.intercept
        windows = [range(0)] * len(choices.nb)
        settled = 0  # the number of inputs in a row whose lags stayed as they were
        for at in [*range(len(windows))] * 2:
            others = fixed + self._columns([*windows[:at], range(0), *windows[at + 1 :]])
            found = self._best_window(targets, others, at, choices.nb[at], choices.nk[at], samples)
            settled, windows[at] = settled + 1 if found == windows[at] else 1, found
            if settled == len(windows):
                break
        used = fixed + self._columns(windows)
        cross = self.gram[used][:, targets]
        solved = solve(self.gram[used][:, used], cross)
        squares = np.abs(self.gram[targets, targets])
        left = np.fmax(squares - (solved * cross).sum(axis=0), EXPLAINED * squares + 1e-300)
        criterion = samples * np.log(left).sum() + len(targets) * len(used) * np.log(samples)
        orders = Orders(na, tuple(map(len, windows)), tuple(each.start for each in windows))
        return Structure(orders, feedback(solved.T, na), float(criterion))

    def _columns(self, windows: list[range], first_input: int = 0) -> list[int]:
        columns: list[int] = []
        for signal, window in enumerate(windows, self.outputs + first_input):
            shift = self.edges[signal] - self.lags[signal].start
            columns += range(shift + window.start, shift + window.stop)
        return columns

    def _best_window(
        self,
        targets: list[int],
        others: list[int],
        at: int,
        taps: range,
        delays: range,
        samples: float,
    ) -> range:
        """One Cholesky factor for each delay gives the errors for every number of taps."""
        most, count = taps[-1], len(targets)
        if len(taps) * len(delays) == 1 or not most:
            return range(delays[0], delays[0] + most)
        kept = targets + self._columns([range(delays[0], delays[-1] + most)], at)
        gram = eliminated(self.gram, kept, others)
        windows = np.empty((len(delays), most + count), dtype=int)
        windows[:, :most] = count + np.arange(len(delays))[:, None] + np.arange(most)
        windows[:, most:] = np.arange(count)
        least = EXPLAINED * np.abs(self.gram[kept, kept])
        for attempt in 10.0 ** np.arange(13):  # rounding can leave the products indefinite
            try:
                definite = damped(gram + np.diag(attempt * least))
                factors = np.linalg.cholesky(
                    definite.take(len(kept) * windows[:, :, None] + windows[:, None])
                )
                break
            except np.linalg.LinAlgError:
                continue
        else:
            return range(delays[0], delays[0] + taps[0])
        explained = np.cumsum(factors[:, most:, :most] ** 2, axis=2)[..., taps[0] - 1 :]
        left = np.fmax(np.diag(definite)[:count, None] - explained, 1e-300)
        # A long delay can fit by luck, so it is charged what it takes to write it down.
        # A sampled plant most often has a delay of 1.
        prices = 2 * np.log1p(np.abs(np.array(delays) - 1))
        criteria = samples * np.log(left).sum(axis=1) + prices[:, None]
        criteria += count * np.log(samples) * np.array(taps)
        delay, number = np.unravel_index(criteria.argmin(), criteria.shape)
        return range(delays[delay], delays[delay] + taps[number])
