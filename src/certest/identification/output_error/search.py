"""Search the orders and delays that are not given, and the starts of the output-error fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import product
from math import comb

import numpy as np

from certest.common.checks import Array
from certest.identification.arx import Orders, companion
from certest.identification.delays import scan
from certest.identification.given_orders import (
    MOST_POLES,
    MOST_TAPS,
    READINGS_PER_COEFFICIENT,
    GivenOrders,
)
from certest.identification.output_error.conclusive import is_conclusive
from certest.identification.output_error.descent import (
    OutputErrorFit,
    minimise,
    stabilised,
    start_from_poles,
)
from certest.identification.output_error.sensitivities import Simulator
from certest.identification.readings.segments import Segments, cleaned_versions
from certest.identification.student import RESISTANT

Start = tuple[Simulator, Array, Array]  # with the parameters and the state
AT_REST = 10  # samples; a shorter wait is part of the input's pattern
MOST_MOVES = 30
STARTS_FINISHED = 3
ROUGHLY = 10.0  # in the loss; enough to judge the errors of a fit that has no rival
CLOSE = 10.0  # in the loss; a model so near to a rival is finished, for the table
PREFILTER_POLES = (0.5, 0.9, 0.99)
SKIPPING_PRICE = 4.0  # of a first sample that a long delay excuses a model from fitting
DRIFT_PRICE = np.log(2)  # a mode that only follows a drift must halve the variance


class OrderSearch:
    """Output-error fits of many orders, ranked by BIC for correlated residuals."""

    def __init__(self, segments: Segments, given: GivenOrders, dof: float = RESISTANT) -> None:
        self.segments, self.given, self.dof = segments, given, dof
        self.fits: dict[Orders, OutputErrorFit] = {}
        self._tries: Counter[Orders] = Counter()
        self._ranking: tuple[float, dict[Orders, float]] | None = None
        self._outputs = len(segments.floors)
        self._samples = segments.outputs.shape[2]
        # Until an input has moved, a segment's first samples say nothing of the delays.
        moves = np.abs(segments.inputs - segments.inputs[..., :1])
        moved = (moves > 0.1 * moves.max(axis=2, keepdims=True)).any(axis=1).argmax(axis=1)
        self._at_rest = np.where(moved > AT_REST, moved, 0)

    def criterion(self, fit: OutputErrorFit) -> float:
        return self._ranked()[1][fit.orders]

    @property
    def correlation_time(self) -> float:
        return self._ranked()[0]

    def best(self, na: int | None = None) -> OutputErrorFit:
        criteria = self._ranked()[1]
        return self.fits[
            min((each for each in criteria if na in (None, each.na)), key=criteria.__getitem__)
        ]

    def _ranked(self) -> tuple[float, dict[Orders, float]]:
        """Return the correlation time, and each model's BIC for so many fewer readings.

        Too small a model overstates that time and too large a one understates it. So it is the
        geometric mean of the closest fit's and the chosen one's, reached from the smallest model.
        """
        if len(self.fits) == 1:
            return 1.0, dict.fromkeys(self.fits, 0.0)
        if self._ranking is None:
            fits, p = list(self.fits.values()), self._outputs
            total, starts = self.segments.total_weight, len(self.segments.spans) * p
            losses, drifts, widths, na, memory, delays = np.array(
                [(fit.mean_loss, fit.drifts, *_sizes(fit.orders, p)) for fit in fits]
            ).T
            losses += DRIFT_PRICE * drifts
            sizes = p * (widths + na)
            skipped = np.maximum((memory - na)[:, None] - self._at_rest, 0).sum(axis=1)
            misfits = total * losses + SKIPPING_PRICE * p * skipped
            states = 2 * (starts - p) * na  # of further segments, at Akaike's price
            chosen, closest = int(np.lexsort([losses, sizes])[0]), fits[losses.argmin()]
            for _ in range(5):
                time = float(np.sqrt(closest.correlation_time * fits[chosen].correlation_time))
                readings = total / time
                price = max(np.log(readings / p), 2) * readings / np.maximum(readings - sizes, 1)
                criteria = misfits / time + np.maximum(price, 2) * sizes + states + delays
                before, chosen = chosen, int(criteria.argmin())
                if chosen == before:
                    break
            self._ranking = time, dict(zip(self.fits, criteria.tolist(), strict=True))
        return self._ranking

    def settles(self) -> bool:
        """At given orders, try one start, and tell whether no other could do better."""
        if self._outputs > 1:
            return False
        na = self.given.least.na
        start = self._start(na, self._versions[-1], self._low_passes(na)[0], None)
        self.fits[self.given.least] = minimise(*start, self.dof, tolerance=ROUGHLY)
        return is_conclusive(self.best())

    def pilot(self) -> "OrderSearch":
        """Fit a first model, from each way of cleaning the outputs."""
        na = self.given.na
        if na is None:
            na = 2 if self._affordable(replace(self.given.least, na=2)) else self.given.least.na
        self._scan(na, self._versions, self._low_passes(na), None)
        return self

    @cached_property
    def _versions(self) -> list[Array]:
        return cleaned_versions(self.segments)

    def complete(self) -> "OrderSearch":
        """After `pilot`, raise the order until two in a row bring no gain, and prune back."""
        levels = range(MOST_POLES + 1) if self.given.na is None else [self.given.na]
        for na in [] if self.given.complete else levels:
            best = self.best()
            if na > max(best.orders.na, 2) and self._is_exact(best):
                break
            if self.given.na is None and (
                na > max(best.orders.na + 2, 4)
                or not self._affordable(replace(self.given.least, na=na))
            ):
                break
            prefilters = self._low_passes(na) if self.given.na is None else []
            self._scan(na, [self.cleaned()], prefilters, best.orders if na > 2 else None)
            self._scan(na, [self.cleaned()], [self._prefilter(self.best())], None)
            # A higher order whose scan gains nothing is not worth a walk.
            if na in self.levels and (
                na <= best.orders.na + 1 or self.best(na).mean_loss < best.mean_loss
            ):
                self._descend(na)
        return self._pruned()

    def resume(self, earlier: "OrderSearch") -> "OrderSearch":
        """Search around the best model of each order in an `earlier` search of the same samples."""
        cleaned = earlier.cleaned()
        for fit in [earlier.best(), *map(earlier.best, earlier.levels)]:
            self.consider(fit.orders, fit.a, cleaned)
        for na in self.levels:
            if na <= self.best().orders.na + 1:
                self._descend(na)
        return self._pruned()

    @property
    def levels(self) -> list[int]:
        """The values of na that were fitted."""
        return sorted({orders.na for orders in self.fits})

    def _pruned(self) -> "OrderSearch":
        while self.given.na is None and self._prune():
            pass
        return self

    def consider(self, orders: Orders, a: Array, cleaned: Array | None = None) -> None:
        """Fit these `orders` from the feedback `a`, and keep the fit if it is their best."""
        if not self.fits or (self.given.allows(orders) and self._affordable(orders)):
            simulator = Simulator(self.segments, orders)
            self._finish(
                simulator,
                *start_from_poles(simulator, a, self.cleaned() if cleaned is None else cleaned),
            )

    def _finish(self, simulator: Simulator, parameters: Array, state: Array) -> None:
        orders = simulator.orders
        self._tries[orders] += 1
        # A fit matters only if it beats all of its order that have no more taps.
        smaller = (
            fit
            for each, fit in self.fits.items()
            if each.na == orders.na and sum(each.nb) <= sum(orders.nb)
        )
        rival = min((fit.mean_loss for fit in smaller if not fit.drifts), default=np.inf)
        rival += CLOSE / self.segments.total_weight * (orders not in self.fits)
        fit = minimise(simulator, parameters, state, self.dof, tolerance=0.3, rival=rival)
        if orders not in self.fits or fit.loss < self.fits[orders].loss:
            self.fits[orders], self._ranking = fit, None

    def _is_exact(self, fit: OutputErrorFit) -> bool:
        return bool(
            np.median(np.abs(fit.influences) / self.segments.floors[:, None]) < 0.01
            and (fit.scales < 1.1 * self.segments.floors).all()
        )

    def _affordable(self, orders: Orders) -> bool:
        if orders == self.given.least:
            return True
        readings = int(np.count_nonzero(self.segments.weights[:, 0, orders.memory :]))
        return READINGS_PER_COEFFICIENT * (orders.width(self._outputs) + 1) <= readings

    def cleaned(self) -> Array:
        """The best fit's run, plus its residuals unless they are gross."""
        best = self.best()
        cleaned = best.run + np.sqrt(best.trust) * (self.segments.outputs - best.run)
        first = min(best.simulator.first, self._samples - 1)
        cleaned[..., :first] = cleaned[..., first, None]
        return cleaned

    def _low_passes(self, na: int) -> list[Array]:
        poles = PREFILTER_POLES if na else (0.0,)
        order = min(max(na, 1), 3)
        return [
            np.array([comb(order, k) * (-pole) ** k for k in range(order + 1)]) for pole in poles
        ]

    def _prefilter(self, fit: OutputErrorFit) -> Array:
        return (
            np.concatenate([[1], -stabilised(fit.a).ravel()]) if self._outputs == 1 else np.ones(1)
        )

    def _scan(
        self, na: int, versions: list[Array], prefilters: Sequence[Array], near: Orders | None
    ) -> None:
        """Get a start from each prefilter and version of the outputs, and finish the best few."""
        starts = [self._start(na, *each, near) for each in product(versions, prefilters)]
        if len(starts) > 1:
            starts.sort(key=self._loss_at)
        for start in starts[:STARTS_FINISHED]:
            self._finish(*start)

    def _loss_at(self, start: Start) -> float:
        return minimise(*start, self.dof, most_steps=0).mean_loss

    def _start(self, na: int, cleaned: Array, prefilter: Array, near: Orders | None) -> Start:
        most_taps = MOST_TAPS if self.given.na == 0 else na + 2
        choices = self.given.choices(most_taps, self._samples, near)
        skipped = self.best().orders.memory if self.fits else self.given.least.memory
        proposal = scan(self.segments, cleaned, na, choices, prefilter, skipped)[0]
        affordable = self._affordable(proposal.orders)
        orders = proposal.orders if affordable else replace(self.given.least, na=na)
        simulator = Simulator(self.segments, orders)
        return simulator, *start_from_poles(simulator, proposal.a, cleaned)

    def _descend(self, na: int) -> None:
        """Move to a neighbouring delay or number of taps for as long as that is better."""
        current = None
        for _ in range(MOST_MOVES):
            if na not in self.levels:
                return
            best = self.best(na)
            gain = np.inf if current is None else self.criterion(current) - self.criterion(best)
            if gain < 1:
                return
            current = best
            moves = [each for each in _neighbours(best.orders) if self._tries[each] < 2]
            if len(best.orders.nb) > 1:
                moves = self._promising(moves, best)
                self._shorten(best.orders)
            for orders in moves:
                self.consider(orders, best.a)

    def _shorten(self, orders: Orders) -> None:
        """Try a tap less for all inputs at once: a spare pole and zero keep any one from going."""
        pairs = zip(orders.nb, self.given.nb, strict=True)
        nb = tuple(max(nb - 1, 1) if given is None else nb for nb, given in pairs)
        if nb != orders.nb and not self._tries[shorter := replace(orders, nb=nb)]:
            choices = GivenOrders(orders.na, nb, orders.nk).choices(0, self._samples)
            found = scan(
                self.segments, self.cleaned(), orders.na, choices, np.ones(1), orders.memory
            )
            self.consider(shorter, found[0].a)

    def _promising(self, moves: list[Orders], fit: OutputErrorFit) -> list[Orders]:
        """The few of many `moves` that do best with the poles of `fit`, for their size."""
        cleaned, total, scores = self.cleaned(), self.segments.total_weight, {}
        price = self.correlation_time * np.log(total) * self._outputs
        for orders in filter(self.given.allows, moves):
            simulator = Simulator(self.segments, orders)
            loss = self._loss_at((simulator, *start_from_poles(simulator, fit.a, cleaned)))
            scores[orders] = total * loss + price * sum(orders.nb)
        return sorted(scores, key=scores.__getitem__)[:STARTS_FINISHED]

    def _prune(self) -> bool:
        """Try the best model without each pole or pair, which a zero may be cancelling."""
        best = self.best()
        orders = best.orders
        poles = np.linalg.eigvals(companion(best.a, orders.na))
        for pole in poles[poles.imag >= 0]:
            kept = poles[(poles != pole) & (poles != np.conj(pole))]
            a = -np.atleast_1d(np.poly(kept)).real[1:, None, None]
            taps = zip(orders.nb, self.given.nb, strict=True)
            fewer = tuple(
                max(nb - orders.na + len(a), 1) if given is None else nb for nb, given in taps
            )
            for nb in {fewer, orders.nb}:
                self.consider(Orders(len(a), nb, orders.nk), a)
        for na in range(max(orders.na - 2, 0), orders.na):
            self._descend(na)
        return self.best().orders.na < orders.na


@lru_cache(maxsize=4096)
def _sizes(orders: Orders, outputs: int) -> tuple[int, int, int, float]:
    """The last is the delays' price: long ones can fit by luck, and few plants have none."""
    delays = sum(2 * np.log1p(nk / 10) if nk else 2 for nk in orders.nk)
    return orders.width(outputs), orders.na, orders.memory, float(delays)


def _neighbours(orders: Orders) -> Iterator[Orders]:
    for at in range(len(orders.nb)):
        for taps, delay in [(-1, 0), (-1, 1), (0, 1), (0, -1), (1, 0), (1, -1)]:
            nb, nk = list(orders.nb), list(orders.nk)
            nb[at], nk[at] = nb[at] + taps, nk[at] + delay
            yield Orders(orders.na, tuple(nb), tuple(nk))
