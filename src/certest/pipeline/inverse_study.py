"""What the studies of inverse problems share: estimators compared on one problem a point."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from certest.pipeline.digests import seed_from
from certest.pipeline.settings import Count, Fraction, Name, Real, Removable, Settings, Whole
from certest.pipeline.study import Chain, Outcome, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from certest.studies.inverse.design_steps import ContrastSettings, DesignSettings
    from certest.studies.inverse.simulation_steps import AuditSettings, EvaluationSettings
    from certest.studies.inverse.study_cases import Case

WORST_QUANTILE = "worst quantile"
MOST_DRAWN_POINTS = 40

NoiseClass = Literal["gaussian", "independent", "sub_gaussian", "finite_variance"]
Law = Literal["gaussian", "rademacher", "two-point", "dependent", "student", "spike"]
Kernel = Literal["hanning", "geometric", "flat", "jagged"] | tuple[Real, ...]


class EstimatorSettings(Settings):
    """One estimator. `noise` declares another class than the problem's.

    A `nominal` one is designed as if the matrix were exact, and certified with its uncertainty.
    """

    method: Literal[
        "linear",
        "polyhedral",
        "repeated_linear",
        "repeated_polyhedral",
        "tikhonov",
        "truncated_svd",
    ] = "linear"
    bound: Literal["best", "paper"] = "best"
    criterion: Literal["radius", "rms"] = "radius"
    nominal: bool = False
    noise: NoiseClass | None = None

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.method != "linear" and (self.nominal or self.criterion != "radius"):
            raise ValueError("nominal and criterion apply only to method: linear")
        return self


class Repeats(Settings):
    """The observations of the repeated estimators, and whether each has its own matrix."""

    samples: Count
    redrawn: bool


class MonteCarloSettings(Settings):
    """Monte Carlo: `trials` draws of `law` at each of `signals` random boundary signals."""

    law: Law = "gaussian"
    signals: Count = 20
    trials: Whole = 50


class Audit(Settings):
    """Fresh draws for each law at the worst signal found."""

    trials: Whole = 2000


class InverseStudy(Study):
    """Estimators designed, certified, simulated and audited. Zero trials skip a step.

    Each of `ratios` divides one estimator's radius by another's, or by its own "worst quantile".
    """

    STEPS: ClassVar = ("problem", "design", "contrast", "evaluate", "bound", "audit")
    TABULATED: ClassVar = ("evaluate", "bound", "audit")
    BATCH_RULE: ClassVar = "inverse_batch"

    caption: str = "Certified radii and simulated errors."
    epsilon: Fraction = 0.05
    solver: Literal["native", "clarabel", "scs", "cvxopt", "mosek"] = "native"
    tol: Fraction = 1e-3
    estimators: Annotated[dict[str, EstimatorSettings], Removable, Field(min_length=1)]
    repeats: Repeats | None = None
    evaluation: MonteCarloSettings = MonteCarloSettings()
    audit: Audit = Audit()
    ratios: Annotated[dict[Name, tuple[str, str]], Removable] = Field(default_factory=dict)
    figure: Literal["errors", "bars", "radii"] = "radii"

    @abstractmethod
    def problem(self) -> Case:
        """Return this point's problem."""

    def stream(self, purpose: str) -> int:
        """Return a seed. Points share it, so that a sweep's curves show no sampling noise."""
        return seed_from(self.seed, purpose)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        repeated = any(e.method.startswith("repeated") for e in self.estimators.values())
        if repeated and self.repeats is None:
            raise ValueError("repeated estimators need repeats: {samples: K, redrawn: true|false}")
        if self.figure == "errors" and not self.evaluation.trials:
            raise ValueError("figure: errors needs evaluation.trials above 0")
        divisors = [*self.estimators, *([WORST_QUANTILE] if self.audit.trials else [])]
        for name, (above, below) in self.ratios.items():
            if above not in self.estimators or below not in divisors:
                raise ValueError(f"ratios.{name} must name two of {divisors}")
        return self

    def chains(self) -> dict[str, Chain]:
        contrast: ContrastSettings = {"seed": self.stream("rounding")}
        audit: AuditSettings = {"trials": self.audit.trials, "seed": self.stream("audit")}
        common: Chain = {"problem": self.settings_of("problem"), "contrast": contrast, "bound": {}}
        if evaluation := self.evaluation_settings():
            common["evaluate"] = evaluation
        if self.audit.trials:
            common["audit"] = audit
        return {
            label: common | {"design": self.design_settings(estimator)}
            for label, estimator in self.estimators.items()
        }

    def design_settings(self, estimator: EstimatorSettings) -> DesignSettings:
        """Return what one design depends on. Its label and the other estimators are not in it."""
        settings: DesignSettings = {
            "method": estimator.method,
            "bound": estimator.bound,
            "criterion": estimator.criterion,
            "nominal": estimator.nominal,
            "noise": estimator.noise,
            "epsilon": self.epsilon,
            "solver": self.solver,
            "tol": self.tol,
        }
        if self.repeats and estimator.method.startswith("repeated"):
            settings["repeats"] = {
                "samples": self.repeats.samples,
                "redrawn": self.repeats.redrawn,
                "seed": self.stream("rounding"),
            }
        return settings

    def evaluation_settings(self) -> EvaluationSettings | None:
        """Return what the simulation depends on, or None to skip it."""
        return self.monte_carlo() if self.evaluation.trials else None

    def monte_carlo(self) -> EvaluationSettings:
        return {
            "law": self.evaluation.law,
            "signals": self.evaluation.signals,
            "trials": self.evaluation.trials,
            "seed": self.stream("errors"),
        }

    def table_captions(self) -> dict[str, str]:
        ratios = {"ratios": "Ratios, and their geometric means."} if self.ratios else {}
        return {"": self.caption} | ratios

    def tabulate(self, label: str, outcomes: Iterable[Outcome]) -> DataFrame:
        from certest.pipeline.tables import rounded
        from certest.studies.inverse.radius_tables import ratios, summary

        table = summary((outcome.values, outcome.results) for outcome in outcomes)
        return ratios(rounded(table), self.axes(), self.ratios) if label == "ratios" else table

    def figure_captions(self) -> dict[str, str]:
        if self.figure != "radii" and self.point_count() > MOST_DRAWN_POINTS:
            raise ValueError(
                f"figure: {self.figure} draws at most {MOST_DRAWN_POINTS} points, not "
                f"{self.point_count()}; use figure: radii."
            )
        return {"": self.caption}

    def plot(self, label: str, table: DataFrame, outcomes: Iterable[Outcome]) -> Figure:
        from certest.plots.radii import bars, errors, radii

        draw = {"errors": errors, "bars": bars, "radii": radii}[self.figure]
        return draw(table, self.axes())
