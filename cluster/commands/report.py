from cluster.commands.options import RunArgument
from cluster.terminal import say


def report(directory: RunArgument) -> None:
    """Rebuild a run's tables and report, and write its tables and figures for a manuscript."""
    from cluster.verdict import show_findings
    from tasks import outputs
    from tasks.store.folder import RunFolder

    folder = RunFolder(directory)
    folder.read_manifest()  # refuses what is not a run folder, before the lock would create it
    if folder.is_in_use():
        tables = outputs.write_preview(folder)
        if folder.is_in_use():  # if not, the run has just ended and a whole report is due
            show_findings(tables)
            say(f"Report: {folder.report_path}")
            say("The run is still going, so only the page was written.")
            return
    say("Rebuilding the tables and drawing the figures.")
    with folder.lock():
        tables = outputs.write_all(folder, manuscript=True)
    show_findings(tables)
    say(f"Report: {folder.report_path}")
    say(f"For a manuscript: {folder.tables_path / 'manuscript'} and {folder.figures_path}")
