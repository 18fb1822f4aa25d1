"""`certest design` and `certest recover` report what the library computes."""

import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import certest as ce
from certest.cli import estimator_choice
from certest.common.wording import rounded_up

A = np.array([[1, 0.2], [0.3, 1], [0.5, 0.5]])
SIGNALS = np.array([[0.2, 0.7], [0.9, 0.1], [30, -20]])
PROBLEM = """A: A.csv
uncertainty: {relative: 0.02}
noise: {kind: sub-gaussian, sigma: 1e-2}
signals: {kind: box, lower: 0, upper: 1}
"""


@pytest.fixture(autouse=True)
def files(certest):
    Path("problem.yaml").write_text(PROBLEM)
    pd.DataFrame(A, ["red", "green", "blue"], ["=oak", "$\\elm$"]).to_csv("A.csv")
    readings = pd.DataFrame(SIGNALS @ A.T, columns=["Red", "Green", "Blue"])
    readings.assign(plot=["[b]x", "@y", "\x1b[2Jz"]).iloc[:, ::-1].to_csv("y.csv", index=False)


def test_design_saves_the_library_s_estimator_and_tells_its_radius(certest):
    problem = ce.InverseProblem(
        A,
        uncertainty=ce.Uncertainty.entrywise(0.02 * A),
        noise=ce.SubGaussian(0.01),
        signals=ce.Ellitope.box([0, 0], 1),
    )
    expected = ce.compare(problem, epsilon=0.01).best
    assert not expected.vacuous
    record = certest.json("design problem.yaml -o e.npz --epsilon 0.01")
    assert record["radius"] == ce.load("e.npz").radius == pytest.approx(expected.radius)
    assert record["radius"] == min(record["radii"].values())
    assert record["stopped"] is None

    said = certest("design problem.yaml --epsilon 0.01")
    assert f"at least 99%, the error is at most {rounded_up(record['radius'])}" in said
    assert all(words in said for words in ("dominated by", "It assumes that", "Not saved"))


def test_a_large_problem_gets_the_linear_design_unless_both_are_asked_for(certest, monkeypatch):
    monkeypatch.setattr(estimator_choice, "LARGEST_COMPARED", 2)
    record = certest.json("design problem.yaml")
    assert list(record["radii"]) == ["linear"]
    assert "--kind best" in record["advice"][-1]
    assert len(certest.json("design problem.yaml --kind best")["radii"]) == 2


def test_the_contrast_in_csv_reproduces_the_estimate(certest):
    certest("design problem.yaml --kind linear -o e.npz --csv H.csv --plot radius.pdf")
    table, omega = pd.read_csv("H.csv", index_col=0), A @ SIGNALS[0]
    assert table.index.tolist() == ["red", "green", "blue", "offset"]
    np.testing.assert_allclose([*omega, 1] @ table, ce.load("e.npz").recover(omega))
    assert Path("radius.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("kind", ["linear", "polyhedral"])
def test_recover_matches_names_and_marks_contradictions(certest, kind):
    radius = certest.json(f"design problem.yaml --kind {kind} -o e.npz --csv H.csv")["radius"]
    record = certest.json("recover e.npz y.csv -o out.csv")
    assert record["contradicts"] == [False, False, True]
    assert np.linalg.norm(record["estimates"] - SIGNALS, axis=1)[:2].max() < radius < 0.5

    table = pd.read_csv("out.csv", dtype=object)
    assert list(table)[:6] == ["line", "plot", "'=oak", "$\\elm$", "radius", "contradicts"]
    assert table.iloc[:, 2:4].to_numpy(float).tolist() == record["estimates"]
    assert table.iloc[:, 6::2].to_numpy(float).tolist() == record["lower"]
    assert table.loc[1, ["plot", "radius"]].tolist() == ["'@y", repr(radius)]


def test_users_text_stays_text_on_the_terminal_and_in_plots(certest):
    certest("design problem.yaml --kind linear -o e.npz")
    said = certest("recover e.npz y.csv --plot shares.svg")
    assert all(words in said for words in ("[b]x", "\\x1b[2Jz", "contradicts the model (line 4)"))
    assert "\\elm" in Path("shares.svg").read_text()  # as mathtext it could not be drawn


def test_proportions_far_outside_their_range_contradict_the_model(certest):
    signals = "signals: proportions\nobservations: {normalise: true}\n"
    Path("problem.yaml").write_text(PROBLEM.split("signals")[0] + signals)
    np.savetxt("A.csv", np.eye(3), delimiter=",")
    np.savetxt("y.csv", [[20, 30, 50], [-25, 62.5, 62.5]], delimiter=",")
    certest("design problem.yaml --kind linear -o e.npz")
    assert ce.load("e.npz").problem.ellitope.gauge([-0.25, 0.625, 0.625]) < 1
    record = certest.json("recover e.npz y.csv")
    np.testing.assert_allclose(record["estimates"][0], [0.2, 0.3, 0.5], atol=0.02)
    assert record["contradicts"] == [False, True]


def test_repeats(certest):
    Path("problem.yaml").write_text(PROBLEM + "repeats: {samples: 4, redrawn: true}")
    certest("design problem.yaml --kind linear -o e.npz --csv H.csv")
    omega = SIGNALS[:2, None] @ A.T + np.random.default_rng(0).normal(0, 0.01, (2, 4, 3))
    np.save("y.npy", omega)
    rows = np.column_stack([omega.reshape(8, 3), np.repeat([7, 8], 4)])
    np.savetxt("y.csv", rows[[0, 4, 1, 5, 2, 6, 3, 7]], delimiter=",", header="a,b,c,run")
    for source in ("y.npy", "y.csv --group run"):
        estimates = certest.json(f"recover e.npz {source} --plot p.png")["estimates"]
        np.testing.assert_allclose(estimates, ce.load("e.npz").recover(omega))


def test_an_estimator_saved_from_python_is_used_in_order(certest):
    problem = ce.InverseProblem(A, noise=ce.Gaussian(0.01), signals=ce.Ellitope.ball(2))
    (estimator := ce.design_linear(problem)).save("e.npz")
    np.savetxt("y.txt", A @ SIGNALS[0])
    assert "taken in order" in certest("recover e.npz y.txt --plot p.png")
    estimates = certest.json("recover e.npz y.txt")["estimates"]
    np.testing.assert_allclose(estimates, [estimator.recover(A @ SIGNALS[0])])


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("1e-2", "10", "without noise"),
        ("0.02", "10", "with an exact matrix"),
        ("A.csv", "[[1, 0, 0]]", ""),
    ],
)
def test_a_weak_radius_comes_with_advice(certest, old, new, advice):
    ball = PROBLEM.replace("box, lower: 0, upper: 1", "ball, radius: 1")
    Path("problem.yaml").write_text(ball.replace(old, new))
    record = certest.json("design problem.yaml --kind linear --criterion radius")
    assert record["vacuous"]
    assert (advice or "miss too many directions") in record["advice"][0]


def test_a_time_limit_keeps_a_valid_estimator(certest):
    record = certest.json("design problem.yaml -o e.npz --time-limit 0")
    assert record["stopped"] == "time limit"
    assert ce.load("e.npz").radius == record["radius"] <= record["trivial_radius"]


def test_an_interrupt_keeps_a_valid_estimator(certest, monkeypatch):
    answers, usual = [], signal.getsignal(signal.SIGINT)

    def interrupted(problem, progress, **options):
        def report(now):
            if len(answers) == 1:
                signal.raise_signal(signal.SIGINT)
            answers.append(progress(now))
            return answers[-1]

        return ce.compare(problem, progress=report, **options)

    monkeypatch.setattr(estimator_choice, "compare", interrupted)
    record = certest.json("design problem.yaml -o e.npz")
    assert (answers[:2], record["stopped"]) == ([False, True], "interrupt")
    assert ce.load("e.npz").radius == record["radius"]
    assert signal.getsignal(signal.SIGINT) is usual


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("design absent.yaml", "absent.yaml does not exist"),
        ("design y.csv", "y.csv"),
        ("design problem.yaml --epsilon 5", "epsilon must lie strictly between"),
        ("design problem.yaml --solver magic", "solver must be one of"),
        ("design problem.yaml -o problem.yaml", "is an input"),
        ("design problem.yaml --csv link.csv", "is an input"),
        ("design problem.yaml -o out.png --plot ./out.png", "same name"),
        ("design problem.yaml -o absent/e.npz", "folder is missing"),
        ("design problem.yaml -o .", "not a file"),
        ("design problem.yaml --plot p.doc", ".png, .pdf or .svg"),
        ("recover y.csv y.csv", "not a certest file"),
        ("recover absent.npz y.csv", "absent.npz"),
        ("recover e.npz y.csv -o y.csv", "is an input"),
        ("recover e.npz y.csv -o - --json", "one result only"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(certest, line, message):
    Path("link.csv").symlink_to("A.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in certest.error(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_problem_too_big_for_cvxpy_is_refused(certest):
    blur = "convolution: {kernel: [2, 1], shape: [300, 300]}"
    Path("problem.yaml").write_text(PROBLEM.replace("A: A.csv", blur))
    assert "past the limit" in certest.error("design problem.yaml --solver clarabel")


def test_the_plotted_bands_contain_every_error_within_the_radius():
    rng = np.random.default_rng(0)
    roots, errors = rng.normal(size=(2, 2, 3)), rng.normal(size=(2000, 3))
    for norm in (ce.ErrorNorm(roots.mT @ roots), ce.ErrorNorm.linf(3), ce.ErrorNorm.euclidean(3)):
        shares = (np.abs(errors) / norm(errors)[:, None]).max(axis=0) / norm.half_widths
        assert ((shares > 0.6) & (shares <= 1)).all()
