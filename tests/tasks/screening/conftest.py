import pytest

from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.screening.screen import screen


@pytest.fixture
def screened():
    """The data set that units would get from a DataFrame or a file, and the findings."""

    def screened(data, **settings):
        is_file = not hasattr(data, "columns")
        settings = DataSettings(**{"label": "y", "path": data if is_file else None} | settings)
        return screen(prepare(settings, frame=None if is_file else data), settings, folds=5)

    return screened
