"""The proportions of sources in a mixture, when each source is known from a few specimens."""

import numpy as np
from scipy.optimize import nnls

from certest.common.checks import Array
from certest.inverse.intervals.interval_design import design_intervals
from certest.inverse.models.noise import Gaussian
from certest.inverse.models.polyhedra import Polyhedron
from certest.inverse.models.problem import InverseProblem
from certest.inverse.models.uncertainty import Uncertainty
from certest.studies.rivals.scores import Answers, Named, recovered, scores, stacked

MARKERS = 24
PROPORTIONS = np.array([0.45, 0.3, 0.2, 0.05, 0, 0])
SIGMA = 2e-4
RESAMPLES = 200
_FACTORS = 3  # patterns in which a source's markers vary together
_SUM_WEIGHT = 1e3
_REWEIGHTINGS = 2


def simulated(replicates: int, pooled: int, trials: int, seed: int) -> Named:
    """Return each trial's "library" (sources, replicates, markers), and its "mixture".

    The mixture pools fresh specimens of each source. Specimens are log-normal, so they are not
    normal as certest's proof assumes, and vary by about 20%.
    """
    rng, sources = np.random.default_rng(seed), len(PROPORTIONS)
    profiles = np.exp(rng.normal(size=MARKERS) + 0.4 * rng.normal(size=(sources, 1, MARKERS)))
    profiles /= profiles.sum(axis=-1, keepdims=True)
    patterns = 0.1 * rng.normal(size=(sources, _FACTORS, MARKERS))

    def specimens(count: int) -> Array:
        common = rng.normal(size=(trials, sources, count, _FACTORS)) @ patterns
        return np.asarray(profiles * np.exp(common + 0.1 * rng.normal(size=common.shape)))

    library = specimens(replicates)
    mixtures = PROPORTIONS @ specimens(pooled).mean(axis=2) + rng.normal(
        0, SIGMA, (trials, MARKERS)
    )
    return {"library": library, "mixture": mixtures, "pooled": pooled, "truth": PROPORTIONS}


def usual(data: Named, epsilon: float, seed: int) -> Named:
    """Score NNLS with percentile bootstraps.

    The plain one resamples the library. The full one also redraws the mixture, and weighs the
    markers by the inverse of their covariance at the fit, shrunk halfway to its diagonal.
    """
    rng, pooled = np.random.default_rng(seed), data["pooled"]
    plain, full = [], []
    for library, mixture in zip(data["library"], data["mixture"], strict=True):
        means, replicates = library.mean(axis=1), library.shape[1]
        libraries = _resampled_means(library, replicates, rng)
        fit = _proportions(means, mixture)
        plain.append(_percentiles(fit, [_proportions(m, mixture) for m in libraries], epsilon))

        covariances = np.array([np.cov(each.T) for each in library]) * (1 / pooled + 1 / replicates)
        for _ in range(_REWEIGHTINGS):
            spread = np.tensordot(fit**2, covariances, 1)
            spread = (spread + np.diag(np.diag(spread))) / 2 + SIGMA**2 * np.eye(MARKERS)
            whiten = np.linalg.inv(np.linalg.cholesky(spread)).T
            fit = _proportions(means @ whiten, mixture @ whiten)
        mixtures = fit @ _resampled_means(library, pooled, rng)
        mixtures += rng.normal(0, SIGMA, mixtures.shape)
        refits = list(map(_proportions, libraries @ whiten, mixtures @ whiten))
        full.append(_percentiles(fit, refits, epsilon))
    methods = {"NNLS, library bootstrap": plain, "weighted NNLS, full bootstrap": full}
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def ours(data: Named, epsilon: float) -> Named:
    """Score intervals that are designed afresh on each trial's library."""
    methods: dict[str, list[Answers]] = {"certest": [], "certest, one at a time": []}
    for library, mixture in zip(data["library"], data["mixture"], strict=True):
        problem = InverseProblem(
            library.mean(axis=1).T,
            uncertainty=Uncertainty.column_replicates(list(library), data["pooled"]),
            noise=Gaussian(SIGMA),
            signals=Polyhedron.simplex(len(library)),
        )
        for answers, simultaneous in zip(methods.values(), (True, False), strict=True):
            answers.append(recovered(design_intervals(problem, epsilon, simultaneous), mixture))
    return scores({name: stacked(each) for name, each in methods.items()}, data)


def _proportions(profiles: Array, mixture: Array) -> Array:
    """NNLS, with a heavy row that makes the proportions sum to 1."""
    weight = _SUM_WEIGHT * np.abs(profiles).max()
    matrix = np.vstack([profiles.T, np.full(len(profiles), weight)])
    return np.asarray(nnls(matrix, np.append(mixture, weight))[0])


def _resampled_means(library: Array, count: int, rng: np.random.Generator) -> Array:
    """(RESAMPLES, sources, markers): means of `count` specimens, drawn with replacement."""
    sources, replicates, _ = library.shape
    drawn = rng.multinomial(count, np.full(replicates, 1 / replicates), (sources, RESAMPLES))
    return np.asarray(drawn @ library / count).swapaxes(0, 1)


def _percentiles(estimate: Array, refits: list[Array], epsilon: float) -> Answers:
    lower, upper = np.quantile(refits, [epsilon / 2, 1 - epsilon / 2], axis=0)
    return Answers(estimate, lower, upper)
