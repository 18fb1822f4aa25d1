"""Linear estimates H' omega + offset: the estimator, and the radius of any H."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from certest.common.archive import storable
from certest.common.checks import Array, choice, fraction, real_array
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.arguments import BOUNDS, MEANINGS, rms_formula, valid_formulas
from certest.inverse.certificates.consistency import ConsistencyTest
from certest.inverse.certificates.formulas import Formula
from certest.inverse.certificates.radius import Multipliers, seminorm_radii, split
from certest.inverse.estimators.certified import NO_DATA, CertifiedContrast, ignoring_the_data
from certest.inverse.estimators.estimator_base import RadiusEstimator, dominance
from certest.inverse.estimators.recovery import Recovery
from certest.inverse.models.limits import limited_array
from certest.inverse.models.problem import InverseProblem, require_dense
from certest.inverse.models.signals import Indices
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.linear_proposals import propose_radius_multipliers

ANALYSIS_TOL = 1e-6


@storable
@dataclass(frozen=True, eq=False, repr=False)
class LinearEstimator(RadiusEstimator):
    """The estimate ``contrast.T @ omega + offset``, as `design_linear` returns it.

    Parameters
    ----------
    problem, epsilon, radius, gap, trivial_radius : object
        As in `RadiusEstimator`.
    contrast : ndarray (m, nu)
        The weights of the readings, H.
    offset : ndarray (nu,)
        The constant term.
    argument : str
        The name of the tail bound that gives the radius.
    multipliers : object
        The proof of the radius.
    rivals_left : bool
        Whether the design stopped before the other tail bounds were shown to be worse.
    alternatives : tuple
        Further tail bounds with their multipliers. Each seminorm takes the least.
    is_average : bool
        Whether the design gave up some radius for a smaller average error.
    notes : dict
        As in `Estimator`.

    Attributes
    ----------
    split : dict
        The radius, divided among "bias", "noise" and "uncertainty" in proportion to what each
        would give alone.
    rms_bound : float
        A bound on each seminorm's root-mean-square error, the paper's (13). It is no radius.
    """

    contrast: Array  # H, (m, nu)
    offset: Array  # (nu,)
    argument: str
    multipliers: Multipliers
    rivals_left: bool = False  # whether the design stopped before other bounds were ruled out
    alternatives: tuple[tuple[str, Multipliers], ...] = ()
    is_average: bool = False  # whether it gave up some radius for a smaller average error

    @staticmethod
    def from_contrast(
        problem: InverseProblem,
        H: ArrayLike,
        epsilon: float = 0.05,
        offset: ArrayLike | None = None,
        bound: str = "best",
    ) -> "LinearEstimator":
        """Certify any linear estimate, and return it as an estimator.

        Parameters
        ----------
        problem, H, epsilon, offset, bound : object
            As in `certify_linear`.

        Returns
        -------
        LinearEstimator
            Its summary tells how the radius arises. Its `gap` is NaN.
        """
        require_dense(problem)
        problem.require_radius_model()
        epsilon = fraction("epsilon", epsilon)
        formulas = valid_formulas(problem, epsilon, choice("bound", bound, BOUNDS))
        contrast = limited_array("H", H, 2, power=2)
        if contrast.shape != (shape := (len(problem.A), len(problem.B))):
            raise ValueError(
                f"H must have shape {shape}, a row for each observation, not {contrast.shape}. "
                "The estimate is H.T @ omega."
            )
        if offset is None:
            shift = _centring(problem, contrast)
        else:
            shift = real_array("offset", offset, 0, 1)
        if shift.shape not in ((), shape[1:]):
            raise ValueError(f"offset must have {shape[1]} entries, not {len(shift)}.")
        with blas_threads_for(max(problem.A.shape)):
            tol = ANALYSIS_TOL if problem.ellitope.constraints == 1 else 1e-4
            control = Control(tol)
            ignoring = ignoring_the_data(problem, control)
            found = analysed(problem, contrast, formulas, ignoring, control)
            return best_of(problem, epsilon, found, ignoring, np.full(shape[1], shift))

    @property
    def method(self) -> str:
        return "linear estimate"

    @cached_property
    def _proofs(self) -> list[tuple[Formula, Multipliers]]:
        formulas = {each.name: each for each in valid_formulas(self.problem, self.epsilon, "best")}
        formulas[NO_DATA.name] = NO_DATA
        proofs = [(self.argument, self.multipliers), *self.alternatives]
        if unknown := [name for name, _ in proofs if name not in formulas]:
            raise ValueError(f"The argument {unknown[0]!r} does not apply to this problem.")
        return [(formulas[name], multipliers) for name, multipliers in proofs]

    @cached_property
    def _G(self) -> Array:
        return self.problem.norm.images(self.contrast.T)

    @cached_property
    def _offset_errors(self) -> Array:
        return self.problem.norm.by_seminorm(self.offset - _centring(self.problem, self.contrast))

    def seminorm_radii(self, may_pool: bool = True) -> Array:
        """(L,). Without `may_pool`, the paper's bound (10) is taken for each seminorm alone."""
        G, radii = self._G, []
        for formula, multipliers in self._proofs:
            own = formula if may_pool else replace(formula, pooled=False)
            values = seminorm_radii(self.problem, own, G, multipliers)
            radii.append(
                np.where(G.any(axis=(1, 2)), np.inf, values) if formula is NO_DATA else values
            )
        return np.asarray(np.min(radii, axis=0) + self._offset_errors)

    def _proved_radius(self) -> float:
        return float(self.seminorm_radii().max())

    @cached_property
    def _proved_radii(self) -> Array:
        """(nu,): bounds of each quantity's error, which all hold with probability 1 - epsilon."""
        with blas_threads_for(max(self.problem.A.shape)):
            radii = np.minimum(self.seminorm_radii(may_pool=False), self.radius)
        return self.problem.norm.coordinate_bounds(radii)

    @property
    def rests_on_gaussian_bound(self) -> bool:
        """Whether each radius is the bias plus a multiple of the deviation, or uses no data."""
        return all(formula.name in ("gaussian", NO_DATA.name) for formula, _ in self._proofs)

    def with_gaussian_bound(self, problem: InverseProblem) -> "LinearEstimator":
        """This contrast on another, Gaussian problem, or none where that is no better."""
        control = Control(1e-4)
        ignoring = ignoring_the_data(problem, control)
        formulas = [
            f for f in valid_formulas(problem, self.epsilon, "best") if f.name == "gaussian"
        ]
        found = analysed(problem, self.contrast, formulas, ignoring, control)
        return best_of(problem, self.epsilon, [ignoring, *found], ignoring)

    @cached_property
    def rms_bound(self) -> float:
        """The value of (13), which bounds each seminorm's root mean square. It is no radius."""
        problem = self.problem.second_moments()
        formula = rms_formula(problem)
        with blas_threads_for(max(problem.A.shape)):
            multipliers = propose_radius_multipliers(problem, formula, self._G, Control(), 1e-4)
            values = seminorm_radii(problem, formula, self._G, multipliers)
        return float((values + self._offset_errors).max())

    @cached_property
    def split(self) -> dict[str, float]:
        """The radius, divided among "bias", "noise" and "uncertainty" as each alone would weigh."""
        worst = int(self.seminorm_radii().argmax()) if len(self._G) > 1 else 0
        (formula, multipliers), moved = self._proofs[0], float(self._offset_errors[worst])
        fractions = split(self.problem, formula, self._G, multipliers, worst)
        parts = {name: fraction * (self.radius - moved) for name, fraction in fractions.items()}
        return parts | {"bias": parts["bias"] + moved}

    @property
    def reasoning(self) -> list[str]:
        if not (self.contrast.any() and self.radius):
            return ["The estimate uses no data: it is the centre of the signal set."]
        if self.argument == NO_DATA.name:
            return ["The radius is that of a quantity on which the data are of no use."]
        lines = [f"The radius comes from {MEANINGS[self.argument]}.", dominance(self.split)]
        if self.is_average:
            lines.append(
                "The design is for the least average error, at some cost in radius. "
                'The criterion "radius" gives the least radius.'
            )
        if self.rivals_left:
            lines.append("The gap is that bound's: the design stopped before ruling out others.")
        return lines

    @cached_property
    def _consistency(self) -> ConsistencyTest:
        return ConsistencyTest(self.problem, self.epsilon)

    def _recover(self, observations: Array) -> Recovery:
        estimate = observations @ self.contrast + self.offset
        return Recovery(estimate, self._consistency.rejects(observations))


def certify_linear(
    problem: InverseProblem,
    H: ArrayLike,
    epsilon: float = 0.05,
    offset: ArrayLike | None = None,
    bound: str = "best",
) -> float:
    """Compute the radius of any linear estimate, such as least squares or Tikhonov's.

    Parameters
    ----------
    problem : InverseProblem
        A problem without replicates, normalised readings or a `resolution`.
    H : array_like (m, nu)
        The estimate is ``H.T @ omega + offset``. H must not depend on the observation.
    epsilon : float, default 0.05
        The probability with which the radius may be exceeded.
    offset : float or array_like (nu,), optional
        The default makes the estimate unbiased at the centre of the signal set.
    bound : {"best", "paper"}, default "best"
        The least tail bound that the declared noise justifies, or the one in the paper.

    Returns
    -------
    float
        For every signal in the set, the error exceeds this with probability at most `epsilon`.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Proposition 2.1.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> A = np.array([[1.0, 0.2], [0.3, 1.0], [0.5, 0.5]])
    >>> problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    >>> round(ce.certify_linear(problem, np.linalg.pinv(A).T), 2)
    0.03
    """
    return LinearEstimator.from_contrast(problem, H, epsilon, offset, bound).radius


def _centring(problem: InverseProblem, contrast: Array) -> Array:
    centre = problem.ellitope.centre
    return problem.B @ centre - (problem.mean_matrix @ centre) @ contrast


def analysed(
    problem: InverseProblem,
    contrast: Array,
    formulas: Sequence[Formula],
    ignoring: CertifiedContrast,
    control: Control,
) -> list[CertifiedContrast]:
    """The contrast (m, nu) under each formula."""
    if not contrast.any():
        return [ignoring]
    G, found = problem.norm.images(contrast.T), list[CertifiedContrast]()
    for formula in formulas:
        cutoff = np.min([each.radii for each in found], axis=0) if found else np.inf
        multipliers = propose_radius_multipliers(problem, formula, G, control, control.tol, cutoff)
        found.append(CertifiedContrast.of(problem, contrast, formula, multipliers))
    return found


def winners(problem: InverseProblem, candidates: Sequence[CertifiedContrast]) -> Indices:
    """(L,): the first of the best candidates for each seminorm, or for all if they cannot mix."""
    radii = np.array([each.radii for each in candidates])
    if problem.norm.is_blockwise or all(
        each.contrast is candidates[0].contrast for each in candidates
    ):
        return np.asarray(radii.argmin(axis=0))
    return np.full(radii.shape[1], radii.max(axis=1).argmin())


def best_of(
    problem: InverseProblem,
    epsilon: float,
    candidates: Sequence[CertifiedContrast],
    ignoring: CertifiedContrast,
    offset: Array | None = None,
) -> LinearEstimator:
    """The estimator that is put together from the `winners`. Its gap is NaN."""
    chosen = list(enumerate(candidates[index] for index in winners(problem, candidates)))
    contrast = chosen[0][1].contrast
    if problem.norm.is_blockwise and len(chosen) > 1:
        owners = enumerate(problem.norm.owners)
        contrast = np.column_stack([chosen[owner][1].contrast[:, j] for j, owner in owners])
    centring = _centring(problem, contrast)
    offset = centring if offset is None else offset
    radii = np.array([each.radii[index] for index, each in chosen])
    radii += problem.norm.by_seminorm(offset - centring)
    used = dict.fromkeys([chosen[radii.argmax()][1], *(each for _, each in chosen)])
    first, *others = ((each.formula.name, each.multipliers) for each in used)
    mixed = LinearEstimator(
        problem,
        epsilon,
        float(radii.max()),
        np.nan,
        ignoring.radius,
        contrast,
        offset,
        *first,
        alternatives=tuple(others),
    )
    if not (others and any(each.formula.pooled for each in used)):
        return mixed
    # A pooled bound depends on every column, so it changes when others are put beside its own.
    mixed = replace(mixed, radius=mixed.certified_radius())
    whole = min(candidates, key=lambda each: each.radius)
    is_better = mixed.radius <= whole.radius * (1 + 1e-12) or offset is not centring
    return mixed if is_better else best_of(problem, epsilon, [whole], ignoring)
