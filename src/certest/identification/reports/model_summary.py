"""What the summary of an identified model holds, and how it is laid out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from certest.common.intervals import Intervals
from certest.common.summary import Section, Summary, with_errors
from certest.identification.fitted_plant import FittedPlant
from certest.identification.readings.segments import starts_with_its_step
from certest.identification.reports.delta_method import (
    NORMAL_POINT,
    gain_intervals,
    standard_errors,
    static_gains,
    time_constants,
)
from certest.identification.reports.model_checks import SIGNIFICANT, residual_test

ROWS_SHOWN = 10
CANDIDATES_SHOWN = 5
MOST_TERMS_SHOWN = 30
SCORES = (
    "Fit to the training data, in percent. The first two columns count every reading, the robust "
    "ones use medians, and the last is the free run without the bad readings."
)


@dataclass(frozen=True, eq=False)
class ModelTables:
    """The part of a summary that needs no record. `PlantModel.summary` describes the fields."""

    description: str
    warnings: list[str]
    held_out_fit: pd.DataFrame
    holds_out: bool
    coefficients: pd.DataFrame
    standard_errors: pd.DataFrame
    p_values: pd.DataFrame
    conf_int: Intervals
    gains: pd.DataFrame
    modes: pd.DataFrame
    poles: np.ndarray
    sample_time: float | None
    candidates: pd.DataFrame

    def heading(self) -> list[Section]:
        warnings = [Section(f"Warning: {each}") for each in self.warnings]
        return [Section(self.description), *warnings, self._held_out()]

    def estimates(self) -> list[Section]:
        sections = self._coefficients()
        if len(self.gains):
            title = "Static gains"
            if np.isinf(self.gains["upper"]).any():
                title += "; one with infinite ends is not determined"
            sections.append(Section(title, with_errors(*(self.gains[name] for name in self.gains))))
        return [*sections, self._modes()] if len(self.modes) else sections

    def _held_out(self) -> Section:
        if self.held_out_fit["model"].isna().all():
            return Section(
                "The record has too few moves or readings for a part to be held out.", None
            )
        part = "the part that was held out" if self.holds_out else "held-out fifths"
        table = self.held_out_fit.set_axis(["this model", "least-squares ARX"], axis=1)
        return Section(f"Fit of the free run over {part}, in percent", _short(table, 3))

    def _coefficients(self) -> list[Section]:
        # Outputs with their own delays leave terms that they do not use.
        used = (self.coefficients != 0) | (self.coefficients.shape[1] == 1)
        if (terms := used.any(axis=1).sum()) > MOST_TERMS_SHOWN:
            return [Section(f"The coefficients of the {terms} terms are too many to print.")]
        sections, ends = [], np.asarray(self.conf_int).reshape(-1, len(used), 2)
        for at, name in enumerate(self.coefficients):
            values, errors = self.coefficients.iloc[:, at], self.standard_errors.iloc[:, at]
            table = with_errors(values, errors, *ends[at].T)[used.iloc[:, at]]
            unused = "; the other terms are 0" * (len(table) < len(used))
            title = (
                f"Coefficients of {name}[t] = sum of coefficient * term, with asymptotic standard "
                f"errors{unused}"
            )
            sections.append(Section(title, table))
        return sections

    def _modes(self) -> Section:
        modes = self.modes.head(ROWS_SHOWN)
        constants, errors = modes["time_constant"], modes["standard_error"]
        ends = constants - NORMAL_POINT * errors, constants + NORMAL_POINT * errors
        shown = with_errors(constants, errors, *ends)[["estimate", "standard error"]]
        shown = shown.rename(columns={"estimate": "time constant"})
        shown.index = pd.Index([_pole(pole) for pole in modes["pole"]])
        if modes["period"].notna().any():
            shown["period"] = ["" if np.isnan(each) else f"{each:.4g}" for each in modes["period"]]
        unit = "in samples" if self.sample_time is None else f"at {self.sample_time:g} a sample"
        verdict = "stable" if np.abs(self.poles).max() < 1 else "not stable"
        return Section(f"Poles ({verdict}), with times {unit}", shown)


@dataclass(frozen=True, eq=False)
class PlantFindings(ModelTables):
    """All that the summary of a model holds."""

    scores: pd.DataFrame
    holdout_scores: pd.DataFrame | None
    residual_test: pd.DataFrame
    faults: pd.DataFrame
    max_outlier_readings: int | None  # None if no certificate was computed
    explanation: str

    def sections(self) -> list[Section]:
        scores = Section(SCORES, _short(self.scores))
        sections = [*self.heading(), scores, *self.estimates()]
        if self.residual_test.notna().any(axis=None):
            explain = (self.residual_test < SIGNIFICANT).any(axis=None)
            title = (
                f"The residuals are {'' if explain else 'not '}significantly correlated with past "
                "inputs. The p-values are:"
            )
            sections.append(Section(title, _short(self.residual_test, 2)))
        sections.append(self._faults())
        if len(tried := self.candidates) > 1:
            groups = tried.groupby("output", sort=False) if "output" in tried else tried
            title = (
                f"The best of {len(tried)} candidates, with their held-out errors over the least"
            )
            sections.append(Section(title, _short(groups.head(CANDIDATES_SHOWN))))
        return [*sections, Section(f"Certificate: {self.explanation}")]

    def _faults(self) -> Section:
        if not len(self.faults):
            return Section("No reading is treated as a fault.", None)
        longest = self.faults.nlargest(ROWS_SHOWN, "readings").sort_index()
        shown = f"; the {ROWS_SHOWN} longest are" * (len(self.faults) > ROWS_SHOWN)
        runs = f"{len(self.faults)} episode{'s' * (len(self.faults) > 1)}"
        return Section(f"Bad readings: {self.faults['readings'].sum()}, in {runs}{shown}", longest)


def _short(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    return table.map(lambda cell: f"{cell:.{digits}g}" if isinstance(cell, float) else cell)


def _pole(pole: complex) -> str:
    return f"{pole.real:.5g}" + (f" +- {pole.imag:.4g}j" if pole.imag else "")


def summarise(model: FittedPlant, held_out_fit: pd.DataFrame) -> Summary:
    """Summarise a model that has its records."""
    readings, explanation = _certified(model)
    findings = PlantFindings(
        **vars(_tables(model, _describe(model), held_out_fit)),
        scores=model.fitted.scores.copy(),
        holdout_scores=model.held_out.scores if model.held_out else None,
        residual_test=residual_test(model.fitted),
        faults=model.faults,
        max_outlier_readings=readings,
        explanation=explanation,
    )
    return Summary(findings.sections(), findings)


def summarise_saved(model: FittedPlant, held_out_fit: pd.DataFrame) -> Summary:
    """Summarise a model that was saved without its records."""
    tables = _tables(model, f"{_title(model)}. {model.method_reason}", held_out_fit)
    lacking = "This model was saved without its records, so it has no faults and no certificate."
    return Summary([*tables.heading(), *tables.estimates(), Section(lacking)], tables)


def _tables(model: FittedPlant, description: str, held_out_fit: pd.DataFrame) -> ModelTables:
    dynamics, covariance, step = model.dynamics, model.covariance, model.sample_time or 1.0
    first = model.setting.records[0]
    gains, slopes = static_gains(dynamics)
    channels = pd.MultiIndex.from_product(
        [first.outputs.names, first.inputs.names], names=["output", "input"]
    )
    lower, upper = gain_intervals(dynamics, covariance)
    gain_errors = np.where(np.isinf(upper), np.inf, standard_errors(slopes, covariance))
    by_gain = {"gain": gains, "standard_error": gain_errors, "lower": lower, "upper": upper}
    poles, constants, slopes = time_constants(dynamics)
    modes = {
        "pole": poles.astype(complex),
        "time_constant": step * constants,
        "standard_error": step * standard_errors(slopes, covariance),
        "period": 2 * np.pi * step / np.where(np.angle(poles) > 0, np.angle(poles), np.nan),
    }
    ratios = (model.coefficients / model.standard_errors).abs()
    return ModelTables(
        description=description,
        warnings=model.warnings,
        held_out_fit=held_out_fit,
        holds_out=model.holds_out,
        coefficients=model.coefficients,
        standard_errors=model.standard_errors,
        p_values=2 * ratios.map(lambda ratio: ndtr(-ratio)),
        conf_int=model.conf_int(),
        gains=pd.DataFrame({name: each.ravel() for name, each in by_gain.items()}, channels),
        modes=pd.DataFrame(modes),
        poles=model.poles,
        sample_time=model.sample_time,
        candidates=model.candidates,
    )


def _title(model: FittedPlant) -> str:
    kind = "Output-error" if model.method == "output-error" else "ARX"
    return f"{kind} model with {model.orders}"


def _describe(model: FittedPlant) -> str:
    records = model.setting.records
    samples = sum(len(record.rows) for record in records)
    parts = [f"{_title(model)}, from {samples:,} samples.", model.method_reason]
    if model.is_regressor:
        parts.append(model.balance_reason)
    elif any(map(starts_with_its_step, records)):
        parts.append(
            "The step comes at the very start, so the plant is taken to have been at rest."
        )
    if any(record.rows[0] > record.rows[-1] for record in records):
        parts.append(
            "Time runs backwards in the rows, so they were read from the last to the first."
        )
    gaps = [record.labels[1:][np.abs(np.diff(record.rows)) > 1] for record in records]
    if total := sum(map(len, gaps)):
        where = next(each[0] for each in gaps if len(each))
        parts.append(f"Gaps in time, which no lag reaches across: {total}, the first at {where}.")
    return " ".join(filter(None, parts))


def _certified(model: FittedPlant) -> tuple[int | None, str]:
    if len(model.coefficients) > MOST_TERMS_SHOWN and not model.is_regressor:
        return None, "for so many terms it takes seconds, and is computed only on request."
    try:
        certificate = model.certificate()
    except ValueError as refusal:
        return None, f"there is none. {refusal}"
    doubt = "See the warning above; no certificate makes such a model good. " * bool(model.warnings)
    subject = "This model" if model.is_regressor else "The robust ARX fit of these orders"
    text = (
        f"{doubt}{subject} survives any {certificate.max_outliers} bad equations in this "
        f"record, and one bad reading spoils up to {model.orders.equations_per_reading}. "
        f"So it is certified against any {model.max_outlier_readings} bad readings. "
    )
    if not model.is_regressor:
        text += "That count is not proved for the model above. "
    return (
        model.max_outlier_readings,
        f"{text}Give the plant's orders and the sensors' errors for certified bounds.",
    )
