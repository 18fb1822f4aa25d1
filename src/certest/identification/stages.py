"""From records to a model, in four stages: screen, propose, choose, and list the faults."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from certest.identification.arx import Dynamics, joined_dynamics
from certest.identification.candidates.candidate import Candidate
from certest.identification.candidates.equation_error import fit_equations
from certest.identification.candidates.proposals import Proposals, best_by_bic
from certest.identification.choice import Comparison, demands_instability
from certest.identification.evaluation import Evaluation
from certest.identification.feedback import Loop, loops_of, opposes
from certest.identification.given_orders import GivenOrders
from certest.identification.readings.records import Record
from certest.identification.readings.screening import screened
from certest.identification.readings.segments import Segments, most_excited
from certest.identification.runs import Part

Fit = TypeVar("Fit", bound=Candidate)
MOST_ROUNDS = 3
MATTERS = 0.3  # the share of the squared errors in readings whose status as faults has changed

BY_FREE_RUN = "It is the simplest model whose free run over held-out blocks is about the best."
SINGLE_STEP = (
    "No block can be held out of a single step, so it is the model whose free run BIC prefers."
)
UNSTABLE = (
    "No stable model predicts the record nearly as well, so it is the ARX model of least BIC."
)
FEEDBACK = (
    "An input follows the outputs, as under feedback. That biases a free run, so it is the ARX "
    "model whose one-step predictions have the least BIC. If there is no feedback, give nk=0."
)
FOLLOWS = (
    "An input follows the outputs. If a controller moves it, the free run is biased towards the "
    'closed loop; the method "arx" with an nk of at least 1 then estimates the plant itself.'
)


@dataclass(frozen=True)
class SearchProgress:
    """Where `identify` stands.

    Attributes
    ----------
    stage : str
        The model that was fitted last, in words.
    candidates : int
        How many models have been fitted so far.
    """

    stage: str
    candidates: int


@dataclass
class Watch:
    """Reports progress, and ends the proposals at the time limit or when asked to."""

    time_limit: float = np.inf
    progress: Callable[[SearchProgress], bool | None] | None = None
    stopped: bool = False
    fitted: int = 0
    started: float = field(default_factory=time.monotonic)

    def collect(self, candidates: Iterable[Fit], at_least_one: bool) -> list[Fit]:
        found: list[Fit] = []
        for each in candidates if at_least_one or not self.stopped else ():
            found.append(each)
            self.fitted += 1
            report = SearchProgress(f"{each.method} with {each.orders}", self.fitted)
            asked = self.progress is not None and self.progress(report) is True
            self.stopped |= asked or time.monotonic() - self.started > self.time_limit
            if self.stopped:
                break
        return found


@dataclass(frozen=True, eq=False)
class Choice:
    """The chosen `parts`, the `reason` in words, and a row for each model that was `tried`."""

    parts: list[Part]
    reason: str
    tried: list[dict[str, Any]]

    @property
    def dynamics(self) -> Dynamics:
        return joined_dynamics([(part.outputs, part.dynamics) for part in self.parts])[0]


@dataclass(frozen=True, eq=False)
class _Trial:
    """The candidates for one group of `outputs`. None is `chosen` if the plant is unstable."""

    outputs: list[int]
    comparison: Comparison
    chosen: Candidate | None
    has_rivals: bool  # ARX models of high orders were among them
    is_coloured: bool  # the best output-error fit left correlated errors


@dataclass(frozen=True, eq=False)
class ModelSearch:
    """`method` is as in `identify`. With "arx", the orders are chosen by prediction."""

    given: GivenOrders
    method: str
    intercept: bool
    check_inputs: bool
    watch: Watch

    def run(self, records: list[Record]) -> tuple[Choice, Evaluation]:
        """Choose on the most excited samples, and then fit the chosen orders to all."""
        clean = [record.without(*screened(record, self.check_inputs)) for record in records]
        windows = most_excited(clean)
        sample, used = (
            [each[at].part(*ends) for at, *ends in windows] for each in (records, clean)
        )
        choice = self.choose(used)
        is_fixed = self.given.complete and self.method != "auto"
        for more in range(MOST_ROUNDS, 0, -1):
            found = Evaluation(choice.parts, sample, self.check_inputs)
            matters, used = _faults_matter(found, used), found.sound
            if more == 1 or is_fixed or self.watch.stopped or not matters:
                break
            again = self.choose(used)
            choice = choice if self.watch.stopped else again  # a whole search beats a part of one
        if sum(map(len, sample)) < sum(map(len, records)):
            used = Evaluation(choice.parts, records, self.check_inputs).sound
        segments = Segments.of(used, self.intercept)
        choice = replace(choice, parts=[part.refitted(segments) for part in choice.parts])
        return choice, Evaluation(choice.parts, records, self.check_inputs)

    def choose(self, records: list[Record]) -> Choice:
        """Stages 2 and 3, on records whose bad readings are missing."""
        segments, first = Segments.of(records, self.intercept), records[0]
        every = list(range(len(first.outputs.names)))
        loops = loops_of(segments, self.given, first.inputs.names)
        closed = frozenset(
            at for at, loop in enumerate(loops) if loop in (Loop.CLOSED, Loop.HIDING)
        )

        def delaying(inputs: Iterable[int]) -> Proposals:
            return Proposals(segments, replace(self.given, delayed=frozenset(inputs)))

        if self.method == "arx":
            return _by_prediction(delaying(closed), every, "")
        proposals = delaying(() if self.method == "auto" else closed)
        if not (found := self._by_free_run(proposals, first.outputs.names)):
            # Only feedback holds an unstable plant.
            return _by_prediction(delaying(range(len(loops))), every, UNSTABLE)
        if closed and self.method == "auto":
            direct = _by_prediction(delaying(closed), every, FEEDBACK)
            if opposes(found.dynamics, direct.dynamics, closed, segments):
                return direct
        is_open = all(loop == Loop.OPEN for loop in loops)
        return found if is_open else replace(found, reason=f"{found.reason} {FOLLOWS}")

    def _by_free_run(self, proposals: Proposals, names: list[str]) -> Choice | None:
        """Choose for each output by itself, or for all together. None if no stable model does."""
        every = list(range(len(names)))
        is_one_group = self.given.na is not None or len(names) == 1
        groups = [every] if is_one_group else [[at] for at in every]
        trials = [self._trial(proposals, outputs) for outputs in groups]
        if any(each.chosen is None for each in trials):
            return None
        others = []
        may_couple = self.method == "auto" and proposals.has_equations and not is_one_group
        if may_couple and not self.watch.stopped:
            others = [coupled := self._trial(proposals, every)]
            runs = np.concatenate([each.chosen.held_out for each in trials if each.chosen], axis=1)
            if coupled.chosen and coupled.comparison.clearly_beats(runs):
                trials, others = others, trials
        trials = [self._with_prewhitening(proposals, each) for each in trials]
        tried = [
            row if is_one_group else {"output": _group_name(each.outputs, names)} | row
            for each in [*trials, *others]
            if each.chosen
            for row in each.comparison.rows(each.chosen)
        ]
        parts = [Part.of(each.outputs, each.chosen) for each in trials if each.chosen]
        return Choice(parts, BY_FREE_RUN if proposals.segments.can_hold_out else SINGLE_STEP, tried)

    def _trial(self, proposals: Proposals, outputs: list[int]) -> _Trial:
        """Compare the ARX models of these `outputs` and their best output-error model."""
        candidates: list[Candidate] = []
        if self.method == "auto" and proposals.has_equations:
            candidates += self.watch.collect(proposals.equation_error_models(outputs), True)
        fit = None
        if len(outputs) == 1 or self.given.na is not None:
            fits = self.watch.collect(proposals.output_error_models(outputs, False), not candidates)
            fit = best_by_bic(*fits) if fits else None
        # A stable ARX model of a high order can take up a disturbance.
        has_rivals = self.given.na is None and any(each.largest_pole < 1 for each in candidates)
        if fit and not (has_rivals and fit.is_disturbed):
            candidates.append(fit)
        comparison = Comparison(candidates)
        chosen = comparison.chosen() or (None if self.method == "auto" else fit)
        if demands_instability(candidates):
            chosen = None
        is_coloured = fit is not None and any(noise.order for noise in fit.noise)
        return _Trial(outputs, comparison, chosen, has_rivals, is_coloured)

    def _with_prewhitening(self, proposals: Proposals, trial: _Trial) -> _Trial:
        """Let a prewhitened fit compete, if the output errors are correlated."""
        fits = proposals.output_error_models(trial.outputs, prewhiten=True)
        if not (trial.is_coloured and (made := self.watch.collect(fits, False))):
            return trial
        chosen = trial.comparison.chosen_beside(best_by_bic(*made), not trial.has_rivals)
        return replace(trial, chosen=chosen)


def _group_name(outputs: list[int], names: list[str]) -> str:
    return names[outputs[0]] if len(outputs) == 1 else "all"


def _by_prediction(proposals: Proposals, outputs: list[int], reason: str) -> Choice:
    ranked = proposals.ranked_by_prediction(outputs)
    (chosen,) = fit_equations(proposals.segments, ranked[0].orders, validate=False)
    tried = [each.orders.shown() | {"bic": each.criterion - ranked[0].criterion} for each in ranked]
    return Choice([Part.of(outputs, chosen)], reason, tried)


@np.errstate(all="ignore")
def _faults_matter(found: Evaluation, used: list[Record]) -> bool:
    """Whether the faults differ from those that the fit left out by enough to choose again."""
    pairs = list(zip(found.sound, used, strict=True))
    if any((np.isnan(a.inputs.values) != np.isnan(b.inputs.values)).any() for a, b in pairs):
        return True
    changed = np.vstack(
        [np.isnan(a.outputs.values) != np.isnan(b.outputs.values) for a, b in pairs]
    )
    if not changed.any():
        return False
    measured = np.vstack([record.outputs.values for record in found.records])
    squares = np.nan_to_num(measured - found.expected) ** 2
    fitted = ~np.isnan(np.vstack([record.outputs.values for record in used]))
    return not (squares.sum(axis=0, where=changed) <= MATTERS * squares.sum(0, where=fitted)).all()
