"""The time limit, on a clock that only the test moves."""

from types import SimpleNamespace

import pytest

import certest as ce
from certest.inverse.certificates import radius
from certest.inverse.solvers import control, objective, operators
from tests.inverse.problems import example


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(control, "time", SimpleNamespace(monotonic=lambda: clock.now))
    begin = control.Control.__init__

    def from_zero(self, *arguments, **options):
        begin(self, *arguments, **options | {"_started": 0.0})

    monkeypatch.setattr(control.Control, "__init__", from_zero)
    return clock


def charge(monkeypatch, clock, owner, name, seconds):
    original = getattr(owner, name)

    def slow(*arguments, **options):
        clock.now += seconds
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, slow)


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
@pytest.mark.parametrize("limit", [12, 25, 40])
@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_the_certificate_fits_within_the_limit(design, limit, clock, monkeypatch):
    charge(monkeypatch, clock, operators, "whitening_basis", 1)
    charge(monkeypatch, clock, objective.Values, "__init__", 1)
    charge(monkeypatch, clock, radius, "_signal_squares", 1)
    estimator = design(example(), tol=1e-5, time_limit=limit)
    assert limit - 12 <= clock.now <= limit + 1  # at most twelve set-ups are kept back
    assert estimator.radius < 0.7 * estimator.trivial_radius


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
def test_with_no_time_at_all_a_quick_problem_still_gets_its_start(clock, monkeypatch):
    charge(monkeypatch, clock, objective.Values, "__init__", 0.01)
    estimator = ce.design_linear(example(), time_limit=0)
    assert estimator.radius < 0.3 * estimator.trivial_radius


@pytest.mark.filterwarnings("ignore::certest.GapWarning")
@pytest.mark.parametrize("design", [ce.design_linear, ce.design_polyhedral])
def test_a_set_up_that_would_pass_the_limit_is_not_begun(design, clock, monkeypatch):
    monkeypatch.setattr(control, "_TIMED_SIDE", 8)
    monkeypatch.setattr(control, "repeat", lambda *_, **__: [0.1])
    charge(monkeypatch, clock, operators, "whitening_basis", 32)
    assert not design(example(), time_limit=20).contrast.any()
    assert clock.now == 0
