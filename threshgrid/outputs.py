"""A run folder's results, tables and report: writing them, and knowing whether they are current."""

import logging
from collections.abc import Sequence
from pathlib import Path

from threshgrid.analysis.summary import Summary
from threshgrid.report.page import render
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.selection import gather

HEAD_BYTES = 300  # of a page, which hold the state key that it was written for

log = logging.getLogger(__name__)


def write_tables(folder: RunFolder) -> Tables:
    """Gathers the units, and writes and returns the tables."""
    book = Scorebook(folder, folder.read_manifest())
    must_stay = not all(map(book.can_judge, book.manifest.data)) and folder.has_stamped_outputs(
        folder.state_key()
    )
    tables = Tables.read(folder if must_stay else gather(folder))
    tables.write()
    return tables


def write_report(
    tables: Tables, asked: Sequence[Summary] | None = None, *, every_dataset: bool = False
) -> None:
    """Draws the page from tables that are already written, and marks the outputs as current.

    A manuscript's files take seconds to draw. They wait until its comparisons are `asked` for, even if those
    are none but the study's own, and are then kept up to date.
    """
    folder = tables.folder
    folder.write_output(folder.report_path, render(tables, folder.state_key()))
    if asked is None and manuscript_path(folder).exists():
        asked, every_dataset = (
            (),
            any(folder.figures_path.glob("1-*.pdf")),
        )  # the first one's own figures
    if asked is not None:
        from threshgrid.report.manuscript import Manuscript

        Manuscript(tables, manuscript_path(folder)).write(asked, every_dataset=every_dataset)
    for edited, fresh in folder.edited_outputs().items():
        log.warning(
            f"{edited} was edited, so it is kept. Its present version is {fresh.name}. To replace the edited "
            "file, delete it or pass --force to `threshgrid report`."
        )
    folder.stamp_outputs()


def manuscript_path(folder: RunFolder) -> Path:
    return folder.tables_path / "manuscript"


def write_preview(folder: RunFolder) -> Tables:
    """Writes the page alone, for a folder that a live run holds. It never passes for current."""
    tables = Tables.so_far(folder)
    page = render(tables, None)
    if not are_current(folder):  # the run may have ended meanwhile
        folder.write_output(folder.report_path, page)
    return tables


def are_current(folder: RunFolder) -> bool:
    """Whether the outputs are all whole, and were written since the last change to the study or its units."""
    if not all(path.exists() for path in (folder.tables_path / "thresholds.csv", folder.report_path)):
        return False
    state = folder.state_key()
    with folder.report_path.open("rb") as page:
        return folder.has_stamped_outputs(state) and state.encode() in page.read(HEAD_BYTES)
