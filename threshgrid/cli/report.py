"""`threshgrid report`: a run's tables, page and manuscript files."""

from typing import Annotated, Any

from typer import Option

from threshgrid.cli.options import RunArgument, comma_list
from threshgrid.terminal.streams import print_lines, print_stderr, stdout


def _comparison(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Making a comparison of your own")


def _only(what: str) -> Any:
    return _comparison("A,B", f"Compare only these {what}. By default all of the run's are included.")


def report(
    directory: RunArgument,
    every_dataset: Annotated[
        bool,
        Option(
            "--all",
            help="If the run has several data sets, also write tables and figures for each one. By default "
            "only those across all data sets are written.",
        ),
    ] = False,
    force: Annotated[
        bool,
        Option("--force", help="Also replace the files that you have edited. By default they are kept."),
    ] = False,
    compare: Annotated[
        str | None,
        _comparison(
            "A,B",
            "Compare by any of classifier, sampler, ratio and technique. By default there are three "
            "comparisons: a tuned threshold against sampling, the ways of sampling, and the classifiers.",
        ),
    ] = None,
    measure: Annotated[
        str | None,
        _comparison(
            "NAME",
            "Compare by this measure, such as g_mean or auprc. The default is the measure that picked the "
            "run's best model.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        _comparison(
            "METHOD",
            "Test the other methods against this one, named as the table prints it. The default is no "
            "sampling if only ways of sampling are compared, and otherwise the best method.",
        ),
    ] = None,
    classifier: Annotated[str | None, _only("classifiers")] = None,
    sampler: Annotated[str | None, _only("samplers")] = None,
    ratio: Annotated[str | None, _only("ratios")] = None,
    technique: Annotated[
        list[str] | None,
        _comparison(
            "RULE",
            "Compare only this rule for choosing the threshold. You can repeat this option. By default all "
            "of the run's rules are included.",
        ),
    ] = None,
    tune_on: Annotated[
        str | None,
        _comparison(
            "ROWS",
            "Use the thresholds that were chosen on these rows. The default is the first that the run has of "
            "out_of_fold, holdout, training_fold and fitted.",
        ),
    ] = None,
) -> None:
    """Rebuild a run's report, and write tables and figures for a paper.

    The command works from the run's stored results, and trains nothing. While a run is still going, it writes
    only report.html, with the results so far.

    Examples:
      threshgrid report runs/claims
      threshgrid report runs/claims --compare classifier --measure auprc
    """
    from threshgrid import outputs
    from threshgrid.analysis.overview import Overview
    from threshgrid.analysis.summary import Summary
    from threshgrid.tasks.planning.lineup import lineups
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.tasks.study.model import CompareSettings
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
            for objection in Overview(tables).objections:
                print_stderr(objection, style="yellow")
            print_lines(
                line for summary in summaries(tables) for line in summary_lines(summary, stdout.width)
            )
        else:
            show_verdict(tables)
        print_stderr(f"Report: {folder.report_path}")

    folder = RunFolder(directory, replaces_edits=force)
    # This refuses what is not a run folder, before the lock would create it, and what cannot be compared.
    lineups(folder.read_manifest(), settings)
    if folder.is_in_use():
        tables = outputs.write_preview(folder)
        if folder.is_in_use():  # if not, the run has just ended and a whole report is due
            show(tables)
            print_stderr("The run is still going, so only report.html was written.")
            return
    with folder.lock():
        print_stderr("Rebuilding the tables.")
        tables = outputs.write_tables(folder)
        print_stderr(f"Drawing the report and the figures{' of every data set' * every_dataset}.")
        outputs.write_report(tables, outputs.ManuscriptRequest(summaries(tables), every_dataset))
    show(tables)
    print_stderr(
        f"The tables for a manuscript are in {outputs.manuscript_path(folder)}, and the figures are in "
        f"{folder.figures_path}"
    )
    if len(tables.manifest.data) > 1 and not every_dataset:
        print_stderr("To add each data set's own tables and figures, give --all.")
