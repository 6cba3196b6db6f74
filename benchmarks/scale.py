"""Tables of 1 to 100 million made-up claims: the default run, a script, intake, predict and a time limit."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pyarrow.dataset

from benchmarks.common import ROOT, THRESHGRID, Usage, finding, measure

MILLION = 1_000_000
summed = partial(measure, sums_memory=True)


def claims(scratch: Path, millions: int, seed: int = 1) -> Path:
    if not (path := scratch / f"claims-{millions}-{seed}").exists():
        measure(sys.executable, ROOT / "tools/make-claims", path, millions * MILLION, seed)
    return path


def as_csv(folder: Path) -> Path:
    if not (path := folder.with_suffix(".csv")).exists():
        rows = pyarrow.dataset.dataset(folder)
        with pyarrow.csv.CSVWriter(
            path, rows.schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
        ) as writer:
            for batch in rows.to_batches():
                writer.write(batch)
    return path


def default_run(scratch: Path, millions: int) -> Usage:
    """The run with its report, and `fit`."""
    out = scratch / f"run-{millions}"
    run = summed(THRESHGRID, "run", claims(scratch, millions), "--label", "y", "--out", out)
    fit = summed(THRESHGRID, "fit", out, "--out", scratch / f"model-{millions}")
    both = Usage(
        run.seconds + fit.seconds,
        run.core_seconds + fit.core_seconds,
        own_memory=max(run.own_memory, fit.own_memory),
    )
    gigabytes, is_quick = (6, both.core_seconds < 3600) if millions == 100 else (2.5, True)
    disk = sum(path.stat().st_size for path in out.rglob("*")) / 1e9
    measured = f"{both.core_seconds:.0f} core-seconds in {both.seconds:.0f} s, {both.own_memory / 1e9:.2f} GB"
    measured += f", {disk:.1f} GB of disk, AUPRC {auprc(out):.4f}"
    finding(
        f"{millions} million rows",
        measured,
        f"{gigabytes} GB",
        is_quick and both.own_memory < gigabytes * 1e9,
    )
    return both


def auprc(out: Path) -> float:
    return pd.read_parquet(out / "results.parquet").query("classifier == 'blend'")["auprc"].mean()


def against_script(scratch: Path, ours: Usage) -> None:
    theirs = summed(sys.executable, "-m", __name__, "script", claims(scratch, 10), scratch / "auprc")
    found, own = float((scratch / "auprc").read_text()), auprc(scratch / "run-10")
    is_met = (
        2 * ours.core_seconds <= theirs.core_seconds
        and 2 * ours.own_memory <= theirs.own_memory
        and own >= found
    )
    measured = f"{theirs.core_seconds:.0f} core-seconds, {theirs.own_memory / 1e9:.2f} GB, AUPRC {found:.4f}"
    finding("The script on 10 million rows", measured, "half its CPU and memory, no lower AUPRC", is_met)


def intake(scratch: Path) -> None:
    for path in (claims(scratch, 10), as_csv(claims(scratch, 10))):
        seconds = []
        for how in (("read",), ("take_in", 1), ("take_in", 2)):
            shutil.rmtree(scratch / "intake", ignore_errors=True)
            measure(sys.executable, "-m", __name__, how[0], path, scratch / "seconds", *how[1:])
            seconds.append(float((scratch / "seconds").read_text()))
        bare, one, two = seconds
        kind = path.suffix[1:] or "parquet"
        finding(
            f"Intake of {kind} on one core",
            f"{one:.1f} s, against {bare:.1f} s for Arrow's read",
            "3x",
            one <= 3 * bare,
        )
        finding(f"Intake of {kind} on two", f"{two:.1f} s, {one / two:.2f}x faster", "1.6x", one >= 1.6 * two)


def predict(scratch: Path) -> None:
    few, many = (
        summed(
            THRESHGRID,
            "predict",
            scratch / "model-10",
            claims(scratch, millions, seed=2),
            "--out",
            scratch / f"{millions}.parquet",
        )
        for millions in (1, 10)
    )
    memory = f"{many.own_memory / 1e6:.0f} MB, and {few.own_memory / 1e6:.0f} MB for a tenth"
    finding("predict on 10 million rows", memory, "flat", many.own_memory < 1.25 * few.own_memory)
    cores = many.core_seconds / many.seconds
    finding("Its time", f"{many.seconds:.0f} s on {cores:.1f} cores", "both cores", cores > 1.5)


def time_limit(scratch: Path) -> None:
    for name, data, seconds in (
        ("the demo", ["demo"], 6),
        ("10 million rows", [claims(scratch, 10), "--label", "y"], 60),
    ):
        out = scratch / f"limited-{seconds}"
        took = measure(THRESHGRID, "run", *data, "--time-limit", f"{seconds}s", "--out", out).seconds
        measure(THRESHGRID, "fit", out, "--out", scratch / f"limited-model-{seconds}")
        finding(f"A limit of {seconds} s on {name}", f"{took:.1f} s", "15% late", took <= 1.15 * seconds)


def main(scratch: Path) -> None:
    one, ten = default_run(scratch, 1), default_run(scratch, 10)
    growth = ten.core_seconds / one.core_seconds
    finding("The CPU for ten times the rows", f"{growth:.1f}x", "7x", growth < 7)
    against_script(scratch, ten)
    for step in (intake, predict, time_limit):
        step(scratch)
    default_run(scratch, 100)


# Each of these runs in a process of its own, and gives one figure.


def script(path: Path) -> float:
    """What a user would write. It returns the mean AUPRC."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from xgboost import XGBClassifier

    rows = pd.read_parquet(path).drop(columns="provider_id")
    labels, folds = rows.pop("y"), StratifiedKFold(5, shuffle=True, random_state=0)
    model = XGBClassifier(enable_categorical=True, n_jobs=1)
    return cross_val_score(model, rows, labels, cv=folds, scoring="average_precision").mean()


def read(path: Path) -> float:
    started = time.perf_counter()
    pyarrow.dataset.dataset(path, format="csv" if path.suffix else "parquet").to_table(use_threads=False)
    return time.perf_counter() - started


def take_in(path: Path, workers: str) -> float:
    """The seconds from the first look at the table to its last stored part, on workers that have started."""
    from contextlib import nullcontext

    from threshgrid.cluster.execution import PoolMap
    from threshgrid.cluster.local import local_pool
    from threshgrid.request import request_run
    from threshgrid.tasks.planning.reading import read_dataset

    request = request_run(path, path.with_name("intake"), {}, {"label": "y"})
    with local_pool(int(workers)) as pool:
        pool.client.run(__import__, "threshgrid.cluster.graph")
        started, run = time.perf_counter(), PoolMap(pool, lambda done, total: None)
        read_dataset(
            request.study,
            *request.study.datasets,
            request.folder,
            None,
            None,
            workers=lambda: nullcontext(run),
        )
        return time.perf_counter() - started


if __name__ == "__main__":
    step, table, result, *more = sys.argv[1:]
    Path(result).write_text(str(globals()[step](Path(table), *more)))
