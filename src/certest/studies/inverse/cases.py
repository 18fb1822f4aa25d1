"""What the problem step hands to the later ones."""

from dataclasses import dataclass

from certest.common.archive import storable
from certest.common.checks import Array
from certest.inverse.models.problem import InverseProblem


@storable
@dataclass(frozen=True)
class Case:
    """A problem. With a measured `record`, errors are simulated at that record's "signal"."""

    problem: InverseProblem
    record: dict[str, Array] | None = None
