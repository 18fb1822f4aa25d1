"""Least squares on the sound equations, where their errors' tails are light enough to prefer it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from certest.common.checks import Array
from certest.identification.arx import Dynamics
from certest.identification.equation_error.equations import Equations
from certest.identification.readings.faults import cutoff
from certest.identification.readings.records import Mask
from certest.regression.estimators.regressor import RobustRegressor

# Errors with a greater mean size for their root mean square are likelier Gaussian than Laplacian.
LIGHT_TAILS = np.sqrt(np.pi / (2 * np.e))
DEPENDENT = 1e-10  # the share of a column that the earlier ones leave
FEWEST_EQUATIONS = 10  # for each coefficient; fewer errors do not show their tails


@dataclass(frozen=True, eq=False)
class LeastSquaresFit:
    dynamics: Dynamics
    covariance: Array  # of `Dynamics.parameters`, raveled


def refit_sound_equations(
    equations: Equations, robust: RobustRegressor, faulty: Mask
) -> LeastSquaresFit | None:
    """Refit without the `faulty` equations and those that the `robust` fit rejects.

    Return None if the robust fit is the better one: under heavy tails, and on exact records.
    """
    lagged, explained = equations.sides()
    errors = robust.residuals_.reshape(explained.shape)
    sound = ~faulty & (robust.weights_ > 0) & ~np.isnan(errors).any(axis=1)
    sound[robust.outliers(cutoff(len(sound)))] = False
    errors, explained, width = errors[sound], explained[sound], lagged.shape[1] + 1
    if len(errors) < FEWEST_EQUATIONS * width:
        return None
    sizes, spreads = np.abs(errors).mean(axis=0), np.sqrt((errors**2).mean(axis=0))
    rounding = DEPENDENT * np.abs(explained).mean(axis=0)
    if not (sizes > np.maximum(LIGHT_TAILS * spreads, rounding)).all():
        return None
    design = np.column_stack([lagged[sound], np.ones((len(errors), int(robust.fit_intercept)))])
    basis, triangle = qr(design, mode="economic")
    if not (np.abs(np.diag(triangle)) > DEPENDENT * np.linalg.norm(design, axis=0)).all():
        return None
    inverse = np.zeros((width, len(triangle)))
    inverse[: len(triangle)] = solve_triangular(triangle, np.eye(len(triangle)))
    projected = basis.T @ errors
    parameters = equations.dynamics(robust).parameters + inverse @ projected
    errors = errors - basis @ projected
    noise = errors.T @ errors / (len(errors) - len(triangle))
    dynamics = Dynamics(equations.orders, parameters[:-1].T, parameters[-1])
    return LeastSquaresFit(dynamics, np.kron(inverse @ inverse.T, noise))
