"""Stage 3: take the simplest candidate whose held-out free run is about as good as the best."""

from typing import Any

import numpy as np

from certest.common.checks import Array
from certest.identification.candidates.candidate import Candidate
from certest.identification.noise_model import HUBER_CORNER, correlation_time, deviations

# Two equally good models differ by up to about this much in twice the log-likelihood.
BY_CHANCE = 10.0
# Of the errors' variance. With few independent errors, chance would excuse far more than this,
# and on real records the simpler model then ran worse.
MOST_CONCEDED = 0.02
HUGE = 1e60  # stands for an error that has overflowed
CLEAR_GROWTH = 5.0  # the logarithm of an unstable mode's growth over the record


class Comparison:
    """Candidates for the same outputs, scored on the samples that all of them can run over.

    A loss is the logarithm of Huber's loss, averaged over the outputs.
    """

    def __init__(self, candidates: list[Candidate]) -> None:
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
        time = correlation_time(signed, self.scored, segments.floors)
        self.by_chance = BY_CHANCE * time / self.readings
        self.conceded = min(self.by_chance, max(MOST_CONCEDED, BY_CHANCE / self.readings))
        # Where nothing is held out, each coefficient is charged as in BIC.
        price = 0 if segments.can_hold_out else np.log(self.readings) / self.readings
        self.losses = {each: self.loss(each.held_out) + price * each.size for each in candidates}

    def loss(self, run: Array) -> float:
        sizes = self._sizes(run)
        clipped = np.minimum(sizes, self.corners)
        means = (clipped * (2 * sizes - clipped)).sum(axis=(0, 2)) / self.readings
        return float(np.log(np.fmax(means, self.segments.least_variances)).mean())

    def chosen(self) -> Candidate | None:
        """The simplest stable candidate that is about as good as the best; None if none is stable.

        Of fits with the same orders, the one with the smallest errors is the efficient one.
        """
        ranked = sorted(self.losses, key=self.losses.__getitem__)
        if (best := next((each for each in ranked if each.largest_pole < 1), None)) is None:
            return None
        good = self._stable_within(self.losses[best] + self.conceded)
        simplest = min(good, key=lambda each: (each.size, self.losses[each]))
        rivals = self._stable_within(self.losses[simplest] + self.by_chance)
        alike = [
            each
            for each in rivals
            if (each.orders, each.ridge) == (simplest.orders, simplest.ridge)
        ]
        return min(alike, key=lambda each: each.log_variance)

    def clearly_beats(self, run: Array) -> bool:
        """Whether the chosen candidate does better than another held-out `run`, beyond chance."""
        chosen = self.chosen()
        return chosen is not None and self.losses[chosen] + self.conceded < self.loss(run)

    def rows(self, chosen: Candidate) -> list[dict[str, Any]]:
        """Describe each candidate, the `chosen` one first, and then by their held-out errors."""
        rows: dict[object, dict[str, Any]] = {}
        for each in sorted(self.losses, key=lambda each: (each is not chosen, self.losses[each])):
            whitened, ridge = len(each.whitener) > 1, each.ridge > 0
            method = f"{each.method}{', prewhitened' * whitened}{', ridge' * ridge}"
            ratio = float(np.exp((self.losses[each] - self.losses[chosen]) / 2))
            row = each.orders.shown() | {"method": method, "relative_error": ratio}
            rows.setdefault((each.orders, method), row)
        return list(rows.values())

    def _stable_within(self, limit: float) -> list[Candidate]:
        return [
            each for each, loss in self.losses.items() if loss <= limit and each.largest_pole < 1
        ]

    def _sizes(self, run: Array) -> Array:
        """The sizes of the scored errors, which are finite even if the run has overflowed."""
        return np.asarray(np.fmin(np.abs(self.segments.outputs - run), HUGE) * self.scored)


def demands_instability(predictor: Candidate, candidates: list[Candidate]) -> bool:
    """Whether `predictor` is clearly unstable, and has under half the errors of any stable model.

    A free run cannot judge it: only feedback keeps such a plant within its record.
    """
    if predictor.segments.length * np.log(max(predictor.largest_pole, 1)) <= CLEAR_GROWTH:
        return False
    limit = predictor.log_variance + np.log(4)
    return not any(each.log_variance < limit and each.largest_pole < 1 for each in candidates)
