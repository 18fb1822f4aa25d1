import pytest


def pytest_collection_modifyitems(items):
    """An open gap fails a test. Random problems may well be vacuous, so that is let pass."""
    for item in items:
        if "inverse" in item.path.parts:
            item.add_marker(pytest.mark.filterwarnings("error::certest.GapWarning"), append=False)
            vacuous = pytest.mark.filterwarnings("ignore::certest.VacuousRadiusWarning")
            item.add_marker(vacuous, append=False)
