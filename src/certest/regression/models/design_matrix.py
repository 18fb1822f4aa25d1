"""The design matrix with its row weights and groups, as the fit and the certificate take them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from certest.common.checks import Array, nonnegative, real_array
from certest.common.frames import check_row_labels, read_frame
from certest.regression.models.matrices import map_blocks, probe


@dataclass(frozen=True, eq=False)
class Groups:
    """Sets of rows that fail together, such as the readings of one sensor."""

    numbers: NDArray[np.intp]  # (N,), each row's place in `labels`
    labels: np.ndarray  # (G,), sorted


@dataclass(frozen=True, eq=False)
class Design:
    """A checked design, with the names of its columns and the labels of its rows."""

    matrix: Array  # (N, n), with the intercept's ones last
    intercept: bool
    columns: list[str]  # without the intercept
    index: Collection[object]
    sample_weight: Array | None
    groups: Groups | None

    @property
    def terms(self) -> list[str]:
        """The name of each column of `matrix`, for messages."""
        return self.columns + ["the intercept"] * self.intercept

    @property
    def labels(self) -> list[str]:
        """The name of each column of `matrix`, for tables."""
        return self.columns + ["intercept"] * self.intercept

    @property
    def joint_terms(self) -> dict[str, list[int]]:
        """The terms that have several columns, named as site[T.b] and bs(x)[2], or as site_b."""
        terms: dict[str, list[int]] = {}
        for at, name in enumerate(self.columns):
            term = re.sub(r"\[T\.[^]]*\]|(?<=\))\[\d+\]", "", name)
            if term == name and (prefix := re.split(r"\[|_(?=[^_]*$)", name)[0]) != name:
                term = prefix if self.are_levels([*terms.get(prefix, []), at]) else name
            terms.setdefault(term, []).append(at)
        return {term: columns for term, columns in terms.items() if len(columns) > 1}

    def are_levels(self, columns: list[int]) -> bool:
        """Whether `columns` are indicators that exclude each other, as those of a category do."""
        values = self.matrix[:, columns]
        return bool(((values == 0) | (values == 1)).all() and values.sum(axis=1).max() <= 1)

    def read_new_rows(self, X: ArrayLike) -> Array:
        """Return one new row, (n,), or several, (B, n), with the intercept's 1 appended."""
        if (table := read_frame("x", X)) is not None:
            labels = table.names
            if table.flat:
                labels = [] if table.labels is None else list(map(str, table.labels))
            if labels != self.columns and set(labels) & set(self.columns):
                raise ValueError(f"X must have its columns in the order {', '.join(self.columns)}.")
            X = table.values[:, 0] if table.flat else table.values
        rows, width = real_array("X", X, 1, 2), len(self.columns)
        if rows.shape[-1] != width:
            raise ValueError(
                f"X must be one row, of shape ({width},), or B rows, of shape (B, {width}), but "
                f"its shape is {rows.shape}."
            )
        return np.append(rows, np.ones((*rows.shape[:-1], int(self.intercept))), axis=-1)

    def tally(self, rows: np.ndarray) -> int:
        """Count the `rows`, given by position, or the groups that they belong to."""
        return len(rows) if self.groups is None else len(np.unique(self.groups.numbers[rows]))

    def group_numbers(self, rows: slice | np.ndarray) -> NDArray[np.intp] | None:
        """Number the groups of `rows` from 0, without a gap."""
        if self.groups is None:
            return None
        return np.unique(self.groups.numbers[rows], return_inverse=True)[1]


def read_design(X: ArrayLike, intercept: bool, sample_weight: Any, groups: Any) -> Design:
    """Read an array or a data frame, without loading pandas or scikit-learn."""
    check_row_labels(X=X, sample_weight=sample_weight, groups=groups)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if table := read_frame("x", X):
        columns, names = table.values, table.names
        index = range(len(columns)) if table.labels is None else table.labels
        refuse_cells(~np.isfinite(columns), columns, index, names)
        if not len(columns) or not (names or intercept):
            raise ValueError(f"X is empty: its shape is {columns.shape}.")
    else:
        only_intercept = intercept and len(shape) == 2 and shape[0] > 0 and shape[1] == 0
        columns = np.empty(shape) if only_intercept else real_array("X", X, 1, 2)
        columns, index = columns[:, None] if columns.ndim == 1 else columns, range(len(columns))
        names = [f"column {number}" for number in range(columns.shape[1])]
    weights = None if sample_weight is None else sample_weights(sample_weight, len(columns))
    matrix = design_matrix(columns, intercept)
    return Design(matrix, intercept, names, index, weights, read_groups(groups, len(columns)))


def indicator_changes(matrix: Array, intercept: bool) -> list[Array]:
    """Return, for each category, the change of the coefficients that raises its rows alone by 1.

    A category is where an indicator is 1. With an intercept it is also where a run of indicators
    that exclude each other are all 0: the level that has no column.
    """
    axes, changes, covered = np.eye(matrix.shape[1]), list[Array](), None
    sample = matrix[probe(len(matrix))]
    for at in range(len(axes) - intercept):
        if not all(((each == 0) | (each == 1)).all() for each in (sample[:, at], matrix[:, at])):
            covered = None
            continue
        high = matrix[:, at] == 1
        changes.insert(0, axes[at])
        if intercept:
            if covered is None or (covered & high).any():
                covered = np.zeros(len(matrix), dtype=bool)
                changes.append(axes[-1].copy())
            covered |= high
            changes[-1][at] = -1
    return changes


def moved_rows(matrix: Array, change: Array) -> NDArray[np.bool_]:
    """Mark the rows whose fit a `change` of few coefficients moves."""
    return np.asarray(sum(change[at] * matrix[:, at] for at in np.flatnonzero(change)) != 0)


def refuse_cells(refused: np.ndarray, values: Array, index: Any, names: list[str]) -> None:
    """Name the first of the `refused` cells of `values`, which are not finite, if there is one."""
    if refused.any():
        row, column = np.argwhere(refused)[0]
        problem = "missing (NaN)" if np.isnan(values[row, column]) else f"{values[row, column]}"
        others = f", and {refused.sum() - 1} more cells are not finite" * int(refused.sum() > 1)
        raise ValueError(f"Row {index[row]}, column {names[column]!r} is {problem}{others}.")


def design_matrix(columns: Array, intercept: bool) -> Array:
    """Copy `columns` into a matrix stored by columns, with ones last if there is an `intercept`."""
    total, width = columns.shape
    design = np.empty((total, width + intercept), order="F")
    map_blocks(lambda part: np.copyto(design[part, :width], columns[part]), *design.shape)
    design[:, width:] = 1
    return design


def sample_weights(given: Any, rows: int) -> Array:
    """Return `given` as (rows,) nonnegative weights; one number stands for all, and None for 1."""
    if table := read_frame("sample_weight", given):
        given = table.values[:, 0] if len(table.names) == 1 else table.values
    weights = real_array("sample_weight", 1 if given is None else given, 0, 1)
    if weights.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {rows} rows.")
    nonnegative(f"sample_weight[{weights.argmin()}]", weights.min())
    return np.full(rows, weights)


def read_groups(given: Any, rows: int) -> Groups | None:
    """Read one label for each of `rows` rows: numbers, text or dates."""
    if given is None:
        return None
    labels = np.asarray(given)
    if labels.shape != (rows,):
        raise ValueError(f"groups needs a label for each of {rows} rows, not shape {labels.shape}.")
    try:
        distinct, numbers = np.unique(labels, return_inverse=True)
        complete = all(label is not None and label == label for label in distinct)
    except TypeError:
        complete = False
    if not complete:
        raise ValueError("groups has a missing label, or mixes text and numbers.")
    return Groups(numbers, distinct)
