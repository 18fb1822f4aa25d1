"""A photograph, blurred by a kernel whose taps are uncertain. The scene goes on past the frame.

The pictures ship with scikit-image, and are CC0: "camera" by Lav Varshney, "coffee" by Rachel
Michetti, and "brick" from CC0Textures.
"""

from collections.abc import Callable

import numpy as np
from scipy.signal import fftconvolve
from skimage import color, restoration
from skimage import data as pictures

from certest.common.checks import Array
from certest.inverse.estimators.filter_estimator import ConvolutionEstimator
from certest.inverse.estimators.linear_design import design_linear
from certest.inverse.models.convolution import Convolution
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.signals import Ellitope
from certest.inverse.models.uncertainty import Uncertainty
from certest.studies.rivals.scores import Named

REACH = 4  # of the kernel, in pixels
ROUGHNESS_MARGIN = 1.2
_MIRRORED = 32
_BALANCES = np.geomspace(1e-4, 1, 25)
_ITERATIONS = (2, 4, 8, 16, 32, 64)


def simulated(
    picture: str, size: int, blur: float, tap_error: float, sigma: float, trials: int, seed: int
) -> Named:
    """Return the "truth" (size, size), the nominal "kernel", and each trial's "blurred" picture."""
    rng, scene = np.random.default_rng(seed), getattr(pictures, picture)() / 255
    scene = color.rgb2gray(scene) if scene.ndim == 3 else scene
    side = size + 2 * REACH
    scene = scene[tuple(slice((n - side) // 2, (n + side) // 2) for n in scene.shape)]
    profile = np.exp(-((np.arange(-REACH, REACH + 1) / blur) ** 2) / 2)
    kernel = np.outer(profile, profile) / profile.sum() ** 2
    kernels = kernel * rng.normal(1, tap_error, (trials, *kernel.shape))
    blurred = np.array([fftconvolve(scene, each, "valid") for each in kernels])
    return {
        "truth": scene[REACH:-REACH, REACH:-REACH],
        "kernel": kernel,
        "tap_errors": tap_error * kernel,
        "sigma": sigma,
        "blurred": blurred + rng.normal(0, sigma, blurred.shape),
    }


def restored(data: Named, epsilon: float) -> tuple[Named, Named]:
    """Return each method's scores on the region that certest certifies, and pictures to be drawn.

    The width is twice the certified r.m.s. error. The rivals are tuned on the first trial's truth.
    """
    truth, kernel, blurred = data["truth"], data["kernel"], data["blurred"]
    problem = InverseProblem(
        Convolution(kernel, truth.shape),
        uncertainty=Uncertainty.convolution2d(truth.shape, data["tap_errors"]),
        noise=Gaussian(data["sigma"]),
        signals=Ellitope.box(0, np.ones(truth.shape))
        & Ellitope.as_rough_as(truth, truth.shape, ROUGHNESS_MARGIN),
    )
    estimator = design_linear(problem, epsilon)
    assert isinstance(estimator, ConvolutionEstimator)

    def errors(estimates: Array) -> Array:
        squares = (estimates - truth)[..., *estimator.region] ** 2
        return np.asarray(np.sqrt(squares.mean(axis=(-2, -1))))

    def tuned(method: Callable[..., Array], choices: list[float]) -> Array:
        def restore(picture: Array, choice: float) -> Array:
            padded = np.pad(picture, _MIRRORED, "symmetric")
            return method(padded, kernel, choice)[_MIRRORED:-_MIRRORED, _MIRRORED:-_MIRRORED]

        best = min(choices, key=lambda choice: float(errors(restore(blurred[0], choice))))
        return np.array([restore(picture, best) for picture in blurred])

    estimates = {
        "blurred": blurred,
        "Wiener, tuned on the truth": tuned(restoration.wiener, list(_BALANCES)),
        "Richardson-Lucy, tuned on the truth": tuned(restoration.richardson_lucy, [*_ITERATIONS]),
        "certest": estimator.recover(blurred),
    }
    rows: Named = {
        name: {"trials": len(each), "error": float(np.sqrt(np.mean(errors(each) ** 2)))}
        for name, each in estimates.items()
    }
    coverage = float(np.mean(errors(estimates["certest"]) <= estimator.rms_radius))
    rows["certest"] |= {
        "width": 2 * float(estimator.rms_radius),
        "claim": "r.m.s.",
        "certified": True,
        "coverage": coverage,
        "region": truth[estimator.region].size / truth.size,
    }
    shown = {"truth": truth} | {name: each[0] for name, each in estimates.items()}
    return rows, {name: picture[estimator.region] for name, picture in shown.items()}
