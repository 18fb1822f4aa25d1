"""Let a dense problem about a small picture take pictures, and return them."""

from math import prod
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.convolution.scenes import grid_sets
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.structured import Shifts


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
