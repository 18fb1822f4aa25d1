"""Judge simulated coverage with a binomial test."""

import numpy as np
from scipy.stats import binomtest


def misses(estimator, x, omega, radius=None):
    problem = estimator.problem
    errors = problem.norm(estimator.recover_checked(omega).estimate - problem.B @ x)
    return errors > (estimator.radius if radius is None else radius)


def least_miss_rate(missed):
    """The lower end of a 99.9% one-sided interval for the probability of a miss."""
    test = binomtest(int(np.sum(missed)), len(missed), alternative="greater")
    return test.proportion_ci(0.999).low


def assert_covers(estimator, x, omega):
    assert least_miss_rate(misses(estimator, x, omega)) <= estimator.epsilon
