"""Stage 3: take the simplest candidate whose held-out free run is about as good as the best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.identification.candidates.candidate import Candidate
from certest.identification.candidates.output_error import OutputErrorFit
from certest.identification.noise_model import HUBER_CORNER, correlation_time, deviations

# Two equally good models differ by up to about this much in twice the log-likelihood.
BY_CHANCE = 10.0
# Of the errors' variance. With few independent errors, chance would excuse far more than this,
# and on real records the simpler model then ran worse.
MOST_CONCEDED = 0.02
# The most variance of a disturbed fit's run, over that of its errors. Less precise fits of real
# records ran badly on new data.
MOST_UNCERTAINTY = 0.04
HUGE = 1e60  # stands for an error that has overflowed
CLEAR_GROWTH = 5.0  # the logarithm of an unstable mode's growth over the record


class Comparison:
    """Candidates for the same outputs, scored on the samples that all of them can run over.

    A loss is the logarithm of Huber's loss, averaged over the outputs.
    """

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.segments = segments = candidates[0].segments
        first = max(segments.blocks[0][1].start, *(each.orders.memory for each in candidates))
        self.scored = segments.known * (np.arange(segments.length) >= first)
        self.readings = max(self.scored.sum() / len(segments.floors), 1)
        closest = min(
            candidates,
            key=lambda each: np.log(self._sizes(each.held_out).sum(axis=(0, 2)) + 1e-300).sum(),
        )
        errors = np.nan_to_num(segments.outputs - closest.held_out).clip(-HUGE, HUGE)
        self.corners = HUBER_CORNER * deviations(errors, self.scored, segments.floors)[:, None]
        signed = errors.clip(-self.corners, self.corners)
        time = correlation_time(signed, self.scored, segments.floors.min())
        self.by_chance = BY_CHANCE * time / self.readings
        self.conceded = min(self.by_chance, max(MOST_CONCEDED, BY_CHANCE / self.readings))
        self.losses = {each: self._charged_loss(each) for each in candidates}

    def loss(self, run: Array) -> float:
        sizes = self._sizes(run)
        clipped = np.minimum(sizes, self.corners)
        means = (clipped * (2 * sizes - clipped)).sum(axis=(0, 2)) / self.readings
        return float(np.log(np.fmax(means, self.segments.least_variances)).mean())

    def chosen(self) -> Candidate | None:
        """The simplest stable candidate that is about as good as the best, if any is stable."""
        ranked = sorted(self.losses, key=self.losses.__getitem__)
        if (best := next(filter(_is_stable, ranked), None)) is None:
            return None
        good = [each for each in ranked if self.losses[each] <= self.losses[best] + self.conceded]
        simplest = next(filter(_is_stable, sorted(good, key=lambda each: each.size)))
        # Of the kinds of fit at the same orders, that with the smaller errors is efficient.
        alike = [
            each
            for each in filter(_is_stable, ranked)
            if each.orders == simplest.orders and "output-error" in (each.method, simplest.method)
            if self.losses[each] <= self.losses[simplest] + self.by_chance
        ]
        return min([simplest, *alike], key=self._aic)

    def chosen_beside(self, fit: OutputErrorFit, is_needed: bool) -> Candidate | None:
        """Choose again with a prewhitened `fit`, which `is_needed` if no rival can take up a drift.

        A drift leaves the free runs too noisy to tell good dynamics from biased ones. So the fit
        is taken if its predictions have the least AIC, and its run is within chance of the choice.
        """
        rival, is_judged = self.chosen(), is_needed or not fit.is_disturbed
        self.losses[fit] = self._charged_loss(fit)
        if rival is None or (isinstance(rival, OutputErrorFit) and rival.is_disturbed):
            return fit
        if (
            min(self.losses, key=self._aic) is fit
            and (is_judged or fit.uncertainty < MOST_UNCERTAINTY)
            and self.losses[fit] <= self.losses[rival] + self.by_chance / 2
        ):
            return fit
        return self.chosen() if is_judged else rival

    def clearly_beats(self, run: Array) -> bool:
        """Whether the chosen candidate does better than another held-out `run`, beyond chance."""
        chosen = self.chosen()
        return chosen is not None and self.losses[chosen] + self.conceded < self.loss(run)

    def rows(self, chosen: Candidate) -> list[dict[str, Any]]:
        """Describe each candidate, the `chosen` one first, and then by their held-out errors."""
        rows: dict[object, dict[str, Any]] = {}
        for each in sorted(self.losses, key=lambda each: (each is not chosen, self.losses[each])):
            ratio = float(np.exp((self.losses[each] - self.losses[chosen]) / 2))
            row = each.orders.shown() | {"method": each.label, "relative_error": ratio}
            rows.setdefault((each.orders, each.label), row)
        return list(rows.values())

    def _aic(self, fit: Candidate) -> float:
        return float(self.readings * fit.log_variance + 2 * fit.size)

    def _charged_loss(self, fit: Candidate) -> float:
        """Where nothing is held out, each coefficient is charged as in BIC."""
        price = 0 if self.segments.can_hold_out else np.log(self.readings) / self.readings
        return float(self.loss(fit.held_out) + price * fit.size)

    def _sizes(self, run: Array) -> Array:
        """The sizes of the scored errors, which are finite even if the run has overflowed."""
        return np.asarray(np.fmin(np.abs(self.segments.outputs - run), HUGE) * self.scored)


def _is_stable(fit: Candidate) -> bool:
    return fit.largest_pole < 1


def demands_instability(candidates: list[Candidate]) -> bool:
    """Whether the first is clearly unstable, and has under half the errors of any stable one.

    A free run cannot judge it: only feedback keeps such a plant within its record.
    """
    predictor = candidates[0]
    if predictor.segments.length * np.log(max(predictor.largest_pole, 1)) <= CLEAR_GROWTH:
        return False
    limit = predictor.log_variance + np.log(4)
    return not any(each.log_variance < limit and each.largest_pole < 1 for each in candidates)
