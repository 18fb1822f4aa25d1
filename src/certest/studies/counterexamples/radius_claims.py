"""The double sum printed in (30), and two assumptions that must be declared."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd

from certest.inverse.audit.report import audit
from certest.inverse.estimators.estimator_base import RadiusEstimator
from certest.inverse.estimators.linear import LinearEstimator
from certest.inverse.estimators.polyhedral import relax
from certest.inverse.estimators.repeated import design_repeated
from certest.inverse.models.noise import Gaussian, SubGaussian
from certest.inverse.models.norms import ErrorNorm
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope


def double_sum(n: int, size: float, epsilon: float) -> pd.DataFrame:
    """Return Opt of (30), as printed and as corrected, for A = B = I and A_a = +-size e_i e_1'."""
    first = np.eye(n)[0]
    matrices = [sign * size * np.outer(row, first) for row in np.eye(n) for sign in (1, -1)]
    theta, (lam, mu, rho) = cp.Variable((n, n), PSD=True), cp.Variable(3, nonneg=True)
    limit = rho / (8 * np.log(2 * n / epsilon))
    traces = cp.bmat([[cp.trace(a.T @ theta @ b) for b in matrices] for a in matrices])
    total = np.sum(matrices, axis=0)
    half = np.eye(n) / 2
    constraints = [
        traces << limit * np.eye(len(matrices)),
        total.T @ theta @ total << limit * np.eye(n),
        cp.bmat([[lam * np.eye(n), half], [half, theta + mu * np.eye(n)]]) >> 0,
    ]
    printed = cp.Problem(cp.Minimize(lam + mu + rho), constraints).solve(solver="CLARABEL")
    problem = InverseProblem(
        np.eye(n), uncertainty=np.array(matrices), noise=SubGaussian(0), signals=Ellitope.ball(n)
    )
    corrected = relax(problem, epsilon, "paper", tol=1e-5).value
    return pd.DataFrame([{"printed": printed, "corrected": corrected}])


def assumptions(m: int, samples: int, epsilon: float, trials: int, seed: int) -> pd.DataFrame:
    """Return how often a radius fails when its assumption is false, and the right radius too.

    One unknown is seen m times. With A_a = e_a, the matrix's error can be the noise itself.
    """
    problem = InverseProblem(
        np.ones((m, 1)),
        uncertainty=np.eye(m)[:, :, None],
        noise=SubGaussian(1),
        signals=Ellitope.ball(1),
    )
    # Estimating A x by the observation itself makes the error xi + eta x.
    tied = replace(problem, B=problem.A, norm=ErrorNorm.euclidean(m))
    untied = replace(tied, noise=SubGaussian(1, independent=True))
    independent = LinearEstimator.from_contrast(untied, np.eye(m), epsilon)
    dependent = LinearEstimator.from_contrast(tied, np.eye(m), epsilon)
    normal = replace(problem, noise=Gaussian(1))
    redrawn, shared = (design_repeated(normal, samples, fresh, epsilon) for fresh in (True, False))

    def row(
        name: str, law: str, wrong: RadiusEstimator, right: RadiusEstimator
    ) -> dict[str, object]:
        cells: dict[str, object] = {"assumption": name}
        for label, estimator in (("wrong", wrong), ("right", right)):
            coverage = audit(estimator, trials, seed, laws=[law]).worst.coverage
            cells |= {f"{label}_radius": estimator.radius, f"{label}_coverage": coverage}
        return cells

    return pd.DataFrame(
        [
            row("independence", "dependent", replace(independent, problem=tied), dependent),
            row("redrawn", "gaussian", replace(redrawn, redrawn=False), shared),
        ]
    )
