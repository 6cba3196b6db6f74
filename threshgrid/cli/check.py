"""`threshgrid check`: whether a saved model still keeps its promise."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from threshgrid.cli.options import FileOption, NoHeaderOption, comma_list, file_settings
from threshgrid.cli.predict import Allow, ModelArgument, SkipBadRows, Trust
from threshgrid.tasks.errors import InputError
from threshgrid.terminal.streams import print_lines, print_stderr, print_stdout

RETUNING = "Retuning"


def check(
    model: ModelArgument,
    data: Annotated[Path, Argument(metavar="DATAFILE", help="New rows, with the labels that are known.")],
    label: Annotated[str | None, Option(metavar="COLUMN", show_default="as in training")] = None,
    prevalence: Annotated[
        float | None,
        Option(metavar="SHARE", help="The positives' real share.", show_default="as in training"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one object, for a scheduler.")] = False,
    retune: Annotated[
        bool, Option("--retune", help="Tune and calibrate anew on these rows.", rich_help_panel=RETUNING)
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="The folder for the new model.", rich_help_panel=RETUNING)
    ] = None,
    technique: Annotated[
        str | None, Option(metavar="T", show_default="the model's own", rich_help_panel=RETUNING)
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace a model that is already there.", rich_help_panel=RETUNING)
    ] = False,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeaderOption = False,
    settings: FileOption = None,
    trust: Trust = False,
) -> None:
    """Set what a model delivers on new rows beside its promise. Exits with 1 if that is broken."""
    from threshgrid.deploy import check as checking
    from threshgrid.deploy import retune as retuning
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.outcomes import read_outcomes
    from threshgrid.deploy.predict import Batch, Predictor
    from threshgrid.terminal.model import check_lines, model_lines

    folder = ModelFolder(model)
    if retune != (out is not None) or (technique and not retune):
        raise InputError("To retune, pass both --retune and --out, with a folder for the new model.")
    if out and ModelFolder(out).path.resolve().is_relative_to(folder.path.resolve()):
        raise InputError("Retuning leaves the old model alone. Give --out a folder outside it.")
    if out:
        ModelFolder(out).check_destination(force=force)

    predictor = Predictor(*folder.load(trust=trust, only_to_score=not retune))
    batch = Batch(predictor, comma_list(allow) or (), skip_bad_rows=skip_bad_rows)
    tables = predictor.read(data, file_settings(settings, no_header or not predictor.card.file.header))
    outcomes = read_outcomes(batch, tables, label=label, prevalence=prevalence, technique=technique)
    found = checking.check(outcomes)
    for notice in found.notices:
        print_stderr(notice)
    if as_json:
        print(found.as_json())
    else:
        print_lines(check_lines(found))

    if out:
        card = retuning.retune(outcomes, technique)
        ModelFolder(out).save(card, predictor.estimator, [folder.card_path, data], force=force)
        say = print_stderr if as_json else print_stdout
        say(f"\nSaved a retuned model to {out}.")
        for line in model_lines(card):
            say(*line)
    if found.broken:
        raise Exit(1)
