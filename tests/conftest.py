import pytest


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    """Keeps a file's tests on one worker, so that the runs they share are made only once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            group = "browser" if "browser" in item.fixturenames else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))
