import numpy as np
import pandas as pd
import pytest
from scipy.fft import dct
from scipy.stats import chi

import certest as ce
from certest.studies.inverse import radius_tables, study_cases
from certest.studies.inverse.baselines import tikhonov, truncated_svd
from certest.studies.inverse.design_steps import DesignedEstimator, bound
from certest.studies.inverse.simulation_steps import evaluate_step
from certest.studies.inverse.study_cases import Case, cosine_transform, deconvolution
from tests.pipeline.planning import table


def example(n=32, **changes):
    settings = {"kernel": "hanning", "uncertainty": "taps", "gamma": 1e-2, "sigma": 1e-4}
    settings |= {"noise": "gaussian", "signals": "smooth", "norm": "l2"}
    return deconvolution(n, n // 2, **(settings | changes))


def test_the_cosine_transform_is_scipys():
    assert cosine_transform(7) == pytest.approx(dct(np.eye(7), axis=0, norm="ortho"))


def test_the_pipeline_reaches_the_known_optima_of_the_example(tmp_path):
    estimators = {"robust": {"bound": "paper"}, "nominal": {"bound": "paper", "nominal": True}}
    study = {"kind": "deconvolution", "tol": 1e-4, "estimators": estimators}
    rows = table(tmp_path, study | {"sweep": {"gamma": [1e-3, 1e-2, 1e-1]}})
    robust, nominal = rows[::2], rows[1::2]
    assert list(robust["radius"]) == pytest.approx([0.067668, 0.138267, 0.756637], rel=2e-4)
    assert (nominal["radius"].to_numpy() > 1.05 * robust["radius"].to_numpy()).all()
    assert (rows["worst_quantile"] <= rows["radius"]).all()


def test_dropout_and_boxes_are_generated_as_named():
    problem = example(8, uncertainty="dropout", gamma=0.25, signals="box", norm="linf")
    assert problem.mean_matrix == pytest.approx(0.75 * example(8).A)
    assert problem.signals.gauge([[0, 1] * 4, [0.5] * 8]) == pytest.approx([1, 0])
    assert problem.norm([3, -4, 0, 0]) == 4


def test_tikhonov_is_the_best_of_the_normal_equations():
    problem = example(10)
    A, T = problem.A, problem.signals.rows.T @ problem.signals.rows
    contrasts = (A @ np.linalg.solve(A.T @ A + p * T, problem.B.T) for p in np.logspace(-9, 0, 37))
    least = min(ce.certify_linear(problem, H) for H in contrasts)
    found = ce.certify_linear(problem, tikhonov(problem, 0.05, "best"))
    assert 0.97 * least <= found <= 1.001 * least


def test_truncated_svd_keeps_the_best_rank():
    problem = example(20)
    axes = np.linalg.inv(problem.signals.rows)
    whitened = problem.A @ axes
    values = np.linalg.svd(whitened, compute_uv=False)
    inverses = (np.linalg.pinv(whitened, rtol=0.999 * value / values[0]) for value in values)
    least = min(ce.certify_linear(problem, (problem.B @ axes @ G).T) for G in inverses)
    found = ce.certify_linear(problem, truncated_svd(problem, 0.05, "best"))
    assert found == pytest.approx(least, rel=1e-4)


def test_simulated_errors_of_the_identity_follow_the_chi_law():
    problem = ce.InverseProblem(np.eye(3), noise=ce.Gaussian(0.1), signals=ce.Ellitope.ball(3))
    identity = DesignedEstimator(ce.LinearEstimator.from_contrast(problem, np.eye(3)), False)
    settings = {"law": "gaussian", "signals": 10, "trials": 2000, "seed": 1}
    results = {
        "bound": bound(identity),
        "evaluate": evaluate_step(Case(problem), identity, settings),
    }
    row = radius_tables.summary([({}, {"identity": results})]).iloc[0]
    assert row["error_p95"] == pytest.approx(0.1 * chi(3).ppf(0.95), rel=0.02)
    assert row["coverage"] == pytest.approx(chi(3).cdf(row["radius"] / 0.1), abs=0.003)


def test_ratios_end_with_their_geometric_means():
    summary = pd.DataFrame(
        {
            "gamma": [1, 1, 2, 2],
            "estimator": ["a", "b", "a", "b"],
            "radius": [2.0, 1.0, 16.0, 2.0],
            "worst_quantile": [1.0, 1.0, 1.0, 0.5],
        }
    )
    ratios = radius_tables.ratios(
        summary, ["gamma"], {"gain": ["a", "b"], "slack": ["b", "worst quantile"]}
    )
    assert list(ratios["row"]) == ["point", "point", "geometric mean"]
    assert ratios[["gain", "slack"]].to_numpy() == pytest.approx(np.array([[2, 1], [8, 4], [4, 2]]))


def test_the_sunspots_are_recovered_and_must_lie_in_their_set():
    record = study_cases.record(32)
    assert record["years"][-1] == 2008
    settings = (record, 24, "hanning", 1e-2, 0.1, 60)
    with pytest.raises(ValueError, match="outside the signal set"):
        study_cases.blurred(*settings, spread=10, period=12)
    case = study_cases.blurred(*settings, spread=200, period=12)
    robust = DesignedEstimator(ce.design_linear(case.problem, tol=1e-2), False)
    answer = evaluate_step(case, robust, {"trials": 0, "seed": 0, "example_seed": 0})["example"]
    error = np.linalg.norm(answer["estimate"] - record["signal"][:24])
    assert answer["error"] == pytest.approx(error)
    assert error < min(answer["radius"], 0.4 * np.linalg.norm(record["signal"][:24] - 60))
