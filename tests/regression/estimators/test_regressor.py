import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.datasets import engel, stackloss

import certest as ce
from tests.regression.estimators.fit_oracles import contaminated, stacked, with_ones


@pytest.mark.filterwarnings("ignore::certest.DependentColumnsWarning")
@parametrize_with_checks(
    [
        ce.RobustRegressor(),
        ce.RobustRegressor(np.inf, balance="isotropic", missing="drop"),
        ce.MMRegressor(),
    ]
)
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_stackloss():
    """The reference is R's quantreg; the outliers are the runs that the literature agrees on."""
    data = stackloss.load_pandas()
    fit = ce.RobustRegressor().fit(data.exog, data.endog)
    assert fit.objective_ == pytest.approx(42.08115942029, rel=1e-12)
    assert_allclose(fit.coef_, [0.831884057971, 0.573913043478, -0.060869565217], rtol=1e-10)
    assert fit.outliers(cutoff=2).tolist() == [0, 2, 3, 20]
    assert (fit.certificate().max_outliers, fit.unique_) == (3, True)


@pytest.mark.parametrize(("balance", "safe"), [(None, 36), ("unit", 47), ("isotropic", 74)])
def test_engel(balance, safe):
    data = engel.load_pandas().data
    fit = ce.RobustRegressor(balance=balance).fit(data[["income"]], data.foodexp)
    assert fit.certificate().max_outliers == safe
    plain = np.abs(fit.residuals_).sum() == pytest.approx(17559.932647626, rel=1e-12)
    assert plain == (balance is None)


@pytest.mark.parametrize(
    ("shape", "coef", "intercept"), [((), (2,), ()), ((1,), (1, 2), (1,)), ((3,), (3, 2), (3,))]
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_shapes_follow_y(shape, coef, intercept, fit_intercept):
    X, Y = contaminated(30, 2, int(np.prod(shape)))
    y = Y.reshape(30, *shape)
    fit = ce.RobustRegressor(fit_intercept=fit_intercept).fit(X, y)
    assert (fit.coef_.shape, np.shape(fit.intercept_)) == (coef, intercept)
    assert np.all(fit.intercept_) == fit_intercept
    assert_allclose(fit.predict(X) + fit.residuals_, y)


def test_the_summary_keeps_names_and_labels():
    X, Y = contaminated(80, 2, 2)
    labels = [f"run {number}" for number in range(80)]
    X[13] = 9
    columns = pd.DataFrame(X, labels, ["flow", "heat"])
    responses = pd.DataFrame(1 + X + 0.01 * np.sin(Y), labels, ["yield", "waste"])
    responses.loc[["run 5", "run 60"], "waste"] += [3, -8]
    fit = ce.RobustRegressor().fit(columns, responses)
    summary = fit.summary()
    assert fit.feature_names_in_.tolist() == ["flow", "heat"]
    assert summary.coefficients.index.tolist() == ["flow", "heat", "intercept"]
    assert_allclose(summary.coefficients[["yield", "waste"]], [[1, 0], [0, 1], [1, 1]], atol=0.01)
    assert summary.outliers.index.tolist() == ["run 60", "run 5"]
    assert summary.leverages.index[0] == "run 13"
    for words in (
        "flow",
        "run 60",
        "run 13",
        "is unique",
        f"Any {summary.certificate.max_outliers} ",
    ):
        assert words in str(summary)
    with pytest.raises(ValueError, match="same order"):
        fit.predict(columns[["heat", "flow"]])


def test_rows_inside_the_dead_zone_or_without_weight_are_no_outliers():
    y = np.append(np.tile([-1e-3, 1e-3], 20), [0.9, -0.9, 5, -5, 100])
    fit = ce.RobustRegressor(dead_zone=1).fit(None, y, sample_weight=y < 100)
    assert fit.outliers().tolist() == [42, 43]


def test_balancing_resists_rows_with_a_wrong_x():
    X, _ = contaminated(100, 1, 1)
    y = 1 + 2 * X[:, 0]
    X[:5] = 1000
    assert abs(ce.RobustRegressor(balance=None).fit(X, y).coef_[0]) < 0.01
    assert_allclose(stacked(ce.RobustRegressor(balance="isotropic").fit(X, y)), [[2], [1]])


def test_the_certificate_belongs_to_the_fit_as_it_was_made():
    X, Y = contaminated(50, 2, 1)
    expected = ce.certify_outliers(X).leverages
    fit = ce.RobustRegressor().fit(X, Y)
    X[0], Y[:] = 1e6, 0
    fit.set_params(balance="unit", dead_zone=3)
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.certificate().leverages, expected)
        assert copy.certificate().dead_zone == 0
    assert fit.fit(X, Y).certificate().dead_zone == 3
    with pytest.raises(NotFittedError):
        ce.RobustRegressor().summary()


@pytest.mark.parametrize("seed", range(40))
def test_without_noise_the_certified_count_is_recovered_exactly(seed):
    rng = np.random.default_rng(seed)
    outputs, norm = [(1, 2), (2, 1), (3, 1.5), (3, 2), (2, 5), (3, np.inf)][seed % 6]
    X, truth = rng.standard_t(4, size=(45, 2)), rng.normal(size=(3, outputs))
    options = {"norm": norm, "balance": [None, "unit", "isotropic"][rng.integers(3)]}
    weights = rng.uniform(0.5, 2, len(X))
    cert = ce.certify_outliers(X, outputs=outputs, sample_weight=weights, **options)
    assert cert.max_outliers >= 2

    def attacked(rows, size):
        Y = with_ones(X) @ truth
        Y[cert.witness.rows[rows]] += size * np.outer(cert.witness.values[rows], direction)
        return ce.RobustRegressor(**options).fit(X, Y, weights)

    direction = rng.normal(size=outputs)
    safe = attacked(rng.permutation(cert.breaks_at)[: cert.max_outliers], 10.0 ** rng.integers(40))
    error = np.linalg.norm(stacked(safe) - truth)
    assert error <= safe.certificate().error_bound(1e-14, cert.max_outliers) < 1e-8
    assert error < 1e-13
    assert safe.unique_
    assert np.linalg.norm(stacked(attacked(slice(None), 1e6)) - truth) > 1e3


@pytest.mark.parametrize(("outputs", "norm"), [(1, 2), (2, 1), (2, 2), (2, 3), (2, np.inf)])
def test_a_witness_with_half_of_the_loss_leaves_the_fit_not_unique(outputs, norm):
    X = np.repeat([[0.0], [1.0]], [10, 15], axis=0)
    witness = ce.certify_outliers(X, norm, outputs=outputs).witness
    Y = np.zeros((25, outputs))
    Y[witness.rows] = np.outer(witness.values, [7, 3][:outputs])
    assert witness.tie
    assert not ce.RobustRegressor(norm, balance=None).fit(X, Y).unique_


WORDS = pd.DataFrame({"dose": ["1", "2", "high", "4"]})
DATES = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=4)})
GOOD = [[1], [2], [3], [5]]


@pytest.mark.parametrize(
    ("options", "X", "weights", "message"),
    [
        ({"norm": 0.5}, GOOD, None, "norm must be at least 1"),
        ({"dead_zone": -1}, GOOD, None, "dead_zone must be finite and at least 0"),
        ({"balance": "rows"}, GOOD, None, "balance must be one of"),
        ({"fit_intercept": "false"}, GOOD, None, "True or False"),
        ({"fit_intercept": False}, None, None, "nothing to fit"),
        ({}, GOOD[:3], None, "X has 3 rows, but y has 4"),
        ({}, GOOD, [1, 1, -2, 1], r"sample_weight\[2\]"),
        ({}, GOOD, [1, 1], "2 entries, but X has 4 rows"),
        ({}, GOOD, 0, "No row is left"),
        ({"missing": "drop"}, [[1], [np.inf], [3], [4]], None, "Row 1, column 'x0' is inf"),
        ({}, WORDS, None, "Row 2, column 'dose' is 'high', not a number"),
        ({}, WORDS.astype("category"), None, "indicator columns"),
        ({}, DATES, None, "'day' has the type datetime"),
    ],
)
def test_bad_arguments_are_named(options, X, weights, message):
    with pytest.raises(ValueError, match=message):
        ce.RobustRegressor(**options).fit(X, [1, 2, 3, 4], weights)


def test_rows_that_are_labelled_in_another_order_are_refused():
    table = pd.DataFrame({"x": [1, 2, 3, 5], "y": [4, 1, 3, 2]})
    with pytest.raises(ValueError, match="same row labels in another order"):
        ce.RobustRegressor().fit(table[["x"]], table.y.sort_values())


def test_a_fit_compiles_nothing():
    code = (
        "import sys, certest; certest.RobustRegressor().fit([[1], [2], [4]], [1, 2, 3]).summary();"
        "sys.exit('numba' in sys.modules or 'cvxpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("level", "message"), [(0.95, "write 0.05"), (5, "such as 0.05")])
def test_a_level_or_a_percentage_is_not_taken_for_epsilon(level, message):
    fit = ce.RobustRegressor().fit(GOOD, [1, 2, 3, 4])
    with pytest.raises(ValueError, match=message):
        fit.conf_int(level)
    with pytest.raises(ValueError, match=message):
        fit.predict_interval(GOOD, level)


@pytest.mark.filterwarnings("error")
def test_a_quiet_fit_and_a_quiet_certificate_raise_no_warning():
    X, Y = contaminated(30, 2, 1)
    assert not ce.RobustRegressor().fit_quietly(X[:, [0, 0]], Y).unique_
    certificate = ce.RobustRegressor().fit(X, Y).certificate()
    assert np.isinf(certificate.quiet().coefficient_bounds(1, 20)).all()
    assert np.isnan(certificate.quiet().coefficient_intervals(1e-3, 0)).all()
    with pytest.warns(ce.UncertifiedWarning):
        certificate.error_bound(1, 20)
