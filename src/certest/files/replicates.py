"""Read the stacks of matrices in a problem file, and estimate A from replicates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from certest.common.checks import Array
from certest.files import schema
from certest.files.arrays import Labelled, Names, load
from certest.files.names import key, listed
from certest.inverse.models.limits import require_room
from certest.inverse.models.uncertainty import Uncertainty


def read_replicates(replicates: schema.Replicates, folder: Path) -> tuple[Labelled, Uncertainty]:
    """A, which is the replicates' mean, and the uncertainty that their spread shows."""
    if replicates.columns is None:
        sources = replicates.matrices or []
        first = load(sources[0], folder)
        stack = read_stack(sources, folder, first.rows, first.columns)
        stack = _averaged(stack, replicates.averaged)
        measured = Uncertainty.replicates(stack, replicates.entrywise)
        return replace(first, values=np.asarray(measured.replicate_mean)), measured
    table = load(replicates.columns, folder, any_length=True)
    if table.rows is None:
        raise ValueError("`columns` needs a table whose `labels` say what each row measures.")
    groups: dict[str, list[int]] = {}
    for at, label in enumerate(table.rows):
        groups.setdefault(key(label), []).append(at)
    names = tuple(table.rows[rows[0]] for rows in groups.values())
    if alone := [table.rows[rows[0]] for rows in groups.values() if len(rows) < 2]:
        raise ValueError(
            f"Each column needs at least 2 replicates, but {table.origin} has one of "
            f"{listed(alone)}. Check that `labels` names the column that groups the rows."
        )
    samples = [_averaged(table.values[rows], replicates.averaged) for rows in groups.values()]
    measured = Uncertainty.column_replicates(samples, replicates.entrywise)
    mean = np.asarray(measured.replicate_mean)
    return Labelled(mean, table.origin, table.columns, names), measured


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


def _averaged(samples: Array, specimens: float) -> Array:
    """Shrink r replicates about their mean, so that they describe the mean of k fresh specimens.

    That differs from the replicates' mean with a covariance of S (1/k + 1/r), not S (1 + 1/r).
    """
    mean, share = samples.mean(axis=0), 1 / len(samples)
    return np.asarray(mean + (samples - mean) * np.sqrt((1 / specimens + share) / (1 + share)))
