"""The regression studies, from their settings to their tables and figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from certest.pipeline.kinds.outlier_recovery import OutlierRecovery
from certest.studies.regression import generators
from tests.pipeline.planning import figure_and_tables

SYSTEMS = ["static", "switched", "linear", "nonlinear"]


def test_the_linear_systems_rows_are_its_lagged_output_and_input():
    inputs = np.random.default_rng(3).standard_normal((1, 6, 2))[0, :, 1]
    outputs = np.append(0, np.convolve(inputs, -0.15 * (-0.4) ** np.arange(6))[:5])
    rows = np.column_stack([outputs, inputs])
    found = generators.system_regressors("linear", rows=6, draws=1, seed=3)[0]
    assert_allclose(found, rows / np.linalg.norm(rows, axis=1, keepdims=True))


def test_figure_1(tmp_path):
    study = {"kind": "outlier_gain", "draws": 60, "sweep": {"system": SYSTEMS}}
    figure, gains, spread = figure_and_tables(tmp_path, study)
    assert len(figure.axes) == 4
    assert (spread["xi_p05"] < spread["paper_xi"]).all()
    assert (spread["paper_xi"] < spread["xi_p95"]).all()
    assert (gains["attained"] <= gains["certified"]).all()
    assert (gains["attained"] / gains["certified"]).median() > 0.9
    printed = gains.dropna(subset="paper_threshold")
    assert (5 * printed["certified"] < printed["paper_threshold"]).all()


def test_recovery_holds_up_to_the_certified_count_and_not_for_ever(tmp_path):
    study = {"kind": "outlier_recovery", "rows": 80, "columns": 2, "steps": 8, "trials": 4}
    figure, table = figure_and_tables(tmp_path, study)
    assert len(figure.legends[0].texts) == 6
    safe = table[table["share"] <= table["certified_share"]]
    assert set(safe["method"]) == {"LAD", "LAD, isotropic"}
    assert safe["outliers"].max() > 0
    assert (safe["recovered"] == 1).all()
    assert (safe["largest_error"] <= safe["error_bound"]).all()
    assert table.drop(safe.index)["error_bound"].isna().all()
    assert (table.query("outliers == 0")["recovered"] == 1).all()
    assert (table.query("share > 0.5")["recovered"] == 0).all()
    assert (table.query("method == 'least squares' and outliers > 0")["recovered"] == 0).all()


def test_recovery_needs_more_rows_than_columns():
    with pytest.raises(ValueError, match="rows must exceed columns"):
        OutlierRecovery(kind="outlier_recovery", rows=3)


def test_public_data(tmp_path):
    study = {"kind": "public_regression", "sweep": {"data": ["stackloss", "engel"]}}
    figure, counts, coefficients = figure_and_tables(tmp_path, study)
    assert len(figure.axes) == 4
    assert counts["max_outliers"].tolist() == [3, 3, 4, 36, 47, 74]
    # R's quantreg gives these slopes and sums.
    plain = coefficients.query("method == 'LAD'").set_index("term").loc[["AIRFLOW", "income"]]
    assert_allclose(plain["coefficient"], [0.83188406, 0.56018055], rtol=1e-7)
    assert_allclose(plain["absolute_residuals"], [42.08115942, 17559.932648], rtol=1e-7)
