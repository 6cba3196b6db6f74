"""The commands for a run's model: `fit`, `export`, `predict` and `check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from threshgrid.cli.options import (
    FileOption,
    Force,
    NoHeaderOption,
    RowsFile,
    RunArgument,
    comma_list,
    file_settings,
    with_arm_options,
)
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_lines, print_stderr, print_stdout

if TYPE_CHECKING:
    from threshgrid.deploy.choice import ArmNames

ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="Use the model that `fit` saved in this folder.")
]
Allow = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Go on even if these columns are absent, much emptier than in training, on another scale or "
        "full of new values. By default no column may be.",
    ),
]
SkipBadRows = Annotated[
    bool,
    Option(
        "--skip-bad-rows",
        help="Give no decision for a row that cannot be read, and go on. By default such a row is an error.",
    ),
]
HistoryOption = Annotated[
    Path | None,
    Option(
        "--history",
        metavar="LOG",
        help="Read the earlier rows and their labels from this file, for a model that has a history. It may "
        "overlap with DATAFILE. By default the end of the training log is used.",
    ),
]
Trust = Annotated[
    bool,
    Option(
        "--trust",
        help="Load a model that was saved as a Python pickle. Loading a pickle can run any code, so by "
        "default it is refused.",
    ),
]

RETUNING = "Choosing a new threshold"


@with_arm_options
def fit(
    arm: "ArmNames",
    directory: RunArgument,
    out: Annotated[Path, Option(metavar="MODEL", help="Save the model in this folder.")],
    force: Annotated[bool, Option("--force", help="Replace a model that is already at --out.")] = False,
    anyway: Annotated[
        bool,
        Option(
            "--anyway",
            help="Save a model even if the run is unfinished, or if no model beats chance. By default either "
            "stops the command.",
        ),
    ] = False,
    known: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Confirm that these columns are known when the decision is made. By default a column that "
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
    model = run.fit(known=comma_list(known) or (), anyway=anyway, **arm)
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
        Argument(
            metavar="DATAFILE",
            help="This file holds the rows to score. Give - to read CSV from standard input.",
        ),
    ],
    out: RowsFile,
    force: Force = False,
    ids: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Also copy these columns to the output. By default only the id columns are copied.",
        ),
    ] = None,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Write only the N most urgent rows, most urgent first. By default all rows are written.",
        ),
    ] = None,
    queue: Annotated[
        bool,
        Option(
            "--queue",
            help="Write only the flagged rows, most urgent first. Under top_per_day, write each day's cases. "
            "By default all rows are written.",
        ),
    ] = False,
    history: HistoryOption = None,
    reasons: Annotated[
        int,
        Option(
            metavar="N", min=0, help="Name the N columns that raised each row's score most. The default is 0."
        ),
    ] = 0,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeaderOption = False,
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
    card, copied = predictor.card, comma_list(ids) or ()
    protected = folder.protected(card, data, *filter(None, [history]))
    destination = rows_destination(out, "predict", protected, force=force)
    how = file_settings(settings, no_header or not card.file.header)
    past = predictor.past(predictor.read_log(history, how)) if history else None
    batch = RowBatch(predictor, comma_list(allow) or (), skip_bad_rows=skip_bad_rows, past=past)
    tables = predictor.read(data, how, copied)
    with threadpool_limits(1, "blas"):  # its idle threads would spin while the next piece is read
        written = destination.write(decided_rows(batch, tables, copied, top, reasons, queue))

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
        Path,
        Argument(
            metavar="DATAFILE", help="This file holds new rows. Leave the label empty where it is not known."
        ),
    ],
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Read the labels from this column. The default is the training file's label column.",
        ),
    ] = None,
    no_labels: Annotated[
        bool,
        Option(
            "--no-labels",
            help="Say that no labels have come in yet, and judge only the share of rows that is flagged. By "
            "default a file without labels is an error.",
        ),
    ] = False,
    label_delay: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="Leave out the rows that are less than this older than the newest, such as 7d. Give 0 if "
            "all labels are in. The default is the delay that was given in training, if any.",
        ),
    ] = None,
    history: HistoryOption = None,
    prevalence: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="If the file is a sample, give the real share of positives, such as 0.002. The default is "
            "the share that was given in training, if any.",
        ),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the result as JSON. By default it is printed as text.")
    ] = False,
    retune: Annotated[
        bool,
        Option(
            "--retune",
            help="Also save a copy of the model with its threshold and probabilities chosen on these rows. "
            "This needs --out.",
            rich_help_panel=RETUNING,
        ),
    ] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="Save the copy in this folder. There is no default.",
            rich_help_panel=RETUNING,
        ),
    ] = None,
    technique: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="Choose the new threshold by this rule. The default is the model's own rule.",
            rich_help_panel=RETUNING,
        ),
    ] = None,
    force: Annotated[
        bool,
        Option("--force", help="Replace a model that is already at --out.", rich_help_panel=RETUNING),
    ] = False,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeaderOption = False,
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
    how = file_settings(settings, no_header or not predictor.card.file.header)
    past = predictor.past(predictor.read_log(history, how), label) if history else None
    batch = RowBatch(predictor, comma_list(allow) or (), skip_bad_rows=skip_bad_rows, past=past, label=label)
    tables = predictor.read(data, how)
    outcomes = read_outcomes(
        batch,
        tables,
        label=label,
        no_labels=no_labels,
        prevalence=prevalence,
        technique=technique,
        label_delay=label_delay,
    )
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
