"""Data frames of any library become the same array, and what is no number is refused."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from certest.common.frames import check_row_labels, read_frame

LIBRARIES = pytest.mark.parametrize("library", [pd, pl])


@LIBRARIES
def test_names_and_missing_values_are_kept(library):
    cells = {"a": [1, None], "b": [True, False], "c": [Decimal("0.5"), None], "d": ["2", "3.5"]}
    found = read_frame("x", library.DataFrame(cells | {"e": [None, None]}))
    assert found.names == list("abcde")
    np.testing.assert_equal(
        found.values, [[1, 1, 0.5, 2, np.nan], [np.nan, 0, np.nan, 3.5, np.nan]]
    )


@LIBRARIES
def test_a_series_is_one_column(library):
    found = read_frame("y", library.Series([1.0, 2.0]))
    assert (found.names, found.flat, found.values.shape) == (["y"], True, (2, 1))


@LIBRARIES
@pytest.mark.parametrize("cell", [date(2020, 1, 1), timedelta(1), "north"])
def test_dates_and_text_are_refused_by_name(library, cell):
    with pytest.raises(ValueError, match="olumn 'when'"):
        read_frame("x", library.DataFrame({"a": [1.0], "when": [cell]}))


def test_pandas_keeps_labels_nullable_types_and_repeated_names():
    frame = pd.DataFrame({"a": [1, None], "b": [True, None]}, ["p", "q"]).convert_dtypes()
    found = read_frame("x", frame.set_axis(["a", "a"], axis=1))
    assert (found.names, list(found.labels)) == (["a", "a"], ["p", "q"])
    np.testing.assert_equal(found.values, [[1, 1], [np.nan, np.nan]])


def test_arrays_are_no_frames():
    assert read_frame("x", np.ones(3)) is read_frame("x", 2.0) is None


def test_shuffled_labels_are_refused_between_any_two_inputs():
    series = pd.Series([1.0, 2.0, 3.0])
    check_row_labels(X=np.ones(3), y=series, w=series.set_axis([1, 2, 3]))
    with pytest.raises(ValueError, match=r"w.loc\[y.index\]"):
        check_row_labels(X=np.ones(3), y=series, w=series[::-1])
