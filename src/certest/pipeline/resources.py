"""What a job asks of a cluster, from the side of its matrices, and how many points it takes."""

import math

LARGEST_GROUPED_SIDE = 128
MOST_STEPWISE_POINTS = 40  # a larger sweep runs in batches, asked or not
MOST_BATCHED_POINTS = 50
BATCH_MINUTES = 60
LEAST_BATCHES = 16  # so that a sweep of moderate size still fills a machine's cores


def memory_mb(side: int) -> int:
    """Room for the libraries, and for 250 square matrices of doubles."""
    return 600 + math.ceil(250 * 8 * side**2 / 1e6)


def minutes(side: int, steps: int = 1, grouped: bool = False) -> int:
    """A time limit for `steps` steps. A group adds up its jobs' limits, so they get no margin."""
    return (0 if grouped else 5) + math.ceil(steps * _step_minutes(side))


def batch_size(points: int, side: int, steps: int) -> int:
    """The points in a batch, for a sweep that sets none and has up to `steps` steps a point."""
    in_time = int(BATCH_MINUTES / (steps * _step_minutes(side)))
    return max(1, min(MOST_BATCHED_POINTS, math.ceil(points / LEAST_BATCHES), in_time))


def _step_minutes(side: int) -> float:
    return 0.1 + 5 * (side / 256) ** 3
