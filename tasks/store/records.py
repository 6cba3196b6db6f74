"""What a unit leaves behind: an attempt, its answers, and its scores."""

import json
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

COUNTS = ("tp", "fp", "fn", "tn")
AREAS = ("auc", "auprc", "auc50")
_UNIT = {"recipe": pa.string(), "iteration": pa.int32(), "fold": pa.int32()}

# One row each time that a worker takes a unit up: to fit it, to add answers, or to fail.
ATTEMPTS = pa.schema(
    _UNIT
    | {
        "finished_at": pa.float64(),
        "questions": pa.string(),  # these three are words with spaces between them
        "computed": pa.string(),
        "kept": pa.string(),
        "seconds": pa.float64(),
        "cpu_seconds": pa.float64(),
        "fit_seconds": pa.float64(),  # encoding, sampling, fitting and scoring
        "threads": pa.int32(),
        "peak_memory": pa.int64(),
        "warnings": pa.string(),
        "error": pa.string(),
    }
)

# One row for each question. Counts are those of the test fold, unless they start with tune_.
ANSWERS = pa.schema(
    _UNIT
    | {"question": pa.string(), "tune_on": pa.string(), "technique": pa.string()}
    | dict.fromkeys(["threshold", *COUNTS, "objective", *AREAS, "prior"], pa.float64())
    | dict.fromkeys([f"tune_{name}" for name in (*COUNTS, "objective")], pa.float64())
    | {"degenerate": pa.bool_(), "constraints_met": pa.bool_(), "chosen_column": pa.string()}
    | {"credit": pa.float64()}  # under a constraint: the objective, less what breaking it gained
)

ScoreSet = Literal["test", "fitted", "training_fold", "out_of_fold", "holdout", "holdout_test"]


@dataclass(frozen=True)
class Scores:
    """One model's scores for some rows, without loss."""

    rows: NDArray[np.integer]  # counted from 0 in file order; -1 for a synthetic row
    labels: NDArray[np.bool_]
    values: NDArray[np.float64]
    prior: float | None = None
    chosen_column: str | None = None

    def to_parquet(self) -> bytes:
        table = pa.table(
            {"row": self.rows.astype(np.int32), "label": self.labels, "score": self.values},
            metadata={"model": json.dumps({"prior": self.prior, "chosen_column": self.chosen_column})},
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
