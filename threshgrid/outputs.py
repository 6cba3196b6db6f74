"""A run folder's results, tables and report: writing them, and knowing whether they are current."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from threshgrid.analysis.summary import Summary
from threshgrid.report.page import is_page_of, write_page
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.selection import gather

log = logging.getLogger(__name__)


class ManuscriptRequest(NamedTuple):
    """What a manuscript is to hold besides the study's own comparisons."""

    summaries: Sequence[Summary] = ()
    every_dataset: bool = False


def write_all(folder: RunFolder) -> Tables:
    """Gathers the units, writes the tables and the report, and returns the tables."""
    tables = write_tables(folder)
    write_report(tables)
    return tables


def write_tables(folder: RunFolder) -> Tables:
    """Gathers the units, and writes and returns the tables."""
    book = Scorebook(folder, folder.read_manifest())
    must_stay = not all(map(book.can_judge, book.manifest.data)) and folder.has_stamped_outputs(
        folder.state_key()
    )
    tables = Tables.read(folder if must_stay else gather(folder))
    tables.write()
    return tables


def write_report(tables: Tables, manuscript: ManuscriptRequest | None = None) -> None:
    """Draws the page from tables that are already written, and marks the outputs as current.

    A manuscript's files take seconds to draw. They wait to be asked for, and are then kept up to date.
    """
    folder = tables.folder
    write_page(tables, folder.state_key())
    if manuscript or manuscript_path(folder).exists():
        from threshgrid.report.manuscript import Manuscript

        has_every_dataset = any(folder.figures_path.glob("1-*.pdf"))  # the first one's own figures
        asked, every_dataset = manuscript or ManuscriptRequest(every_dataset=has_every_dataset)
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
    write_page(tables, None, unless=lambda: are_current(folder))
    return tables


def are_current(folder: RunFolder) -> bool:
    """Whether the outputs are all whole, and were written since the last change to the study or its units."""
    if not all(path.exists() for path in (folder.tables_path / "thresholds.csv", folder.report_path)):
        return False
    state = folder.state_key()
    return folder.has_stamped_outputs(state) and is_page_of(folder.report_path, state)
