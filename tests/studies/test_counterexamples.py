import pytest

from tests.pipeline.planning import table

STUDY = {"kind": "counterexamples", "trials": 400}


def test_each_printed_bound_is_exceeded_and_ours_is_not(tmp_path):
    rows = table(tmp_path, STUDY, "regression")
    assert list(rows["error"]) == pytest.approx([1, 1, 1, 10])
    assert list(rows["printed"]) == pytest.approx([0, 0.924, 0.866, 0.231], abs=1e-3)
    assert (rows["error"] <= rows["certified"]).all()


def test_the_printed_double_sum_halves_the_optimum(tmp_path):
    (row,) = table(tmp_path, STUDY, "double_sum").itertuples()
    assert (row.printed, row.corrected) == pytest.approx((0.0901, 0.1802), abs=1e-4)


def test_false_assumptions_lose_the_coverage(tmp_path):
    rows = table(tmp_path, STUDY, "assumptions")
    assert (rows["wrong_coverage"] < 0.5).all()
    assert (rows["right_coverage"] > 0.92).all()
