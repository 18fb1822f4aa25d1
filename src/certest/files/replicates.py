"""Read the stacks of matrices in a problem file, and estimate A from replicates."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.common.names import key, listed
from certest.files import schema
from certest.files.arrays import Labelled, Names, load
from certest.inverse.models.limits import require_room
from certest.inverse.models.replicates import FEWEST
from certest.inverse.models.rounding import recorded_steps
from certest.inverse.models.uncertainty import Uncertainty


def read_replicates(replicates: schema.Replicates, folder: Path) -> tuple[Labelled, Uncertainty]:
    """A, which is the replicates' mean, and the uncertainty that their spread shows."""
    options: dict[str, Any] = {"averaged": replicates.averaged}

    def with_resolution(A: Labelled) -> dict[str, Any]:
        given = replicates.resolution
        return options | ({"resolution": entries_like(A, load(given, folder))} if given else {})

    if replicates.mean and replicates.sd and replicates.count:
        A = load(replicates.mean, folder)
        sd = entries_like(A, load(replicates.sd, folder))
        count = load(replicates.count, folder).vector(A.values.shape[-1], A.columns)
        return A, Uncertainty.summaries(A.values, sd, count, **with_resolution(A))
    options["entrywise"] = replicates.entrywise
    if replicates.columns is None:
        sources = replicates.matrices or []
        first = load(sources[0], folder)
        stack = read_stack(sources, folder, first.rows, first.columns)
        A = replace(first, values=stack.mean(axis=0))
        return A, Uncertainty.replicates(stack, **with_resolution(A))
    table = load(replicates.columns, folder, any_length=True)
    groups = _groups(table)
    samples = [table.values[rows] for rows in groups.values()]
    mean = np.column_stack([each.mean(axis=0) for each in samples])
    A = Labelled(mean, table.origin, table.columns, tuple(groups))
    if (replicates.columns.normalise or replicates.columns.scale) and not replicates.resolution:
        options["resolution"] = _steps_as_recorded(replicates.columns, folder, groups)
    return A, Uncertainty.column_replicates(samples, **with_resolution(A))


def entries_like(A: Labelled, given: Labelled) -> Array:
    """A value for each entry of A, in the order of its names; one number stands for them all."""
    if not given.values.ndim:
        return np.full(A.values.shape, given.values)
    return given.matrix(A.rows, A.columns)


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


def _steps_as_recorded(source: schema.Source, folder: Path, groups: dict[str, list[int]]) -> Array:
    """The recorded steps, in the new units. Scaling and normalising would hide them."""
    changes: list[dict[str, Any]] = [{"scale": None}, {}]
    raw, scaled = (
        load(
            source.model_copy(update={"normalise": False} | change), folder, any_length=True
        ).values
        for change in changes
    )
    factors = np.abs(scaled).max(axis=0) / np.maximum(np.abs(raw).max(axis=0), 1e-300)
    sums = [scaled[rows].sum(axis=1).min() if source.normalise else 1 for rows in groups.values()]
    return np.asarray(
        recorded_steps([raw[rows] for rows in groups.values()]) * factors[:, None] / sums
    )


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
