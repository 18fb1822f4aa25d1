"""Choose the contrasts, before any observation. A poor choice costs width, never coverage.

A contrast is a vector h of weights for the readings, and each one gives a test of h'(omega - A x).
S is the covariance of the readings. For a signal x0, the best contrast for one end of b'x is the
weighted residual at the optimum of "least b'u over the set, with |S^(-1/2) A (u - x0)| <= z".
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from certest.common.checks import Array
from certest.inverse.intervals.cells import Cells
from certest.inverse.intervals.certificates.region import widened
from certest.inverse.intervals.certificates.residuals import is_worth_compressing
from certest.inverse.intervals.certificates.shared_errors import CommonGain
from certest.inverse.intervals.space import HORIZON, Space
from certest.inverse.intervals.weights import Covariance
from certest.inverse.models.noise import Poisson
from certest.inverse.models.perturbations import Family
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.replicates import FEWEST, Specimens, Summaries
from certest.inverse.models.tails import FINITE_VARIANCE, NORMAL
from certest.inverse.models.uncertainty import Uncertainty
from certest.ranges.duality import images
from certest.ranges.programs import Ball, Program
from certest.ranges.solver import linear_minima

_STRENGTHS = (3.0, 3000.0)  # of flat signals: readings in units of the noise, or counts
_SLACK = 0.01  # of the terms of an inequality
_USEFUL = 0.02  # the least share of an end's distance that the data must account for
_NUMBERS_AT_ONCE = 2**18  # objectives times unknowns, between reports of progress


def has_contrasts(space: Space, cells: Cells) -> bool:
    """Whether anything is random, and its spread along a contrast can be known."""
    problem, stated = space.problem, space.problem.uncertainty
    if isinstance(stated.measured, Summaries):
        return False
    # Two held-out replicates leave one degree of freedom, so widths would depend on their order.
    if stated.measured and stated.measured.counts.min() == FEWEST:
        return False
    noisy = isinstance(problem.noise, Poisson) or problem.noise.variances(len(problem.A)).any()
    return bool(noisy or cells.variances is not None or problem.families or stated.measured)


def contrast_level(epsilon: float, problem: InverseProblem, simultaneous: bool) -> float:
    """About what each contrast gets of their `epsilon`."""
    return epsilon / (2 * len(problem.B) if simultaneous else 2)


def designed_contrasts(
    space: Space,
    typical: Array | None,
    level: float,
    stop: Callable[[float], bool],
    cells: Cells,
    gain: CommonGain | None,
) -> tuple[Array, NDArray[np.intp]]:
    """Rows (J, m), and the quantity (J,) that each is for. `level` is for one side of one test.

    `stop` is called with the share that is done, and ends the design by returning True. If `cells`
    gives each observation its own error bars or missing readings, each has its own rows (B, J, m),
    and those that would not help it are zero.
    """
    problem, families = space.problem, space.problem.families
    A, z = space.A, float(problem.tails.factor(level))
    if isinstance(measured := problem.uncertainty.measured, Specimens):
        # Only the training replicates may shape a contrast. The held-out ones will test it by
        # Student's t, so the variance is inflated by the square of t over the normal quantile.
        training, held_out = measured.split
        tail = min(level, 0.1)
        inflation = (stdtrit(held_out.counts - 1, tail) / NORMAL.factor(tail)) ** 2
        families += training.design_guess(held_out, inflation)
        A = widened(training.mean + (problem.mean_matrix - problem.A), space.region)
    signs = (-1,) if problem.tails is FINITE_VARIANCE else (-1, 1)
    quantities = np.repeat(np.flatnonzero(~space.is_undetermined), len(signs))
    signals, size = reference_signals(space, A, typical), _NUMBERS_AT_ONCE // A.shape[1] + 1
    rows: list[Array] = [np.empty((cells.batch, 0, len(A)))]
    kept = [quantities[:0]]
    for turn, x in enumerate(signals):
        targets = gain.linearised(space.targets, x) if gain else space.targets
        objectives = targets[quantities] * np.resize(signs, (len(quantities), 1))
        region = space.region if typical is not None else _with_slack(space, x)
        design = _Design(space, region, _covariance(space, families, A, x, cells), A, x, z, cells)
        for first in range(0, len(quantities), size):
            if stop((turn + first / len(quantities)) / len(signals)):
                break
            rows.append(design.contrasts(objectives[first : first + size]))
            kept.append(quantities[first : first + size])
    H, quantities = np.concatenate(rows, axis=1), np.concatenate(kept)
    H = _distinct(H, quantities)
    is_used = H.any(axis=(0, 2))
    return (H[:, is_used] if cells else H[0, is_used]), quantities[is_used]


def reference_signals(space: Space, A: Array, typical: Array | None) -> Array:
    """Signals (k, N) to design for: the typical one, or else `central_signals`."""
    if typical is None:
        return central_signals(space, A)
    return space.inside(space.nearest(widened(typical[None], space.region)))


def central_signals(space: Space, A: Array) -> Array:
    """Signals (k, N): the middle of a bounded set, or a weak and a strong flat one."""
    problem = space.problem
    outward = np.isinf(space.upper) * 1.0 - np.isinf(space.lower)
    if not (response := np.abs(A @ outward).mean()):
        return space.anchor[None]
    unit = np.sqrt(problem.noise.variances(len(A)).mean())
    unit += problem.noise.limits(len(A)).mean()
    return space.nearest(space.anchor + np.outer(_STRENGTHS, outward) * (unit or 1) / response)


def matrix_weight(space: Space, typical: Array | None) -> float:
    """0 for an exact problem, rising to 1 as its other errors farthest a tenth of the noise.

    They are compared at the strongest of the `reference_signals`, in which a free unknown is strong
    too. Replicates have the weight 1, since their spread may not choose the tests.
    """
    problem, m = space.problem, len(space.A)
    if problem.is_exact or problem.uncertainty.measured:
        return float(not problem.is_exact)
    x = reference_signals(space, space.A, typical)[-1]
    signal, means = _off_centre(space, x), (space.A @ x)[None]
    is_free = (np.isinf(space.lower) & np.isinf(space.upper))[: space.n]
    if typical is None and is_free.any():
        strong = _STRENGTHS[-1] * np.sqrt(
            problem.noise.variances(m) + 1 * isinstance(problem.noise, Poisson)
        )
        signal = np.where(is_free, space.scales(strong[None])[:, : space.n] / is_free.sum(), signal)
    whole, noise = (
        Covariance.at(problem, problem.families, signal, means),
        problem.noise.variances(m),
    )
    if isinstance(problem.noise, Poisson):
        noise = Covariance.at(
            replace(problem, uncertainty=Uncertainty()), (), signal, means
        ).variances
    ratio = np.mean(whole.variances / np.maximum(noise, 1e-6 * whole.variances)) - 1
    return float(np.clip(10 * np.sqrt(abs(ratio)), 1e-6, 1))


def _off_centre(space: Space, x: Array) -> Array:
    """(1, n): x, unless it is the middle of a bounded set at which the matrix's errors vanish."""
    signal, widths = x[None, : space.n], (space.upper - space.lower)[: space.n]
    if not space.is_bounded:
        return signal
    return np.where(np.abs(signal) > 1e-3 * widths, signal, widths / 4)


def _with_slack(space: Space, x: Array) -> Program:
    """The set with some slack in its inequalities at x.

    A flat signal meets every condition of shape with equality, which real signals seldom do.
    Contrasts that counted on that gave intervals half as wide again on falling spectra.
    """
    region, G = space.region, space.problem.signals.description.G
    is_inequality = np.arange(region.rows.shape[1]) < np.sum(np.count_nonzero(G, axis=1) != 1)
    slack = _SLACK * images(region.row_sizes, np.abs(x)[None]) * is_inequality
    return replace(region, limits=region.limits + slack)


def _covariance(
    space: Space, families: tuple[Family, ...], A: Array, x: Array, cells: Cells
) -> Covariance:
    signal, means = (np.tile(part, (cells.batch, 1)) for part in (_off_centre(space, x), A @ x))
    S = Covariance.at(space.problem, families, signal, means, cells.variances)
    if space.problem.normalised:
        S = S.with_error_of_the_sum(means)
    return S if cells.present is None else S.of(cells.present)


class _Design:
    """The set, cut by the ball of the residuals that a signal x could leave."""

    def __init__(
        self,
        space: Space,
        region: Program,
        S: Covariance,
        A: Array,
        x: Array,
        z: float,
        cells: Cells,
    ) -> None:
        self._space, self._S, self._z = space, S, z
        self._present = 1.0 if cells.present is None else cells.present[..., None]
        rows, self._axes = S.whitened(A[None] if cells.present is None else self._present * A), None
        if is_worth_compressing(*A.shape):
            self._axes, rows = np.linalg.qr(rows)
        lengths = np.linalg.norm(rows, axis=1)
        longest = np.maximum(lengths.max(axis=1, keepdims=True), 1e-100)
        self._scales = z / np.where(lengths > 0, lengths, longest) + np.abs(x)
        origin = np.tile(x, (cells.batch, 1))
        ball = Ball(rows, images(rows, origin), np.full(cells.batch, z))
        self._program = replace(region, balls=(*region.balls, ball))
        frame = space.frame(origin, (space.lower, space.upper), self._scales)
        self._frame = replace(frame, effort="some")

    def contrasts(self, objectives: Array) -> Array:
        """(B, K, m): unit rows, or zeros where the data would hardly bound the objective."""
        found = linear_minima(self._program, objectives[None], self._frame)
        y, seen = found.multipliers.balls[-1], np.asarray(self._program.balls[-1].rows.any(axis=1))
        moves = found.points - self._frame.origin[:, None]
        distances = np.abs(np.vecdot(moves, objectives * seen[:, None]))
        explained = self._z * np.linalg.norm(y, axis=-1)
        farthest = 0.1 * HORIZON * (self._scales @ np.abs(objectives).T)
        is_useful = (explained > _USEFUL * distances) & (
            self._space.is_bounded | (distances < farthest)
        )
        residuals = y.mT if self._axes is None else self._axes @ y.mT
        H = -(self._present * self._S.whitened(residuals, transposed=True)).mT
        lengths = np.linalg.norm(H, axis=-1, keepdims=True)
        is_useful = is_useful[..., None] & (lengths > 0) & np.isfinite(lengths)
        return np.asarray(np.where(is_useful, H, 0) / np.where(is_useful, lengths, 1))


def _distinct(rows: Array, quantities: NDArray[np.intp]) -> Array:
    """`rows` (B, J, m), with zeros for those that repeat an earlier one of the same quantity."""
    alike = (rows @ rows.mT > 1 - 1e-9) & (quantities[:, None] == quantities)
    return np.asarray(rows * ~np.tril(alike, -1).any(axis=-1, keepdims=True))
