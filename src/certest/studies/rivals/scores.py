"""The error, width and observed coverage of a method over many trials."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import stats

from certest.common.checks import Array

if TYPE_CHECKING:
    from certest import CalibratedEstimator, IntervalEstimator

Named = dict[str, Any]


@dataclass(frozen=True)
class Answers:
    """A method's estimates and intervals, each (trials, quantities). It may lack either.

    `claim` is what should hold at the stated level: "each" interval alone, or "all" together.
    It is `certified` if a proof stands behind it.
    """

    estimate: Array | None
    lower: Array | None = None
    upper: Array | None = None
    claim: Literal["each", "all"] = "each"
    certified: bool = False


def about(estimate: Array, errors: Array, epsilon: float, freedom: Any = np.inf) -> Answers:
    """Return the usual intervals: so many standard `errors` on each side."""
    margin = stats.t.isf(epsilon / 2, freedom) * errors
    return Answers(estimate, estimate - margin, estimate + margin)


def stacked(trials: list[Answers]) -> Answers:
    """Join the answers of single trials."""
    columns = zip(*((each.estimate, each.lower, each.upper) for each in trials), strict=True)
    estimate, lower, upper = (None if each[0] is None else np.array(each) for each in columns)
    return Answers(estimate, lower, upper, trials[0].claim, trials[0].certified)


def score(answers: Answers, truth: Array, unit: Array | float = 1.0) -> Named:
    """Return a row of the table, with errors and widths in each quantity's `unit`.

    `error` is the r.m.s. over trials and quantities, and `width` the mean over quantities of the
    median width. `coverage` is that of the claim: for "each", of the quantity that is missed most.
    A NaN end, as from a method that finds the data contradictory, is a miss of infinite width.
    """
    row: Named = {}
    if answers.estimate is not None:
        errors = (answers.estimate - truth) / unit
        row |= {"trials": len(errors), "error": float(np.sqrt(np.mean(errors**2)))}
    if answers.lower is not None and answers.upper is not None:
        held = (answers.lower <= truth) & (truth <= answers.upper)
        widths = (answers.upper - answers.lower) / unit
        widths[np.isnan(widths)] = np.inf
        each, together = float(held.mean(axis=0).min()), float(held.all(axis=1).mean())
        row |= {
            "trials": len(held),
            "width": float(np.median(widths, axis=0).mean()),
            "claim": answers.claim,
            "certified": answers.certified,
            "coverage": together if answers.claim == "all" else each,
            "coverage_together": together,
            "unbounded": float(np.isinf(widths).any(axis=1).mean()),
        }
    return row


def scores(methods: dict[str, Answers], data: Named) -> Named:
    """Return each method's row, against the "truth" and in the "unit" of `data`."""
    return {
        name: score(answers, data["truth"], data.get("unit", 1.0))
        for name, answers in methods.items()
    }


def recovered(estimator: "IntervalEstimator | CalibratedEstimator", observations: Array) -> Answers:
    """An observation that is said to contradict the model counts as a miss."""
    found = estimator.recover_checked(observations)
    refused = np.asarray(found.contradicts)[..., None]
    lower, upper = (np.where(refused, np.nan, end) for end in (found.lower, found.upper))
    return Answers(found.estimate, lower, upper, "all" if estimator.simultaneous else "each", True)
