"""Tell when a fit is so clearly right that other starts cannot better it."""

import numpy as np

from certest.identification.noise import is_white
from certest.identification.output_error.descent import OutputErrorFit, damped, normal_equations
from certest.identification.output_error.sensitivities import differences

SHARP = 0.03  # the greatest relative standard error of A(q) on the unit circle


def is_conclusive(fit: OutputErrorFit) -> bool:
    """Whether the fit of one output leaves white errors, and determines its poles sharply.

    A false minimum can leave white errors too, but then it has a pole that does next to nothing.
    """
    simulator, na = fit.simulator, fit.orders.na
    if not is_white(fit.influences[:, 0], int(np.count_nonzero(simulator.weights))):
        return False
    weights = fit.trust * simulator.weights / fit.scales**2
    gram = normal_equations(simulator, fit.parameters, fit.run, fit.influences, weights, "all")[0]
    covariance = np.linalg.inv(damped(gram.sum(axis=0), 1e-12))[:na, :na]
    # |A| is least at the poles' own frequencies.
    lags = np.exp(-1j * np.outer(np.angle(fit.dynamics.poles), np.arange(1, na + 1)))
    slopes = lags @ differences(na).T
    variances = np.vecdot(slopes, slopes @ covariance).real
    return bool((variances < (SHARP * np.abs(1 - lags @ fit.a.ravel())) ** 2).all())
