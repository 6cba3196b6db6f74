"""What a unit leaves behind: an attempt, its answers, and its scores."""

import json
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, NewType, Self, get_args, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threshgrid.tasks.store.manifest import Unit

COUNTS = ("tp", "fp", "fn", "tn")
AREAS = ("auc", "auprc", "auc50")
LOSSES = ("brier", "log_loss")

ByteCount = NewType("ByteCount", int)


class Attempt(NamedTuple):
    """One time that a worker took a unit up: to fit it, to add answers, or to fail."""

    finished_at: float
    questions: str | None = None  # these three are words with spaces between them
    computed: str | None = None
    kept: str | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    fit_seconds: float | None = None  # encoding, sampling, fitting and scoring
    threads: int | None = None
    peak_memory: ByteCount | None = None
    warnings: str | None = None
    error: str | None = None  # if there is one, all else but the time is None


class Answer(NamedTuple):
    """A unit's threshold for one question, and what it does. The gather makes a row of the results of it.

    Counts are those of the test fold, unless they start with `tune_`. With no threshold there are none.
    A new field needs a default, since older packs lack it.
    """

    question: str  # its key
    tune_on: str
    technique: str
    threshold: float | None
    tp: float | None = None
    fp: float | None = None
    fn: float | None = None
    tn: float | None = None
    objective: float | None = None
    auc: float | None = None
    auprc: float | None = None
    auc50: float | None = None
    prior: float | None = None
    tune_tp: float | None = None
    tune_fp: float | None = None
    tune_fn: float | None = None
    tune_tn: float | None = None
    tune_objective: float | None = None
    degenerate: bool | None = None
    constraints_met: bool | None = None
    chosen_column: str | None = None
    credit: float | None = None  # under a constraint: the objective, less what breaking it gained
    brier: float | None = None  # these two are of probabilities that were calibrated on the tuning rows
    log_loss: float | None = None
    cost_of_nothing: float | None = None  # for a cost: the mean a row of flagging nothing, and everything
    cost_of_everything: float | None = None


def _schema(record: type) -> pa.Schema:
    """The columns that such records are stored in: their unit's fields, and then their own."""
    types = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), int: pa.int32(), ByteCount: pa.int64()}
    hints = get_type_hints(Unit) | get_type_hints(record)
    return pa.schema({name: types[next(iter(get_args(hint)), hint)] for name, hint in hints.items()})


ATTEMPTS, ANSWERS = _schema(Attempt), _schema(Answer)

ScoreSet = Literal["test", "fitted", "training_fold", "out_of_fold", "holdout", "holdout_test"]


@dataclass(frozen=True)
class Scores:
    """One model's scores for some rows, without loss."""

    rows: NDArray[np.integer]  # counted from 0 in file order; -1 for a synthetic row
    labels: NDArray[np.bool_]
    values: NDArray[np.float64]
    prior: float | None = None
    chosen_column: str | None = None
    reliance: dict[str, float] | None = None  # by column; only an arm's first test fold measures it
    parts: tuple["Scores", ...] = ()  # the folds' sets, if the judge pooled them; never stored
    # Only condensed scores have these. Their negatives stand for several rows each, and have no row numbers.
    counts: NDArray[np.float64] | None = None
    negatives: NDArray[np.float64] | None = None  # all their scores, rising; pooled folds do without

    @property
    def size(self) -> int:
        """How many rows were scored."""
        return len(self.rows) if self.counts is None else round(self.counts.sum())

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, rows=self.rows[kept], labels=self.labels[kept], values=self.values[kept])

    def to_parquet(self) -> bytes:
        model = {"prior": self.prior, "chosen_column": self.chosen_column, "reliance": self.reliance}
        table = pa.table(
            {"row": self.rows.astype(np.int32, copy=False), "label": self.labels, "score": self.values},
            metadata={"model": json.dumps(model)},
        )
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            compression="none",  # scores are all but random bits
            use_dictionary=False,
            write_statistics=False,
            column_encoding={"row": "DELTA_BINARY_PACKED"},
        )
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        rows, labels, values = (column.to_numpy() for column in table.columns)
        return cls(rows, labels, values, **json.loads(table.schema.metadata[b"model"]))
