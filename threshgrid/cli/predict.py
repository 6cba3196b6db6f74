"""`threshgrid predict`: decisions for new rows."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from threshgrid.cli.options import (
    FileOption,
    Force,
    NoHeaderOption,
    RowsFile,
    comma_list,
    file_settings,
)
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stderr, print_stdout


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder that fit saved.")],
    data: Annotated[Path, Argument(metavar="DATAFILE", help="The rows to score.")],
    out: RowsFile,
    force: Force = False,
    ids: Annotated[str | None, Option(metavar="A,B", help="More columns to copy to the output.")] = None,
    allow: Annotated[
        str | None, Option(metavar="A,B", help="Columns that may be absent, empty or on another scale.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Give no decision for a row that cannot be read, and go on.")
    ] = False,
    no_header: NoHeaderOption = False,
    settings: FileOption = None,
    trust: Annotated[bool, Option("--trust", help="Load a pickled model, which can run any code.")] = False,
) -> None:
    """Write a score and a decision for each new row."""
    from threshgrid.api.model import load_model
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.rows import PREDICTIONS, rows_destination

    loaded = load_model(model, trust=trust)
    card = loaded.card
    destination = rows_destination(out, PREDICTIONS, ModelFolder(model).protected(card, data), force=force)
    how = file_settings(settings, no_header or not card.file.header)
    prediction = loaded.predict_file(
        data, how, comma_list(ids) or (), comma_list(allow) or (), skip_bad_rows=skip_bad_rows
    )
    destination.write(prediction.rows, [data])
    for name in prediction.absent_ids:
        print_stderr(f"{data} lacks the id column {name!r}, and so does the output.", style="yellow")
    for notice in (*prediction.notices, card.about_scores):
        print_stderr(notice)
    total = amount(len(prediction.rows), "row")
    summarize = print_stderr if destination.is_stdout else print_stdout
    summarize(f"Wrote {total} to {out}: {prediction.flagged:,} flagged as {card.columns.positive!r}.")
