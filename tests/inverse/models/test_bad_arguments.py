"""A bad argument of a set, an uncertainty or a design is named, and gives no error of NumPy's."""

import numpy as np
import pytest

import certest as ce

E, U = ce.Ellitope, ce.Uncertainty
PICTURE, KERNEL = np.random.default_rng(0).random((8, 8)), np.ones((3, 3))
BOX = E.box(0, np.ones((8, 8)))
PROBLEM = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.1), signals=E.ball(2))
BAD = ["abc", np.nan, 1j, [], [[1, 2], [3]], {"a": 1}, object(), lambda: 1, np.ones((2,) * 4)]
CALLS = [
    (U.column_replicates, {"columns": [PICTURE], "averaged": 1, "resolution": 0}),
    (U.replicates, {"matrices": np.stack([PICTURE] * 3), "entrywise": True, "resolution": 0}),
    (U.summaries, {"mean": PICTURE, "sd": PICTURE, "count": 5, "resolution": 0}),
    (U.convolution, {"shape": 8, "sd": [0.1, 0.1], "origin": 0}),
    (U.convolution2d, {"image_shape": (8, 8), "sd": KERNEL}),
    (ce.convolution_matrix, {"shape": (8, 8), "kernel": [1, 2], "origin": 0}),
    (ce.Convolution, {"kernel": KERNEL, "shape": (8, 8), "boundary": "zero"}),
    (E.box, {"lower": 0, "upper": PICTURE}),
    (E.lp_ball, {"n": (8, 8), "p": 3, "radius": 1, "centre": PICTURE}),
    (E.differences, {"shape": (8, 8), "radius": 1, "order": 1, "p": 2, "periodic": False}),
    (E.as_rough_as, {"example": PICTURE, "shape": (8, 8), "margin": 1.2, "periodic": False}),
    (E.intersection, {"centre": None, "sets": [BOX, E.differences((8, 8), 1)]}),
    (BOX.contains, {"x": PICTURE, "tol": 0}),
    (E.ellipsoid(np.eye(3)).contains, {"x": [0, 0, 1], "tol": 0}),
    (E.ellipsoid(np.eye(3)).gauge, {"x": [0, 0, 1]}),
    (ce.design_linear, {"problem": PROBLEM, "progress": print, "namespace": None}),
    (ce.design_intervals, {"problem": PROBLEM, "progress": None}),
]


@pytest.mark.parametrize(("function", "good"), CALLS)
def test_each_bad_argument_is_named(function, good):
    function(**good)
    for name in good:
        for value in BAD:
            with pytest.raises((TypeError, ValueError), match=rf"^{name}\b"):
                function(**good | {name: value})


def test_a_numpy_boolean_stops_a_design():
    rounds = []

    def progress(state):
        rounds.append(state)
        return np.True_

    ce.design_intervals(PROBLEM, progress=progress)
    assert len(rounds) == 1
    assert not len(ce.design_intervals(PROBLEM, progress=progress).contrasts)


def test_points_errors_and_estimates_of_a_wrong_length_are_named():
    problem = ce.InverseProblem(np.eye(2), noise=ce.Gaussian(0.1), signals=ce.Polyhedron.simplex(2))
    for name, call in {
        "x": problem.signals.contains,
        "errors": problem.norm,
        "estimate": ce.design_linear(problem).intervals,
    }.items():
        with pytest.raises(ValueError, match=f"{name} must end in"):
            call([1, 2, 3])


def test_the_audit_refuses_calibrated_intervals():
    problem = ce.InverseProblem(np.eye(1), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(1))
    truths = np.linspace(-1, 1, 20)[:, None]
    with pytest.raises(ValueError, match="cross-validated"):
        ce.audit(ce.design_intervals(problem).calibrate(0.9 * truths, truths))
