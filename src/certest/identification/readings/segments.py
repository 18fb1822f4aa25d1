"""Records as one batch of segments, each of which is simulated from an initial state of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from certest.common.checks import Array
from certest.identification.arx import Dynamics, Orders
from certest.identification.readings.records import Record
from certest.identification.readings.screening import (
    interpolated,
    middle,
    noise_floor,
    repeat_weights,
    runs_of,
    suspects,
)

MOST_SEARCHED = 10_000  # samples
WINDOW_BLOCKS = 20
MOST_PADDED = 40_000  # samples; past this, padding may add only a half
LONGEST_BRIDGE = 5  # missing inputs in a row
SHORTEST_MEAN_SEGMENT = 150
HUGE = 1e60  # a fill value is cut to this, so that its square is finite


class Span(NamedTuple):
    record: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Segments:
    """S segments, centred and padded to T samples. Padding and missing outputs have no weight."""

    inputs: Array  # (S, q, T)
    outputs: Array  # (S, p, T)
    weights: Array  # (S, p, T)
    spans: list[Span]
    centres: Array  # (p + q,), of the outputs and then the inputs
    floors: Array  # (p,), the least scale of each output's residuals
    intercept: bool

    @classmethod
    def of(
        cls, records: list[Record], intercept: bool, spans: list[Span] | None = None
    ) -> "Segments":
        """Cut `records` where their inputs are missing, unless `spans` are given."""
        spans = spans or spans_of(records)
        if not spans:
            raise ValueError("No sample is left to fit: each has a missing input.")
        p, q = len(records[0].outputs.names), len(records[0].inputs.names)
        signals = np.full(
            (len(spans), p + q, max(stop - start for _, start, stop in spans)), np.nan
        )
        for rows, (number, start, stop) in zip(signals, spans, strict=True):
            rows[:p, : stop - start] = records[number].outputs.values[start:stop].T
            for row, given in zip(
                rows[p:], records[number].inputs.values[start:stop].T, strict=True
            ):
                row[: stop - start] = interpolated(given, np.isnan(given))
        channels = [signals[:, at].ravel() for at in range(p + q)]
        centres = np.array([middle(channel) if intercept else 0.0 for channel in channels])
        floors = np.array([noise_floor(channel) for channel in channels[:p]])
        missing = np.isnan(signals)
        signals -= centres[:, None]
        signals[missing] = 0
        np.clip(signals, -HUGE, HUGE, out=signals)
        return cls(
            signals[:, p:], signals[:, :p], 1.0 - missing[:, :p], spans, centres, floors, intercept
        )

    @cached_property
    def total_weight(self) -> float:
        """The number of readings, with repeats counted as they are weighted."""
        return float(self.weights.sum())

    def weighted(self, factors: np.ndarray) -> "Segments":
        return replace(self, weights=self.weights * factors)

    def cut(self, stretches: list[tuple[int, int, int]]) -> "Segments":
        """New segments, each given by the number of an old one, its first sample and its length."""
        longest, spans = max(length for *_, length in stretches), []
        old = self.inputs, self.outputs, self.weights
        u, y, weights = new = [np.zeros((len(stretches), each.shape[1], longest)) for each in old]
        for row, (at, first, length) in enumerate(stretches):
            number, start, _ = self.spans[at]
            spans.append(Span(number, start + first, start + first + length))
            for target, source in zip(new, old, strict=True):
                target[row, :, :length] = source[at, :, first : first + length]
        return replace(self, inputs=u, outputs=y, weights=weights, spans=spans)

    def head(self, samples: int) -> "Segments":
        """The first `samples` of each segment."""
        if samples >= self.outputs.shape[2]:
            return self
        lengths = [min(stop - start, samples) for _, start, stop in self.spans]
        return self.cut([(at, 0, length) for at, length in enumerate(lengths)])

    def only(self, outputs: slice) -> "Segments":
        """The same with some of the outputs."""
        p = len(self.floors)
        centres = np.concatenate([self.centres[:p][outputs], self.centres[p:]])
        signals = self.inputs, self.outputs[:, outputs], self.weights[:, outputs]
        return Segments(*signals, self.spans, centres, self.floors[outputs], self.intercept)

    def gathered(self, by_record: list[np.ndarray]) -> Array:
        """Cut arrays that are shaped like each record's outputs into (S, p, T), padded with 0."""
        batch = np.zeros(self.outputs.shape)
        for rows, (number, start, stop) in zip(batch, self.spans, strict=True):
            rows[:, : stop - start] = by_record[number][start:stop].T
        return batch

    def scattered(self, batch: Array, records: list[Record], skipped: int = 0) -> list[Array]:
        """The reverse of `gathered`; NaN outside the segments and in their `skipped` start."""
        parts = [np.full((len(record), len(self.floors)), np.nan) for record in records]
        for rows, (number, start, stop) in zip(batch, self.spans, strict=True):
            parts[number][start + skipped : stop] = rows[:, skipped : stop - start].T
        return parts

    def column_centres(self, orders: Orders) -> Array:
        """The centre of each lagged signal."""
        return np.repeat(self.centres, [len(lags) for lags in orders.lags(len(self.floors))])

    def uncentred(self, orders: Orders, parameters: Array) -> Dynamics:
        """The model in the user's units; `parameters` is (n + 1, p), with the offset last."""
        slopes, own = parameters[:-1].T, self.centres[: len(self.floors)]
        return Dynamics(orders, slopes, parameters[-1] + own - slopes @ self.column_centres(orders))

    def centred(self, model: Dynamics) -> Array:
        """The reverse of `uncentred`."""
        shift = model.coefficients @ self.column_centres(model.orders)
        return np.vstack([model.coefficients.T, model.offset + shift - self.centres[: len(shift)]])


def spans_of(records: list[Record]) -> list[Span]:
    """Return the stretches with known inputs. Short gaps are bridged if there are many."""
    spans = []
    for number, record in enumerate(records):
        missing = np.isnan(record.inputs.values).any(axis=1)
        starts, stops = runs_of(~missing) if missing.any() else np.array([[0], [len(record)]])
        if len(starts) > max(5, len(record) / SHORTEST_MEAN_SEGMENT):
            long = starts[1:] - stops[:-1] > LONGEST_BRIDGE
            starts, stops = starts[np.append(True, long)], stops[np.append(long, True)]
        spans += [Span(number, *ends) for ends in zip(starts.tolist(), stops.tolist(), strict=True)]
    # Padding all to one very long segment would waste time and memory.
    total = sum(stop - start for _, start, stop in spans)
    longest = min(4 * total, max(3 * total // 2, MOST_PADDED)) // max(len(spans), 1)
    parts = []
    for number, start, stop in spans:
        count = -(-(stop - start) // longest)
        edges = [start + at * (stop - start) // count for at in range(count + 1)]
        parts += [Span(number, *ends) for ends in pairwise(edges)]
    return parts


def liveliest(segments: Segments, memory: int, most: int = MOST_SEARCHED) -> Segments:
    """The stretches that move most: `most` samples, or enough for models with such a `memory`."""
    most, lengths = max(most, 20 * memory), [stop - start for _, start, stop in segments.spans]
    if sum(lengths) <= most:
        return segments
    signals = np.concatenate([segments.inputs, segments.outputs], axis=1)
    # Clipping keeps a few fill values from passing for excitation.
    some = signals.swapaxes(0, 1).reshape(signals.shape[1], -1)[:, :: sum(lengths) // most | 1]
    edge = some.shape[1] // 200
    limits = np.sort(some)[:, [edge, -1 - edge], None]
    np.clip(signals, limits[:, 0], limits[:, 1], out=signals)
    # A window starts at each of `firsts`, and holds so many `samples`.
    firsts = np.arange(0, signals.shape[2], most // WINDOW_BLOCKS)
    samples = np.clip(np.array(lengths)[:, None] - firsts, 1, most // WINDOW_BLOCKS * WINDOW_BLOCKS)
    mean, square = (
        _window_sums(np.add.reduceat(each, firsts, axis=2)) / samples[:, None]
        for each in (signals, signals**2)
    )
    scores = np.log(np.maximum(square - mean**2, 1e-300)).sum(axis=1) / 2 + np.log(samples)
    scores[samples < samples[:, :1] * (1 - 1 / WINDOW_BLOCKS)] = -np.inf
    best = scores.argmax(axis=1)
    ranked = np.argsort(-scores.max(axis=1), kind="stable")
    kept = ranked[np.cumsum(samples[ranked, best[ranked]]) <= most]
    stretches = np.column_stack([kept, firsts[best[kept]], samples[kept, best[kept]]])
    return segments.cut(sorted(map(tuple, stretches.tolist())))


def _window_sums(blocks: Array) -> Array:
    padded = np.concatenate([blocks, np.zeros((*blocks.shape[:2], WINDOW_BLOCKS - 1))], axis=2)
    return np.asarray(sliding_window_view(padded, WINDOW_BLOCKS, axis=2).sum(axis=3))


def cleaned_versions(segments: Segments) -> list[Array]:
    """Return the outputs as they are, and then with each growing set of suspects bridged."""
    known = np.where(segments.weights > 0, segments.outputs, np.nan).swapaxes(0, 1)
    channels = known.reshape(len(known), -1)
    sets = [[np.zeros(len(channel), dtype=bool), *suspects(channel)] for channel in channels]
    versions = []
    for at in range(max(map(len, sets))):
        bridged = [
            interpolated(channel, np.isnan(channel) | masks[min(at, len(masks) - 1)])
            for channel, masks in zip(channels, sets, strict=True)
        ]
        versions.append(np.reshape(bridged, known.shape).swapaxes(0, 1))
    return versions


def counted_once(segments: Segments) -> Segments:
    """Weight each run of equal readings as one reading."""
    channels = segments.outputs.swapaxes(0, 1)
    weights = np.array([repeat_weights(channel.ravel()) for channel in channels])
    return segments.weighted(weights.reshape(channels.shape).swapaxes(0, 1))
