"""The linear estimate of least average error, among those whose radius is nearly the least."""

from dataclasses import replace
from functools import partial

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.arguments import arguments
from certest.inverse.certificates.formulas import Formula
from certest.inverse.estimators.bounds import Candidate, ignoring_the_data, proposed
from certest.inverse.estimators.linear import LinearEstimator, analysed, best_of
from certest.inverse.solvers.average import AverageError
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear import propose_contrast
from certest.inverse.solvers.operators import Operators

LARGEST_EXCESS = 1.25  # of the radius over the least
_MOST_SOLVES = 8
_NEAR = 0.02  # of the cap: a radius this close to it ends the search


def least_average(least: LinearEstimator, bound: str, control: Control) -> LinearEstimator:
    """Move from the estimator of least radius towards the Wiener filter, as far as the cap allows.

    If the norm's seminorms have coordinates of their own, each has a cap of its own.
    """
    problem, epsilon, norm = least.problem, least.epsilon, least.problem.norm
    if control.stopped or not problem.B.any():
        return least
    formulas, ignoring = arguments(problem, epsilon, bound), ignoring_the_data(problem, control)
    operators = Operators.for_design(problem, control.xp)
    average = AverageError(operators)

    def estimator_of(G: Array) -> LinearEstimator:
        found = analysed(problem, norm.assemble(G).T, formulas, ignoring, control)
        return replace(best_of(problem, epsilon, found, ignoring), is_average=True)

    def judged(radii: Array) -> Array:
        return radii if norm.is_blockwise else np.full(len(radii), radii.max())

    lowest = judged(least.seminorm_radii())
    cap = LARGEST_EXCESS * (1 - min(least.gap, 0.1)) * lowest
    wiener = estimator_of(average.wiener)
    if (judged(wiener.seminorm_radii()) <= cap).all():
        return wiener
    path = _Path(lowest, norm.images(least.contrast.T), cap * (1 - 2 * control.tol))
    path.add(np.full(len(cap), np.inf), judged(wiener.seminorm_radii()), average.wiener)
    formula = next((each for each in formulas if each.name == least.argument), formulas[0])
    weights: Array = cap**2 / (judged(average.excess(path.inner)) + 1e-300 + 1e-20 * cap**2)
    for _ in range(_MOST_SOLVES):
        if control.stopped or path.is_settled:
            break
        found = _penalised(operators, formula, average, weights, control)
        path.add(weights, judged(found.radii), norm.images(found.contrast.T))
        weights = path.next_weights(weights)
    blended = estimator_of(path.blend())
    return blended if (judged(blended.seminorm_radii()) <= cap).all() else least


def _penalised(
    operators: Operators, formula: Formula, average: AverageError, weights: Array, control: Control
) -> Candidate:
    problem, penalised = operators.problem, partial(average.penalised, formula, weights)
    tied = not problem.norm.is_separable
    found = propose_contrast(operators, formula, control, tied, penalised=penalised)
    return proposed(problem, formula, found)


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
