"""The commands for a model and its scores: `fit`, `export`, `predict`, `check` and `tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.table import Column, Table
from typer import Exit

from threshgrid.cli.options import (
    AsJson,
    RunArgument,
    argument,
    comma_list,
    option,
    option_for,
    parse_settings,
    with_arm_options,
)
from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount, listed
from threshgrid.terminal.streams import print_lines, print_stderr, print_stdout, stdout

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames
    from threshgrid.threshold import Estimate

ModelArgument = Annotated[Path, argument("MODEL", "Use the model that `fit` saved in this folder.")]
NoHeader = Annotated[
    bool, option("--no-header", "Read the first row as data. By default it holds the names of the columns.")
]
FileOption = Annotated[
    list[str] | None,
    option(
        "--set KEY=VALUE",
        "Say how to read the file, as in --set decimal=, or --set encoding=cp1252. You can repeat this "
        "option. By default the file's layout is detected.",
    ),
]
RowsFile = Annotated[
    Path, option("--out FILE", "Write to this .csv, .tsv or .parquet file, or give - for standard output.")
]
Force = Annotated[
    bool, option("--force", "Replace any file at --out. By default only this command's untouched output is.")
]
Allow = Annotated[
    str | None,
    option(
        "--allow A,B",
        "Go on even if these columns are absent, much emptier than in training, on another scale or "
        "full of new values. By default no column may be.",
    ),
]
SkipBadRows = Annotated[
    bool,
    option(
        "--skip-bad-rows",
        "Give no decision for a row that cannot be read, and go on. By default such a row is an error.",
    ),
]
HistoryOption = Annotated[
    Path | None,
    option(
        "--history LOG",
        "Read the earlier rows and their labels from this file, for a model that has a history. It may "
        "overlap with DATAFILE. By default the end of the training log is used.",
    ),
]
Trust = Annotated[
    bool,
    option(
        "--trust",
        "Load a model that was saved as a Python pickle. Loading a pickle can run any code, so by "
        "default it is refused.",
    ),
]

RETUNING = "Choosing a new threshold"
SHOWN_BY_TUNE = ("tpr", "fpr", "precision", "f_measure")


@with_arm_options
def fit(
    arm: "ArmNames",
    directory: RunArgument,
    out: Annotated[Path, option("--out MODEL", "Save the model in this folder.")],
    force: Annotated[bool, option("--force", "Replace a model that is already at --out.")] = False,
    anyway: Annotated[
        bool,
        option(
            "--anyway",
            "Save a model even if the run is unfinished, or if no model beats chance. By default either "
            "stops the command.",
        ),
    ] = False,
    known: Annotated[
        str | None,
        option(
            "--known A,B",
            "Confirm that these columns are known when the decision is made. By default a column that "
            "seems to give the label away stops the command.",
        ),
    ] = None,
) -> None:
    """Train a run's best model on all the rows, and save it with its threshold.

    The command prints the threshold, and what to expect of the model on new rows. Give the saved folder to
    `predict` and `check`.

    Examples:
      threshgrid fit runs/claims --out model
      threshgrid fit runs/claims --out simple --classifier best_column
    """
    from threshgrid.api.results import open_run
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.terminal.verdict import model_lines

    ModelFolder(out).check_destination(force=force)
    run = open_run(directory)
    print_stdout(f"Fitting {run.choose(**arm).choice}.")
    model = run.fit(known=comma_list(known), anyway=anyway, **arm)
    model.save(out, force=force)
    print_lines(model_lines(model.card))
    print_stdout(f"Saved to {out}; its card.json has the details.")


@with_arm_options
def export(arm: "ArmNames", directory: RunArgument, out: RowsFile, force: Force = False) -> None:
    """Write the score and decision that each row got when a run tested it.

    Each score comes from a model that was not trained on that row. Use the file to look at the rows that were
    caught or missed. A row appears once for each iteration, which is one repeat of the whole test.

    Example:
      threshgrid export runs/claims --out held-out.csv
    """
    from threshgrid.api.results import open_run
    from threshgrid.deploy.export import held_out_rows
    from threshgrid.deploy.rows import rows_destination

    run = open_run(directory)
    folder = run.folder
    destination = rows_destination(out, "export", folder.protected(), force=force)
    answer = run.choose(**arm)
    written = destination.write(held_out_rows(folder, answer))
    summarize = print_stderr if destination.is_stdout else print_stdout
    summarize(f"Wrote {amount(written, 'held-out row')} to {out}. They are from {answer.choice}.")


def predict(
    model: ModelArgument,
    data: Annotated[
        Path,
        argument("DATAFILE", "This file holds the rows to score. Give - to read CSV from standard input."),
    ],
    out: RowsFile,
    force: Force = False,
    ids: Annotated[
        str | None,
        option(
            "--ids A,B", "Also copy these columns to the output. By default only the id columns are copied."
        ),
    ] = None,
    top: Annotated[
        int | None,
        option(
            "--top N",
            "Write only the N most urgent rows, most urgent first. By default all rows are written.",
            min=1,
        ),
    ] = None,
    queue: Annotated[
        bool,
        option(
            "--queue",
            "Write only the flagged rows, most urgent first. Under top_per_day, write each day's cases. "
            "By default all rows are written.",
        ),
    ] = False,
    history: HistoryOption = None,
    reasons: Annotated[
        int,
        option(
            "--reasons N", "Name the N columns that raised each row's score most. The default is 0.", min=0
        ),
    ] = 0,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeader = False,
    settings: FileOption = None,
    trust: Trust = False,
) -> None:
    """Write a score, a probability and a decision for each new row.

    A row is flagged when its score is at least the model's threshold. The probability is the chance that the
    row has the event. The file needs the columns that the model was trained on, but no label.

    Examples:
      threshgrid predict model new.csv --out decisions.csv
      threshgrid predict model new.csv --out queue.csv --top 50 --reasons 3
      threshgrid predict model today.csv --history log.csv --out queue.csv --queue
    """
    from threadpoolctl import threadpool_limits

    from threshgrid.deploy.card import too_old
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.predict import Predictor, RowBatch
    from threshgrid.deploy.queue import decided_rows
    from threshgrid.deploy.rows import rows_destination

    folder = ModelFolder(model)
    predictor = Predictor(*folder.load(trust=trust, hastens=True))
    card = predictor.card
    protected = folder.protected(card, data, *filter(None, [history]))
    destination = rows_destination(out, "predict", protected, force=force)
    how, copied, allowed = _file_settings(settings, no_header), comma_list(ids), comma_list(allow)
    batch = RowBatch(predictor, data, how, history, ids=copied, allow=allowed, skip_bad_rows=skip_bad_rows)
    with threadpool_limits(1, "blas"):  # its idle threads would spin while the next piece is read
        written = destination.write(decided_rows(batch, top, reasons, queue))

    for name in batch.absent_ids:
        print_stderr(f"{data} lacks the id column {name!r}, so the output lacks it too.", style="yellow")
    for notice in batch.notices():
        print_stderr(notice)
    if card.calibration is None:
        print_stderr(str(too_old("probabilities")))
    summarize = print_stderr if destination.is_stdout else print_stdout
    if queue:
        summarize(f"Wrote a queue of {amount(written, 'case')} to {out}.")
    elif top is None:
        flagged = f"{batch.alerts.flagged:,} flagged as {card.columns.positive!r}"
        summarize(f"Wrote {amount(written, 'row')} to {out}: {flagged}.")
    else:
        summarize(f"Wrote the {amount(written, 'most urgent row')} to {out}.")
    if not predictor.technique.keys:
        summarize(batch.alerts.describe())
    if surprise := batch.surprise():
        print_stderr(surprise, style="yellow")


def check(
    model: ModelArgument,
    data: Annotated[
        Path, argument("DATAFILE", "This file holds new rows. Leave the label empty where it is not known.")
    ],
    label: Annotated[
        str | None,
        option(
            "--label COLUMN",
            "Read the labels from this column. The default is the training file's label column.",
        ),
    ] = None,
    no_labels: Annotated[
        bool,
        option(
            "--no-labels",
            "Say that no labels have come in yet, and judge only the share of rows that is flagged. By "
            "default a file without labels is an error.",
        ),
    ] = False,
    label_delay: Annotated[
        str | None,
        option(
            "--label-delay TIME",
            "Leave out the rows that are less than this older than the newest, such as 7d. Give 0 if "
            "all labels are in. The default is the delay that was given in training, if any.",
        ),
    ] = None,
    history: HistoryOption = None,
    prevalence: Annotated[
        float | None,
        option(
            "--prevalence SHARE",
            "If the file is a sample, give the real share of positives, such as 0.002. The default is "
            "the share that was given in training, if any.",
        ),
    ] = None,
    as_json: AsJson = False,
    retune: Annotated[
        bool,
        option(
            "--retune",
            "Also save a copy of the model with its threshold and probabilities chosen on these rows. "
            "This needs --out.",
            RETUNING,
        ),
    ] = False,
    out: Annotated[
        Path | None, option("--out MODEL", "Save the copy in this folder. There is no default.", RETUNING)
    ] = None,
    technique: Annotated[
        str | None,
        option(
            "--technique RULE",
            "Choose the new threshold by this rule. The default is the model's own rule.",
            RETUNING,
        ),
    ] = None,
    force: Annotated[bool, option("--force", "Replace a model that is already at --out.", RETUNING)] = False,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeader = False,
    settings: FileOption = None,
    trust: Trust = False,
) -> None:
    """Check whether a saved model still does as well as expected on new rows.

    The command compares what the model does on these rows with its promise, which is what `fit` said to
    expect. It also names the columns that have changed since training. Its exit status is 1 if the model does
    clearly worse than promised, or flags far more rows than its rule allows. It is 2 if the rows cannot be
    read as the model needs them.

    Examples:
      threshgrid check model march.csv
      threshgrid check model march.csv --retune --out model-march
    """
    from threshgrid.deploy import check as checking
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.outcomes import read_outcomes
    from threshgrid.deploy.outcomes import retune as retuned
    from threshgrid.deploy.predict import Predictor, RowBatch
    from threshgrid.terminal.verdict import check_lines, model_lines

    folder = ModelFolder(model)
    if retune != (out is not None) or (technique and not retune):
        raise InputError("To retune, pass both --retune and --out, with a folder for the new model.")
    if out and ModelFolder(out).path.resolve().is_relative_to(folder.path.resolve()):
        raise InputError("Retuning leaves the old model alone, so give --out a folder outside that model's.")
    if out:
        ModelFolder(out).check_destination(force=force)

    predictor = Predictor(*folder.load(trust=trust, hastens=True))
    how, allowed = _file_settings(settings, no_header), comma_list(allow)
    batch = RowBatch(predictor, data, how, history, label, allow=allowed, skip_bad_rows=skip_bad_rows)
    outcomes = read_outcomes(batch, prevalence, label_delay, no_labels=no_labels, technique=technique)
    found = checking.check(outcomes)
    for notice in found.notices:
        print_stderr(notice)
    if as_json:
        print(found.as_json())
    else:
        print_lines(check_lines(found))

    if out:
        card = retuned(outcomes, technique)
        ModelFolder(out).save(card, predictor.estimator, force=force)
        say = print_stderr if as_json else print_stdout
        say(f"\nSaved a retuned model to {out}.")
        for line in model_lines(card):
            say(*line)
    if found.broken:
        raise Exit(1)


def tune(
    scores: Annotated[Path, argument("SCORES", "This file holds a label and a score in each row.")],
    label: Annotated[str, option("--label COLUMN", "Read each row's true class from this column.")],
    score: Annotated[str, option("--score COLUMN", "Read each row's score from this column.")],
    technique: Annotated[
        list[str] | None,
        option(
            "--technique RULE",
            "Choose the threshold by this rule, such as 'precision if recall >= 0.9'. You can repeat "
            "this option. The default is f_measure.",
        ),
    ] = None,
    positive: Annotated[str | None, option_for(DataSettings, "positive")] = None,
    lower_is_positive: Annotated[
        bool,
        option(
            "--lower-is-positive",
            "Flag a row when its score is at most the threshold. By default a row is flagged when its "
            "score is at least the threshold.",
        ),
    ] = False,
    weight: Annotated[str | None, option_for(DataSettings, "weight")] = None,
    prevalence: Annotated[float | None, option_for(DataSettings, "prevalence")] = None,
    resamples: Annotated[
        int,
        option("--resamples N", "Draw N random samples of the rows to find the ranges. The default is 500."),
    ] = 500,
    seed: Annotated[
        int, option("--seed N", "Start the random samples from this number. The default is 0.", min=0)
    ] = 0,
    no_header: NoHeader = False,
    settings: FileOption = None,
    as_json: AsJson = False,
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

    how = FileSettings.from_table(_file_settings(settings, no_header), "--set")
    table = tuning.each_row_once(read_table(scores, how))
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
    for measure in SHOWN_BY_TUNE:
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


def _file_settings(pairs: list[str] | None, no_header: bool) -> dict[str, Any]:
    return ({"header": False} if no_header else {}) | parse_settings(pairs)
