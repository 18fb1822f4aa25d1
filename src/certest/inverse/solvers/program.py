"""What the descent asks of a program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.inverse.models.signals import Indices


class Evaluation(ABC):
    """A program at one point, under the multipliers of that moment."""

    value: float  # of the smoothed objective

    @abstractmethod
    def gradient(self) -> Any:
        """That of `value`."""

    @abstractmethod
    def preconditioner(self) -> Callable[[Any], Any]:
        """An approximate inverse Hessian."""

    @abstractmethod
    def multiplier_move(self) -> float:
        """How much of `value` is owed to the multipliers' distance from their centre."""

    @abstractmethod
    def upper(self) -> tuple[Array, Array]:
        """The true objective, and the guess of the optimum that the multipliers suggest."""

    @abstractmethod
    def lower_bounds(self, tol: float) -> list[Iterator[Array]]:
        """Ways to bound the optimum by duality. Each computes its bounds as they are asked for."""


class Program(ABC):
    """A function of one flat vector."""

    stage: str
    xp: Any = np
    start: Any
    first_log: int  # the entries from here on are logarithms of positive multipliers
    negligible: Array | float = 0.0  # an objective this small counts as zero
    owners: Indices | None = None  # for each entry, which of the P programs it belongs to
    most_steps = 60  # in a round
    is_finished = False  # a program with no lower bound says when it is
    single_error = 0.0  # if positive, evaluations are in single precision, and this inexact

    def working(self, array: Any) -> Any:
        """An array in the precision of the moment."""
        return np.asarray(array, np.float32) if self.single_error else array

    def lends(self, array: Any) -> bool:
        """Whether an earlier evaluation's array is still in the precision of the moment."""
        return bool(array.dtype == self.xp.float64) != bool(self.single_error)

    @abstractmethod
    def evaluate(self, point: Any) -> Evaluation:
        """The program at `point`."""

    @abstractmethod
    def recentre(self, last: Any, penalty: float, barrier: float) -> None:
        """Move the multipliers to those of an evaluation, and set the barrier's relative weight."""

    def evaluate_again(self, point: Any, last: Any) -> Evaluation:
        """`evaluate` after `recentre`. `last` was made at this point, and may lend its products."""
        return self.evaluate(point)
