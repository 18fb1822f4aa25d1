"""The linear estimate of least average error, among those whose radius is nearly the least."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.arguments import valid_formulas
from certest.inverse.certificates.formulas import Formula
from certest.inverse.estimators.certified import CertifiedContrast, ignoring_the_data, proposed
from certest.inverse.estimators.linear import LinearEstimator, analysed, best_of
from certest.inverse.models.problem import InverseProblem
from certest.inverse.solvers.average import AverageError
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear_proposals import propose_contrast
from certest.inverse.solvers.operators import Operators

LARGEST_EXCESS = 1.25  # of the radius over the least
_MOST_SOLVES = 8
_NEAR = 0.02  # of the cap: a radius this close to it ends the search


class AverageDesign:
    """The Wiener filter of a typical signal, and the contrasts between it and the least radius."""

    def __init__(
        self, problem: InverseProblem, epsilon: float, bound: str, control: Control
    ) -> None:
        self._problem, self._epsilon, self._control = problem, epsilon, control
        self._formulas = valid_formulas(problem, epsilon, bound)

    @cached_property
    def ignoring(self) -> CertifiedContrast:
        """The estimate that ignores the data."""
        return ignoring_the_data(self._problem, self._control)

    @cached_property
    def _operators(self) -> Operators:
        return Operators.for_design(self._problem, self._control.xp)

    @cached_property
    def _average(self) -> AverageError:
        return AverageError(self._operators)

    @cached_property
    def wiener(self) -> LinearEstimator:
        """The estimator of least average error, whatever its radius."""
        return self._certified(self._average.wiener)

    def _certified(self, G: Array) -> LinearEstimator:
        problem, contrast = self._problem, self._problem.norm.assemble(G).T
        found = analysed(problem, contrast, self._formulas, self.ignoring, self._control)
        return replace(best_of(problem, self._epsilon, found, self.ignoring), is_average=True)

    def _capped(self, values: Array) -> Array:
        """(L,): what each cap applies to. Seminorms that share coordinates have one cap."""
        return values if self._problem.norm.is_blockwise else np.full(len(values), values.max())

    def near(self, least: LinearEstimator) -> LinearEstimator:
        """Move from the estimator of least radius towards the Wiener filter, up to the cap."""
        control, norm, capped = self._control, self._problem.norm, self._capped
        if control.stopped or not self._problem.B.any():
            return least
        lowest, highest = (capped(each.seminorm_radii()) for each in (least, self.wiener))
        cap = LARGEST_EXCESS * (1 - min(least.gap, 0.1)) * lowest
        if (highest <= cap).all():
            return self.wiener
        path = _Path(lowest, norm.images(least.contrast.T), cap * (1 - 2 * control.tol))
        path.add(np.full(len(cap), np.inf), highest, self._average.wiener)
        formula = next((f for f in self._formulas if f.name == least.argument), self._formulas[0])
        excess = capped(self._average.excess(path.inner))
        weights: Array = cap**2 / (excess + 1e-300 + 1e-20 * cap**2)
        for _ in range(_MOST_SOLVES):
            if control.stopped or path.is_settled:
                break
            found = self._penalised(formula, weights)
            path.add(weights, capped(found.radii), norm.images(found.contrast.T))
            weights = path.next_weights(weights)
        blended = self._certified(path.blend())
        return blended if (capped(blended.seminorm_radii()) <= cap).all() else least

    def _penalised(self, formula: Formula, weights: Array) -> CertifiedContrast:
        """The contrast of least squared radius plus `weights` (L,) times the average error."""
        penalised = partial(self._average.penalised, formula, weights)
        tied = not self._problem.norm.is_separable
        found = propose_contrast(self._operators, formula, self._control, tied, penalised=penalised)
        return proposed(self._problem, formula, found)


class _Path:
    """For each seminorm, the best contrasts known within the aim and beyond it, by their weight."""

    def __init__(self, lowest: Array, G: Array, aim: Array) -> None:
        self._aim, self._contrasts = np.maximum(aim, lowest), np.array([G, G])
        self._radii = np.array([lowest, np.full(len(G), np.inf)])
        self._weights = np.array([np.zeros(len(G)), np.full(len(G), np.inf)])

    @property
    def inner(self) -> Array:
        return np.asarray(self._contrasts[0])

    @property
    def is_settled(self) -> bool:
        near = np.abs(self._radii - self._aim).min(axis=0) <= _NEAR * self._aim
        return bool((near | np.isinf(self._weights[0])).all())

    def add(self, weights: Array, radii: Array, G: Array) -> None:
        rows = np.flatnonzero(np.isfinite(self._weights[0]))  # the others have the Wiener filter
        at = (radii > self._aim).astype(int)[rows], rows
        self._weights[at], self._radii[at], self._contrasts[at] = (
            weights[rows],
            radii[rows],
            G[rows],
        )

    def next_weights(self, last: Array) -> Array:
        low, high = self._weights
        known, fraction = (low > 0) & np.isfinite(high), np.clip(self._fraction(), 0.2, 0.8)
        between = np.where(known, low, 1) ** (1 - fraction) * np.where(known, high, 1) ** fraction
        unbracketed = last * np.where(np.isinf(low), 1, np.where(low > 0, 5, 0.2))
        return np.where(known, between, unbracketed)

    def _fraction(self) -> Array:
        return np.asarray((self._aim - self._radii[0]) / (self._radii[1] - self._radii[0]))

    def blend(self) -> Array:
        """The radius is convex, so this blend of the two is within the aim."""
        inner, outer = self._contrasts
        return np.asarray(inner + self._fraction()[:, None, None] * (outer - inner))
