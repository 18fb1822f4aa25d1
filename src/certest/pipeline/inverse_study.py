"""What the studies of inverse problems share: estimators compared on one problem a point."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from certest.pipeline.settings import Count, Fraction, Name, Real, Removable, Settings, Study, Whole
from certest.pipeline.tasks import Artifact, Point, Task, seed_from

STUDIES = "certest.studies.inverse"
WORST_QUANTILE = "worst quantile"
MOST_DRAWN_POINTS = 40

NoiseClass = Literal["gaussian", "independent", "sub_gaussian", "finite_variance"]
Law = Literal["gaussian", "rademacher", "two-point", "dependent", "student", "spike"]
Kernel = Literal["hanning", "geometric", "flat", "jagged"] | tuple[Real, ...]


class Estimator(Settings):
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


class Evaluation(Settings):
    """Monte Carlo: `trials` draws of `law` at each of `signals` random boundary signals."""

    law: Law = "gaussian"
    signals: Count = 20
    trials: Whole = 50


class Audit(Settings):
    """Fresh draws for each law at the worst signal found."""

    trials: Whole = 2000


class InverseStudy(Study):
    """Estimators designed, certified, simulated and audited. Zero trials skip a stage.

    Each of `ratios` divides one estimator's radius by another's, or by its own "worst quantile".
    """

    caption: str = "Certified radii and simulated errors."
    epsilon: Fraction = 0.05
    solver: Literal["native", "clarabel", "scs", "cvxopt", "mosek"] = "native"
    tol: Fraction = 1e-3
    estimators: Annotated[dict[str, Estimator], Removable, Field(min_length=1)]
    repeats: Repeats | None = None
    evaluation: Evaluation = Evaluation()
    audit: Audit = Audit()
    ratios: Annotated[dict[Name, tuple[str, str]], Removable] = Field(default_factory=dict)
    figure: Literal["errors", "bars", "radii"] = "radii"

    @abstractmethod
    def problem(self) -> Task:
        """Return the task whose result is this point's problem."""

    def own_parameters(self) -> dict[str, Any]:
        """Return the parameters that the kind adds, which are those of its problem."""
        return self.model_dump(mode="json", exclude=set(InverseStudy.model_fields))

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

    def tasks(self) -> dict[str, Task]:
        problem = self.problem()

        def task(stage: str, function: str, **arguments: Any) -> Task:
            return Task(stage, f"{STUDIES}.{function}", arguments, problem.side)

        designs = task(
            "design",
            "designs:design",
            problem=problem,
            estimators={label: spec.model_dump() for label, spec in self.estimators.items()},
            repeats=self.repeats and self.repeats.model_dump() | {"seed": self.stream("rounding")},
            epsilon=self.epsilon,
            solver=self.solver,
            tol=self.tol,
        )
        estimators = task(
            "contrast", "contrasts:extract_all", designs=designs, seed=self.stream("rounding")
        )
        tasks = {
            "estimators": estimators,
            "bounds": task("bound", "bounds:certify_all", estimators=estimators),
        }
        if self.evaluation.trials:
            tasks["errors"] = task(
                "evaluation",
                "monte_carlo:evaluate",
                estimators=estimators,
                seed=self.stream("errors"),
                **self.evaluation.model_dump(),
            )
        if self.audit.trials:
            tasks["audits"] = task(
                "audit",
                "audits:audit_all",
                estimators=estimators,
                trials=self.audit.trials,
                seed=self.stream("audit"),
            )
        return tasks

    def artifacts(self, points: list[Point]) -> list[Artifact]:
        if self.figure != "radii" and len(points) > MOST_DRAWN_POINTS:
            raise ValueError(
                f"figure: {self.figure} draws at most {MOST_DRAWN_POINTS} points, not "
                f"{len(points)}; use figure: radii."
            )
        axes = list(points[0].values)
        table = self.table(points)
        figure = Task(
            "figure", f"certest.plots.radii:{self.figure}", {"table": table, "axes": axes}
        )
        artifacts = [Artifact(figure, self.caption), Artifact(table, self.caption)]
        if self.ratios:
            arguments = {"table": table, "axes": axes, "definitions": self.ratios}
            ratios = Task("table", f"{STUDIES}.tables:ratios", arguments)
            artifacts.append(Artifact(ratios, "Ratios, and their geometric means.", "ratios"))
        return artifacts

    def table(self, points: list[Point]) -> Task:
        """Return the task that tabulates each estimator at each point."""
        results = [
            point.results(*(name for name in ("bounds", "errors", "audits") if name in point.tasks))
            for point in points
        ]
        return Task("table", f"{STUDIES}.tables:summary", {"points": results})
