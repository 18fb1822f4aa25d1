"""The step rule that the interior-point methods share."""

import numpy as np

from certest.common.checks import Array


def step_to_boundary(closing: Array, fraction: float) -> Array:
    """Return the step, at most 1, that uses up `fraction` of the slack that closes first.

    `closing` is the largest -move / slack over the slacks, for each problem of a batch.
    """
    return fraction / np.maximum(closing, fraction)


def centring(predicted: Array, present: Array, least: float) -> Array:
    """Mehrotra's factor of the barrier: the cube of the part of the gap that the predictor leaves.

    That part is taken to be between `least` and 1.
    """
    factor: Array = np.minimum(np.maximum(predicted / present, least), 1) ** 3
    return factor
