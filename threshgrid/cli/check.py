"""`threshgrid check`: whether a saved model still keeps its promise."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from threshgrid.cli.options import FileOption, NoHeaderOption, comma_list, file_settings
from threshgrid.cli.predict import Allow, HistoryOption, ModelArgument, SkipBadRows, Trust
from threshgrid.tasks.errors import InputError
from threshgrid.terminal.streams import print_lines, print_stderr, print_stdout

RETUNING = "Choosing a new threshold"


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
    from threshgrid.deploy.retune import retune as retuned
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.outcomes import read_outcomes
    from threshgrid.deploy.predict import Predictor, RowBatch
    from threshgrid.terminal.model import check_lines, model_lines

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
