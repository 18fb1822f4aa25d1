"""Deblurring a photograph whose scene runs past the edge, beside scikit-image.

Each answer is an r.m.s. error away from the edges. A peer counts if its error is no more than a
tenth below certest's. Wiener's filter is given a balance that suits these data.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from skimage.restoration import richardson_lucy, wiener

import certest as ce
from benchmarks.harness import Case
from tests.inverse.convolution import scenes

KERNELS = {
    "Gaussian blur": scenes.gaussian(1.7),
    "motion blur": scenes.streak(9, 4.0),
    "defocus": scenes.disc(4),
}
SIGMA, SHARE, BALANCE, PICTURES = 0.007, 0.03, 0.005, 50


@dataclass
class Blurred:
    kernel: np.ndarray
    truth: np.ndarray
    data: np.ndarray
    problem: object
    estimator: object = None

    def error(self, estimate):
        inner = (slice(len(estimate) // 8, -len(estimate) // 8),) * estimate.ndim
        return np.sqrt(np.mean((estimate[inner] - self.truth[inner]) ** 2))


def photograph(kernel, side, tiny, designed=False):
    side = 64 if tiny else side
    picture = scenes.photograph("immunohistochemistry")
    scene = np.pad(picture, (0, side), "symmetric")[
        : side + len(kernel) - 1, : side + len(kernel) - 1
    ]
    data = scenes.blurred(scene, kernel, SHARE * kernel, SIGMA, np.random.default_rng(0))
    truth = scenes.framed(scene, kernel)
    problem = scenes.problem_of(truth, kernel, SHARE, SIGMA)
    return Blurred(kernel, truth, data, problem, ce.design_linear(problem) if designed else None)


def long_signal(tiny):
    kernel, n = np.hanning(33)[1:-1] / 16, 1000 if tiny else 10**7
    scene = 0.5 + 0.4 * np.sin(np.arange(n + 30) / 20)
    data = np.convolve(scene, kernel, "valid") + SIGMA * np.random.default_rng(0).normal(size=n)
    truth = scenes.framed(scene, kernel)
    return Blurred(kernel, truth, data, scenes.problem_of(truth, kernel, SHARE, SIGMA))


def design_and_recover(case):
    return case.error(ce.design_linear(case.problem).recover(case.data))


def thirty_steps(case):
    return case.error(richardson_lucy(case.data, case.kernel, 30))


def recover_each(case):
    for _ in range(PICTURES):
        estimate = case.estimator.recover(case.data)
    return case.error(estimate)


def wiener_each(case):
    for _ in range(PICTURES):
        estimate = wiener(case.data, case.kernel, BALANCE)
    return case.error(estimate)


def as_accurate(ours, peer):
    return ours <= 1.1 * peer


CASES = [
    *(
        Case(
            f"design and recover 512 x 512, {name}",
            partial(photograph, kernel, 512),
            design_and_recover,
            {"Richardson-Lucy, 30 steps": thirty_steps},
            as_accurate,
        )
        for name, kernel in KERNELS.items()
    ),
    *(
        Case(
            f"{PICTURES} further pictures of 512 x 512, {name}",
            partial(photograph, kernel, 512, designed=True),
            recover_each,
            {"wiener": wiener_each},
            as_accurate,
        )
        for name, kernel in KERNELS.items()
    ),
    Case(
        "design and recover 4,096 x 4,096",
        partial(photograph, KERNELS["motion blur"], 4096),
        design_and_recover,
    ),
    Case("design and recover 1e7 samples", long_signal, design_and_recover),
]
