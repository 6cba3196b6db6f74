"""Categories with many levels, text, and columns of noise: what they give, and what they cost."""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import threshgrid
from benchmarks.common import THRESHGRID, finding, measure
from benchmarks.defaults import at_effort, on_suite, script, trial

NOISY_FILES = ("bank", "claims", "pulsars", "satimage", "sick")
ROWS, NEW_ROWS, RECORDS = 20_000, 200_000, 300


def merchants(seed: int, rows: int = 100_000) -> pd.DataFrame:
    """3% of 5,000 merchants are risky."""
    random, is_risky = np.random.default_rng(seed), np.random.default_rng(0).random(5000) < 0.03
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(2), columns=list("abcd"))
    merchant = random.integers(0, 5000, rows)
    label = random.random(rows) < np.where(is_risky[merchant], 0.5, 0.005) * np.exp(0.2 * frame["a"])
    return frame.assign(merchant=codes(merchant), y=label.astype(int))


def codes(numbers: np.ndarray) -> list[str]:
    return [f"m{number}" for number in numbers]


def sentences(random: np.random.Generator, rows: int) -> list[str]:
    """Twelve of 5,000 made-up words each, of which some are far commoner than others."""
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (5000, 6))
    words = np.array(list(map("".join, letters)))
    return list(map(" ".join, words[random.zipf(1.2, (rows, 12)) % len(words)]))


def many_levels(scratch: Path) -> None:
    train, new, out = (scratch / f"merchants-{part}.parquet" for part in ("train", "new", "out"))
    merchants(1).to_parquet(train)
    (rows := merchants(2)).drop(columns="y").to_parquet(new)
    found = []
    for contender in (at_effort("normal"), partial(script, sys.executable, "catboost")):
        out.unlink(missing_ok=True)
        seconds = sum(contender(train, new, out).values())
        found.append((roc_auc_score(rows["y"], pd.read_parquet(out)["score"]), seconds))
    (ours, our_seconds), (theirs, their_seconds) = found
    finding("5,000 merchants, AUC", f"{ours:.3f} against {theirs:.3f}", "within 0.01", ours > theirs - 0.01)
    took = f"{our_seconds:.0f} against {their_seconds:.0f}"
    finding("5,000 merchants, core-seconds", took, "less", our_seconds < their_seconds)


def spam(data: Path, scratch: Path) -> None:
    messages = data.with_name("sms.parquet")
    found = pd.DataFrame(trial("sms", at_effort("normal"), messages, split, scratch) for split in range(3))
    auprc, seconds = found[["auprc", "all"]].mean()
    finding("Text messages, AUPRC", f"{auprc:.3f} in {seconds:.0f} core-seconds", "0.98", auprc >= 0.98)


def noise(data: Path, scratch: Path) -> None:
    """Files of the suite with one more column, against the last figures of `defaults`."""
    files = [data.with_name("suite") / f"{name}.parquet" for name in NOISY_FILES]
    plain = on_suite(data, scratch)("normal", at_effort("normal"), files=files)
    makers = {"codes": lambda random, rows: codes(random.integers(0, rows // 8, rows)), "words": sentences}
    for name, make in makers.items():
        (scratch / name).mkdir()
        changes = []
        for (stem, split), before in plain.iterrows():
            rows = pd.read_parquet(data.with_name("suite") / f"{stem}.parquet")
            file = scratch / name / f"{stem}.parquet"
            rows.assign(extra=make(np.random.default_rng(split), len(rows))).to_parquet(file)
            after = trial(name, at_effort("normal"), file, split, scratch / name)
            card = json.loads((scratch / name / f"{name}-{stem}-{split}-out.model/card.json").read_text())
            promised = card["expected"]["means"]["f_measure"]
            changes.append((after["auprc"] - before["auprc"], promised - before["gap"] - before["f_measure"]))
        (auprc, promise), (error, promise_error) = np.mean(changes, axis=0), pd.DataFrame(changes).sem()
        finding(f"Random {name}, AUPRC", f"{auprc:+.3f} ± {error:.3f}", "-0.005", auprc > -0.005)
        is_level = promise < 2 * promise_error
        finding(f"Random {name}, the promise", f"{promise:+.3f} ± {promise_error:.3f}", "no rise", is_level)


def wide(scratch: Path) -> None:
    random = np.random.default_rng(0)
    numbers = random.integers(0, 10_000, (30, 200_000))
    label = random.random(200_000) < np.where(numbers[0] % 50 == 0, 0.4, 0.01)
    frame = pd.DataFrame({f"kind_{place}": codes(column) for place, column in enumerate(numbers)})
    frame.assign(y=label).to_parquet(scratch / "wide.parquet")
    usage = measure(
        THRESHGRID,
        "run",
        scratch / "wide.parquet",
        "--label",
        "y",
        "--out",
        scratch / "wide",
        sums_memory=True,
    )
    took = f"{usage.memory / 1e9:.2f} GB in all processes, and {usage.core_seconds:.0f} core-seconds"
    finding("200,000 rows of 30 categories with 10,000 levels", took, "2 GB", usage.memory < 2e9)


def with_kind(kind: str, rows: int) -> pd.DataFrame:
    """Five numbers, and columns of one kind that tell about the label too."""
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.normal(size=(rows, 5)).round(3), columns=list("abcde"))
    level, days = random.integers(0, 2000, rows), pd.to_timedelta(random.integers(0, 9000, rows), "D")
    born, is_risky = pd.Timestamp("1950-01-01") + days, level < 200
    more = {
        "numbers": lambda: {"x": level / 7},
        "a category": lambda: {"x": codes(level)},
        "dates": lambda: {"x": born, "z": born + pd.to_timedelta(level, "D")},
        "a text": lambda: {"x": np.char.add(sentences(random, rows), np.where(is_risky, " urgent", ""))},
    }[kind]()
    return frame.assign(**more, y=(frame["a"] + 1.5 * is_risky + random.normal(size=rows) > 2.6).astype(int))


def timings(scratch: Path) -> None:
    for kind in ("numbers", "a category", "dates", "a text"):
        train, new, out = (scratch / f"{kind} {part}.csv" for part in ("train", "new", "out"))
        with_kind(kind, ROWS).to_csv(train, index=False)
        (rows := with_kind(kind, NEW_ROWS).drop(columns="y")).to_csv(new, index=False)
        seconds = at_effort("normal")(train, new, out)
        model, started = threshgrid.load_model(out.with_suffix(".model")), time.perf_counter()
        for record in rows[:RECORDS].to_dict("records"):
            model.predict(record)
        record = 1000 * (time.perf_counter() - started) / RECORDS
        steps = ", ".join(f"{step} {value:.1f}" for step, value in seconds.items())
        finding(f"With {kind}", f"{steps} core-seconds; one record {record:.1f} ms", "10 ms", record < 10)


def main(data: Path, scratch: Path) -> None:
    timings(scratch)
    wide(scratch)
    spam(data, scratch)
    many_levels(scratch)
    noise(data, scratch)
