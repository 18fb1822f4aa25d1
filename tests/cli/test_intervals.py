"""Intervals from problem files, and what `certest recover` prints of any estimator."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import certest as ce
from certest.files.problems import read_problem

P, U = ce.Polyhedron, ce.Uncertainty
A = np.array([[1, 0.2, 0.1], [0.3, 1, 0.2], [0.1, 0.2, 1], [0.5, 0.5, 0.1], [0.2, 0.4, 0.6]])
X, NAMES = np.array([0.1, 0.3, 0.6]), ["a", "b", "c", "d", "e"]


def state(**keys):
    pd.DataFrame(A, NAMES, ["oak", "elm", "ash"]).to_csv("A.csv")
    given = {
        "A": "A.csv",
        "noise": "{kind: gaussian, sigma: 0.01}",
        "signals": "proportions",
    } | keys
    Path("p.yaml").write_text("\n".join(f"{key}: {value}" for key, value in given.items() if value))
    return "p.yaml"


def observe(*rows):
    pd.DataFrame(rows, columns=NAMES).iloc[:, ::-1].to_csv("y.csv", index=False)


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ({"signals": "[nonnegative, increasing]"}, {"signals": P.nonnegative(3) & P.increasing(3)}),
        (
            {
                "signals": "[convex, {kind: l1-ball, radius: 1}, "
                "{kind: total-variation, radius: 0.5}]"
            },
            {"signals": P.convex(3) & P.l1_ball(3) & P.total_variation(3, 0.5)},
        ),
        (
            {"signals": "{kind: polyhedron, G: [[1, 1, 0]], h: 0.4, E: [[0, 0, 1]], e: 0.6}"},
            {"signals": P([[1, 1, 0]], 0.4, [[0, 0, 1]], 0.6)},
        ),
        ({"signals": "{kind: box, lower: 0, upper: inf}"}, {"signals": P.nonnegative(3)}),
        (
            {
                "signals": "{kind: product, sets: [{kind: increasing, size: 2}, "
                "{kind: nonnegative, size: 1}]}"
            },
            {"signals": P([[1, -1, 0], [0, 0, -1]], 0)},
        ),
        (
            {"noise": "{kind: bounded, limit: 0.01}", "uncertainty": "{relative_tolerance: 0.02}"},
            {"noise": ce.Bounded(0.01), "uncertainty": U.tolerance(0.02 * A)},
        ),
        (
            {"uncertainty": "{shift: {mean: 0.001, sd: 0.02}}"},
            {"uncertainty": U.shift(np.full(A.shape, 0.001), 0.02)},
        ),
        (
            {"A": None, "replicates": "{mean: A.csv, sd: 0.012, count: 9, resolution: 0}"},
            {"uncertainty": U.summaries(A, 0.012, 9, resolution=0)},
        ),
    ],
)
def test_a_problem_file_gives_the_library_s_intervals(certest, keys, parts):
    problem = ce.InverseProblem(A, **{"noise": ce.Gaussian(0.01), "signals": P.simplex(3)} | parts)
    expected = ce.design_intervals(problem).recover_checked(A @ X)
    observe(A @ X)
    record = certest.json(f"recover {state(**keys)} y.csv")
    assert np.max(expected.upper - expected.lower) < 0.5
    np.testing.assert_allclose(
        [record["lower"], record["upper"]], [[expected.lower], [expected.upper]], atol=1e-4
    )


def test_counts_with_a_typical_signal_one_at_a_time(certest):
    keys = {"A": "{file: A.csv, scale: 1000}", "noise": "{kind: poisson, background: 4}"}
    path = state(signals="nonnegative", typical=X.tolist(), simultaneous="false", **keys)
    assert "Widths at the typical signal" in certest(
        f"design {path} -o e.npz --csv H.csv --plot d.png"
    )
    estimator = ce.design_intervals(read_problem(path), simultaneous=False, typical=X)
    np.testing.assert_allclose(pd.read_csv("H.csv", index_col=0).T, estimator.contrasts)
    observe(np.rint(1000 * A @ X) + 4)
    assert "each interval, taken alone" in certest("recover e.npz y.csv")
    assert "need --kind intervals" in certest.error(f"design {path} --kind linear")


def test_complex_readings_are_read_from_tables(certest):
    path, phases = state(A="C.npy"), np.exp(1j * np.arange(15).reshape(5, 3))
    np.save("C.npy", A * phases)
    Path("y.csv").write_text("p,q,r,s,t\n" + ",".join(f"{v:.6f}" for v in (A * phases) @ X))
    np.testing.assert_allclose(certest.json(f"recover {path} y.csv")["estimates"], [X], atol=0.01)


def test_the_table_has_ends_suspects_and_the_contradiction_s_cause(certest):
    observe(A @ X, A @ X + [0, 9, 0, 0, 0], A @ X + [0, 9, 0, 5, 0])
    said = certest(f"recover {state(outliers=1)} y.csv -o out.csv --plot p.png")
    assert "Suspect readings: line 3: b" in said
    assert re.search(r"line 4: The misfit is .* times its limit. Most at fault: d", said)
    table = pd.read_csv("out.csv")
    assert table.contradicts.tolist() == [False, False, True]
    assert (table.ash_lower[:2] > 0.4).all()
    assert ((table.ash_lower < 0.6) & (table.ash_upper > 0.6)).all()
    assert table.suspects[1] == "b"
    assert (np.linalg.norm(table[["oak", "elm", "ash"]] - X, axis=1) < table.radius).all()


@pytest.mark.parametrize(
    ("keys", "options", "method"),
    [
        ({}, "", "interval"),
        ({}, "--kind linear", "linear"),
        ({}, "--criterion rms", "linear"),
        ({"signals": "{kind: ball, radius: 1}"}, "", "linear"),
        ({"signals": "{kind: ball, radius: 1}"}, "--kind intervals", "interval"),
        ({"signals": "{kind: ball, radius: 1}", "A": "[[1, 1, 0], [0, 0, 1]]"}, "", "interval"),
    ],
)
def test_intervals_are_the_default_where_a_radius_serves_worse(certest, keys, options, method):
    assert certest.json(f"design {state(**keys)} {options}")["method"] == f"{method} estimate"


@pytest.mark.parametrize("kind", ["linear", "intervals"])
@pytest.mark.parametrize("level", [1013.4637, 1.7e9 + 0.3125, 4.4e-11])
def test_every_printed_number_is_within_its_printed_bound(certest, kind, level):
    sigma = min(1e-3, level * 1e-4)
    box = f"{{kind: box, lower: {level - 1e3 * sigma!r}, upper: {level + 1e3 * sigma!r}}}"
    path = state(A="[[1]]", noise=f"{{kind: gaussian, sigma: {sigma}}}", signals=box, epsilon=1e-13)
    certest(f"design {path} --kind {kind} -o e.npz")
    Path("y.csv").write_text(f"y\n{level!r}")
    said, record = certest("recover e.npz y.csv"), certest.json("recover e.npz y.csv")
    estimate, lower, upper = map(float, re.search(r"x1 (\S+) (\S+) (\S+)", said).groups())
    assert lower <= record["lower"][0][0] < estimate < record["upper"][0][0] <= upper
    assert upper - lower < 25 * sigma
    assert "at least 99.99999999999%" in said
    if kind == "linear":
        printed = float(re.search(r"at most (\S+)", said)[1])
        assert printed >= record["radius"] + abs(estimate - record["estimates"][0][0])


def test_interleaved_repeats_are_not_averaged_in_silence(certest):
    path = state(repeats="{samples: 2, redrawn: false}", signals="{kind: box, lower: 0, upper: 1}")
    table = pd.DataFrame([A @ X, A @ X[::-1]] * 2, columns=NAMES)
    table.assign(sample=["weir", "lake"] * 2).to_csv("y.csv", index=False)
    assert "--group sample" in certest.error(f"recover {path} y.csv")
    record = certest.json(f"recover {path} y.csv --group sample")
    np.testing.assert_allclose(record["estimates"], [X, X[::-1]], atol=0.01)
    assert certest.json(f"recover {path} y.csv --ignore sample")["contradicts"] == [True, True]


@pytest.mark.parametrize("kind", ["linear", "intervals"])
def test_a_loaded_estimator_does_what_the_command_does(certest, kind):
    path = state(
        A="{file: B.csv, normalise: true, transpose: true}", observations="{normalise: true}"
    )
    pd.DataFrame(A.T, ["oak", "elm", "ash"], NAMES).to_csv("B.csv")
    observe(250 * A / A.sum(axis=0) @ X)
    certest(f"design {path} --kind {kind} -o e.npz")
    estimates = certest.json("recover e.npz y.csv")["estimates"]
    np.testing.assert_allclose(estimates, [X], atol=0.02)
    np.testing.assert_allclose(ce.load("e.npz").recover(pd.read_csv("y.csv")), estimates)


def test_gains_and_a_counted_background(certest):
    pd.Series([4, 0, 7, 2, 9], NAMES, name="off").iloc[::-1].to_csv("off.csv")
    problem = read_problem(
        state(
            uncertainty="{gain: 0.1, source_gains: [0.01, 0, 0.03]}",
            noise="{kind: poisson, background_counts: off.csv, background_scale: 0.2}",
        )
    )
    assert problem.uncertainty.gain_sd == 0.1
    assert problem.uncertainty.source_gain_sd.tolist() == [0.01, 0, 0.03]
    np.testing.assert_allclose(problem.noise.background, [0.8, 0, 1.4, 0.4, 1.8])
    assert "go together" in certest.error(
        f"design {state(noise='{kind: poisson, background_counts: 3}')} -o e.npz"
    )


def test_own_error_bars_and_a_time_limit(certest):
    omega, sigma = np.array([A @ X, A @ X[::-1]]), np.outer([0.001, 0.02], [1, 2, 1, 3, 1])
    omega[1, 2] = sigma[1, 2] = np.nan
    observe(*omega)
    pd.DataFrame(sigma, columns=NAMES).to_csv("sigma.csv", index=False)
    line = f"recover {state()} y.csv --drop-missing --sigma sigma.csv"
    found = ce.design_intervals(read_problem("p.yaml")).recover_checked(
        omega, sigma=sigma, missing="drop"
    )
    np.testing.assert_allclose(certest.json(line)["upper"], found.upper, 1e-6)
    assert np.sum(certest.json(f"{line} --time-limit 0")["upper"]) > 1.05 * found.upper.sum()
    pd.DataFrame(sigma[:1], columns=NAMES).to_csv("sigma.csv", index=False)
    assert "the same observations" in certest.error(line)
