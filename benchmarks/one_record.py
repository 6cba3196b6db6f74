"""How long a loaded model takes to score one record."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import threshgrid
from benchmarks.common import finding

RECORDS = 500
CLASSIFIERS = ["logistic_regression", "xgboost"]
MILLISECONDS = {"blend": 10} | dict.fromkeys(CLASSIFIERS, 5)


def made_up(rows: int = 5000) -> pd.DataFrame:
    """Twenty numbers, ten categories of twelve levels, and a date."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 20))).add_prefix("number_")
    words = {f"word_{place}": random.choice(list("abcdefghijkl"), rows) for place in range(10)}
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 15_000, rows), "D")
    return frame.assign(
        **words, born=born, y=frame.number_0 + frame.number_1 * frame.number_2 + random.normal(size=rows) > 2
    )


def main(scratch: Path) -> None:
    frame = made_up()
    run = threshgrid.run(
        frame, scratch / "run", label="y", classifiers=CLASSIFIERS, ratios="original", iterations=1
    )
    default = threshgrid.run(frame, scratch / "default", label="y")
    for name, most in MILLISECONDS.items():
        (default if name == "blend" else run).fit(classifier=name).save(scratch / name)
        model, times = threshgrid.load_model(scratch / name), []
        for record in frame.drop(columns="y")[:RECORDS].to_dict("records"):
            started = time.perf_counter()
            model.predict(record)
            times.append(1000 * (time.perf_counter() - started))
        median, slow = np.percentile(times, [50, 99])
        finding(
            name,
            f"{median:.2f} ms at the median, {slow:.2f} ms at the 99th percentile",
            f"under {most} ms",
            median < most,
        )
