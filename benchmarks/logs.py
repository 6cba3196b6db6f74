"""Logs: the default run with week-old labels against a script and release 0.2.0, and its speed."""

import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from xgboost import XGBClassifier

import threshgrid
from benchmarks.common import THRESHGRID, finding, measure
from benchmarks.defaults import release_command
from tests.support import logs
from threshgrid.tasks.data.history import history_features
from threshgrid.tasks.data.schema import DAY, Column, History, Timeline, Track

SEEDS = 5
WEEK = pd.Timedelta(days=7)
RECORDS = 300


def script(train: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """XGBoost on the features of Le Borgne et al. The columns are a time, two entities and an amount."""
    log = pd.concat([train, new], ignore_index=True).iloc[:, [0, 1, 2, 3, -1]]
    log = log.set_axis(["time", "one", "other", "amount", "y"], axis=1)
    features = {"amount": log["amount"]}
    for entity in ("one", "other"):
        groups = log.groupby(entity)

        def sums(window, groups=groups):
            rolled = groups.rolling(window, on="time", closed="left")[["amount", "y"]].agg(["count", "sum"])
            return rolled.fillna(0).set_axis(np.concatenate(list(groups.indices.values()))).sort_index()

        for days in (1, 7, 30):
            own, late = sums(pd.Timedelta(days=days)), sums(WEEK + pd.Timedelta(days=days)) - sums(WEEK)
            mean = own["amount", "sum"] / own["amount", "count"]
            found = own["y", "count"], mean, log["amount"] / mean, late["y", "count"]
            share = late["y", "sum"] / late["y", "count"]
            features |= {f"{entity} {days} {at}": one for at, one in enumerate([*found, share])}
        idle = groups["time"].diff().dt.total_seconds()  # rows of one time must not see each other
        features[f"{entity} idle"] = idle.groupby([log[entity], log["time"]]).transform("max")
    features["new pair"] = log["time"] == log.groupby(["one", "other"])["time"].transform("min")
    X, is_known = pd.DataFrame(features), log["time"] <= log["time"][len(train) - 1] - WEEK
    model = XGBClassifier(n_estimators=200, learning_rate=0.05, max_depth=4, n_jobs=1)
    return model.fit(X[is_known], log["y"][is_known]).predict_proba(X[len(train) :])[:, 1]


def recall_in_top(labels: pd.Series, scores: np.ndarray) -> float:
    return labels.to_numpy()[np.argsort(-np.asarray(scores))[: len(labels) // 100]].sum() / labels.sum()


def trial(train: pd.DataFrame, new: pd.DataFrame, old: list[str] | None, folder: Path) -> dict[str, float]:
    folder.mkdir()
    for name, rows in (("train", train), ("new", new)):
        rows.to_csv(folder / f"{name}.csv", index=False)

    def scored(
        command: list[str], name: str, delay: tuple = (), history: tuple = ()
    ) -> tuple[pd.DataFrame, float]:
        run, model, out = (folder / f"{name}{ending}" for ending in (".run", ".model", ".csv"))
        steps = (
            ("run", folder / "train.csv", "--label", "y", "--out", run, *delay),
            ("fit", run, "--out", model),
            ("predict", model, folder / "new.csv", "--out", out, *history),
        )
        seconds = sum(measure(*command, *step).core_seconds for step in steps)
        return pd.read_csv(out), seconds

    ours, seconds = scored([THRESHGRID], "ours", ("--label-delay", "7d"), ("--history", folder / "train.csv"))
    expected = json.loads((folder / "ours.model/card.json").read_text())["expected"]
    (low, high), delivered = expected["intervals"]["f_measure"], f1_score(new["y"], ours["decision"])
    return {
        "auprc": average_precision_score(new["y"], ours["score"]),
        "script": average_precision_score(new["y"], script(train, new)),
        "recall": recall_in_top(new["y"], ours["score"]),
        "old": recall_in_top(new["y"], scored(old, "old")[0]["score"]) if old else np.nan,
        "promised": expected["means"]["f_measure"],
        "delivered": delivered,
        "covered": float(low <= delivered <= high),
        "seconds": seconds,
    }


def report(name: str, trials: list[dict[str, float]]) -> None:
    found = pd.DataFrame(trials)
    mean, first = found.mean(), found.dropna().mean()
    auprc = f"{mean['auprc']:.3f} against the script's {mean['script']:.3f}"
    finding(f"{name}, AUPRC", auprc, "no lower", mean["auprc"] >= mean["script"])
    recall = f"{first['recall']:.3f} against 0.2.0's {first['old']:.3f}"
    finding(f"{name}, recall in the top 1%", recall, "twice", first["recall"] >= 2 * first["old"])
    promise = f"{mean['promised']:.3f} promised, {mean['delivered']:.3f} delivered"
    finding(f"{name}, F-measure", f"{promise}, covered in {mean['covered']:.0%} of {len(found)}")
    finding(f"{name}, core-seconds", f"{mean['seconds']:.0f}")


def quality(data: Path, scratch: Path) -> None:
    """A folder card-log beside the credit card data, with train.csv and new.csv, is measured too."""
    old = release_command(scratch)
    if (folder := data.with_name("card-log")).exists():
        train, new = (pd.read_csv(folder / name, parse_dates=[0]) for name in ("train.csv", "new.csv"))
        report("card-log", [trial(train, new, old, scratch / "card-log")])
    for make in (logs.payments, logs.transfers):
        pairs = enumerate(logs.before_and_after(make(seed, 60_000)) for seed in range(SEEDS))
        name = make.__name__
        report(name, [trial(*pair, None if seed else old, scratch / f"{name}{seed}") for seed, pair in pairs])


def windows(rows: int) -> tuple[float, int]:
    """The seconds and the peak bytes of a process that builds every feature of two entities."""
    random = np.random.default_rng(0)
    log = np.empty((rows, 6), order="F")
    for place, limit in enumerate((180 * DAY, rows // 100, rows // 500, 100_000, rows, 2)):
        log[:, place] = random.integers(limit, size=rows)
    kinds = (("activity", ""), ("amount", "amount"), ("outcomes", ""))
    history = History(
        timeline=Timeline(column=Column(name="time", kind="date"), ticks=DAY, has_days=True, delay=7 * DAY),
        sources=(*(Column(name=name, kind="entity") for name in "ab"), Column(name="amount", kind="numeric")),
        tracks=(
            *(Track(kind=kind, entities=(name,), amount=amount) for name in "ab" for kind, amount in kinds),
            Track(kind="pair", entities=("a", "b")),
        ),
        windows=(DAY, 7 * DAY, 30 * DAY),
    )
    started = time.process_time()
    history_features(history, log, np.arange(rows))
    return time.process_time() - started, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def speed(scratch: Path) -> None:
    for rows in (1_000_000, 10_000_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, memory = pool.submit(windows, rows).result()
        took = f"{seconds:.1f} core-seconds and {memory / 1e9:.2f} GB"
        finding(f"History for {rows:,} rows", took, "60 s and 3 GB", seconds < 60 and memory < 3e9)

    train, new = logs.before_and_after(logs.payments(0, 200_000))
    model = threshgrid.run(train, scratch / "service", label="y", label_delay="7d").fit()
    history, times = model.history(train), []
    for payment in new[:RECORDS].to_dict("records"):
        started = time.perf_counter()
        model.predict(payment, history=history)
        history.add(payment)
        times.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(times, [50, 99])
    took = f"{median:.1f} ms at the median, {slow:.1f} ms at the 99th percentile"
    finding(f"One payment after {len(train):,}, scored and added", took, "20 ms", slow < 20)


def main(data: Path, scratch: Path) -> None:
    speed(scratch)
    quality(data, scratch)
