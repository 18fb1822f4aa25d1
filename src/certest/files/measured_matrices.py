"""Read the stacks of matrices in a problem file, and estimate A from replicates.

`resolution` is in the units of the files. `scale` and `normalise` change it with the values.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.common.names import key, listed
from certest.common.rounding import largest_steps
from certest.files import schema
from certest.files.arrays import Labelled, Names, load
from certest.inverse.models.limits import require_room
from certest.inverse.models.replicates import (
    ASK_FOR_RESOLUTION,
    FEWEST,
    Specimens,
    require_unrounded,
)
from certest.inverse.models.uncertainty import Uncertainty


def read_replicates(stated: schema.ReplicatesSection, folder: Path) -> tuple[Labelled, Uncertainty]:
    """A, which is the replicates' mean, and the uncertainty that their spread shows."""
    if stated.mean and stated.sd and stated.count:
        return _summaries(stated, [stated.mean, stated.sd, stated.count], folder)
    A, errors = _columns(stated, folder) if stated.columns else _matrices(stated, folder)
    assert isinstance(errors.measured, Specimens)
    is_declared = bool(stated.resolution) and not any(each.normalise for each in stated.sources())
    return A, replace(errors, measured=replace(errors.measured, is_declared=is_declared))


def entries_like(A: Labelled, given: Labelled) -> Array:
    """A value for each entry of A, in the order of its names; one number stands for them all."""
    if not given.values.ndim:
        return np.full(A.values.shape, given.values)
    return given.matrix(A.rows, A.columns)


def read_stack(sources: list[schema.Source], folder: Path, rows: Names, columns: Names) -> Array:
    """(q, m, n), from files that each hold one matrix or a stack."""
    parts = []
    for source in sources:
        part = load(source, folder).matrix(rows, columns)
        parts.append(part.reshape(-1, *part.shape[-2:]))
        require_room("The stack", sum(each.size for each in parts))
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"The matrices must have one shape, not {sorted(shapes)}.")
    return np.concatenate(parts)


def _summaries(
    stated: schema.ReplicatesSection, sources: list[schema.Source], folder: Path
) -> tuple[Labelled, Uncertainty]:
    A, sd, count = (load(each, folder) for each in sources)
    if stated.resolution:
        recorded = _declared(stated.resolution, folder, A)
        steps = np.maximum(*(_in_new_units(recorded, each, folder, A) for each in sources[:2]))
    else:
        require_unrounded(*(load(_as_recorded(each), folder).values for each in sources[:2]))
        steps = np.zeros(A.values.shape)
    sizes = count.vector(A.values.shape[-1], A.columns)
    return A, Uncertainty.summaries(
        A.values, entries_like(A, sd), sizes, stated.averaged, resolution=steps
    )


def _matrices(stated: schema.ReplicatesSection, folder: Path) -> tuple[Labelled, Uncertainty]:
    sources = stated.matrices or []
    first = load(sources[0], folder)
    stack = read_stack(sources, folder, first.rows, first.columns)
    A = replace(first, values=stack.mean(axis=0))
    if stated.resolution:
        recorded = _declared(stated.resolution, folder, A)
    else:
        values = read_stack(list(map(_as_recorded, sources)), folder, A.rows, A.columns)
        recorded = _bounded(list(values.transpose(2, 0, 1)), A)
    steps = np.max([_in_new_units(recorded, each, folder, A) for each in sources], axis=0)
    return A, Uncertainty.replicates(
        stack, stated.entrywise, averaged=stated.averaged, resolution=steps
    )


def _columns(stated: schema.ReplicatesSection, folder: Path) -> tuple[Labelled, Uncertainty]:
    assert stated.columns
    table = load(stated.columns, folder, any_length=True)
    groups = _groups(table)
    samples = [table.values[rows] for rows in groups.values()]
    mean = np.column_stack([each.mean(axis=0) for each in samples])
    A = Labelled(mean, table.origin, table.columns, tuple(groups))
    if stated.resolution:
        recorded = _declared(stated.resolution, folder, A)
    else:
        values = load(_as_recorded(stated.columns), folder, any_length=True).values
        recorded = _bounded([values[rows] for rows in groups.values()], A)
    of_cells: Array = np.empty(table.values.shape)
    for rows, column in zip(groups.values(), recorded.T, strict=True):
        of_cells[rows] = column
    of_cells = _in_new_units(of_cells, stated.columns, folder, Labelled(of_cells, table.origin))
    steps = np.column_stack([of_cells[rows].max(axis=0) for rows in groups.values()])
    return A, Uncertainty.column_replicates(
        samples, stated.averaged, entrywise=stated.entrywise, resolution=steps
    )


def _groups(table: Labelled) -> dict[str, list[int]]:
    """The rows that measure each column of A."""
    if table.rows is None:
        raise ValueError("`columns` needs a table whose `labels` say what each row measures.")
    groups: dict[str, list[int]] = {}
    for at, label in enumerate(table.rows):
        groups.setdefault(key(label), []).append(at)
    if few := [table.rows[rows[0]] for rows in groups.values() if len(rows) < FEWEST]:
        raise ValueError(
            f"Each column needs at least {FEWEST} replicates, but {table.origin} has fewer of "
            f"{listed(few)}. Check that `labels` names the column that groups the rows."
        )
    return {table.rows[rows[0]]: rows for rows in groups.values()}


def _as_recorded(source: schema.Source) -> schema.Source:
    return source.model_copy(update={"scale": None, "normalise": False})


def _declared(resolution: schema.Source, folder: Path, A: Labelled) -> Array:
    """(m, n), from one step, a step for each reading, or a step for each entry of A."""
    given, m = load(resolution, folder), len(A.values)
    if given.is_vector and given.values.size == m:
        return np.broadcast_to(given.vector(m, A.rows)[:, None], A.values.shape)
    if (steps := entries_like(A, given)).shape != A.values.shape:
        raise ValueError(
            f"`resolution` must be one number, one for each of the {m} readings, or a matrix of "
            f"the shape {A.values.shape}."
        )
    return steps


def _bounded(columns: list[Array], A: Labelled) -> Array:
    """(m, n): the coarsest steps that could have given the replicates (r_j, m) of each column."""
    if min(map(len, columns)) < FEWEST:
        raise ValueError(f"`matrices` needs at least {FEWEST} replicates, not {len(columns[0])}.")
    steps = np.column_stack([largest_steps(samples) for samples in columns])
    for row, column in np.argwhere(np.isinf(steps)).tolist():
        reading = repr(A.rows[row]) if A.rows else row + 1
        unknown = repr(A.columns[column]) if A.columns else f"column {column + 1}"
        raise ValueError(
            f"Reading {reading} of {unknown} is {columns[column][0, row]:g} in every replicate, "
            f"which does not show to which step it was rounded. {ASK_FOR_RESOLUTION}"
        )
    return steps


def _in_new_units(steps: Array, source: schema.Source, folder: Path, like: Labelled) -> Array:
    """The `steps` of recorded values after the source's `scale` and `normalise`, ordered as `like`.

    If v_i errs by d_i, then p_i = v_i / sum(v) errs by (d_i - p_i sum(d)) / (sum(v) - sum(d)).
    """
    if not (source.scale or source.normalise):
        return steps
    scaled = load(source.model_copy(update={"normalise": False}), folder, any_length=True)
    values = scaled.matrix(like.rows, like.columns)
    if source.scale:
        in_file = scaled.transposed if source.transpose else scaled
        factors = load(source.scale, folder).vector(in_file.matrix().shape[-1], in_file.columns)
        in_file = replace(in_file, values=np.broadcast_to(np.abs(factors), in_file.matrix().shape))
        aligned = in_file.transposed if source.transpose else in_file
        steps = steps * aligned.matrix(like.rows, like.columns)
    if source.normalise:
        axis = -2 if source.transpose else -1
        sums, errors = values.sum(axis, keepdims=True), steps.sum(axis, keepdims=True)
        if (errors >= 2 * sums).any():
            raise ValueError(
                f"{like.origin}: rounding could account for a row's whole sum. {ASK_FOR_RESOLUTION}"
            )
        steps = (steps + np.abs(values / sums) * errors) / (sums - errors / 2)
    return np.asarray(steps.reshape(-1, *steps.shape[-2:]).max(axis=0))
