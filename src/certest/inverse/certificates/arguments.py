"""Which radii the declared noise justifies. docs/theory/radii.md derives each one."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from certest.inverse.certificates.formulas import (
    Formula,
    Leaf,
    Node,
    hypot,
    times,
    total,
    without,
)
from certest.inverse.certificates.quantities import (
    BIAS,
    CROSS,
    MATRIX_ERROR,
    NOISE,
    SPECTRAL_BOTH,
    SPECTRAL_ENVELOPE,
    SPECTRAL_NOISE,
    Quantity,
)
from certest.inverse.models.problem import InverseProblem

BOUNDS = ("best", "paper")
LARGEST_GAUSSIAN_LEVEL = 0.2  # the extremal bound for Gaussian quadratic forms fails past 0.215
_LARGEST_CROSS_IMAGES = 2**23

PAPER = "Bekri, Juditsky and Nemirovski"
MEANINGS = {
    "paper": f"the bound (10) of {PAPER}",
    "paper-markov": f"the bound (13) of {PAPER}, with Markov's inequality",
    "gaussian": "the normal quantile, for independent Gaussian noise",
    "sub-gaussian": "a tail bound for sub-Gaussian noise",
    "sub-gaussian-scalar": "a tail bound for sub-Gaussian noise, for each quantity",
    "sub-gaussian-envelope": "a tail bound for sub-Gaussian noise, with the matrix errors at their "
    "largest",
    "sub-gaussian-cross": "a tail bound for sub-Gaussian noise, with the matrix errors' overlaps",
    "chebyshev": "Chebyshev's inequality about the estimate's mean",
    "markov": "Markov's inequality for the whole error",
}


def valid_formulas(problem: InverseProblem, epsilon: float, bound: str) -> list[Formula]:
    """The valid radii of a linear estimate, most promising first. The paper's is always last."""
    level = epsilon / problem.norm.seminorms
    formulas = _sharper(problem, level) if bound == "best" else []
    if problem.is_sub_gaussian:
        spread = times(1 + np.sqrt(2 * np.log(2 / level)), total(NOISE, MATRIX_ERROR))
        formulas.append(Formula("paper", total(BIAS, spread), pooled=True))
    else:
        tree = times(level**-0.5, total(BIAS, NOISE, MATRIX_ERROR))
        formulas.append(Formula("paper-markov", tree))
    return [simplified(problem, formula) for formula in formulas]


def rms_formula(problem: InverseProblem) -> Formula:
    """(13), which bounds each seminorm's root-mean-square error and is no radius."""
    return simplified(problem, Formula("rms", total(BIAS, NOISE, MATRIX_ERROR)))


def deviation_formula(problem: InverseProblem, name: str, factor: float) -> Formula:
    """The bias, plus `factor` times the root-mean-square deviation from the estimate's mean."""
    tree = total(BIAS, times(factor, disturbance_scale(problem)))
    return simplified(problem, Formula(name, tree, joint=True))


def disturbance_scale(
    problem: InverseProblem, noise: Quantity = NOISE, matrix: Quantity = MATRIX_ERROR
) -> Node:
    """The scale of the two disturbances together: squares add only if they are independent."""
    return (hypot if problem.is_independent else total)(noise, matrix)


def simplified(problem: InverseProblem, formula: Formula) -> Formula:
    """`formula` less the quantities that vanish on this problem, whatever the contrast."""
    vanishing = {quantity for quantity in formula.quantities if quantity.vanishes(problem)}
    return replace(formula, tree=without(formula.tree, vanishing) or Leaf(NOISE))


def _sharper(problem: InverseProblem, level: float) -> list[Formula]:
    """The radii that hold for each seminorm with probability 1 - level."""
    whole = hypot(BIAS, disturbance_scale(problem))
    tail = np.sqrt(2 * np.log(1 / level))
    formulas = []
    if problem.is_gaussian and level <= LARGEST_GAUSSIAN_LEVEL:
        formulas.append(deviation_formula(problem, "gaussian", -ndtri(level / 2)))
    elif problem.is_sub_gaussian and problem.norm.roots.shape[1] == 1:
        scalar = np.sqrt(2 * np.log(2 / level))
        formulas.append(deviation_formula(problem, "sub-gaussian-scalar", scalar))
    if problem.is_sub_gaussian:
        formulas += [
            Formula(name, total(whole, times(tail, largest)), joint=True)
            for name, largest in _spectral_bounds(problem).items()
        ]
    if not problem.is_sub_gaussian or level**-0.5 < 1 + tail:
        formulas.append(deviation_formula(problem, "chebyshev", level**-0.5))
        formulas.append(Formula("markov", times(level**-0.5, whole), joint=True))
    return formulas


def _spectral_bounds(problem: InverseProblem) -> dict[str, Node]:
    """Upper bounds of the disturbance's scale in its largest direction."""
    if problem.norm.roots.shape[1] == 1:  # a seminorm of rank one has only one direction
        return {"sub-gaussian": disturbance_scale(problem)}
    bounds = {"sub-gaussian": disturbance_scale(problem, SPECTRAL_NOISE)}
    if not problem.families:
        return bounds
    apart = total(SPECTRAL_NOISE, SPECTRAL_ENVELOPE)
    bounds["sub-gaussian-envelope"] = Leaf(SPECTRAL_BOTH) if problem.is_independent else apart
    count = sum(family.count for family in problem.families)
    affordable = (
        count * max(problem.A.size * problem.norm.seminorms, count**2) < _LARGEST_CROSS_IMAGES
    )
    if problem.listed_families == problem.families and affordable:
        bounds["sub-gaussian-cross"] = disturbance_scale(problem, SPECTRAL_NOISE, CROSS)
    return bounds
