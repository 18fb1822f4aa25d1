import pytest

from certest.ranges import margin


@pytest.fixture
def without_margin(monkeypatch):
    """Ends at the stated limits, to compare with exact ranges."""
    monkeypatch.setattr(margin, "SLACK_SHARE", 0)
    monkeypatch.setattr(margin, "HARD_ALLOWANCE", 0)
