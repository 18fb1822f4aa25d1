"""Scan all delays and numbers of taps at once, by least squares on prefiltered equations.

With the plant's own 1 / A(q) as the prefilter, equation error is output error (Steiglitz and
McBride), and any low-pass filter takes out most of the bias from sensor noise.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from certest.common.checks import Array
from certest.identification.arx import Orders, feedback
from certest.identification.output_error.descent import damped
from certest.identification.output_error.sensitivities import (
    DITHER,
    LONGEST_DIFFERENCE,
    differences,
)
from certest.identification.readings.segments import Segments

RIDGE = 1e-12
ROUNDING = 1e-9  # of a sum of squares; fits that leave less are equally good


@dataclass(frozen=True)
class Choices:
    """The numbers of taps and the delays to try, for each input."""

    nb: list[range]
    nk: list[range]

    @property
    def lags(self) -> list[range]:
        return [range(nk[0], nk[-1] + nb[-1]) for nb, nk in zip(self.nb, self.nk, strict=True)]


@dataclass(frozen=True, eq=False)
class Proposal:
    """Orders with their least-squares `a`, and the BIC of their equations."""

    orders: Orders
    a: Array
    criterion: float


def scan(
    segments: Segments,
    cleaned: Array,
    na: int,
    choices: Choices,
    prefilter: Array,
    skipped: int = 0,
) -> list[Proposal]:
    """Propose orders for `cleaned` outputs, best first, leaving out the `skipped` first samples."""
    p, lags = cleaned.shape[1], choices.lags
    gram, total = _gram(segments, cleaned, na, lags, prefilter, skipped)
    fixed = list(range(p, p + na * p + segments.intercept))
    edges = np.cumsum([p + len(fixed), *map(len, lags)])
    free = [at for at, each in enumerate(lags) if len(each) > choices.nb[at][0]]
    windows = [
        (0 if at in free else nb[0], nk[0])
        for at, (nb, nk) in enumerate(zip(choices.nb, choices.nk, strict=True))
    ]

    def columns(chosen: list[tuple[int, int]]) -> list[int]:
        firsts = [
            edge + nk - each.start for edge, (_, nk), each in zip(edges, chosen, lags, strict=False)
        ]
        return fixed + [
            first + j for first, (nb, _) in zip(firsts, chosen, strict=True) for j in range(nb)
        ]

    options = [windows]
    # Each input takes its best window in turn, given those of the others.
    for at in free * min(len(free), 2):
        others = columns([*windows[:at], (0, 0), *windows[at + 1 :]])
        own = [*range(p), *range(edges[at], edges[at + 1])]
        ranked = _best_windows(
            _without(gram, own, others), p, choices.nb[at], choices.nk[at], total
        )
        options = [[*windows[:at], window, *windows[at + 1 :]] for window in ranked]
        windows = options[0]
    proposals = []
    for chosen in options[:2]:
        used = columns(chosen)
        solved = np.linalg.solve(damped(gram[np.ix_(used, used)], RIDGE), gram[used, :p])
        left = np.diag(gram)[:p] - np.vecdot(solved.T, gram[:p, used])
        left = np.maximum(
            left, ROUNDING * (cleaned**2 * segments.weights).sum(axis=(0, 2)) + 1e-300
        )
        criterion = total * np.log(left / total).sum() + p * len(used) * np.log(total)
        # Undo the differences, of the regressors and of the target.
        a = np.einsum("ji,jkl->ikl", differences(na), feedback(solved.T, na))
        a -= _target(na)[1:, None, None] * np.eye(p)
        nb, nk = zip(*chosen, strict=True) if chosen else ((), ())
        proposals.append(Proposal(Orders(na, nb, nk), a, float(criterion)))
    return proposals


def _target(na: int) -> Array:
    """The mixture of lags 0 to na that is explained: a difference, which keeps more digits."""
    return np.asarray(differences(na + 1)[-1 if na < LONGEST_DIFFERENCE else 0])


def _gram(
    segments: Segments, cleaned: Array, na: int, lags: list[range], prefilter: Array, skipped: int
) -> tuple[Array, float]:
    """Return the products of targets, past outputs, a constant and lagged inputs, and their weight.

    Each segment's prefilter starts from an unknown state, whose responses are projected out.
    """
    count, p, samples = cleaned.shape
    reach = max([na, len(prefilter), *(each.stop for each in lags)])
    impulse, ones = np.eye(1, reach + samples, reach), np.ones((1, reach + samples))
    signals = np.concatenate([cleaned, segments.inputs], axis=1)
    signals = np.concatenate([np.repeat(signals[..., :1], reach, axis=2), signals], axis=2)
    extra = np.broadcast_to(np.vstack([ones, impulse]), (count, 2, reach + samples))
    filtered = lfilter([1], prefilter, np.concatenate([signals, extra], axis=1) + DITHER)
    lagged = sliding_window_view(filtered, samples, axis=2)[:, :, ::-1]  # (S, signal, lag, T)
    transients = len(prefilter) - 1
    rows = np.concatenate(
        [
            _target(na) @ lagged[:, :p, : na + 1],
            (differences(na) @ lagged[:, :p, 1 : na + 1]).reshape(count, p * na, samples),
            lagged[:, -2, : int(segments.intercept)],
            *(lagged[:, p + at, each.start : each.stop] for at, each in enumerate(lags)),
            differences(transients) @ lagged[:, -1, :transients],
        ],
        axis=1,
    )
    weights = segments.weights.min(axis=1, keepdims=True)
    weights[..., : max(skipped, transients)] = 0
    rows *= np.sqrt(weights)
    shared, indices = rows.shape[1] - transients, list(range(rows.shape[1]))
    gram = _without(rows @ rows.mT, indices[:shared], indices[shared:]).sum(axis=0)
    return gram, max(float(weights.sum()), 2.0)


def _without(gram: Array, kept: list[int], removed: list[int]) -> Array:
    """The products of the `kept` columns, once the `removed` ones are projected out."""
    cross = gram[..., removed, :]
    solved = np.linalg.solve(damped(cross[..., removed], RIDGE), cross[..., kept])
    reduced: Array = gram[..., kept, :][..., kept] - cross[..., kept].mT @ solved
    return reduced


def _best_windows(
    gram: Array, p: int, taps: range, delays: range, total: float
) -> list[tuple[int, int]]:
    """Return, for each number of taps, that number and its best delay; the least BIC first."""
    found, squares = [], np.abs(np.diag(gram)[:p])
    for nb in taps:
        windows = p + np.arange(len(delays))[:, None] + np.arange(nb)
        cross = gram[windows, :p]
        solved = np.linalg.solve(damped(gram[windows[..., None], windows[:, None]], RIDGE), cross)
        left = np.maximum(squares - (solved * cross).sum(axis=1), ROUNDING * squares + 1e-300)
        criteria = total * np.log(left).sum(axis=1) + p * nb * np.log(total)
        found.append((criteria.min(), nb, delays[criteria.argmin()]))
    return [(nb, nk) for _, nb, nk in sorted(found)]
