import pytest


def pytest_collection_modifyitems(items):
    # A callback from compiled code prints its exception and carries on, which must not pass for success.
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"))
