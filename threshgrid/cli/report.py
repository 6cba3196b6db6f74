"""`threshgrid report`: a run's tables, page and manuscript files."""

from threshgrid.cli.options import RunArgument
from threshgrid.terminal.streams import print_stderr


def report(directory: RunArgument) -> None:
    """Rebuild a run's tables and report, and write its tables and figures for a manuscript."""
    from threshgrid import outputs
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.terminal.verdict import show_verdict

    folder = RunFolder(directory)
    folder.read_manifest()  # refuses what is not a run folder, before the lock would create it
    if folder.is_in_use():
        tables = outputs.write_preview(folder)
        if folder.is_in_use():  # if not, the run has just ended and a whole report is due
            show_verdict(tables)
            print_stderr(f"Report: {folder.report_path}")
            print_stderr("The run is still going, so only the page was written.")
            return
    print_stderr("Rebuilding the tables and drawing the figures.")
    with folder.lock():
        tables = outputs.write_all(folder, manuscript=True)
    show_verdict(tables)
    print_stderr(f"Report: {folder.report_path}")
    print_stderr(f"For a manuscript: {folder.tables_path / 'manuscript'} and {folder.figures_path}")
