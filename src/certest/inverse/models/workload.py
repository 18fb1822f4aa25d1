"""How much memory a design takes, and the batches that bound it."""

from certest.inverse.models.limits import SMALLER, require_memory, require_square
from certest.inverse.models.problem import InverseProblem

_BATCH_NUMBERS = 2**20
_MATRICES_HELD = 30  # by a design, for each seminorm that it works on


def _matrix_numbers(problem: InverseProblem) -> int:
    return len(problem.A) * problem.column_count if problem.is_tall else max(problem.A.shape) ** 2


def batches(problem: InverseProblem, count: int, numbers: int | None = None) -> list[slice]:
    """Runs of `count` seminorms or columns. Each needs `numbers`, or else matrices of its own."""
    step = max(1, _BATCH_NUMBERS // (numbers or _matrix_numbers(problem)))
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def require_design_fits(problem: InverseProblem, together: bool) -> None:
    """Refuse a design that would not fit. `together` says that it cannot take batches."""
    if not problem.is_tall:
        require_square("Correlated noise", len(problem.A))
    numbers, count = _MATRICES_HELD * _matrix_numbers(problem), problem.norm.seminorms
    require_memory("A design of this size", numbers + 4 * problem.B.size + count * len(problem.A))
    if together:
        advice = (
            'Under a norm such as linf, design_linear with bound="best" takes them a few at a '
            f"time. {SMALLER}"
        )
        require_memory(f"Designing for {count:,} seminorms at once", count * numbers, advice)
