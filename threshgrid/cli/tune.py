"""`threshgrid tune`: thresholds for any model's scores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Column, Table
from typer import Argument, Option

from threshgrid.cli.options import FileOption, NoHeaderOption, data_option, file_settings
from threshgrid.tasks.words import listed
from threshgrid.terminal.streams import print_stderr, print_stdout, stdout

if TYPE_CHECKING:
    from threshgrid.threshold import Estimate

SHOWN = ("tpr", "fpr", "precision", "f_measure")


def tune(
    scores: Annotated[
        Path, Argument(metavar="SCORES", help="This file holds a label and a score in each row.")
    ],
    label: Annotated[str, Option(metavar="COLUMN", help="Read each row's true class from this column.")],
    score: Annotated[str, Option(metavar="COLUMN", help="Read each row's score from this column.")],
    technique: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="Choose the threshold by this rule, such as 'precision if recall >= 0.9'. You can repeat "
            "this option. The default is f_measure.",
        ),
    ] = None,
    positive: Annotated[str | None, data_option("positive")] = None,
    lower_is_positive: Annotated[
        bool,
        Option(
            "--lower-is-positive",
            help="Flag a row when its score is at most the threshold. By default a row is flagged when its "
            "score is at least the threshold.",
        ),
    ] = False,
    weight: Annotated[str | None, data_option("weight")] = None,
    prevalence: Annotated[float | None, data_option("prevalence")] = None,
    resamples: Annotated[
        int,
        Option(metavar="N", help="Draw N random samples of the rows to find the ranges. The default is 500."),
    ] = 500,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="Start the random samples from this number. The default is 0.")
    ] = 0,
    no_header: NoHeaderOption = False,
    settings: FileOption = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the results as JSON. By default they are printed as text.")
    ] = False,
) -> None:
    """Choose a threshold for the scores of a model that you already have.

    The scores must come from rows that the model was not trained on. The command prints the threshold and
    what to expect of it on new rows, each with its 95% interval.

    Examples:
      threshgrid tune scores.csv --label fraud --score risk
      threshgrid tune scores.csv --label fraud --score risk --technique g_mean
    """
    from threshgrid.analysis.catch import money_text
    from threshgrid.deploy import tune as tuning
    from threshgrid.tasks.data.formats.files import read_table

    table = tuning.each_row_once(read_table(scores, file_settings(settings, no_header)))
    tuned = tuning.tune(
        table,
        technique or ["f_measure"],
        label=label,
        score=score,
        positive=positive,
        weight=weight,
        prevalence=prevalence,
        resamples=resamples,
        seed=seed,
        lower_is_positive=lower_is_positive,
    )
    for note in (*table.notes, tuned.labels.describe()):
        print_stderr(note)
    if tuned.notice:
        print_stderr(tuned.notice, style="yellow")
    if as_json:
        print(tuned.as_json())
        return
    on_scores = [tuned.rule(name) for name, one in tuned.estimates.items() if not one.point.calibration]
    rule = f" Flag rows with {on_scores[0]}." if on_scores else ""
    print_stdout(f"AUC {tuned.areas['auc']:.4f}, AUPRC {tuned.areas['auprc']:.4f}.{rule}")
    for name, estimate in tuned.estimates.items():
        _show(name, estimate, is_weighted=weight is not None or prevalence is not None)
        if estimate.point.calibration:
            stops = list(tuned.probabilities.items())
            some = [f"{risk:.3g} at {at:.4g}" for at, risk in stops[:: max((len(stops) - 1) // 4, 1)]]
            print_stdout(f" Flag rows with {tuned.rule(name)}.")
            print_stdout(f" By score, the probability is {listed(some)}; --json gives more.")
        if name in tuned.money:
            print_stdout(f" {money_text(tuned.money[name])}")
    print_stdout(
        f"\nIntervals: 95%, from {resamples:,} resamples. New rows are those that each resample left out."
    )


def _show(name: str, estimate: "Estimate", *, is_weighted: bool) -> None:
    from threshgrid.analysis.wording import measure_title, tallied

    point = estimate.point
    if not point.feasible:
        print_stdout(f"\n{name}: no threshold meets it on these rows.", style="bold")
        return
    low, high = estimate.threshold
    # In full: a rounded threshold can miss the very score that it was chosen at.
    print_stdout(
        f"\n{name}: threshold {point.threshold!r} (about {low:.3g} to {high:.3g} in resamples)", style="bold"
    )
    caught, false_alarms, positives = map(tallied, (point.tp, point.fp, point.tp + point.fn))
    rows = "On these rows, each counted by its weight," if is_weighted else "On these rows"
    print_stdout(f" {rows} it catches {caught} of {positives} positives, with {false_alarms} false alarms.")
    table = Table("", *(Column(title, justify="right") for title in ("these rows", "new rows")), "", box=None)
    for measure in SHOWN:
        low, high = estimate.held_out[measure]
        here, expected = getattr(point, measure), estimate.expected[measure]
        table.add_row(
            measure_title(measure), f"{here:#.3g}", f"{expected:#.3g}", f"({low:#.3g} to {high:#.3g})"
        )
    stdout.print(table)
    if point.degenerate:
        print_stdout(" It flags every row, or none.")
    if estimate.infeasible:
        print_stdout(f" {estimate.infeasible:,} resamples had no such threshold, and are left out.")
