"""Where a linear design starts: at a Wiener filter that is a little too cautious.

The filter for a signal that is uniform on the enclosing ellipsoid has one free number, the emphasis
on the disturbance. From too much of it, the multipliers pull the bias down in a few steps. From too
little, the descent has to creep along directions in which the radius is nearly flat. But if the
radius only falls with the emphasis, the best contrast has no bias, and the start has next to none.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from certest.inverse.certificates.quantities import BIAS, NOISE, SPECTRAL_ENVELOPE
from certest.inverse.solvers.arrays import numpy_errors
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.coupling import Coupling
from certest.inverse.solvers.objective import Objective

_RATIO, _MOST_STEPS = 8.0, 6  # between the emphases that are tried, and in either direction
_WORTH = {1: 0.02, -1: 0.002}  # in each direction: a smaller gain in the radius ends the search


def wiener_start(objective: Objective, coupling: Coupling, targets: Any, control: Control) -> Any:
    """The design variable, for `targets` (L, r, n)."""
    operators, formula, xp = objective.operators, objective.formula, objective.operators.xp
    domain, systems = operators.domain((BIAS,)), operators.wiener_systems
    usual = float(formula.factors.max() / formula.factors.min()) ** 2
    right = coupling.gather(domain.A.adjoint(domain.centred(xp.asarray(targets))))
    disturbance = float(targets.shape[2]) * operators.form(NOISE)[0]
    if operators.problem.families:
        disturbance = disturbance + operators.form(SPECTRAL_ENVELOPE)[0]

    @cache
    def wiener(steps: int) -> Any:
        if (emphasis := usual * _RATIO**steps) not in systems or coupling.tied:
            system = domain.uniform_covariance(BIAS) + emphasis * disturbance
            systems.clear()  # the last one serves the next batch of seminorms
            systems[emphasis] = coupling.preconditioner(system)
        return systems[emphasis](right)

    if targets.shape[1] == 1:  # for single rows the preconditioner is nearly exact
        return wiener(0)
    apart = Objective(operators, replace(formula, joint=False), targets.shape, targets)

    @cache
    def radius(steps: int) -> float:
        V = coupling.spread(wiener(steps))
        values = apart.evaluate(
            V.astype("f") if apart.may_be_single else V, np.zeros(apart.log_count)
        )
        squares = values.exact[apart.term_of_leaf].T / values.weights
        return float(formula.value(np.sqrt(np.abs(squares))).max())

    best = 0
    with numpy_errors(xp), suppress(np.linalg.LinAlgError):
        for way in (1, -1):
            while 0 <= way * best < _MOST_STEPS:
                if control.seconds_left <= 0:
                    return wiener(best)
                if not radius(best + way) < (1 - _WORTH[way]) * radius(best):
                    break
                best += way
        if best <= 0 and radius(best - 1) < radius(best):
            return wiener(best - 1)
    return wiener(best + 1)
