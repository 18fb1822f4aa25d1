"""Records as one batch of standardised segments, each of which has an initial state of its own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.ndimage import minimum_filter1d

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.readings.records import Record
from certest.identification.readings.screening import (
    FAR_OUT,
    FINEST_NOISE,
    interpolated,
    noise_floor,
    runs_of,
)

MOST_SEARCHED = 10_000  # samples
MOST_PADDED = 40_000  # samples; past this, padding may add only a half
LONGEST_INTERPOLATION = 5  # missing inputs in a row
SHORTEST_MEAN_SEGMENT = 150
EXACT = 1e-7  # of an output's spread
BLOCKS = 5
MOST_OF_THE_MOVES = 0.9
REST = 20  # samples before a step test's step

Block = tuple[slice, slice]  # of the segments, and of time


@dataclass(frozen=True, eq=False)
class Segments:
    """S segments of p outputs and q inputs, padded to T samples by repeating the last."""

    signals: Array  # (S, p + q, T), the outputs first; a missing output is interpolated
    known: Array  # (S, p, T): 1 for a reading, and 0 where it is missing or padding
    centres: Array  # (p + q,)
    scales: Array  # (p + q,)
    floors: Array  # (p,), the least standard deviation of each output's errors
    intercept: bool

    @classmethod
    def of(cls, records: list[Record], intercept: bool) -> "Segments":
        """Cut the `records` where their inputs are missing."""
        outputs = len(records[0].outputs.names)
        stretches = [stretch for record in records for stretch in _stretches(record)]
        if not stretches:
            raise ValueError("No sample is left to fit: each has a missing input.")
        joined = np.vstack(stretches)
        readings = [signal[~np.isnan(signal)] for signal in joined.T]
        readings = [each if len(each) else np.zeros(1) for each in readings]
        # A signal that never moves must be exactly 0 once it is centred.
        centres = intercept * np.array([each[0] + (each - each[0]).mean() for each in readings])
        scales = np.array([each.std() if np.ptp(each) else 1.0 for each in readings])
        floors = np.array([noise_floor(each) for each in readings[:outputs]]) / scales[:outputs]
        pieces = _even_pieces(stretches)
        signals = np.empty((len(pieces), len(scales), max(map(len, pieces))))
        known = np.zeros(signals[:, :outputs].shape)
        for at, piece in enumerate(pieces):
            signals[at, :, : len(piece)] = interpolated((piece - centres) / scales).T
            signals[at, :, len(piece) :] = signals[at, :, len(piece) - 1, None]
            known[at, :, : len(piece)] = ~np.isnan(piece[:, :outputs].T)
        return cls(signals, known, centres, scales, np.fmax(floors, FINEST_NOISE), intercept)

    @property
    def outputs(self) -> Array:
        return self.signals[:, : len(self.floors)]

    @property
    def inputs(self) -> Array:
        return self.signals[:, len(self.floors) :]

    @property
    def length(self) -> int:
        return int(self.signals.shape[2])

    @property
    def least_variances(self) -> Array:
        """(p,): the variance of each sensor's rounding. Models that err less are equally good."""
        return np.asarray(np.fmax(self.floors**2 / 3, EXACT**2))

    @cached_property
    def readings(self) -> int:
        """The mean number of readings of an output."""
        return int(self.known.sum()) // len(self.floors)

    @cached_property
    def can_hold_out(self) -> bool:
        """False for a single step or pulse: the other blocks could not tell its response."""
        moves = (np.diff(self.inputs, axis=2) ** 2).sum(axis=1)
        fifths = [each.sum() for each in np.array_split(moves, BLOCKS, axis=1)]
        several = np.count_nonzero(moves.any(axis=1)) > 1 and len(moves) >= BLOCKS
        return several or max(fifths) <= MOST_OF_THE_MOVES * sum(fifths)

    @cached_property
    def blocks(self) -> list[Block]:
        """The parts that are held out in turn: whole segments, if there are enough.

        Otherwise they are fifths of each segment, but for the first, from which the runs start.
        """
        if not self.can_hold_out:
            return [(slice(None), slice(0, self.length))]
        if len(self.signals) >= BLOCKS:
            return [(slice(at, None, BLOCKS), slice(0, self.length)) for at in range(BLOCKS)]
        edges = [self.length * at // BLOCKS for at in range(1, BLOCKS + 1)]
        return [(slice(None), slice(*ends)) for ends in pairwise(edges)]

    def only(self, outputs: list[int]) -> "Segments":
        """The same with some of the outputs."""
        kept = [*outputs, *range(len(self.floors), len(self.scales))]
        return Segments(
            self.signals[:, kept],
            self.known[:, outputs],
            self.centres[kept],
            self.scales[kept],
            self.floors[outputs],
            self.intercept,
        )

    def complete(self, lags: int) -> Array:
        """(S, 1, T): 1 where all outputs are known, as are the `lags` before them.

        If that leaves less than half of the readings, interpolated outputs have to serve.
        """
        present = self.known.min(axis=1, keepdims=True)
        whole: Array = minimum_filter1d(present, lags + 1, mode="nearest", origin=lags // 2)
        return whole if 2 * whole.sum() >= self.readings else self.known.mean(axis=1, keepdims=True)

    def conversion(self, orders: Orders) -> tuple[Array, Array]:
        """Return M and s such that s M P is `Dynamics.parameters`, but for the outputs' centres.

        P, (n + 1, p), are the parameters of standardised signals, and s scales each column.
        """
        outputs = len(self.floors)
        counts = [len(lags) for lags in orders.lags(outputs)]
        centres, scales = np.repeat(self.centres, counts), np.repeat(self.scales, counts)
        matrix = np.diag(np.append(1 / scales, 1))
        matrix[-1, :-1] = -centres / scales
        return matrix, self.scales[:outputs]

    def in_users_units(self, orders: Orders, parameters: Array) -> Dynamics:
        matrix, scales = self.conversion(orders)
        converted = matrix @ parameters * scales
        return Dynamics(orders, converted[:-1].T, converted[-1] + self.centres[: len(scales)])


def spans_of(inputs: Array) -> list[slice]:
    """The stretches between missing inputs. If there are many gaps, the short ones are spanned."""
    starts, stops = runs_of(~np.isnan(inputs).any(axis=1))
    if len(starts) > max(5, len(inputs) / SHORTEST_MEAN_SEGMENT):
        long = starts[1:] - stops[:-1] > LONGEST_INTERPOLATION
        starts, stops = starts[np.append(True, long)], stops[np.append(long, True)]
    return [slice(*ends) for ends in zip(starts.tolist(), stops.tolist(), strict=True)]


def starts_with_its_step(record: Record) -> bool:
    """Whether the record is a step test whose step comes within the first `REST` samples.

    Its gain is determined only if the plant was at rest before, as a step test presumes.
    """
    inputs = record.inputs.values
    later = inputs[REST:]
    if len(later) < REST or not inputs.size:
        return False
    return bool((np.abs(inputs[0] - later[0]) > FAR_OUT * np.ptp(later, axis=0)).any())


def most_excited(records: list[Record]) -> list[tuple[int, int, int]]:
    """Return the windows in which the signals vary most, with `MOST_SEARCHED` samples in all.

    Each is a record's number, a start and a stop.
    """
    windows = [
        (number, start, min(start + MOST_SEARCHED, len(record)))
        for number, record in enumerate(records)
        for last in [max(len(record) - MOST_SEARCHED, 0)]
        for start in [*range(0, last, MOST_SEARCHED // 2), last]
    ]
    lengths = np.array([stop - start for _, start, stop in windows])
    if lengths.sum() <= MOST_SEARCHED:
        return windows
    signals = [np.hstack([each.outputs.values, each.inputs.values]) for each in records]
    variances = np.array([interpolated(signals[at][a:b]).var(axis=0) for at, a, b in windows])
    ranked = np.argsort(-(variances / (variances.max(axis=0) + 1e-300)).sum(axis=1) * lengths)
    return [windows[at] for at in sorted(ranked[lengths[ranked].cumsum() <= MOST_SEARCHED])]


def _stretches(record: Record) -> list[Array]:
    """Each span of the record as (samples, p + q)."""
    signals = np.hstack([record.outputs.values, record.inputs.values])
    if starts_with_its_step(record):
        signals = np.vstack([signals[:1].repeat(REST, axis=0), signals])
    return [signals[span] for span in spans_of(signals[:, len(record.outputs.names) :])]


def _even_pieces(stretches: list[Array]) -> list[Array]:
    """Split the long stretches, since to pad all to one very long one wastes time and memory."""
    total = sum(map(len, stretches))
    longest = min(4 * total, max(3 * total // 2, MOST_PADDED)) // len(stretches)
    return [piece for each in stretches for piece in np.array_split(each, -(-len(each) // longest))]
