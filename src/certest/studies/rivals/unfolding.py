"""Unfold a spectrum by certest's intervals."""

from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Poisson
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.sets import SignalSet
from certest.studies.rivals.intervals import recovered
from certest.studies.rivals.scores import Named, scores


def ours(data: Named, epsilon: float) -> tuple[Named, Named]:
    """Return each design's scores, and the first trial's simultaneous intervals, to be drawn."""
    n, guess = len(data["typical"]), data["typical"]
    signals: SignalSet = Polyhedron.nonnegative(n)
    if data["falls"]:
        signals = signals & Polyhedron.decreasing(n) & Polyhedron.convex(n)
    problem = InverseProblem(data["A"], data["B"], noise=Poisson(), signals=signals)
    designs = {
        "certest": design_intervals(problem, epsilon, typical=guess),
        "certest, no guess": design_intervals(problem, epsilon),
        "certest, one at a time": design_intervals(problem, epsilon, False, guess),
    }
    methods = {name: recovered(each, data["counts"]) for name, each in designs.items()}
    first = {end: vars(methods["certest"])[end][0] for end in ("estimate", "lower", "upper")}
    shown = {"edges": data["edges"], "counts": data["counts"][0], "truth": data["truth"]}
    return scores(methods, data), first | shown | {"falls": data["falls"]}
