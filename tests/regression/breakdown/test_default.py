"""balance="auto" and `MMRegressor`: bad rows of X, attacks, and clean data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from statsmodels.datasets import engel, stackloss

import certest as ce
from tests.regression.estimators.fit_oracles import plain, stacked
from tests.regression.outliers.oracles import FAMILIES, draw_design, with_ones

pytestmark = pytest.mark.filterwarnings("error")
BOTH = pytest.mark.parametrize("regressor", [ce.RobustRegressor(), ce.MMRegressor()])


def test_mm_is_lmrobs_on_stackloss():
    """The reference is robustbase's `lmrob`."""
    data = stackloss.load_pandas()
    fit = ce.MMRegressor().fit(data.exog, data.endog)
    assert_allclose(stacked(fit)[:, 0], [0.938845, 0.579553, -0.112922, -41.5246], rtol=2e-4)
    assert fit.scale_ == pytest.approx(1.91235, rel=2e-4)
    assert 20 in fit.outliers()


@BOTH
@pytest.mark.parametrize("row", [0, 137])
def test_one_income_times_a_thousand(regressor, row):
    data = engel.load_pandas().data
    expected = regressor.fit(data[["income"]].drop(row), data.foodexp.drop(row)).coef_
    assert isinstance(regressor, ce.MMRegressor) or regressor.weights_.all()
    data.loc[row, "income"] *= 1000
    assert plain().fit(data[["income"]], data.foodexp).coef_[0] < 0.01
    assert regressor.fit(data[["income"]], data.foodexp).coef_ == pytest.approx(expected, rel=0.06)
    assert regressor.weights_[row] == 0
    assert row in regressor.outliers()


@BOTH
@pytest.mark.parametrize(
    ("rows", "columns", "bad"),
    [(30, 1, 0.3), (200, 3, 0.35), (1000, 20, 0.3), (2000, 50, 0.2), (40_000, 4, 0.3)],
)
def test_a_cluster_of_bad_rows_is_rejected(regressor, rows, columns, bad):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y, wrong = 3 * X.sum(axis=1) + rng.normal(size=rows), rng.random(rows) < bad
    X[wrong, 0] += 12
    assert np.abs(plain().fit(X, y).coef_ - 3).max() > 2
    assert np.abs(regressor.fit(X, y).coef_ - 3).max() < 5 / np.sqrt(rows)
    assert set(np.flatnonzero(wrong)) <= set(regressor.outliers())


def test_the_summary_says_which_fit_stands_and_the_certificate_is_its_own():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=60)
    clean = ce.RobustRegressor().fit(X, y)
    assert_array_equal(stacked(clean), stacked(plain().fit(X, y)))
    assert "every row is kept" in clean.balance_reason_
    assert clean.summary().plain_coefficients is None
    X[:3] = 50
    fit, rest = ce.RobustRegressor().fit(X, y), plain().fit(X[3:], y[3:])
    assert_allclose(stacked(fit), stacked(rest))
    assert_allclose(fit.certificate().shares, rest.certificate().shares)
    assert_allclose(fit.summary().plain_coefficients.iloc[:-1, 0], plain().fit(X, y).coef_)
    for words in ("excluded: 3 (0, 1, 2)", "57 rows that were kept", "these data"):
        assert words in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("law", ["normal", "cauchy", "skewed"])
@pytest.mark.parametrize("far_out", [False, True])
def test_on_clean_data_the_plain_fit_stands(law, far_out):
    rng, kept = np.random.default_rng(0), []
    for rows, columns in [(20, 2), (50, 3), (200, 3), (1500, 2)] * 20:
        X = rng.standard_t(1.5 if far_out else 100, (rows, columns))
        draw = {"normal": rng.normal, "cauchy": rng.standard_cauchy, "skewed": rng.lognormal}[law]
        kept.append(ce.RobustRegressor().fit(X, X.sum(axis=1) + draw(size=rows)).weights_.all())
    assert np.mean(kept) >= 0.95


def test_faults_on_one_side_do_not_shift_a_large_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = X.sum(axis=1) + rng.normal(size=20_000) + 50 * (rng.random(20_000) < 0.1)
    assert plain().fit(X, y).intercept_ > 0.1
    lower, upper = ce.RobustRegressor().fit(X, y).conf_int()[-1]
    assert -0.04 < lower < 0 < upper < 0.04


@pytest.mark.parametrize("family", [*FAMILIES, "rare", "far"])
@pytest.mark.parametrize(("rows", "columns"), [(45, 2), (300, 4), (4000, 3)])
def test_the_default_survives_what_isotropic_balancing_certifies(family, rows, columns):
    """The attackers agree exactly with a wrong fit, which an S-estimate by itself can prefer."""
    rng = np.random.default_rng(0)
    X = draw_design(family if family in FAMILIES else "gaussian", rows, columns)
    if family == "rare":
        X[:, 0] = np.arange(rows) < 21
    X[:5] *= 1000 if family == "far" else 1
    cert, design = ce.certify_outliers(X, balance="isotropic"), with_ones(X)
    witness = np.linalg.lstsq(design[cert.witness.rows], cert.witness.values)[0]
    for change in [witness, np.eye(columns + 1)[0], *rng.normal(size=(2, columns + 1))]:
        for weights in (cert.weights, 1):
            attacked = np.argsort(-np.abs(design @ change) * weights)[: cert.max_outliers]
            y = rng.uniform(-1, 1, rows)
            y[attacked] = 1e6 * design[attacked] @ change / np.abs(design @ change).mean()
            error = ce.RobustRegressor().fit(X, y).predict(X)
            assert np.quantile(np.abs(error), 0.999 * (family != "far") or 0.8) < 30


@BOTH
@pytest.mark.parametrize("rows", [400, 20_000])
def test_categories_survive_bad_rows(regressor, rows):
    rng = np.random.default_rng(0)
    site = np.append(np.repeat(np.arange(8), 7), np.full(rows - 56, 8))
    X = np.column_stack([np.eye(9)[site, 1:], rng.normal(size=rows)])
    truth = 10.0 * site + 5 * X[:, -1]
    y = truth + rng.normal(size=rows)
    y[:56:7] = y[1:56:7] = 999
    X[-rows // 10 :, -1] += 20
    assert np.abs(regressor.fit(X, y).predict(X) - truth)[: -rows // 10].max() < 3


@BOTH
def test_a_bad_row_of_x_is_found_in_the_only_output_that_depends_on_it(regressor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    Y = X * [0, 2, 0] + 0.1 * rng.normal(size=(100, 3))
    X[4] = 500
    assert_allclose(regressor.fit(X, Y).coef_[:, 0], [0, 2, 0], atol=0.05)
    assert [4, 1] in regressor.outlier_cells().tolist()


@BOTH
@pytest.mark.parametrize(("shift", "unit"), [(1.7e9, 1), (0, 1e-200), (0, 1e200)])
def test_units_change_nothing(regressor, shift, unit):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(80, 2)) * 2**20) / 2**20
    y = X.sum(axis=1) + 0.1 * rng.normal(size=80)
    X[:8, 0] += 16
    expected = regressor.fit(X, y).coef_
    assert_allclose(regressor.fit(X * unit + shift, y).coef_ * unit, expected, rtol=1e-5)
    assert_allclose(regressor.fit(X, y * unit + shift).coef_ / unit, expected, rtol=1e-5)
    assert regressor.summary().outliers.index.sort_values()[:8].tolist() == list(range(8))


def test_mm_solves_its_equations_and_is_efficient():
    rng, errors = np.random.default_rng(0), []
    for _ in range(150):
        X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
        fit = ce.MMRegressor().fit(X, y)
        errors.append([stacked(fit)[:, 0], np.linalg.lstsq(with_ones(X), y)[0]])
    ours, least_squares = np.square(errors).sum(axis=(0, 2))
    assert 0.91 < least_squares / ours < 0.99
    weights = np.maximum(1 - (fit.residuals_ / (4.685061 * fit.scale_)) ** 2, 0) ** 2
    assert_allclose(fit.robustness_weights_, weights, atol=1e-9)
    assert_allclose((weights * fit.residuals_) @ with_ones(X), 0, atol=1e-6)


def test_the_scale_is_the_least_over_a_grid_of_locations():
    y = np.random.default_rng(0).standard_t(2, 41)

    def scale(location):
        def surplus(s):
            u = np.minimum(np.abs(y - location) / (1.547645 * s), 1)
            return (1 - (1 - u**2) ** 3).sum() - 0.5 * (41 - 1)

        return brentq(surplus, 1e-3, 1e3)

    least = min(map(scale, np.linspace(-1, 1, 401)))
    assert ce.MMRegressor().fit(None, y).scale_ == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_does_not_misjudge_a_small_category_with_its_own_slope(seed):
    rng = np.random.default_rng(seed)
    x, inside = rng.standard_t(3, 4000), rng.permutation(4000) < 60
    X = np.column_stack([x, inside, inside * x])
    count = ce.certify_outliers(X, balance="isotropic").max_outliers
    for change in (X[:, 2], X[:, 1] + X[:, 2], X[:, 1] - X[:, 2] / 2):
        y, attacked = rng.uniform(-1, 1, 4000), np.argsort(-np.abs(change))[:count]
        y[attacked] = 1e6 * change[attacked]
        assert np.abs(ce.RobustRegressor().fit(X, y).coef_).max() < 10


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_sound_far_out_rows_do_not_make_a_dragged_isotropic_fit_look_right(regressor, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (800, 20))
    y = X.sum(axis=1) + rng.normal(size=800)
    X[::7, -1] += 20
    assert np.abs(regressor.fit(X, y).coef_ - 1).max() < 0.15


@BOTH
@pytest.mark.parametrize("noise", ["none", "peaked"])
def test_outliers_that_feign_a_grid_or_a_tighter_fit_are_survived(regressor, noise):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = np.repeat([-2.0, -1, 0, 1, 2], [2, 16, 27, 10, 5])
        count = ce.certify_outliers(x[:, None], balance="isotropic").max_outliers
        y = rng.uniform(-1, 1, 60) ** 5 * (noise == "peaked")
        for attacked, pivot in [(np.arange(2, 2 + count), 0), (np.arange(60 - count, 60), -1)]:
            wrong = y.copy()
            wrong[attacked] += 1e7 / 3 * (x[attacked] - pivot)
            assert abs(regressor.fit(x[:, None], wrong).coef_[0]) < 10


def test_outliers_in_many_outputs_leave_half_of_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    Y = X + 0.1 * rng.normal(size=(100, 30)) + 100 * (rng.random((100, 30)) < 0.1)
    X[4] = 500
    fit = ce.RobustRegressor(norm=1).fit(X, Y)
    assert np.count_nonzero(fit.weights_) == 50
    assert_allclose(fit.coef_, 1, atol=0.1)


def test_the_tail_of_a_skewed_law_stays_in_a_very_large_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500_000, 1))
    assert ce.RobustRegressor().fit(X, X[:, 0] + rng.lognormal(size=len(X))).weights_.all()
