"""The rows that `predict` gives: all of them in their order, or the most urgent first."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from threshgrid.deploy.predict import Batch, Piece
from threshgrid.deploy.reasons import Reasons
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import Rows

MAX_REASONS = 1000


def decided_rows(
    batch: Batch, tables: Iterable[Table], ids: Sequence[str] = (), top: int | None = None, reasons: int = 0
) -> Iterator[pd.DataFrame]:
    """The output in pieces. The last comes only once the whole batch has been found sound.

    `ids` names more columns to copy, and `reasons` is how many each row gets.
    """
    for option, value, least in (("--top", 1 if top is None else top, 1), ("--reasons", reasons, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{option} must be a whole number of {least} or more, not {value!r}.")
    if reasons > MAX_REASONS:
        raise InputError(f"--reasons may be at most {MAX_REASONS:,}, not {reasons:,}.")
    explainer = Reasons(batch.predictor, reasons) if reasons else None
    urgency = "gain" if batch.predictor.technique.ranks_by_gain else "score"
    queue = None
    for piece in map(batch.score, tables):
        priority = piece.scores.priority
        if top is None:
            yield _frame(batch, piece, np.arange(len(priority)), ids, explainer)
            continue
        # Of equally urgent rows the earlier stays, and only rows that enter the queue are explained.
        least_urgent = queue[urgency].iloc[-1] if queue is not None and len(queue) == top else -np.inf
        best = np.argsort(-priority, kind="stable")[:top]
        entering = _frame(batch, piece, best[priority[best] > least_urgent], ids, explainer)
        if queue is None or queue.empty:
            queue = entering
        elif len(entering):
            queue = pd.concat([queue, entering]).sort_values(urgency, ascending=False, kind="stable")[:top]
    batch.refuse_faults()
    if queue is not None:
        yield queue


def _frame(
    batch: Batch, piece: Piece, rows: Rows, ids: Sequence[str], explainer: Reasons | None
) -> pd.DataFrame:
    """Those rows of the piece, indexed by their numbers in their file."""
    new, scores, table = piece.new, piece.scores, piece.new.table
    classes = np.array([new.schema.negative, new.schema.positive, None], dtype=object)
    own = {
        "row": piece.start + rows,
        **{name: values[rows] for name, values in scores.columns.items()},
        "decision": classes[np.where(np.isnan(scores.score), 2, scores.flagged)[rows]],
        **(explainer.of(piece, rows) if explainer else {}),
        **batch.predictor.cautions(scores.far_out[rows]),
    }
    copied = {name: table.written(table.find(name, "--ids")).to_pandas() for name in ids}
    names = new.ids().assign(**copied).take(rows).reset_index(drop=True)
    return with_ids(pd.DataFrame(own), names).set_axis(table.rows[rows])
