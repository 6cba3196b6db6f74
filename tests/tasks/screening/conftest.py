import pytest

from tasks.data.prepare import prepare
from tasks.data.settings import DataSettings
from tasks.screening.screen import screen


@pytest.fixture
def screened():
    """The data set that units would get from a DataFrame or a file, and the findings."""

    def screened(data, **settings):
        is_file = not hasattr(data, "columns")
        settings = DataSettings(**{"label": "y", "path": data if is_file else None} | settings)
        return screen(prepare(settings, frame=None if is_file else data), settings)

    return screened
