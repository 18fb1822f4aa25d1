"""Design an interval estimator: share out epsilon, and choose the contrasts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import count, flag, fraction, real_array
from certest.common.threads import blas_threads_for
from certest.inverse.estimators.repeated import is_redrawn
from certest.inverse.intervals.estimator import IntervalEstimator
from certest.inverse.intervals.procedure import Procedure
from certest.inverse.models.limits import require_room, require_square
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.solvers.control import Control, Progress


def design_intervals(
    problem: InverseProblem,
    epsilon: float = 0.05,
    simultaneous: bool = True,
    typical: ArrayLike | None = None,
    outliers: int = 0,
    *,
    samples: int | None = None,
    redrawn: bool | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> IntervalEstimator:
    """An estimate in the set and a certified interval of each quantity, for each observation.

    Parameters
    ----------
    epsilon : the probability with which the intervals may miss.
    simultaneous : whether they hold all together, or each on its own, which is narrower.
    typical : a signal (n,) like those expected, known without the observations. A good one
        narrows the intervals and guides the estimate. A wrong one leaves them valid.
    outliers : how many readings of an observation may be arbitrary.
    samples, redrawn : for repeats of one signal, as in `design_repeated`.
    time_limit, progress : as in `design_linear`. A design that stops has fewer contrasts.
    """
    require_dense(problem)
    require_square("An interval design", len(problem.A))
    epsilon, simultaneous = fraction("epsilon", epsilon), flag("simultaneous", simultaneous)
    (m, n), outliers = problem.A.shape, count("outliers", outliers, 0)
    tested = m * (samples if outliers and isinstance(samples, int) else 1)
    require_room("An interval estimator", (2 * tested + 4 * len(problem.B)) * (m + n))
    if 2 * outliers >= m // (1 + problem.is_complex):
        raise ValueError(f"outliers must be fewer than half of the readings, not {outliers}.")
    if outliers and problem.normalised:
        raise ValueError("A gross reading spoils the sum, so outliers do not go with normalising.")
    guess = None if typical is None else real_array("typical", typical, 1)
    if guess is not None and len(guess) != n:
        raise ValueError(f"typical must have {n} entries, one for each unknown, not {len(guess)}.")
    fresh = False
    if samples is not None:
        samples, fresh = count("samples", samples), is_redrawn(redrawn)
    control = Control(time_limit=time_limit, progress=progress)
    with blas_threads_for(n):
        procedure = Procedure(problem, epsilon, simultaneous, outliers, guess, samples, fresh)
        plan = procedure.designed(
            lambda done: control.should_stop(Progress("contrasts", done, np.inf))
        )
        estimator = IntervalEstimator(
            problem, epsilon, simultaneous, outliers, guess, samples, fresh, *plan
        )
        vars(estimator)["_procedure"] = procedure.with_plan(plan)  # it has the set's analysis
        estimator.check()
    return estimator
