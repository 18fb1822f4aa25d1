"""A problem file states the same problem as the library's constructors do."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.io import savemat

import certest as ce
from certest.files import schema
from certest.files.document import read_document
from certest.files.problems import named_files, read_problem, read_problem_file

A = np.array([[1.0, 2.0], [3.0, 5.0], [0.5, 4.0]])
T = np.array([[2.0, 1.0], [1.0, 3.0]])
STACK = np.random.default_rng(0).normal(size=(4, 3, 2))
FILES = {
    "A.csv": "band,oak,elm\nred,1,2\ngreen,3,5\nblue,0.5,4\n",
    "sd.csv": "band;ELM;Oak\nblue;0,4;0,05\nred;0,2;0,1\ngreen;0,5;0,3\n",
    "levels.csv": "band,sd\nblue,3\nred,1\ngreen,2\n",
    "T.csv": "elm,oak\n3,1\n1,2\n",
    "wide.csv": "tree,m_red,m_green,m_blue,n\noak,1,3,0.5,9\nelm,2,5,4,9\n",
    "specimens.csv": "id,tree,red,green\na,oak,1,3\nb,elm,2,6\nc,Oak,3,5\nd,elm,4,4\ne,elm,3,2\n",
}
BASE = {
    "A": "A.csv",
    "noise": "{kind: gaussian, sigma: 1e-4}",
    "signals": "{kind: ball, radius: 1}",
}
WIDE, INTERVAL = "{kind: ball, radius: 9}", "{kind: ball, size: 1, radius: %d}"
ELLIPSE = "{kind: ellipsoid, T: thin.npy}"
PAGE = (Path(__file__).parents[2] / "docs/reference/problem-files.md").read_text()


@pytest.fixture
def stated(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "A.npy", A)
    np.savez(tmp_path / "all.npz", A=A, stack=STACK)
    savemat(tmp_path / "all.mat", {"A": A, "stack": np.moveaxis(STACK, 0, -1), "note": "text"})

    def write(**changes):
        lines = [f"{key}: {text}" for key, text in (BASE | changes).items() if text is not None]
        (tmp_path / "problem.yaml").write_text("\n".join(lines))
        return tmp_path / "problem.yaml"

    return write


def disturbance(problem):
    """The covariance that the matrix errors add at one signal."""
    x = np.arange(1.0, problem.A.shape[1] + 1)
    return sum(family.covariance(np.outer(x, x)[None], np)[0] for family in problem.families)


def with_errors(uncertainty, matrix=A):
    signals = ce.Ellitope.ball(matrix.shape[1])
    return ce.InverseProblem(matrix, None, uncertainty, noise=ce.Gaussian(1), signals=signals)


@pytest.mark.parametrize(
    "source",
    [
        "A.csv",
        "A.npy",
        "[[1, 2], [3, 5], [5e-1, 4]]",
        "{file: all.npz, variable: A}",
        "{file: all.mat, variable: a}",
        "{file: wide.csv, prefix: m_, transpose: true}",
        "{file: wide.csv, ignore: n, transpose: true}",
        "{file: wide.csv, columns: m_red..m_blue, rows: [oak, e*], transpose: true}",
        "{values: [[2, 1], [6, 2.5], [1, 2]], scale: [0.5, 2]}",
    ],
)
def test_each_source_gives_the_matrix(stated, source):
    problem = read_problem(stated(A=source))
    np.testing.assert_array_equal(problem.A, A)
    assert problem.noise.sigma == 1e-4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{entrywise: sd.csv}", ce.Uncertainty.entrywise(A / 10)),
        ("{entrywise: 0.3}", ce.Uncertainty.entrywise(np.full((3, 2), 0.3))),
        ("{relative: 1e-1}", ce.Uncertainty.entrywise(A / 10)),
        ("{matrices: {file: all.npz, variable: stack}}", STACK),
        ("{matrices: {file: all.mat, variable: stack}}", STACK),
        ("{matrices: [A.npy, sd.csv]}", np.array([A, A / 10])),
        (f"{{matrices: {A.tolist()}}}", A[None]),
        (f"{{matrices: {STACK.tolist()}}}", STACK),
        (
            "{dropout: 0.1, matrices: A.csv}",
            ce.Uncertainty.dropout(0.1) + ce.Uncertainty.dense([A]),
        ),
    ],
)
def test_each_uncertainty(stated, text, expected):
    problem = read_problem(stated(uncertainty=text))
    np.testing.assert_allclose(disturbance(problem), disturbance(with_errors(expected)))


def test_convolutions(stated):
    blur = "{kernel: [1, 4, 2], shape: [5, 4], origin: 1}"
    problem = read_problem(stated(A=None, convolution=blur, uncertainty="{taps: [0.1, 0, 0.3]}"))
    x = np.arange(1.0, 5)
    np.testing.assert_allclose(problem.A @ x, np.convolve(x, [1, 4, 2])[1:])
    taps = np.array([0.1 * np.eye(5, 4, 1), 0.3 * np.eye(5, 4, -1)])
    np.testing.assert_allclose(disturbance(problem), disturbance(with_errors(taps, problem.A)))

    blur = f"{{kernel: {A.tolist()}, image: [3, 4], origin: [1, 0], boundary: zero, dense: true}}"
    problem = read_problem(stated(A=None, convolution=blur, uncertainty="{taps: 0.1}"))
    np.testing.assert_array_equal(problem.A, ce.convolution2d_matrix((3, 4), A))
    expected = with_errors(ce.Uncertainty.convolution2d((3, 4), np.full((3, 2), 0.1)), problem.A)
    np.testing.assert_allclose(disturbance(problem), disturbance(expected))


@pytest.mark.parametrize("averaged", [1, 10])
def test_replicates_give_the_mean_and_the_covariance_of_a_fresh_matrix(stated, averaged):
    def covariance(problem):
        return problem.uncertainty.measured.spread().covariance(np.outer([1, 2], [1, 2])[None], np)

    oak, elm = np.array([[1, 3], [3, 5], [2, 4]]), np.array([[2, 6], [4, 4], [3, 2], [3, 4]])
    rows = [f"{name},{a},{b}" for name, tree in (("oak", oak), ("elm", elm)) for a, b in tree]
    text = f"{{columns: {{file: trees.csv, labels: tree}}, averaged: {averaged}}}"
    path = stated(A=None, replicates=text)
    path.with_name("trees.csv").write_text("\n".join(["tree,red,green", *rows]))
    found = read_problem_file(path)
    assert (found.observations, found.unknowns) == (("red", "green"), ("oak", "elm"))
    np.testing.assert_allclose(found.problem.A, [[2, 3], [4, 4]])
    expected = np.cov(oak.T) * (1 / averaged + 1 / 3) + 4 * np.cov(elm.T) * (1 / averaged + 1 / 4)
    np.testing.assert_allclose(covariance(found.problem)[0], expected)

    text = f"{{matrices: {{file: all.npz, variable: stack}}, averaged: {averaged}}}"
    problem = read_problem(stated(A=None, replicates=text))
    np.testing.assert_allclose(problem.A, STACK.mean(axis=0))
    expected = np.cov((STACK @ [1, 2]).T) * (1 / averaged + 1 / 4)
    np.testing.assert_allclose(covariance(problem)[0], expected)


@pytest.mark.parametrize(
    ("text", "gauge"),
    [
        ("{kind: ball, radius: 2, centre: [1, 0]}", np.hypot(2, 2) / 2),
        ("{kind: box, lower: 0, upper: [2, 8]}", 2),
        ("{kind: ellipsoid, T: T.csv}", np.sqrt(18)),
        ("{kind: ellipsoid, T: [1, 4]}", 5),
        ("{kind: lp_ball, p: 4, radius: 1}", 97**0.25),
        ("{kind: lp-ball, p: .inf, radius: 1}", 3),
        ("{kind: lp-ellipsoid, p: inf, P: [[1, 1], [1, -1]]}", 5),
        (f"{{kind: intersection, sets: [{WIDE}, {{kind: differences, radius: 2}}]}}", 2.5),
        ("{kind: intersection, centre: 1, sets: [{kind: ball, radius: 1}]}", np.sqrt(13)),
        (f"{{kind: product, sets: [{INTERVAL % 6}, {INTERVAL % 1}]}}", 2),
    ],
)
def test_each_signal_set(stated, text, gauge):
    point = [3, 2] if "box" in text else [3, -2]
    assert read_problem(stated(signals=text)).signals.gauge(point) == pytest.approx(gauge)


@pytest.mark.parametrize(
    "text", [ELLIPSE, f"{{kind: intersection, sets: [{ELLIPSE}, {{kind: ball, radius: 1e9}}]}}"]
)
def test_rounding_cuts_nothing_off_a_thin_ellipsoid(stated, tmp_path, text):
    for angle in np.linspace(0.3, 1.2, 20):
        short, long = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        thin = np.outer(short, short) + 1e-14 * np.outer(long, long)
        np.save(tmp_path / "thin.npy", thin)
        exact = np.vectorize(Fraction)
        tip = long / np.sqrt(float(exact(long) @ exact(thin) @ exact(long)))
        assert 0.8 < read_problem(stated(signals=text)).signals.gauge(tip) <= 1


def test_proportions_are_the_simplex_and_radii_see_little_else(stated):
    problem = read_problem(stated(A=np.eye(5).tolist(), signals="proportions"))
    assert problem.signals.contains(np.eye(5)).all()
    assert not problem.signals.contains([[0.3, 0.3, 0.3, 0.2, -0.1], [0.2001] * 5]).any()
    assert (problem.ellitope.gauge(np.eye(5)) <= 1).all()
    assert (problem.ellitope.gauge([np.full(5, 0.201), [1.01, -0.01, 0, 0, 0]]) > 1).all()


@pytest.mark.parametrize(
    ("text", "kind", "independent", "matrix"),
    [
        ("{kind: Gaussian, sigma: levels.csv}", ce.Gaussian, True, np.diag([1, 4, 9])),
        ("{kind: sub-gaussian, sigma: 2}", ce.SubGaussian, False, 4 * np.eye(3)),
        (
            "{kind: finite-variance, sigma: 2, independent: yes, covariance: levels.csv}",
            ce.FiniteVariance,
            True,
            np.diag([4, 8, 12]),
        ),
    ],
)
def test_each_noise(stated, text, kind, independent, matrix):
    problem = read_problem(stated(noise=text))
    assert (type(problem.noise), problem.noise.independent) == (kind, independent)
    np.testing.assert_allclose(problem.noise_matrix, matrix)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (None, np.sqrt(13)),
        ("euclidean", np.sqrt(13)),
        ("linf", 3),
        ("{matrices: T.csv}", np.sqrt(18)),
        ("{matrices: [T.csv, [[0, 0], [0, 9]]]}", 6),
    ],
)
def test_each_norm(stated, text, size):
    assert read_problem(stated(norm=text)).norm([3, -2]) == pytest.approx(size)


def test_targets_repeats_and_named_files(stated, tmp_path):
    found = read_problem_file(
        stated(sums="{no: elm, both: oak..elm}", repeats="{samples: 8, redrawn: no}")
    )
    assert (found.targets, found.problem.B.tolist()) == (("no", "both"), [[0, 1], [1, 1]])
    assert (found.settings.repeats.samples, found.settings.repeats.redrawn) == (8, False)

    path = stated(B="{file: T.csv, scale: absent.csv}", uncertainty="{matrices: [A.csv, sd.csv]}")
    assert named_files(path) == [tmp_path / n for n in ("A.csv", "T.csv", "absent.csv", "sd.csv")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"uncertanty": "{relative: 1}"}, "Unknown key 'uncertanty'. Did you mean 'uncertainty'"),
        ({"noise": "{kind: gaussian, sgima: 1}"}, "`noise`: Unknown key 'sgima'"),
        ({"noise": "{kind: gaussian, sigma: 0,5}"}, "gives '5' no value"),
        ({"noise": "{kind: gaussian, sigma: 5%}"}, "'5%' is neither a number"),
        ({"noise": "{kind: normal, sigma: 1}"}, "Unknown kind 'normal'. There are gaussian"),
        ({"noise": "{kind: gaussian, sigma: 1, independent: false}"}, "means independent"),
        ({"noise": "{kind: gaussian, sigma: [1, 2]}"}, "must have 3 entries, not 2"),
        ({"noise": None}, "`noise` is missing"),
        ({"uncertainty": ""}, "gives 'uncertainty' no value"),
        ({"epsilon": "0.1\nepsilon: 0.2"}, "line 5 repeats the key 'epsilon'"),
        ({"epsilon": "5"}, "`epsilon`: Input should be less than 1"),
        ({"repeats": "{samples: 8}"}, "`repeats.redrawn` is missing"),
        ({"signals": "{kind: ball}"}, "needs `radius`"),
        ({"signals": "{kind: box, lower: 0, upper: 1, radius: 2}"}, "takes no `radius`"),
        ({"noise": "{kind: poisson, sigma: 1}"}, "takes no `sigma`"),
        ({"A": "absent.csv"}, "absent.csv does not exist"),
        ({"A": "all.npz"}, "'A', 'stack'; say which variable"),
        ({"A": "{file: all.mat, variable: note}"}, "not one of numbers"),
        ({"A": "{file: A.npy, columns: x}"}, "applies to tables only"),
        ({"A": "{file: specimens.csv, labels: tree}"}, "more than once"),
        ({"A": "[[1, 2], [3]]"}, "rectangular"),
        ({"A": "[1, 2"}, "not valid YAML"),
        ({"A": "&a [[1]]", "B": "*a"}, "alias"),
        (
            {
                "A": None,
                "replicates": "{matrices: {file: all.npz, variable: stack}}",
                "noise": "{kind: sub-gaussian, sigma: 1}",
            },
            "only for normal errors",
        ),
        ({"A": None}, "Give the matrix once"),
        ({"B": "[[1, 2, 3]]"}, "B must have 2 columns"),
        ({"uncertainty": "{entrywise: {file: sd.csv, rows: red}}"}, "has no row 'green'"),
        ({"sums": "{trees: [oak, ash]}"}, "no column 'ash'"),
    ],
)
def test_a_mistake_is_named(stated, changes, message):
    with pytest.raises(ValueError, match=message):
        read_problem(stated(**changes))


def test_arrays_are_refused_by_their_header_alone(stated, tmp_path):
    for shape, message in [((2, 9000), "8,192 columns"), ((10**6, 99, 99), r"1.34e\+08")]:
        with (tmp_path / "huge.npy").open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        with pytest.raises(ValueError, match=f"past the limit of .*{message}"):
            read_problem(stated(A="huge.npy"))
    with pytest.raises(ValueError, match="past the limit"):
        read_problem(stated(A=None, convolution="{kernel: [1], shape: [1000000000, 1000000000]}"))
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(ValueError, match="type object"):
        read_problem(stated(A="objects.npy"))


@pytest.mark.parametrize("name", ["A.npy", "all.npz", "all.mat"])
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_a_truncated_array_is_refused(stated, tmp_path, name, share):
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole) * (0.4 if "mat" in name else 1))])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_problem(stated(A=name if name == "A.npy" else f"{{file: {name}, variable: stack}}"))


def test_the_manual_names_every_key_and_its_examples_fit_the_schema(stated):
    keys = {key for section in schema.StrictModel.__subclasses__() for key in section.model_fields}
    assert {key for key in keys if f"`{key}`" not in PAGE} == set()
    blocks = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert blocks
    for block in blocks:
        given = yaml.safe_load(block).keys()
        replaced = [*given, *["A"] * bool(given & {"convolution", "replicates"})]
        path = stated(**dict.fromkeys(replaced))
        path.write_text(f"{path.read_text()}\n{block}")
        assert given <= read_document(path).model_fields_set


def test_the_unknowns_of_any_matrix_may_be_a_picture(stated):
    rough = "{kind: differences, radius: 1.5}"
    keys = {
        "A": "[[1, 1, 0, 0], [0, 1, 0, 1]]",
        "signals": f"{{kind: intersection, sets: [{WIDE}, {rough}]}}",
    }
    stripes = [0, 1, 0, 1]  # three steps along a line, and two across a picture
    assert not read_problem(stated(**keys)).signals.contains(stripes)
    assert read_problem(stated(**keys, image="[2, 2]")).signals.contains(stripes)
    with pytest.raises(ValueError, match="`image` has 6 cells, but A has 4 columns"):
        read_problem(stated(**keys, image="[2, 3]"))
