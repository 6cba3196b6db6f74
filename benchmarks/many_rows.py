"""Whether our own time and memory grow linearly with the rows, and the data stays one copy a node."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import THRESHGRID, finding, measure

COPIES = 10
# A fit this small leaves only our own work: reading, splitting, scoring every row, tuning and storing.
OPTIONS = ("--classifiers", "logistic_regression", "--ratios", "1:1", "--iterations", 1)


def main(data: Path, scratch: Path) -> None:
    frame = pd.read_csv(data)
    random = np.random.default_rng(0)
    usages = []
    for copies in (1, COPIES):
        path = scratch / f"times-{copies}.parquet"
        with pq.ParquetWriter(path, pa.Schema.from_pandas(frame), use_dictionary=False) as writer:
            for _ in range(copies):
                writer.write_table(
                    pa.Table.from_pandas(frame.assign(V1=frame.V1 + random.normal(0, 0.01, len(frame))))
                )
        usage = measure(THRESHGRID, "run", "paper", "--data", path, *OPTIONS, "--out", scratch / path.stem)
        units = pd.read_parquet(scratch / path.stem / "units.parquet").cpu_seconds.sum()
        usages.append((usage.core_seconds, units, usage.driver_memory / 1e6, usage.worker_memory / 1e6))

    names = ("core-seconds in all", "core-seconds in units", "driver's peak MB", "a worker's own peak MB")
    for name, small, large in zip(names, *usages, strict=True):
        finding(
            name,
            f"{small:,.1f} to {large:,.1f}, {large / small:.1f}x",
            "linear",
            large / small <= 1.2 * COPIES,
        )
    matrix = sum(path.stat().st_size for path in (scratch / f"times-{COPIES}/data").iterdir()) / 1e6
    growth = usages[1][-1] - usages[0][-1]
    finding(
        "a worker's growth", f"{growth:.0f} MB, for {matrix:.0f} MB of data", "no copy", growth < matrix / 2
    )
