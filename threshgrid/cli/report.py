"""`threshgrid report`: a run's tables, page and manuscript files."""

from typing import Annotated, Any

from typer import Option

from threshgrid.cli.options import RunArgument, comma_list
from threshgrid.terminal.streams import print_lines, print_stderr, stdout


def _comparison(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="One more comparison")


Only = Annotated[str | None, _comparison("Only these.", "A,B")]


def report(
    directory: RunArgument,
    every_dataset: Annotated[
        bool, Option("--all", help="With several data sets: each one's own tables and figures too.")
    ] = False,
    compare: Annotated[
        str | None, _comparison("Any of classifier, sampler, ratio, technique.", "A,B")
    ] = None,
    measure: Annotated[str | None, _comparison("Such as g_mean or auprc.", "NAME")] = None,
    against: Annotated[str | None, _comparison("The method to test the others against.", "METHOD")] = None,
    classifier: Only = None,
    sampler: Only = None,
    ratio: Only = None,
    technique: Annotated[list[str] | None, _comparison("Only this. Repeatable.", "T")] = None,
    tune_on: Annotated[str | None, _comparison("Otherwise the most trusted.", "NAME")] = None,
) -> None:
    """Rebuild a run's tables and report, and write its tables and figures for a manuscript."""
    from threshgrid import outputs
    from threshgrid.analysis.summary import Summary
    from threshgrid.tasks.planning.lineup import lineups
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.tasks.study.comparison import CompareSettings
    from threshgrid.tasks.tables.reduction import Tables
    from threshgrid.terminal.verdict import show_verdict, summary_lines

    lists = {"by": compare, "classifier": classifier, "sampler": sampler, "ratio": ratio}
    given = {key: comma_list(text) for key, text in lists.items()}
    chosen = given | {"measure": measure, "against": against, "technique": technique, "tune_on": tune_on}
    settings = CompareSettings.from_table(
        {key: chosen[key] for key in chosen if chosen[key]}, "The comparison"
    )
    asked = [settings] if settings.model_fields_set else []

    def summaries(tables: Tables) -> list[Summary]:
        return list(map(Summary, tables.compare(*asked)))

    def show(tables: Tables) -> None:
        if asked:
            print_lines(
                line for summary in summaries(tables) for line in summary_lines(summary, stdout.width)
            )
        else:
            show_verdict(tables)
        print_stderr(f"Report: {folder.report_path}")

    folder = RunFolder(directory)
    # This refuses what is not a run folder, before the lock would create it, and what cannot be compared.
    lineups(folder.read_manifest(), settings)
    if folder.is_in_use():
        tables = outputs.write_preview(folder)
        if folder.is_in_use():  # if not, the run has just ended and a whole report is due
            show(tables)
            print_stderr("The run is still going, so only the page was written.")
            return
    with folder.lock():
        print_stderr("Rebuilding the tables.")
        tables = outputs.write_tables(folder)
        print_stderr(f"Drawing the page and the figures{', those of every data set too' * every_dataset}.")
        outputs.write_report(tables, outputs.ManuscriptRequest(summaries(tables), every_dataset))
    show(tables)
    print_stderr(f"For a manuscript: {folder.tables_path / 'manuscript'} and {folder.figures_path}")
    if len(tables.manifest.data) > 1 and not every_dataset:
        print_stderr("To add each data set's own tables and figures, give --all.")
