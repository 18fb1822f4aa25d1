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
    """Design an estimate in the signal set, with a certified interval of each quantity.

    Each interval is the quantity's range over all signals of the set that pass some tests, as in
    the method of strict bounds [1]_. The tests are fixed here, before any observation.

    Parameters
    ----------
    problem : InverseProblem
        The model, with any noise, uncertainty and signal set.
    epsilon : float
        The probability with which the intervals may miss, for any signal in the set.
    simultaneous : bool
        Whether the intervals hold all together, or each on its own, which is narrower.
    typical : array_like (n,), optional
        A signal like those expected. A good one narrows the intervals and guides the estimate, and
        a wrong one leaves them valid. **It must not come from the observations.** Give one if you
        can, where the set is unbounded.
    outliers : int
        How many readings of an observation, or of each repeat, may be arbitrary. They must be
        fewer than half.
    samples : int, optional
        How many repeats of one signal each estimate takes.
    redrawn : bool, optional
        Whether the matrix's error is drawn afresh for each repeat. It is needed with `samples`.
    time_limit : float, optional
        Seconds after which the design stops, with fewer tests and so with wider intervals.
    progress : callable, optional
        Called now and then with a `Progress`. It stops the design by returning True.

    Returns
    -------
    IntervalEstimator
        Its `recover_checked` gives the intervals of one observation, or of a batch.

    References
    ----------
    .. [1] P. B. Stark, "Inference in infinite dimensional inverse problems: discretization and
       duality", Technical Report 261, Department of Statistics, UC Berkeley, 1990.

    Examples
    --------
    >>> import certest as ce
    >>> A, signals = [[1, 0], [0, 1], [1, 1]], ce.Polyhedron.nonnegative(2)
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.1), signals=signals)
    >>> found = ce.design_intervals(problem).recover_checked([2.0, 0.0, 2.0])
    >>> found.lower.round(1), found.upper.round(1)
    (array([1.8, 0. ]), array([2.2, 0.2]))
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
