"""The rows that `predict` gives: all of them in their order, or the most urgent first."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from threshgrid.deploy.predict import RowBatch, ScoredPiece
from threshgrid.deploy.reasons import Reasons
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import Rows

MAX_REASONS = 1000
URGENCY = " priority"  # no file's column starts with a space


def decided_rows(
    batch: RowBatch, top: int | None = None, reasons: int = 0, queue: bool = False
) -> Iterator[pd.DataFrame]:
    """The output in pieces. The last comes only once the whole batch has been found sound.

    `reasons` is how many each row gets. The `queue` has only the flagged rows or, under a daily rule, a row
    for each flagged case, day by day.
    """
    for option, value, least in (("--top", 1 if top is None else top, 1), ("--reasons", reasons, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{option} must be a whole number of {least} or more, not {value!r}.")
    if reasons > MAX_REASONS:
        raise InputError(f"--reasons may be at most {MAX_REASONS:,}, not {reasons:,}.")
    explainer = Reasons(batch.predictor, reasons) if reasons else None
    if queue and top is not None:
        raise InputError("Give either --top or --queue.")
    technique, kept, end = batch.predictor.technique, None, 0
    for piece in batch.pieces():
        priority = piece.scores.priority
        start, end = end, end + len(priority)
        if top is None and not queue:
            yield _frame(batch, piece, start, np.arange(len(priority)), explainer)
            continue
        if queue:
            rows = technique.queue(piece.scores.score, priority, piece.costs)
        else:
            rows = np.argsort(-priority, kind="stable")[:top]
        # Of equally urgent rows the earlier stays, and only rows that enter the queue are explained.
        least_urgent = kept[URGENCY].iloc[-1] if kept is not None and len(kept) == top else -np.inf
        rows = rows[piece.scores.flagged[rows] if queue else priority[rows] > least_urgent]
        entering = _frame(batch, piece, start, rows, explainer).assign(**{URGENCY: priority[rows]})
        if kept is None or kept.empty:
            kept = entering
        elif len(entering):
            kept = pd.concat([kept, entering]).sort_values(URGENCY, ascending=False, kind="stable")[:top]
    batch.refuse_faults()
    if kept is not None:
        yield kept.drop(columns=URGENCY)


def _frame(
    batch: RowBatch, piece: ScoredPiece, start: int, rows: Rows, explainer: Reasons | None
) -> pd.DataFrame:
    """Those rows of the piece, indexed by their numbers in their file. `start` rows came before it."""
    new, scores, table, technique = piece.new, piece.scores, piece.new.table, batch.predictor.technique
    classes = np.array([new.schema.negative, new.schema.positive, None], dtype=object)
    own: dict[str, Any] = {
        "row": start + rows,
        **{name: values[rows] for name, values in scores.columns.items()},
        "decision": classes[np.where(np.isnan(scores.score), 2, scores.flagged)[rows]],
        **(explainer.of(piece, rows) if explainer else {}),
        **batch.predictor.cautions(scores.far_out[rows]),
    }
    ids = [*batch.ids, table.find(technique.by)] if technique.by else batch.ids
    copied = {name: table.written(table.find(name, "--ids")).to_pandas() for name in ids}
    names = new.ids().assign(**copied).take(rows).reset_index(drop=True)
    return with_ids(pd.DataFrame(own).astype(technique.outputs), names).set_axis(table.rows[rows])
