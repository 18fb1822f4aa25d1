"""Theorem 2.1 as a function, and contrasts with their radii before they become estimators."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certest.common.checks import Array, require_type
from certest.common.threads import blas_threads_for
from certest.inverse.certificates.formulas import Formula, Leaf
from certest.inverse.certificates.quadratic import quadratic_bounds
from certest.inverse.certificates.quantities import BIAS
from certest.inverse.certificates.radius import Multipliers, seminorm_radii
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.semidefinite import symmetric
from certest.inverse.models.signals import Ellitope
from certest.inverse.solvers.control import Control
from certest.inverse.solvers.ellipsoids import propose_quadratic_multipliers
from certest.inverse.solvers.linear_proposals import ContrastProposal, propose_radius_multipliers

NO_DATA = Formula("no-data", Leaf(BIAS))


def quadratic_bound(C: ArrayLike, signals: Ellitope, tol: float = 1e-4) -> float:
    """Bound a quadratic form over an ellitope, by semidefinite relaxation.

    Parameters
    ----------
    C : array_like (n, n)
        A symmetric matrix.
    signals : Ellitope
        A bounded set.
    tol : float, default 1e-4
        The relative duality gap at which to stop.

    Returns
    -------
    float
        An upper bound of ``z' C z``, where z is a signal less the centre. It is exact on an
        ellipsoid, and with K constraints at most ``3 ln(sqrt(3) K)`` times the maximum.

    References
    ----------
    Y. Bekri, A. Juditsky and A. Nemirovski, "Estimation from Indirect Observations under Stochastic
    Uncertainty in Observation Matrix". Theorem 2.1.

    Examples
    --------
    >>> import numpy as np, certest as ce
    >>> round(ce.quadratic_bound(np.ones((3, 3)), ce.Ellitope.box(-1, np.ones(3))), 2)
    9.0
    """
    form = symmetric("C", C)
    require_type("signals", signals, Ellitope)
    if len(form) != signals.dimension:
        raise ValueError(f"C must have side {signals.dimension}, as the set does, not {len(form)}.")
    signals.require_bounded()
    control = Control(tol)
    with blas_threads_for(len(form)):
        mu = propose_quadratic_multipliers(signals, form, control)
        return float(quadratic_bounds(signals, form[None], mu[None])[0])


@dataclass(frozen=True, eq=False)
class CertifiedContrast:
    """A contrast H (m, nu), with the radii (L,) that a formula and its multipliers prove."""

    contrast: Array
    formula: Formula
    multipliers: Multipliers
    radii: Array

    @staticmethod
    def of(
        problem: InverseProblem, contrast: Array, formula: Formula, multipliers: Multipliers
    ) -> "CertifiedContrast":
        """Compute the radii."""
        radii = seminorm_radii(problem, formula, problem.norm.images(contrast.T), multipliers)
        return CertifiedContrast(contrast, formula, multipliers, radii)

    @property
    def radius(self) -> float:
        """That of the whole norm."""
        return float(self.radii.max())


def ignoring_the_data(problem: InverseProblem, control: Control) -> CertifiedContrast:
    """The estimate B centre."""
    G = np.zeros((*problem.targets.shape[:2], len(problem.A)))
    multipliers = propose_radius_multipliers(
        problem, NO_DATA, G, control, min(control.tol, 1e-3) / 2
    )
    return CertifiedContrast.of(
        problem, np.zeros((len(problem.A), len(problem.B))), NO_DATA, multipliers
    )


def proposed(
    problem: InverseProblem, formula: Formula, proposal: ContrastProposal
) -> CertifiedContrast:
    """A solver's proposal, with the radii that its multipliers prove."""
    return CertifiedContrast.of(
        problem, problem.norm.assemble(proposal.G).T, formula, proposal.multipliers
    )
