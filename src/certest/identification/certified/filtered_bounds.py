"""Certified intervals from equations that went through 1 / A(q), for an A near the plant's.

A sensor's error e enters the equations as A(q) e, which is far larger than e. The filter undoes
that. docs/theory/identification-methods.md has the proof.
"""

from itertools import product

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.signal import lfilter

from certest.common.checks import Array
from certest.identification.arx import DITHER, Dynamics, stabilised
from certest.identification.certified.equations import SAFE, Equations
from certest.identification.readings.records import Mask
from certest.identification.readings.screening import runs_of
from certest.ranges.duality import EPS

MOST_EQUATIONS = 20_000
MOST_STATES = 24
MOST_UNKNOWNS = 60
REFINEMENTS = 8  # of the filter, by Steiglitz and McBride's iteration
MOST_SIGNS = 4  # the other entries of |w| are bounded by a box
MOST_ROUNDS = 4
NEGLIGIBLE = 1e-3  # of the noise


def filtered_intervals(model: Dynamics, equations: Equations, faulty: Mask, errors: Array) -> Array:
    """Return lower and upper ends, (2, p, n) with any intercept last, which may be infinite.

    In the equations that are not `faulty`, each output and then each input errs by at most
    `errors`. The model has na > 0. If no plant can explain them, the ends are NaN.
    """
    orders, (lagged, explained) = model.orders, equations.sides()
    na, outputs = orders.na, len(model.offset)
    terms = orders.terms(outputs)
    constant = int(equations.options["fit_intercept"])
    ends: Array = np.tile([[[-np.inf]], [[np.inf]]], (1, outputs, len(terms) + constant))
    sound = ~faulty & ~np.isnan(lagged.sum(axis=1) + explained.sum(axis=1))
    stretches = _longest_stretches(sound, equations, max(MOST_STATES // na, 1))
    states = na * len(stretches)
    unknowns = states + ends.shape[2]
    if unknowns > min(MOST_UNKNOWNS, sum(stop - start for start, stop in stretches) - 1):
        return ends
    for at in range(outputs):
        # The columns are each stretch's states, the coefficients' signals and the output.
        blocks = [np.zeros((stop - start, unknowns + 1)) for start, stop in stretches]
        for number, (block, (start, stop)) in enumerate(zip(blocks, stretches, strict=True)):
            block[:, number * na : (number + 1) * na] = np.eye(len(block), na)
            block[:, states:-1] = 1
            block[:, states : states + len(terms)] = lagged[start:stop]
            block[:, -1] = explained[start:stop, at]
        polynomials = np.zeros((len(errors), orders.memory + 1, unknowns + 1))
        for column, (signal, lag) in enumerate(terms, states):
            polynomials[signal, lag, column] = errors[signal]
        polynomials[at, 0, -1] = errors[at]
        own = slice(states + at * na, states + (at + 1) * na)
        with np.errstate(all="ignore"):
            found = _intervals(blocks, polynomials, model.a[:, at, at], own, states)
        if found is not None:
            ends[:, at] = found
    return ends


def _longest_stretches(sound: Mask, equations: Equations, most: int) -> list[tuple[int, int]]:
    """The starts and stops of a few runs of `sound` equations, each within one record."""
    found: list[tuple[int, int]] = []
    first, left = 0, MOST_EQUATIONS
    for samples in equations.samples:
        starts, stops = runs_of(sound[first : first + len(samples)])
        found += zip((starts + first).tolist(), (stops + first).tolist(), strict=True)
        first += len(samples)
    kept = []
    for start, stop in sorted(found, key=lambda ends: ends[0] - ends[1])[:most]:
        if (length := min(stop - start, left)) > equations.orders.na:
            kept.append((start, start + length))
            left -= length
    return kept


def _intervals(
    blocks: list[Array], polynomials: Array, a: Array, own: slice, first: int
) -> Array | None:
    """Return the ends, (2, n), of the unknowns from the `first` on, in `blocks` of equations.

    `polynomials`, (signals, lags, columns), take the readings' errors, scaled to at most 1, to the
    columns' errors. The output's own lags are the columns `own`, and `a` guesses their weights.
    """
    for _ in range(REFINEMENTS):
        denominator = np.append(1, -stabilised(a[:, None, None]).ravel())
        filtered = np.vstack([lfilter([1], denominator, each + DITHER, axis=0) for each in blocks])
        triangle = qr(filtered, mode="raw", check_finite=False)[1]
        if not (np.isfinite(triangle).all() and np.diag(triangle)[:-1].all()):
            return None
        transform = solve_triangular(triangle[:-1, :-1], np.eye(len(triangle) - 1))
        centre = transform @ triangle[:-1, -1]
        if not np.isfinite(centre).all():
            return None
        a = centre[own]
    padded = np.pad(polynomials, [(0, 0), (0, max(map(len, blocks))), (0, 0)])
    responses = lfilter([1], denominator, padded[..., :-1] @ transform + DITHER, axis=1)
    flat = responses.reshape(-1, len(transform))
    if not np.isfinite(gram := flat.T @ flat).all():
        return None
    # In these coordinates, the errors of one column do not cancel those of another.
    transform = transform @ np.linalg.eigh(gram)[1]
    mixing = np.block([[transform, -centre[:, None]], [np.zeros(len(centre)), 1]])

    rounding = 2 * (len(mixing) + len(denominator) + 8) * EPS
    gain = 2 * np.abs(lfilter([1], denominator, np.eye(1, padded.shape[1])[0] + DITHER)).sum()
    if not rounding * np.abs(denominator).sum() * gain < 0.25:
        return None

    def run(signals: Array, norm: float) -> tuple[Array, Array]:
        """Mix and filter `signals`, and bound the `norm` of each column's rounding errors."""
        out = lfilter([1], denominator, signals @ mixing + DITHER, axis=0)
        sizes = np.abs(denominator).sum() * np.linalg.norm(out, norm, axis=0)
        sizes += np.linalg.norm(signals, norm, axis=0) @ np.abs(mixing)
        return out, gain * (rounding * sizes + 2 * len(signals) * DITHER)

    parts, doubts = zip(*(run(each, np.inf) for each in blocks), strict=True)
    sizes = np.max(doubts, axis=0)
    for response, doubt in (run(each, 1) for each in padded if each.any()):
        sizes += SAFE * np.abs(response).sum(axis=0) + doubt
    columns = np.vstack(parts)
    ends = ranges(columns[:, :-1], columns[:, -1], sizes[-1], sizes[:-1], transform[first:])
    return np.asarray(np.nextafter(centre[first:] + ends, [[-np.inf], [np.inf]]))


def ranges(X: Array, residuals: Array, noise: float, slopes: Array, functions: Array) -> Array:
    """Return the lower and upper ends, (2, K), of `functions` w; NaN if there is no such w.

    w satisfies |`residuals` - `X` w| <= `noise` + `slopes` |w| in every row. That set is not
    convex, but it is a union of polytopes, one for each pattern of the signs of w.

    The columns of `X` are near orthonormal. The ends are infinite unless `slopes` |w| is proved to
    stay below a share of max |X w|.
    """
    identity, ends = np.eye(len(slopes)), np.outer([-np.inf, np.inf], np.ones(len(functions)))
    if not np.linalg.norm(identity - X.T @ X, np.inf) < 0.25:
        return ends
    # As w = X'X w + (I - X'X) w, no entry passes `crude` times max |X w|.
    rows, crude = np.vstack([X, -X]), np.full(len(slopes), 2 * np.abs(X).sum(axis=0).max())
    ranked = np.argsort(-slopes)[: np.count_nonzero(slopes * crude > NEGLIGIBLE)]
    signed, boxed = ranked[:MOST_SIGNS], ranked[MOST_SIGNS:]
    signs = np.array([*product([1.0, -1.0], repeat=len(signed))])
    tilts = (signs * slopes[signed]) @ identity[signed]
    slopes = np.where(np.isin(np.arange(len(slopes)), signed), 0, slopes)
    objectives = np.vstack([identity[boxed], tilts])
    most = -_minima(rows, np.ones(len(rows)), crude, -objectives)
    crude[boxed] = most[: len(boxed)]
    if not (share := SAFE * (most[len(boxed) :].max() + slopes @ crude)) < 0.999:
        return ends
    box = SAFE * crude * (noise + np.abs(residuals).max()) / (1 - share)
    objectives = np.vstack([functions, identity[boxed]])
    both = np.vstack([objectives, -objectives])
    for _ in range(MOST_ROUNDS):
        # The last term covers the rounding of the tilted rows and of their limits.
        doubt = 2 * EPS * ((np.abs(X).max(axis=0) + tilts[0]) @ box + np.abs(residuals).max())
        allowed = SAFE * (noise + slopes @ box) + doubt
        limits = np.append(residuals, -residuals) + allowed
        found = [_minima(rows - tilt, limits, box, both).reshape(2, -1) for tilt in tilts]
        occupied = [each for each in found if (each[0] <= -each[1]).all()]
        if not occupied:
            return np.full_like(ends, np.nan)
        least = np.min(occupied, axis=0)
        ends = np.maximum(ends * [[1], [-1]], least[:, : len(functions)]) * [[1], [-1]]
        box[boxed] = np.minimum(box[boxed], np.abs(least[:, len(functions) :]).max(axis=0))
        if noise + slopes @ box > allowed - NEGLIGIBLE * noise:
            break
    return ends


def _minima(rows: Array, limits: Array, box: Array, objectives: Array) -> Array:
    """Bound `objectives` w, (K, n), from below, where `rows` w <= `limits` and |w| <= `box`."""
    # These load the compiler, which takes longer than most fits.
    from certest.ranges.one_ball import Frame
    from certest.ranges.programs import Program
    from certest.ranges.solver import linear_minima

    may_bind = np.abs(rows) @ box > limits
    program = Program(-box[None], box[None], rows[None, may_bind], limits[None, may_bind])
    found = linear_minima(program, objectives[None], Frame.of_box(-box, box))
    return np.asarray(program.least(objectives[None], found.multipliers)[0])
