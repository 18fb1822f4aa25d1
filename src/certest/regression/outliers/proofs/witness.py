"""Outliers that provably break the fit. A share near one half is settled in exact arithmetic."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array
from certest.regression.models.matrices import row_lengths
from certest.regression.outliers.proofs.coordinates import Coordinates, equal_rows
from certest.regression.outliers.proofs.shares import nearly_breaks_at, top_sums

ON_THE_PLANE = 1e-6
# Past these budgets a possible tie stays undecided, and the witness takes one row more.
MOST_ELIMINATION_PRODUCTS = 25_000
MOST_WORD_PRODUCTS = 400_000


@dataclass(frozen=True, eq=False)
class Witness:
    """Adding `values` to the responses in `rows` of noise-free data breaks the fit.

    So does any positive multiple of them; with a dead zone or noise, any large multiple.

    Attributes
    ----------
    rows : (d,) positions in X, counted from 0.
    values : (d,) what to add to one output, or to all; the largest has size 1.
    share : the share of the loss that these rows carry; at least one half, but for a quantile.
    tie : the share is exactly one half, so the truth is only one of many minimisers.
    """

    rows: NDArray[np.intp]
    values: Array
    share: float
    tie: bool

    def renumbered(self, positions: NDArray[np.intp]) -> "Witness":
        return replace(self, rows=positions[self.rows])


def find_witness(coordinates: Coordinates, direction: Array) -> Witness:
    """Return the fewest rows, or groups, that carry half of the loss along `direction`."""
    fitted = coordinates.rows @ direction
    sizes = coordinates.by_group(np.abs(fitted))
    shares = top_sums(sizes) / sizes.sum()
    proved = coordinates.attained_shares(shares) > 0.5
    # More than half of the rows always carry more than half of the loss.
    count = int(proved.argmax()) if proved.any() else len(sizes) // 2 + 1
    if coordinates.groups is None and nearly_breaks_at(coordinates.safe_shares(shares)) < count:
        exact = _exact_witness(coordinates, direction)
        if exact is not None and len(exact.rows) <= count:
            return exact
    return heaviest_witness(coordinates, fitted, count)


def heaviest_witness(coordinates: Coordinates, fitted: Array, count: int) -> Witness:
    """Return the `count` rows, or groups, that the change `fitted`, (N,), of Q lam moves most."""
    sizes = coordinates.by_group(np.abs(fitted))
    heaviest = np.zeros(len(sizes), dtype=bool)
    heaviest[np.argpartition(sizes, -count)[-count:]] = True
    rows = np.flatnonzero(coordinates.for_rows(heaviest))
    values = fitted[rows] / coordinates.weights[rows]
    share = float(sizes[heaviest].sum() / sizes.sum())
    return Witness(rows, values / np.abs(values).max(), share, tie=False)


def _exact_witness(coordinates: Coordinates, direction: Array) -> Witness | None:
    """Snap `direction` to the rows that it nearly annuls, and add up in rational numbers."""
    annulled = coordinates.design[_annulled_rows(coordinates, direction)]
    if np.count_nonzero(annulled) * len(direction) > MOST_ELIMINATION_PRODUCTS:
        return None
    guess = coordinates.express(np.eye(len(direction)))[0] @ direction
    coefficients = _null_vector(annulled, guess)
    used = np.flatnonzero(coefficients)
    table = np.column_stack([coordinates.design[:, used], coordinates.weights])
    distinct, copy_of = equal_rows(table)
    words = sum(1 + entry.denominator.bit_length() // 64 for entry in coefficients[used])
    if not 0 < len(distinct) * words <= MOST_WORD_PRODUCTS:
        return None
    exact = _fractions(table[distinct])
    fitted = exact[:, :-1] @ coefficients[used]
    sizes, repeats = np.abs(fitted) * exact[:, -1], np.bincount(copy_of).astype(object)
    order = np.argsort(-sizes, kind="stable")
    carried = np.cumsum((sizes * repeats)[order])
    last = int(np.argmax(2 * carried >= carried[-1]))
    spare = (carried[last] - carried[-1] / 2) // sizes[order[last]]
    count = repeats[order[: last + 1]].sum() - spare
    share = (carried[last] - spare * sizes[order[last]]) / carried[-1]

    rows = np.sort(np.argsort(np.argsort(order)[copy_of], kind="stable")[:count])
    values = (fitted / np.abs(fitted[order[: last + 1]]).max()).astype(float)[copy_of[rows]]
    return Witness(rows, values, float(share), tie=share == Fraction(1, 2))


def _annulled_rows(coordinates: Coordinates, direction: Array) -> list[int]:
    """Return independent rows that span those nearly orthogonal to `direction`."""
    units = coordinates.zonotope.units
    near = np.flatnonzero(np.abs(units @ direction) < ON_THE_PLANE * np.linalg.norm(direction))
    remainders = units[near]
    chosen: list[int] = []
    while len(near) and len(chosen) < len(direction) - 1:
        lengths = row_lengths(remainders)
        pivot = lengths.argmax()
        if lengths[pivot] < 100 * ON_THE_PLANE:
            break
        chosen.append(int(coordinates.distinct[near[pivot]]))
        axis = remainders[pivot] / lengths[pivot]
        remainders -= np.outer(remainders @ axis, axis)
    return chosen


def _null_vector(rows: Array, guess: Array) -> NDArray[np.object_]:
    """Solve rows @ lam = 0 exactly, taking the entries that remain free from `guess`."""
    reduced, solution = _fractions(rows), _fractions(guess)
    pivots = {}
    for index, row in enumerate(reduced):
        if row.any():
            pivot = pivots[index] = int(np.flatnonzero(row)[0])
            row /= row[pivot]
            for other in np.flatnonzero(reduced[:, pivot]):
                if other != index:
                    reduced[other] -= reduced[other, pivot] * row
    for index, pivot in pivots.items():
        solution[pivot] -= reduced[index] @ solution
    return solution


def _fractions(numbers: Array) -> NDArray[np.object_]:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(numbers), dtype=object)
