"""The result of a recovery, and what a whole batch says about the model."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from certest.common.checks import Array, flag
from certest.common.frames import row_labels
from certest.common.intervals import Intervals
from certest.common.names import or_numbered
from certest.inverse.models.noise import Poisson

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGNIFICANCE = 0.01  # the conventional strict level, for the binomial test of a batch


@dataclass(frozen=True)
class BatchTest:
    """The binomial test of whether epsilon explains the contradictions in a batch.

    Attributes
    ----------
    contradictions, observations : int
        How many observations contradict the model on their own, and how many there are.
    epsilon : float
        The probability with which one observation may do so under the model.
    step : float
        The step of a rounding that the readings show and the model rules out, or 0.
    """

    contradictions: int
    observations: int
    epsilon: float
    step: float = 0.0

    @property
    def is_excessive(self) -> bool:
        """Whether independent observations would give so many less than once in 100 batches."""
        tail = bdtrc(self.contradictions - 1, self.observations, self.epsilon)
        return bool(tail < _SIGNIFICANCE)

    @property
    def rejects_model(self) -> bool:
        """Whether they are also the majority, or there is a `step`. Then nothing is certified."""
        is_majority = 2 * self.contradictions > self.observations
        return bool(self.step) or (is_majority and self.is_excessive)

    def __str__(self) -> str:
        if self.step:
            return (
                f"The readings are rounded in steps of {self.step:g}, which exceed the declared "
                "noise and do not average out. Give that step as the noise's `resolution`."
            )
        if not self.is_excessive:
            return ""
        excess = f"That is more than epsilon = {self.epsilon:g} can explain"
        if not self.rejects_model:
            return f"{excess}, so the other bounds are in doubt too."
        rest = ", and the other observations are not certified either"
        return f"{excess}. The model is rejected{rest * (self.contradictions < self.observations)}."


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Intervals):  # numpydoc ignore=PR01
    """The `Intervals` of a batch of observations. Indexing selects observations.

    The leading axes (...) are those of the batch, and absent for one observation.

    Attributes
    ----------
    estimate, lower, upper : ndarray (..., nu)
        The estimates, and the ends of their intervals.
    contradicts : ndarray of bool (...)
        Where no bound holds: the observation contradicts the model, or most of its batch does.
    unexplained : ndarray of bool (...)
        Where the observation itself contradicts the model.
    batch_test : BatchTest
        Whether the whole batch has more contradictions than epsilon explains.
    readings : ndarray (..., m)
        The readings as the model sees them: averaged over repeats, and normalised if they are.
    """

    estimate: Array
    contradicts: NDArray[np.bool_]
    _: KW_ONLY
    unexplained: Any = field(default=None, repr=False)
    batch_test: Any = field(default=None, repr=False)
    readings: Any = field(default=None, repr=False)
    estimator: Any = field(default=None, repr=False)
    rows: Any = field(default=None, repr=False)  # the labels of a data frame's observations

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    @property
    def claim(self) -> str:  # type: ignore[override]
        """What the intervals promise, and what that rests on."""
        if outdated := self.estimator.notes.get("outdated"):
            return str(outdated)
        assumed = "; ".join(self.estimator.assumptions())
        claim = f"{self.estimator.claim} It assumes that {assumed}."
        claim += " `contradicts` says whether the data refute these assumptions."
        if np.any(self.contradicts):
            claim += " Nothing is promised where it is true."
        return claim

    @property
    def labels(self) -> dict[str, Any]:  # type: ignore[override]
        """The observations' labels or positions, then the quantities' names or a picture's axes."""
        batch = np.shape(self.contradicts)
        own = self.estimate.shape[len(batch) :]
        names = [f"axis {at}" for at in range(len(batch))] if batch[1:] else ["observation"]
        labels: dict[str, Any] = dict(zip(names, map(range, batch), strict=False))
        if len(batch) == 1 and self.rows is not None:
            labels["observation"] = self.rows
        if len(own) == 2:
            return labels | {"row": range(own[0]), "column": range(own[1])}
        return labels | self._quantities(own[0])

    def _quantities(self, count: int) -> dict[str, Any]:
        return {"quantity": or_numbered(self.estimator.notes.get("targets"), "x", count)}

    def _columns(self) -> dict[str, Any]:
        marks = np.broadcast_to(np.transpose(self.contradicts), self.estimate.T.shape).T
        return super()._columns() | {"contradicts": marks}

    def _arrays(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def labelled_as(self, omega: object) -> Self:
        """The same with the row labels of `omega`, if that is a frame of one observation a row."""
        index = row_labels(omega)
        if index is None or np.shape(self.contradicts) != (len(index),):
            return self
        return replace(self, rows=index.to_numpy())

    def shaped(self, shape: tuple[int, ...]) -> Self:
        """The same flat batch with the leading axes `shape`, which is () for one observation."""
        arrays = self._arrays().items()
        return replace(self, **{name: a.reshape(shape + a.shape[1:])[()] for name, a in arrays})

    def judged(self, step: float = 0.0) -> Self:
        """The same whole batch after its test. Rejecting the model marks every observation."""
        own = self.contradicts | bool(step)
        test = BatchTest(int(np.count_nonzero(own)), own.size, self.estimator.epsilon, step)
        return replace(self, contradicts=own | test.rejects_model, unexplained=own, batch_test=test)

    def plot(
        self, axis: Any = None, readings_axis: Any = None, log: bool | None = None
    ) -> "Figure":
        """Draw the estimates with their intervals.

        One observation also gets its readings against the fit, and the residuals. A cube gets a
        map of each quantity.

        Parameters
        ----------
        axis : array_like, optional
            The quantities' nu positions or names, or their nu + 1 bin edges. A pandas name
            labels the axis, and positions that grow geometrically make it logarithmic.
        readings_axis : array_like, optional
            The same for the readings.
        log : bool, optional
            Whether the estimates' scale is logarithmic. By default, if they span decades.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which `savefig` writes to a file.

        Examples
        --------
        >>> import numpy as np, certest as ce
        >>> signals = ce.Polyhedron.nonnegative(3)
        >>> problem = ce.InverseProblem(np.eye(3), noise=ce.Poisson(), signals=signals)
        >>> found = ce.design_intervals(problem).recover_checked([900, 80, 7])
        >>> found.plot(axis=[1, 10, 100, 1000]).axes[0].get_xscale()
        'log'
        """
        from certest.inverse.plots.results import result

        return result(self, axis, readings_axis, log if log is None else flag("log", log))

    def _readings_of(self, signal: Array) -> Array:
        problem = self.estimator.problem
        background = problem.noise.background if isinstance(problem.noise, Poisson) else 0.0
        return np.asarray(signal @ problem.mean_matrix.T + background)


@dataclass(frozen=True, eq=False, repr=False)
class RadiusRecovery(Recovery):
    """A `Recovery` by an estimator with a radius, whose intervals are computed when asked for."""

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        estimates = self.estimate.reshape(-1, len(self.estimator.problem.B))
        lower, upper = self.estimator.intervals(estimates)
        marked = np.ravel(self.contradicts)
        lower[marked], upper[marked] = self.estimator.prior_ranges
        return lower.reshape(self.estimate.shape), upper.reshape(self.estimate.shape)

    @property
    def lower(self) -> Array:  # type: ignore[override]
        """Shaped as `estimate`. Where `contradicts`, the ends are those of the signal set."""
        return self._ends[0]

    @property
    def upper(self) -> Array:  # type: ignore[override]
        """Shaped as `estimate`."""
        return self._ends[1]

    @property
    def fitted(self) -> Array | None:
        """(..., m): the readings that the estimates predict, if they are the whole signal."""
        B = self.estimator.problem.B
        if not np.array_equal(B, np.eye(B.shape[1])):
            return None
        return self._readings_of(self.estimate.reshape(*np.shape(self.contradicts), -1))
