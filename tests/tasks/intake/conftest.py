import pytest

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.formats import files, source
from threshgrid.tasks.fitting import large
from threshgrid.tasks.intake import log
from threshgrid.tasks.units import scoring


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    """A table of 20,000 rows is large, and has several spans, pieces and shares of its log."""
    monkeypatch.setattr(limits, "LARGE_ROWS", 8_000)
    monkeypatch.setattr(source, "SPAN_CELLS", 40_000)
    monkeypatch.setattr(files, "PART_CELLS", 15_000)
    monkeypatch.setattr(large, "MIN_NEGATIVES", 3_000)
    monkeypatch.setattr(log, "SHARE_ROWS", 9_000)
    monkeypatch.setattr(scoring, "STEPS", 200)
