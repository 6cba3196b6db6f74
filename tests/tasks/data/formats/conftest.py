import pytest

from threshgrid.tasks.data.formats.files import read_table
from threshgrid.tasks.data.settings import DataSettings, FileSettings


@pytest.fixture
def read(tmp_path):
    """Read a path, or the text of a file, into a table. With a `label`, it is read as a study would."""

    def read(data, *, name="rows.csv", expected=(), **settings):
        if isinstance(data, str):
            (tmp_path / name).write_bytes(data.encode())
            data = tmp_path / name
        return read_table(data, (DataSettings if "label" in settings else FileSettings)(**settings), expected)

    return read


@pytest.fixture
def cells():
    """A table's columns as lists of text, None where missing."""
    return lambda table: {name: table.text(name).to_pylist() for name in table.columns}
