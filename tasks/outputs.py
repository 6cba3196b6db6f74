"""The steps that follow the units. Each takes what the one before returns, and none minds missing units."""

from tasks.report.page import is_page_of, write_page
from tasks.store.files import atomic, write_text
from tasks.store.folder import RunFolder
from tasks.tables.gather import gather_results, gather_units
from tasks.tables.reduction import Tables


def gather(folder: RunFolder) -> RunFolder:
    folder.stamp_path.unlink(missing_ok=True)
    manifest = folder.read_manifest()
    for path, collect in ((folder.results_path, gather_results), (folder.units_path, gather_units)):
        with atomic(path) as partial, partial.open("wb") as file:
            collect(folder, manifest).to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> Tables:
    tables = Tables.read(folder)
    tables.write()
    return tables


def report(tables: Tables, *, manuscript: bool = False) -> RunFolder:
    """A manuscript's files take seconds to draw. They wait to be asked for, and are then kept up to date."""
    folder = tables.folder
    write_page(tables, folder.state_key())
    if manuscript or (folder.tables_path / "manuscript").exists():
        from tasks.report.manuscript import write_manuscript

        write_manuscript(tables)
    return folder


def stamp(folder: RunFolder) -> RunFolder:
    write_text(folder.stamp_path, folder.state_key())
    return folder


STEPS = (gather, reduce, report, stamp)


def write_all(folder: RunFolder, *, manuscript: bool = False) -> Tables:
    tables = reduce(gather(folder))
    stamp(report(tables, manuscript=manuscript))
    return tables


def write_preview(folder: RunFolder) -> Tables:
    """For a folder that a live run holds: the page alone, in a form that never passes for current."""
    tables = Tables.so_far(folder)
    write_page(tables, None, unless=lambda: are_current(folder))
    return tables


def are_current(folder: RunFolder) -> bool:
    """Whether the outputs were all written, and since the last change to the study or its units."""
    paths = (folder.stamp_path, folder.results_path, folder.units_path, folder.tables_path / "thresholds.csv")
    if not all(path.exists() for path in (*paths, folder.report_path)):
        return False
    state = folder.state_key()
    return folder.stamp_path.read_text() == state and is_page_of(folder.report_path, state)
