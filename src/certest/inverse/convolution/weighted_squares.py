"""The radii of docs/theory/radii.md that apply to a filter, as weighted sums of four squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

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
from certest.inverse.models.problem import ConvolutionProblem
from certest.inverse.models.tails import NORMAL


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
