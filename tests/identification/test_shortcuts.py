import numpy as np
import pytest
from numpy.testing import assert_allclose

import certest as ce
from certest.identification.output_error import search
from certest.identification.output_error.conclusive import is_conclusive
from certest.identification.output_error.descent import run_model
from certest.identification.output_error.finishing import follow
from certest.identification.readings.segments import Segments
from tests.identification.plants import second_order


@pytest.mark.parametrize(
    ("orders", "conclusive"), [((2, 2, 1), True), ((1, 2, 1), False), ((3, 3, 1), False)]
)
def test_a_missing_or_a_spare_pole_is_not_conclusive(orders, conclusive):
    model = ce.identify(*second_order(1000, sensor=0.4), *orders, method="output-error")
    assert is_conclusive(model.output_error.fits[0]) == conclusive


def test_one_conclusive_start_gives_what_all_starts_do(monkeypatch):
    u, y = second_order(1000, sensor=0.4)
    y[::50] += 10
    quick = ce.identify(u, y, 2, 2, 1, method="output-error")
    monkeypatch.setattr(search, "is_conclusive", lambda fit: False)
    thorough = ce.identify(u, y, 2, 2, 1, method="output-error")
    assert_allclose(quick.coefficients, thorough.coefficients, atol=1e-4)


def test_the_head_of_a_long_record_gives_its_initial_state():
    u, y = (each[100:] for each in second_order(6000, sensor=0.1))
    model = ce.identify(u, y, 2, 2, 1, method="output-error")
    segments = Segments.of(model.setting.records, intercept=True)
    whole = run_model(segments, model.dynamics, segments.outputs)
    assert abs(whole.run[0, 0, 0]) > 1
    assert np.abs(follow(segments, model.dynamics).run - whole.run).max() < 0.02
