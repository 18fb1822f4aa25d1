"""Estimates with their intervals: the result that all three families return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from certest.common.checks import Array
from certest.common.summary import Section, Summary
from certest.common.wording import with_ends

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 40
_ROUNDING = 1 + 1e-9  # covers that of one subtraction, generously


class Intervals:
    """Estimates, each with an interval, and a statement of what the intervals promise.

    It prints as a table, to the digits that the widths justify. `numpy.asarray` gives the ends as
    an array of shape (..., 2). Indexing and `T` act on that array, and a label selects its row.

    Parameters
    ----------
    estimate, lower, upper : ndarray
        The estimates and the two ends, all of one shape.
    claim : str
        What is promised, and what it rests on.
    labels : dict
        For each axis in order, its name and its labels.

    Attributes
    ----------
    estimate, lower, upper : ndarray
        An end is infinite where nothing is proved, and NaN where the data contradict what was
        stated or are too few for an estimate of the error.
    claim : str
        It begins with the kind of promise. "Certified" intervals are proved from limits or laws of
        the errors that you stated. "Exact" ones, and those "Proved by ranks", hold at any sample
        size under a symmetry of the data. "Asymptotic" ones are approximations for large samples.
    labels : dict
        Such as ``{"term": ["flow", "intercept"]}``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, certest as ce
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"flow": rng.normal(size=500)})
    >>> found = ce.RobustRegressor().fit(X, 1 + 2 * X.flow + rng.normal(size=500)).conf_int()
    >>> found.to_frame().round(1).loc["flow"].to_dict()
    {'estimate': 2.0, 'lower': 1.9, 'upper': 2.1}
    >>> found["intercept"].round(1)
    array([0.8, 1. ])
    >>> found.claim.split(".")[0]
    'Asymptotic'
    """

    estimate: Array
    lower: Array
    upper: Array
    claim: str
    labels: dict[str, Any]

    def __init__(
        self, estimate: Array, lower: Array, upper: Array, claim: str, labels: dict[str, Any]
    ) -> None:
        self.estimate, self.lower, self.upper = estimate, lower, upper
        self.claim, self.labels = claim, labels

    @property
    def margin(self) -> Array:
        """The distance from each estimate to the farther end, which bounds its error."""
        with np.errstate(invalid="ignore", over="ignore"):
            farthest = np.maximum(self.upper - self.estimate, self.estimate - self.lower)
            return np.asarray(_ROUNDING * farthest)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each estimate.

        Returns
        -------
        pandas.DataFrame
            Its columns are `estimate`, `lower` and `upper`, and its index has a level for each
            axis of `labels`.
        """
        return self._first_rows(self.estimate.size)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of ends: that of `estimate`, and then 2."""
        return (*self.estimate.shape, 2)

    @property
    def T(self) -> Array:
        """The transposed array of ends, as in ``lower, upper = intervals.T``."""
        return np.asarray(self).T

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(np.stack([self.lower, self.upper], axis=-1), dtype)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.asarray(self)[key]
        for axis, labels in reversed(list(enumerate(self.labels.values()))):
            if key in labels:
                return np.asarray(self).take(list(labels).index(key), axis)
        raise KeyError(f"No estimate is labelled {key!r}.")

    def __repr__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    def _columns(self) -> dict[str, Any]:
        return {"estimate": self.estimate, "lower": self.lower, "upper": self.upper}

    def _first_rows(self, count: int) -> "pd.DataFrame":
        import pandas as pd

        places = np.unravel_index(np.arange(count), self.estimate.shape)
        levels = [
            (labels if isinstance(labels, pd.Index) else pd.Index(labels))[place]
            for labels, place in zip(self.labels.values(), places, strict=True)
        ]
        names = [level.name or name for level, name in zip(levels, self.labels, strict=True)]
        if len(levels) > 1:
            index: pd.Index = pd.MultiIndex.from_arrays(levels, names=names)
        else:
            index = levels[0] if levels[0].nlevels > 1 else levels[0].rename(names[0])
        return pd.DataFrame({name: each[places] for name, each in self._columns().items()}, index)

    def section(self, most: int | None = None) -> Section:
        """Return the claim, and the first `most` rows as they are printed."""
        if not (np.isfinite(self.lower).any() or np.isfinite(self.upper).any()):
            return Section(self.claim)
        table = self._first_rows(min(self.estimate.size, most or self.estimate.size))
        if len(self.labels.get("output", ())) == 1:
            table = table.droplevel("output")
        numbers = ["estimate", "lower", "upper"]
        table[numbers] = [with_ends(*row) for row in table[numbers].to_numpy().tolist()]
        return Section(self.claim, table)

    def _summary(self) -> Summary:
        sections, hidden = [self.section(ROWS_SHOWN)], self.estimate.size - ROWS_SHOWN
        if hidden > 0 and sections[0].table is not None:
            sections.append(Section(f"And {hidden:,} more rows, which to_frame() gives."))
        return Summary(sections)


def by_output(
    estimate: Array, ends: Array, claim: str, flat: bool, **labels: "Sequence[Any] | pd.Index"
) -> Intervals:
    """Label `estimate` and its `ends` (..., 2). If y was `flat`, the axis "output" is left out."""
    if flat:
        axis = list(labels).index("output")
        estimate, ends = estimate.squeeze(axis), ends.squeeze(axis)
        del labels["output"]
    return Intervals(estimate.copy(), ends[..., 0], ends[..., 1], claim, labels)
