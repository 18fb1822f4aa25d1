"""`certest recover`: estimates with their radius, from a saved estimator."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli import pictures
from certest.cli.design import guarantee
from certest.cli.progress import working
from certest.cli.terminal import WIDTH, Outputs, wrapped
from certest.common.checks import Array
from certest.common.names import or_numbered
from certest.common.wording import rounded_up
from certest.files.observations import Observations, read_observations
from certest.inverse.convolution.estimator import ConvolutionEstimator
from certest.inverse.estimators.base import Estimator
from certest.inverse.estimators.stored import load

ROWS_SHOWN = 40
_BATCH = 2000  # observations between two reports of progress


def run(path: Path, data: Path, group: str | None, outputs: Outputs, **reading: Any) -> None:
    """Load, recover and report. `reading` holds the options of `read_observations`."""
    pictures.redirected(outputs).check([path, data])
    with working("Checking the certificate"):
        estimator = load(path)
    if not group and pictures.applies(estimator, data):
        pictures.recover(estimator, data, outputs, **reading)
        return
    outputs.check([path, data])
    with working("Reading the observations") as tell:
        *repeats, m = estimator.observation_shape
        if group and (not repeats or isinstance(estimator, ConvolutionEstimator)):
            raise ValueError("--group needs an estimator whose problem file has `repeats`.")
        found = read_observations(data, m, estimator.notes.get("observations"), **reading)
        found = (found.grouped(repeats[0], group) if repeats else found).complete()
        values = found.values
        parts = []
        for start in range(0, len(values), _BATCH):
            tell(f"Recovering: {start:,} of {len(values):,} done")
            parts.append(estimator.recover_checked(values[start : start + _BATCH]))
    estimates = np.concatenate([part.estimate for part in parts])
    contradicts = np.concatenate([part.contradicts for part in parts])
    errors = estimator.radius * estimator.problem.norm.half_widths
    result = _Result(estimator, found, estimates, contradicts)
    outputs.write_table(outputs.csv, result.table)
    if outputs.plot:
        from certest.plots import estimates as plots

        outputs.write_plot(
            lambda: plots.estimates(
                result.frame.set_axis(_naming(found.labels)),
                errors,
                contradicts,
                estimator.epsilon,
            )
        )
    outputs.show(lambda: result.summary(with_table=outputs.csv is None), result.record)


def _naming(labels: pd.DataFrame) -> "pd.Series[Any]":
    """The first of the table's own columns that tells the rows apart, or else their lines."""
    own = (cells for _, cells in labels.iloc[:, 1:].items() if cells.nunique() == len(cells))
    return next(own, labels.iloc[:, 0])


@dataclass(frozen=True, eq=False)
class _Result:
    estimator: Estimator
    found: Observations
    estimates: Array
    contradicts: np.ndarray

    @cached_property
    def frame(self) -> pd.DataFrame:
        names = or_numbered(self.estimator.notes.get("targets"), "x", self.estimates.shape[1])
        return pd.DataFrame(self.estimates, columns=names)

    def table(self) -> pd.DataFrame:
        verdict = pd.DataFrame({"radius": self.estimator.radius, "contradicts": self.contradicts})
        return pd.concat([self.found.labels.reset_index(drop=True), self.frame, verdict], axis=1)

    def record(self) -> dict[str, Any]:
        return guarantee(self.estimator) | {
            "targets": self.frame.columns,
            "estimates": self.estimates,
            "contradicts": self.contradicts,
            "labels": dict(self.found.labels.items()),
            "matched_by_name": self.found.by_name,
            "dropped": self.found.dropped,
        }

    def summary(self, with_table: bool) -> str:
        estimator, total = self.estimator, len(self.estimates)
        matched = "matched to the matrix's rows by name" if self.found.by_name else "taken in order"
        lines = [
            f"{total:,} {'estimate' if total == 1 else 'estimates'}, from readings {matched}.",
            f"For each, with probability at least {100 * (1 - estimator.epsilon):.10g}%, the error "
            f"is at most {rounded_up(estimator.radius)} ({estimator.problem.norm.describe()}).",
        ]
        if estimator.vacuous:
            trivial = rounded_up(estimator.trivial_radius)
            lines.append(f"That is no better than ignoring the data, which gives {trivial}.")
        if self.found.dropped:
            lines.append(f"Dropped for a missing value: {self.found.dropped:,}.")
        lines.append(self._contradictions())
        return "\n\n".join([self._excerpt()] * with_table + [wrapped(lines)])

    def _contradictions(self) -> str:
        marked = self.found.labels.iloc[:, 0][self.contradicts]
        if marked.empty:
            return "No observation contradicts the model."
        places = ", ".join(map(str, marked[:10])) + ", ..." * (len(marked) > 10)
        return (
            f"{len(marked):,} of them contradict{'s' * (len(marked) == 1)} the model "
            f"({marked.name} {places}): no signal in the set explains the readings, so the radius "
            "does not cover them. Check their units, the signal set and the noise level."
        )

    def _excerpt(self) -> str:
        """The first rows and as many columns as fit; one long estimate is shown downwards."""
        if len(self.frame) == 1:
            shown = self.frame.T.set_axis(["estimate"], axis=1)
            text = shown.head(ROWS_SHOWN).to_string(float_format="{:.4g}".format)
            whole = len(shown) <= ROWS_SHOWN
        else:
            labels = self.found.labels.iloc[:ROWS_SHOWN, :2].reset_index(drop=True).fillna("")
            marks = pd.Series(np.where(self.contradicts[:ROWS_SHOWN], "contradicts", ""), name="")
            for width in range(min(self.frame.shape[1], 16), 0, -1):
                shown = pd.concat([labels, self.frame.iloc[:ROWS_SHOWN, :width], marks], axis=1)
                text = shown.to_string(index=False, float_format="{:.4g}".format, max_colwidth=20)
                if text.index("\n") <= 1.5 * WIDTH:
                    break
            whole = len(self.frame) <= ROWS_SHOWN and width == self.frame.shape[1]
        lines = [line.rstrip() for line in text.splitlines()]
        return "\n".join(lines + ["... For all of it, name a file with -o."] * (not whole))
