"""What a task asks of a cluster, from the side of its matrices."""

import math

from certest.pipeline.tasks import Task

LARGEST_GROUPED_SIDE = 128


def memory_mb(task: Task) -> int:
    """Room for the libraries, and for 250 square matrices of doubles."""
    return 600 + math.ceil(250 * 8 * task.side**2 / 1e6)


def minutes(task: Task) -> int:
    """A limit that grows as the cube of the side, for each task that the job runs."""
    tasks = len(task.arguments["recipes"]) if task.stage == "batch" else 1
    return 5 + math.ceil(tasks * (0.1 + 5 * (task.side / 256) ** 3))


def is_small(task: Task) -> bool:
    """Whether the job is likely to take less time than its wait in a queue."""
    return task.stage != "batch" and task.side <= LARGEST_GROUPED_SIDE
