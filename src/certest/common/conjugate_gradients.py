"""The method of preconditioned conjugate gradients, for arrays of any shape and namespace."""

from collections.abc import Callable, Iterator
from typing import Any


def conjugate_gradients(
    times: Callable[[Any], Any],
    precondition: Callable[[Any], Any],
    dot: Callable[[Any, Any], Any],
    start: Any,
    residual: Any,
) -> Iterator[tuple[Any, float, float]]:
    """Iterates towards the x with K x = b, from `start` and its `residual` b - K start.

    `times` multiplies by the positive definite K, and `precondition` by an approximate inverse M.
    Each iterate, beginning with `start`, comes with r' M r for its residual r, and with the last
    step's decrease of x' K x - 2 b' x. The caller decides when to stop, and must do so once
    r' M r is 0.
    """
    x, direction, decrease = start, precondition(residual), 0.0
    size = float(dot(residual, direction))
    while True:
        yield x, size, decrease
        image = times(direction)
        length = size / float(dot(direction, image))
        x, residual, decrease = x + length * direction, residual - length * image, length * size
        preconditioned = precondition(residual)
        size, previous = float(dot(residual, preconditioned)), size
        direction = preconditioned + size / previous * direction
