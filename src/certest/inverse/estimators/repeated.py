"""Estimates from repeated observations (11): means, and medians of block means."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from certest.common.archive import storable
from certest.common.checks import Array, choice, count, flag, fraction
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.admissible import AdmissibleSet
from certest.inverse.certificates.arguments import BOUNDS
from certest.inverse.certificates.binomial import MedianPlan, best_blocks
from certest.inverse.certificates.disturbance import REPEATS_SHARE, repeats_disagree
from certest.inverse.estimators.estimator_base import RadiusEstimator, Wrapper
from certest.inverse.estimators.linear_design import least_radius
from certest.inverse.estimators.medians import MedianEstimator, median_estimator, paper_repeats
from certest.inverse.estimators.polyhedral import PolyhedralEstimator, design_in_admissible_set
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.estimators.reductions import reduced
from certest.inverse.models.limits import require_square
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.solvers.control import Control, Progress

KINDS = ("linear", "polyhedral")


@storable
@dataclass(frozen=True, eq=False, repr=False)
class RepeatedEstimator(Wrapper):
    """An estimate from repeated observations, as `design_repeated` returns it.

    It takes data of shape (samples, m), averages them within blocks, and estimates from the means.

    Parameters
    ----------
    problem, epsilon, radius, gap, trivial_radius : object
        As in `RadiusEstimator`.
    core : RadiusEstimator
        The estimator that takes the blocks' means.
    samples, redrawn : object
        As they were given to `design_repeated`.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    blocks : int
        How many means are taken. With more than one, the estimate uses their median.
    """

    samples: int
    redrawn: bool

    @property
    def blocks(self) -> int:
        """How many means are taken; 1 is the plain mean."""
        return _blocks(self.core)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.samples, *super().observation_shape

    @property
    def _proved_radii(self) -> Array:
        """(nu,): bounds of each quantity's error, which all hold with probability 1 - epsilon."""
        return np.asarray(self.core.radii)

    @property
    def reasoning(self) -> list[str]:
        use = "their mean" if self.blocks == 1 else f"medians over {self.blocks} blocks of them"
        return [f"It takes {self.samples} repeats, and uses {use}.", *self.core.reasoning]

    def assumptions(self) -> list[str]:
        matrix = "is drawn afresh for each" if self.redrawn else "may be the same in all"
        return [
            *super().assumptions(),
            f"the repeats have independent noise, and the matrix {matrix}",
        ]

    def _proved_radius(self) -> float:
        blocks = self.blocks
        if blocks > self.samples or (blocks > 1 and not _independent(self.problem, self.redrawn)):
            return np.inf
        problem = _block_problem(self.problem, self.samples, blocks, self.redrawn)
        return float(replace(self.core, problem=problem, epsilon=self.epsilon).certified_radius())

    def _recover(self, observations: Array) -> Recovery:
        means = [block.mean(axis=1) for block in np.array_split(observations, self.blocks, axis=1)]
        found = self.core._recover(means[0] if self.blocks == 1 else np.stack(means, axis=1))
        level, box = REPEATS_SHARE * self.epsilon, self.problem.signals.bounds
        disagree = repeats_disagree(self.problem, self.redrawn, observations, level, box)
        return Recovery(found.estimate, found.contradicts | disagree.any(axis=1))


def design_repeated(
    problem: InverseProblem,
    samples: int,
    redrawn: bool,
    epsilon: float = 0.05,
    bound: str = "best",
    kind: str = "linear",
    *,
    seed: int = 0,
    solver: str = "native",
    tol: float = 1e-3,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> RepeatedEstimator:
    """Design an estimate from several observations of one signal, with independent noise in each.

    Parameters
    ----------
    problem : InverseProblem
        The model of one observation.
    samples : int
        The number of observations behind each estimate.
    redrawn : bool
        True if each repeat has a fresh error in the matrix. False if all may share one, as with a
        miscalibrated instrument. A shared error does not average out.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    bound : {"best", "paper"}, default "best"
        "best" takes whichever of the mean and a median of block means has the least radius.
        "paper" takes the paper's medians, which need fresh matrices and enough repeats.
    kind : {"linear", "polyhedral"}, default "linear"
        The kind of estimate.
    seed, solver, tol, time_limit, progress : object
        As in `design_linear` and `design_polyhedral`.

    Returns
    -------
    RepeatedEstimator
        It takes data of shape (samples, m).

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Sections 2.3 and 3.7.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> of_four = ce.design_repeated(problem, samples=4, redrawn=False)
    >>> round(of_four.radius / ce.design_linear(problem).radius, 1)
    0.5
    """
    require_dense(problem)
    problem.require_radius_model()
    require_square("Comparing repeats", len(problem.A))
    design = _RepeatedDesign(
        problem,
        count("samples", samples),
        is_redrawn(redrawn),
        fraction("epsilon", epsilon),
        choice("kind", kind, KINDS) == "linear",
        count("seed", seed, 0),
        Control(tol, solver, time_limit, progress),
    )
    with blas_threads_for(max(problem.A.shape)):
        if choice("bound", bound, BOUNDS) == "paper":
            core = design.paper()
        else:
            core = min(design.candidates(), key=lambda each: each.radius)
    estimator = RepeatedEstimator(
        problem,
        core.epsilon,
        core.radius,
        core.gap,
        core.trivial_radius,
        core,
        design.samples,
        design.redrawn,
    )
    estimator.warn_if_weak(design.control.tol)
    return estimator


@dataclass(frozen=True)
class _RepeatedDesign:
    problem: InverseProblem
    samples: int
    redrawn: bool
    epsilon: float
    linear: bool
    seed: int
    control: Control

    @property
    def paper_needs(self) -> int:
        """The repeats that Proposition 2.2 or Lemma 3.1 needs."""
        seminorms = self.problem.norm.seminorms
        if self.linear:
            return max(2, paper_repeats(seminorms, self.epsilon))
        return max(2, int(np.ceil(2.5 * np.log(len(self.problem.A) * seminorms / self.epsilon))))

    def paper(self) -> RadiusEstimator:
        if not _independent(self.problem, self.redrawn):
            raise ValueError(
                'bound="paper" needs redrawn=True, and no replicates: its medians fail when the '
                "repeats share one draw of the matrix, or the error of the replicates' mean. "
                'Use bound="best".'
            )
        if self.samples < self.paper_needs:
            raise ValueError(
                f"The paper's median needs at least {self.paper_needs} repeats for "
                f'epsilon={self.epsilon:g}, but samples is {self.samples}. bound="best" works '
                "with any number."
            )
        return self._core(self.samples, paper=True)

    def candidates(self) -> Iterator[RadiusEstimator]:
        """The mean, and the median with the best constant where it could win."""
        yield self._core(1, paper=False)
        if not _independent(self.problem, self.redrawn):
            return
        seminorms, height, _ = self.problem.targets.shape
        level = self.epsilon / (seminorms if self.linear else seminorms * height)
        blocks = best_blocks(self.samples, level, lambda blocks: self._factor(blocks, level))
        # No median beats a sub-Gaussian mean, except that medians see dropout's smaller scale.
        heavy = not self.problem.is_sub_gaussian or self.problem.uncertainty.dropout_rate
        if heavy and blocks > 1:
            yield self._core(blocks, paper=False)
        elif heavy and self.problem.is_sub_gaussian and self.samples > 2:
            yield self._core(3, paper=False)

    def _factor(self, blocks: int, level: float) -> float:
        if self.linear:
            return MedianPlan.of(blocks, level).factor(level)
        weaker = self.problem.second_moments()
        return float(AdmissibleSet(weaker, False, blocks).factor(np.array(level)))

    def _core(self, blocks: int, paper: bool) -> RadiusEstimator:
        problem = _block_problem(self.problem, self.samples, blocks, self.redrawn)

        def design(known: InverseProblem, epsilon: float) -> RadiusEstimator:
            if self.linear:
                return self.control.best_in_time(partial(least_radius, known, epsilon, "best"))
            return design_in_admissible_set(
                AdmissibleSet(known, paper, blocks), epsilon, self.seed, self.control
            )

        if problem.normalised:
            raise ValueError(
                "Repeats that are each divided by their own sum need intervals: use "
                "design_intervals, or --kind intervals."
            )
        if blocks == 1 or not self.linear:
            core: RadiusEstimator = reduced(problem, self.epsilon, design, self.linear)
            return core
        plan = MedianPlan.of(blocks, self.epsilon / problem.norm.seminorms)
        return self.control.best_in_time(
            partial(median_estimator, problem, plan, self.epsilon, paper)
        )


def _block_problem(
    problem: InverseProblem, samples: int, blocks: int, redrawn: bool
) -> InverseProblem:
    """What one block's mean obeys. Medians rely on second moments only."""
    single = problem if blocks == 1 else problem.second_moments()
    return single.averaged(samples // blocks, redrawn)


def is_redrawn(value: object) -> bool:
    """The argument `redrawn`, which has no safe default."""
    if value is None:
        raise ValueError(
            "redrawn must be True or False: True if each repeat has a fresh draw of the matrix, "
            "False if they share one."
        )
    return flag("redrawn", value)


def _independent(problem: InverseProblem, redrawn: bool) -> bool:
    """Whether the repeats share no error, which is what medians need."""
    return not problem.uncertainty.measured and (redrawn or not problem.families)


def _blocks(core: RadiusEstimator) -> int:
    if isinstance(core, PolyhedralEstimator):
        return core.proof.admissible.blocks
    return core.plan.blocks if isinstance(core, MedianEstimator) else 1
