"""Turn users' observations, also small pictures, into the array that a model describes."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certest.common.checks import Array, number_array
from certest.common.names import key, listed, overlap, positions
from certest.common.rounding import rounding_step
from certest.common.wording import ceiling
from certest.inverse.convolution.data_checks import unusable
from certest.inverse.models.noise import AdditiveNoise, Gaussian, Poisson
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.scenes import grid_sets
from certest.inverse.models.structured import Shifts
from certest.inverse.models.uncertainty import stacked_parts

_PROBED = 1024  # readings, in which a step of rounding is sought


def model_readings(
    problem: InverseProblem,
    omega: Any,
    shape: tuple[int, ...],
    names: Sequence[str] | None,
    allow_missing: bool = False,
    copy: bool = True,
) -> tuple[Array, tuple[int, ...]]:
    """A batch (batch, ..., m) of data given in `shape`, and the leading axes that it came with."""
    omega, ranks = by_name(omega, shape, names), range(len(shape), len(shape) + 4)
    data = number_array(
        "omega", omega, *ranks, allow_complex=True, allow_missing=allow_missing, copy=copy
    )
    if data.shape[-len(shape) :] != shape:
        raise ValueError(
            f"omega must have shape {shape}, or {('batch', *shape)} with one observation "
            f"a row, not {data.shape}."
        )
    batch = data.reshape(-1, *shape)
    if problem.is_complex:
        batch = stacked_parts(np.where(np.isnan(batch), complex(np.nan, np.nan), batch), axis=-1)
    elif np.iscomplexobj(batch):
        raise ValueError("omega is complex, but A is real. State the problem with A + 0j.")
    if problem.normalised:
        sums = batch.sum(axis=-1, keepdims=True, dtype=float)
        if np.isnan(sums).any():
            raise ValueError("Readings that are divided by their sum cannot have missing ones.")
        if (bad := (sums <= 0).reshape(len(batch), -1).any(axis=1)).any():
            raise ValueError(f"Observation {bad.argmax() + 1} has no positive sum to divide by.")
        batch = batch / sums
    if isinstance(problem.noise, Poisson) and (bad := (batch < 0) | (batch % 1 > 0)).any():
        raise ValueError(
            f"Poisson readings are counts, but observation {np.argwhere(bad)[0, 0] + 1} has "
            f"{batch[bad][0]:g}. Pass the raw counts, with exposures in A and the background in "
            "the noise."
        )
    return batch, data.shape[: -len(shape)]


def visible_step(readings: Array) -> float:
    """The step to which some of the `readings` are seen to be rounded, to three digits; or 0."""
    step = rounding_step(readings.flat[:: readings.size // _PROBED + 1])
    return step and ceiling(step * (1 - 1e-9), 3)


def contradicting_step(problem: InverseProblem, batch: Array) -> float:
    """The step of a rounding of `batch` (..., m) that the model rules out, or 0.

    Gaussian errors cannot give readings on a grid, though those of the wider classes can. A step
    below their standard deviation is let pass: rounding then acts as independent noise, with a
    bias under 1e-9 steps, and is part of any sigma that was measured on such readings.
    """
    noise, m = problem.noise, batch.shape[-1]
    if not isinstance(noise, Gaussian) or noise.resolution:
        return 0.0
    rows = batch.reshape(-1, m)
    rows = rows[:: rows.size // _PROBED + 1]
    if (rows == rows[0]).all():  # copies of one observation are no ties
        rows = rows[:1]
    if not (step := visible_step(rows)):
        return 0.0
    variances, measured = noise.variances(m), problem.uncertainty.measured
    if families := (*problem.families, *([measured.spread()] if measured else [])):
        x = np.linalg.lstsq(problem.mean_matrix, np.nan_to_num(rows[0]), rcond=1e-2)[0]
        variances = variances + sum(f.tall_covariance(x[None, None]).diagonal() for f in families)
    return step if 0 < np.sqrt(np.median(variances)) < step else 0.0


def require_alike(labels: Mapping[str, Sequence[Any]], samples: int, advice: str) -> None:
    """Refuse to take consecutive rows for repeats of one signal if their labels differ."""
    for name, cells in labels.items():
        for row, cell in enumerate(cells):
            if str(cell) != str(first := cells[row - row % samples]):
                raise ValueError(
                    f"Each {samples} rows in turn would be repeats of one signal, but their "
                    f"{name!r} differs: {first!r} and {cell!r}. {advice.format(name=name)}"
                )


def by_name(given: Any, shape: tuple[int, ...], names: Sequence[str] | None) -> Any:
    """A frame's readings, by name where it has any of `names`; anything else as it is."""
    if isinstance(given, np.ndarray | list | tuple | float | int):
        return given
    import narwhals.stable.v2 as nw

    from certest.common.frames import row_labels

    if names and (index := row_labels(given)) is not None:
        rows, columns = ([str(each) for each in axis] for axis in (index, given.axes[-1]))
        if overlap(names, rows) and (given.ndim == 1 or not overlap(names, columns)):
            given = given.iloc[_places(names, rows)].T
    frame = nw.from_native(given, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return given
    series, found = list(frame.iter_columns()), [str(name) for name in frame.columns]
    is_number = [each.to_numpy().dtype.kind in "biufc" for each in series]
    used = [at for at, numeric in enumerate(is_number) if numeric]
    if names and overlap(names, found):
        used = _places(names, found)
    values = np.column_stack([series[at].to_numpy() for at in used] or [np.empty((0, 0))])
    if len(shape) == 1 or len(values) % shape[0]:
        return values
    labels = {found[at]: each.to_list() for at, each in enumerate(series) if at not in used}
    require_alike(labels, shape[0], "Sort the rows by {name!r}, or drop that column.")
    return values if len(values) == shape[0] else values.reshape(-1, shape[0], len(used))


def _places(names: Sequence[str], found: Sequence[str]) -> list[int]:
    if absent := [name for name in names if key(name) not in set(map(key, found))]:
        raise ValueError(f"omega lacks the estimator's observations {listed(absent)}.")
    return positions(names, found, "omega", "column")


def picture_shape(problem: InverseProblem) -> tuple[int, ...] | None:
    """That of the observations, if the signal set or the errors say that they are a picture."""
    stated = [each.shape for each in grid_sets(problem.signals) if each]
    stated += [f.output_grid for f in problem.uncertainty.families if isinstance(f, Shifts)]
    return next((s for s in stated if len(s) == 2 and prod(s) == len(problem.A)), None)


def flattened(problem: InverseProblem, omega: Any) -> Any:
    """Pictures (..., rows, columns) as rows of readings. Anything else is returned itself."""
    shape = picture_shape(problem)
    if shape is None or shape[1] == len(problem.A) or np.shape(omega)[-2:] != shape:
        return omega
    return np.reshape(np.asanyarray(omega), (*np.shape(omega)[:-2], -1))


def recovered_shape(problem: InverseProblem) -> tuple[int, ...] | None:
    """`picture_shape`, if what is estimated is the pixels, in the Euclidean norm."""
    shape = picture_shape(problem)
    is_plain = shape and np.array_equal(problem.norm.roots @ problem.B, np.eye(prod(shape))[None])
    return shape if is_plain else None


def as_pictures(problem: InverseProblem, estimates: Array) -> Array:
    """Estimates (..., nu) as pictures, if they are the pixels."""
    shape = picture_shape(problem)
    if shape is None or not np.array_equal(problem.B, np.eye(prod(shape))):
        return estimates
    return estimates.reshape(*estimates.shape[:-1], *shape)


def clipped_pictures(problem: InverseProblem, batch: Array) -> NDArray[np.bool_]:
    """Which observations are pictures with a clipped pixel, which every dense estimate reads."""
    if not picture_shape(problem) or not isinstance(noise := problem.noise, AdditiveNoise):
        return np.zeros(len(batch), bool)
    lower, upper = problem.signals.bounds
    limits = float(lower.min()), float(upper.max())
    return np.array([unusable(each, limits, noise) is not None for each in batch])
