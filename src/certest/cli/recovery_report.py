"""What `certest recover` found, as a table, a JSON record and words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.cli.estimator_choice import guarantee
from certest.common.checks import Array
from certest.common.names import or_numbered
from certest.common.summary import WIDTH, wrapped
from certest.common.wording import abridged, confidence, rounded_up, with_ends
from certest.files.observations import Observations
from certest.inverse.estimators.estimator_base import Estimator, RadiusEstimator
from certest.inverse.estimators.recovery import RadiusRecovery
from certest.inverse.intervals.diagnosis import Diagnosis
from certest.inverse.intervals.result import IntervalRecovery

ROWS_SHOWN = 40
_MOST_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class RecoveryReport:
    """The `recovery` of the observations `found`, with `diagnoses` of some, by position."""

    estimator: Estimator
    found: Observations
    recovery: IntervalRecovery | RadiusRecovery
    diagnoses: dict[int, Diagnosis]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The estimates, under their names."""
        estimates = self.recovery.estimate
        names = or_numbered(self.estimator.notes.get("targets"), "x", estimates.shape[1])
        return pd.DataFrame(estimates, columns=names)

    @cached_property
    def whole(self) -> IntervalRecovery:
        """The result with a row of NaN for each dropped observation, and in a cube's shape."""
        places, grid = self.found.kept, self.found.grid
        total = len(self.frame) + self.found.dropped
        ends = np.full((3, total, len(self.frame.columns)), np.nan)
        ends[:, places] = self.recovery.estimate, self.recovery.lower, self.recovery.upper
        marks, nothing = np.zeros(total, bool), np.empty((total, 0))
        marks[places] = self.recovery.contradicts
        found = IntervalRecovery(
            ends[0], marks, ends[1], ends[2], nothing > 0, nothing, estimator=self.estimator
        )
        return found.shaped(grid or (total,))

    @cached_property
    def _radii(self) -> Array:
        """(batch,): bounds of the errors in the problem's norm, as intervals too imply them."""
        estimator, found = self.estimator, self.recovery
        if isinstance(estimator, RadiusEstimator):
            is_void = found.batch_test.rejects_model or estimator.notes.get("outdated")
            return np.full(len(found.estimate), np.inf if is_void else estimator.radius)
        reach = np.maximum(found.upper - found.estimate, found.estimate - found.lower)
        images = np.tensordot(
            np.minimum(reach, 1e140), np.abs(estimator.problem.norm.roots), (1, 2)
        )
        radii = np.linalg.norm(images, axis=2).max(axis=1) * (1 + 1e-12)
        radii[np.isinf(reach).any(axis=1)] = np.inf
        return np.where(getattr(estimator, "simultaneous", True), radii, np.nan)

    @cached_property
    def _suspects(self) -> list[list[str]] | None:
        core = getattr(self.estimator, "uncalibrated", self.estimator)
        if not isinstance(self.recovery, IntervalRecovery) or not getattr(core, "outliers", 0):
            return None
        suspects = self.recovery.suspects
        names = or_numbered(self.estimator.notes.get("observations"), "reading ", suspects.shape[1])
        return [[names[at] for at in np.flatnonzero(row)] for row in suspects]

    def table(self) -> pd.DataFrame:
        """Labels, estimates, the radius and the verdict, and then each quantity's ends."""
        found = self.recovery
        verdict = pd.DataFrame({"radius": self._radii, "contradicts": found.contradicts})
        names = [f"{name}_{end}" for name in self.frame.columns for end in ("lower", "upper")]
        ends = np.stack([found.lower, found.upper], axis=2).reshape(len(verdict), -1)
        parts = [self.found.labels.reset_index(drop=True), self.frame, verdict]
        if grid := self.found.grid:
            rows, columns = np.unravel_index(self.found.kept, grid)
            parts.insert(1, pd.DataFrame({"row": rows + 1, "column": columns + 1}))
        parts.append(pd.DataFrame(ends, columns=names))
        if self._suspects is not None:
            parts.append(pd.DataFrame({"suspects": map("; ".join, self._suspects)}))
        return pd.concat(parts, axis=1)

    def record(self) -> dict[str, Any]:
        """For JSON. With intervals, `radius` is the largest that a sound observation has."""
        found, promise = self.recovery, guarantee(self.estimator)
        if found.batch_test.rejects_model:
            promise["radius"] = None
        elif promise["radius"] is None and not found.contradicts.all():
            promise["radius"] = self._radii[~found.contradicts].max()
        diagnoses = [
            {"row": at, "misfit": d.misfit, "worst": d.worst, "noise_factor": d.noise_factor}
            | {"text": str(d)}
            for at, d in self.diagnoses.items()
        ]
        return promise | {
            "targets": self.frame.columns,
            "estimates": found.estimate,
            "lower": found.lower,
            "upper": found.upper,
            "contradicts": found.contradicts,
            "unexplained": found.unexplained,
            "excessive": found.batch_test.is_excessive,
            "model_rejected": found.batch_test.rejects_model,
            "grid": self.found.grid or None,
            "suspects": self._suspects,
            "diagnoses": diagnoses,
            "labels": dict(self.found.labels.items()),
            "matched_by_name": self.found.by_name,
            "dropped": self.found.dropped,
        }

    def summary(self, with_table: bool, arrays: Sequence[Path]) -> str:
        """The first estimates, what is promised of them, and what went wrong."""
        total = len(self.frame)
        matched = "matched to the matrix's rows by name" if self.found.by_name else "taken in order"
        lines = [f"{total:,} {'estimate' if total == 1 else 'estimates'}, from readings {matched}."]
        if not self.recovery.batch_test.rejects_model:
            lines += self._promise(with_table)
        if self.found.dropped:
            lines.append(f"Dropped for a missing value: {self.found.dropped:,}.")
        if gaps := int(np.isnan(self.found.values).sum()):
            lines.append(
                f"Missing readings that were left out: {gaps:,}. The bounds assume that being "
                "missing does not depend on a reading's noise, as it does below a detection limit."
            )
        if self._suspects is not None:
            named = [
                f"{self._place(at)}: {', '.join(s)}" for at, s in enumerate(self._suspects) if s
            ]
            lines.append(f"Suspect readings: {abridged(named, 10) or 'none'}.")
        lines += self._contradictions()
        if arrays:
            lines.append(f"Written to {abridged(arrays)}.")
        return "\n\n".join([self._excerpt()] * with_table + [wrapped(lines)])

    def _promise(self, with_table: bool) -> list[str]:
        estimator: Any = self.estimator
        if outdated := estimator.notes.get("outdated"):
            return [outdated]
        if not isinstance(estimator, RadiusEstimator):
            return [estimator.promise]
        shown, exact = self._shown[..., 0].astype(float), self.recovery.estimate
        moved = np.zeros((len(shown), exact.shape[1]))
        moved[:, : shown.shape[1]] = shown - exact[: len(shown), : shown.shape[1]]
        radius = estimator.radius + with_table * float(estimator.problem.norm(moved).max())
        lines = [
            f"For each, with probability at least {confidence(estimator.epsilon)}, the error is at "
            f"most {rounded_up(radius)} ({estimator.problem.norm.describe()}), and all its "
            "intervals hold the true values."
        ]
        if estimator.vacuous:
            trivial = rounded_up(estimator.trivial_radius)
            lines.append(f"That is no better than ignoring the data, which gives {trivial}.")
        return lines

    def _place(self, at: int) -> str:
        return f"{self.found.labels.columns[0]} {self.found.labels.iloc[at, 0]!s}"

    def _contradictions(self) -> list[str]:
        marked = self.found.labels.iloc[:, 0][self.recovery.unexplained]
        if marked.empty:
            return ["No observation contradicts the model."]
        places = ", ".join(map(str, marked[:10])) + ", ..." * (len(marked) > 10)
        return [
            f"{len(marked):,} of them contradict{'s' * (len(marked) == 1)} the model "
            f"({marked.name} {places}): {self.estimator.contradiction} "
            f"{self.recovery.batch_test}".rstrip(),
            *(f"  - {self._place(at)}: {diagnosis}" for at, diagnosis in self.diagnoses.items()),
        ]

    @cached_property
    def _shown(self) -> Any:
        """Text (rows, columns, 3) of the first estimates and their ends."""
        columns = ROWS_SHOWN if len(self.frame) == 1 else _MOST_COLUMNS
        first = self.recovery[:ROWS_SHOWN]
        numbers = np.stack([first.estimate, first.lower, first.upper], axis=2)[:, :columns]
        scales = np.broadcast_to(getattr(self.estimator, "radii", np.inf), first.estimate.shape)
        return np.array(
            [
                [
                    with_ends(x, low, high, min(high - low, scale) or scale)
                    for (x, low, high), scale in zip(row, radii, strict=False)
                ]
                for row, radii in zip(numbers.tolist(), scales, strict=True)
            ],
            dtype=object,
        )

    def _excerpt(self) -> str:
        """The first rows and as many columns as fit; one estimate is shown downwards."""
        shown, names = self._shown, self.frame.columns
        if len(self.frame) == 1:
            table = pd.DataFrame(shown[0], names[: shown.shape[1]], ["estimate", "lower", "upper"])
            text, width = table.to_string(), shown.shape[1]
        else:
            marked = self.recovery.contradicts[:ROWS_SHOWN]
            ends = " [" + shown[..., 1] + ", " + shown[..., 2] + "]"
            cells = pd.DataFrame(shown[..., 0] + np.where(marked[:, None], "", ends))
            cells.columns = names[: shown.shape[1]]
            labels = self.found.labels.iloc[:ROWS_SHOWN, :2].reset_index(drop=True).fillna("")
            labels = labels.map(
                lambda cell: cell if len(str(cell)) <= 20 else f"{str(cell)[:17]}..."
            )
            own = self.recovery.unexplained[:ROWS_SHOWN]
            marks = pd.Series(
                np.select([own, marked], ["contradicts", "not certified"], ""), name=""
            )
            for width in range(shown.shape[1], 0, -1):
                table = pd.concat([labels, cells.iloc[:, :width], marks], axis=1)
                if (text := table.to_string(index=False)).index("\n") <= 1.5 * WIDTH:
                    break
        whole = len(self.frame) <= ROWS_SHOWN and width == len(names)
        lines = [line.rstrip() for line in text.splitlines()]
        return "\n".join(lines + ["... For all of it, name a file with -o."] * (not whole))
