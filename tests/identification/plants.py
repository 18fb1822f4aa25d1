"""Plants and records whose truth is known."""

import numpy as np
from scipy.signal import lfilter

A = np.array([[[0.5, 0.2], [-0.1, 0.3]], [[-0.2, 0.0], [0.15, 0.1]]])
B = np.array([[[1.0, 0.0, -0.5], [0.3, 2.0, 0.0]], [[0.0, 0.4, 0.1], [-1.0, 0.0, 0.7]]])
FAULTS = ["none", "spikes", "dropouts", "frozen", "saturation", "coarse"]


def record(samples, nk=1, offset=0.0, seed=0):
    """The recursion with A and B, from rest, one sample at a time."""
    u, y = np.random.default_rng(seed).normal(size=(samples, 3)), np.zeros((samples, 2))
    for t in range(samples):
        y[t] = offset + sum(A[i - 1] @ y[t - i] for i in (1, 2) if t >= i)
        y[t] += sum(B[j] @ u[t - nk - j] for j in (0, 1) if t >= nk + j)
    return u, y


def second_order(samples, noise=0.0, seed=0, sensor=0.0):
    """a = (1.5, -0.7), b = (1, 0.5) and nk = 1, with `noise` in the equation or in the `sensor`."""
    u, e = np.random.default_rng(seed).normal(size=(2, samples))
    denominator = [1, -1.5, 0.7]
    y = lfilter([0, 1, 0.5], denominator, u) + lfilter([noise], denominator, e)
    return u, y + sensor * e


def random_plant(rng, order):
    """Real and resonant poles, real zeros, and a delay from 1 to 10."""
    poles = []
    while len(poles) < order:
        if order - len(poles) >= 2 and rng.random() < 0.5:
            pole = rng.uniform(0.7, 0.97) * np.exp(1j * rng.uniform(0.05, 1.2))
            poles += [pole, pole.conjugate()]
        else:
            poles.append(rng.uniform(0.3, 0.98))
    taps = np.atleast_1d(np.poly(rng.uniform(-0.9, 0.9, rng.integers(order))))
    return np.r_[np.zeros(rng.integers(1, 11)), taps], np.poly(poles).real


def faulty_record(seed, fault, samples=1000):
    """Return inputs and noise-free outputs, 2 `samples` long, and readings of the first half.

    The seed sets the order, from 1 to 4, and the input: binary, white or steps. The noise is 10%.
    """
    rng, length = np.random.default_rng(seed), 2 * samples + 300
    plant = random_plant(rng, 1 + seed % 4)
    if seed // 4 % 3 == 0:
        u = np.repeat(rng.choice([-1.0, 1.0], length), 5)[:length]
    elif seed // 4 % 3 == 1:
        u = rng.normal(size=length)
    else:
        u = np.repeat(rng.normal(size=length), rng.integers(3, 40, length))[:length]
    truth = lfilter(*plant, u)[300:]
    truth = truth / truth.std() + 20
    y = truth[:samples] + 0.1 * rng.normal(size=samples)
    if fault == "spikes":
        at = rng.choice(samples, samples // 20, replace=False)
        y[at] += rng.choice([-1, 1], len(at)) * rng.uniform(1, 20, len(at))
    elif fault == "dropouts":
        for start in rng.choice(samples - 20, 5):
            y[start : start + 20] = 0
    elif fault == "frozen":
        start = rng.integers(samples - 150)
        y[start : start + 150] = y[start]
    elif fault == "saturation":
        y = np.minimum(y, np.quantile(y, 0.85))
    elif fault == "coarse":
        y = np.round(2 * y) / 2
    return u[300:], truth, y


def percent_fit(truth, run):
    return 100 * (1 - np.linalg.norm(truth - run) / np.linalg.norm(truth - truth.mean()))


def held_out_fit(model, u, truth, y):
    """The fit to the noise-free output of a run on from the readings `y`."""
    return percent_fit(truth[len(y) :], model.simulate(u, y)[len(y) :])
