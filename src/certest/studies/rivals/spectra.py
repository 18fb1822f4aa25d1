"""Two spectra seen through a detector that smears them, and their Poisson counts.

The two peaks follow Stanley, Patil and Kuusela, JINST 17 (2022) P10013. The falling spectrum has
the form of a jet spectrum in transverse momentum.
"""

from itertools import pairwise

import numpy as np
from scipy.stats import norm

from certest.common.checks import Array
from certest.studies.rivals.scores import Named

WIDE_BINS = 10
_NODES = 16  # in each fine bin


def simulated(spectrum: str, trials: int, seed: int) -> Named:
    """Return the response "A", the sums "B" over wide bins, their "truth", and the "counts".

    "typical" is a wrong guess of the fine bins, as from an imperfect simulation.
    """
    edges, resolution, true, guessed, total = (_peaks if spectrum == "two peaks" else _falling)()
    n = len(edges) - 1
    nodes = _nodes(edges)
    A = np.diff(norm.cdf(edges[:, None, None], nodes, resolution), axis=0).mean(axis=2)
    x, typical = (total * each.sum(axis=1) / each.sum() for each in (true, guessed))
    B = np.kron(np.eye(WIDE_BINS), np.ones(n // WIDE_BINS))
    falls = spectrum == "falling"
    return {
        "edges": edges,
        "A": A,
        "B": B,
        "falls": falls,
        "typical": typical,
        "truth": B @ x,
        "unit": B @ x if falls else total / WIDE_BINS,
        "counts": np.random.default_rng(seed).poisson(A @ x, (trials, n)).astype(float),
    }


def shape_constraints(data: Named) -> Array:
    """Return G such that G x <= 0 says x >= 0, and of a falling spectrum that it is convex."""
    unit = np.eye(len(data["typical"]))
    if not data["falls"]:
        return -unit
    return np.vstack([-unit[-1:], np.diff(unit, axis=0)[-1:], -np.diff(unit, 2, axis=0)])


def _nodes(edges: Array) -> Array:
    return np.array([np.linspace(*ends, 2 * _NODES + 1)[1::2] for ends in pairwise(edges)])


def _peaks() -> tuple[Array, Array | float, Array, Array, float]:
    edges = np.linspace(-7, 7, 41)
    t = _nodes(edges)
    true = 0.3 * norm.pdf(t, -2, 1) + 0.7 * norm.pdf(t, 2, 1)
    guessed = 0.3 * norm.pdf(t, -1.8, 0.8) + 0.7 * norm.pdf(t, 1.8, 1.2)
    return edges, 0.35, true, guessed, 1e4


def _falling() -> tuple[Array, Array | float, Array, Array, float]:
    edges = np.linspace(400, 1000, 31)
    t = _nodes(edges)
    true, guessed = (t**-power * (1 - t / 3500) ** edge for power, edge in ((5, 10), (6, 12)))
    return edges, np.sqrt(1 + t + (0.05 * t) ** 2), true, guessed, 1e6
