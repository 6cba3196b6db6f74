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

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A folder that fit saved.")]
Allow = Annotated[
    str | None, Option(metavar="A,B", help="Columns that may be absent, empty or on another scale.")
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Give no decision for a row that cannot be read, and go on.")
]
Trust = Annotated[bool, Option("--trust", help="Load a pickled model, which can run any code.")]


def predict(
    model: ModelArgument,
    data: Annotated[Path, Argument(metavar="DATAFILE", help="The rows to score.")],
    out: RowsFile,
    force: Force = False,
    ids: Annotated[str | None, Option(metavar="A,B", help="More columns to copy to the output.")] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Write only the N most urgent rows, in order.")
    ] = None,
    reasons: Annotated[
        int, Option(metavar="N", min=0, help="Add the N columns that raised each row's score most.")
    ] = 0,
    allow: Allow = None,
    skip_bad_rows: SkipBadRows = False,
    no_header: NoHeaderOption = False,
    settings: FileOption = None,
    trust: Trust = False,
) -> None:
    """Write a score, a probability and a decision for each new row."""
    from threadpoolctl import threadpool_limits

    from threshgrid.deploy.card import too_old
    from threshgrid.deploy.model_folder import ModelFolder
    from threshgrid.deploy.predict import Batch, Predictor
    from threshgrid.deploy.queue import decided_rows
    from threshgrid.deploy.rows import PREDICTIONS, rows_destination

    folder = ModelFolder(model)
    predictor = Predictor(*folder.load(trust=trust, only_to_score=True))
    card, batch = predictor.card, Batch(predictor, comma_list(allow) or (), skip_bad_rows=skip_bad_rows)
    destination = rows_destination(out, PREDICTIONS, folder.protected(card, data), force=force)
    copied = comma_list(ids) or ()
    tables = predictor.read(data, file_settings(settings, no_header or not card.file.header), copied)
    with threadpool_limits(1, "blas"):  # its idle threads would spin while the next piece is read
        written = destination.write(decided_rows(batch, tables, copied, top, reasons), [data])

    for name in batch.absent_ids:
        print_stderr(f"{data} lacks the id column {name!r}, and so does the output.", style="yellow")
    for notice in batch.notices():
        print_stderr(notice)
    if card.calibration is None:
        print_stderr(str(too_old("probabilities")))
    summarize = print_stderr if destination.is_stdout else print_stdout
    if top is None:
        flagged = f"{batch.alerts.flagged:,} flagged as {card.columns.positive!r}"
        summarize(f"Wrote {amount(written, 'row')} to {out}: {flagged}.")
    else:
        summarize(f"Wrote the {amount(written, 'most urgent row')} to {out}.")
    summarize(batch.alerts.describe())
    if surprise := batch.surprise():
        print_stderr(surprise, style="yellow")
