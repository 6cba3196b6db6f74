"""`threshgrid predict`: decisions for new rows."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from threshgrid.cli.options import FileOption, Force, NoHeaderOption, RowsFile, comma_list, file_settings
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import print_stderr, print_stdout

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
