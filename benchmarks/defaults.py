"""The default run against release 0.1.0's and against other tools, on rows that none of them saw.

The files are those in a folder `suite` beside the credit card data, each labelled in `y`. The others'
figures take two core-hours, so they are kept in runs/bench-defaults. Delete it to measure them again.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import train_test_split

from benchmarks.common import ROOT, THRESHGRID, finding, measure
from tests.support.studies import rare_events

SPLITS = 3
RELEASE = "1b35c9f"  # 0.1.0
KEPT = ROOT / "runs" / "bench-defaults"

# Takes the training file, the new rows and the file to write. Returns the core-seconds of each step.
Contender = Callable[[Path, Path, Path], dict[str, float]]


def threshgrid(command: list, options: list, train: Path, new: Path, out: Path) -> dict[str, float]:
    run, model = out.with_suffix(".run"), out.with_suffix(".model")
    steps = {
        "run": ("run", train, "--label", "y", "--out", run, *options),
        "fit": ("fit", run, "--out", model),
        "predict": ("predict", model, new, "--out", out),
    }
    return {name: measure(*command, *step).core_seconds for name, step in steps.items()}


def script(python: str, name: str, *files: Path) -> dict[str, float]:
    return {"run": measure(python, ROOT / "benchmarks" / "contenders.py", name, *files).core_seconds}


def release_command(scratch: Path) -> list[str]:
    """Unpacks release 0.1.0, and gives the command that runs it."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / "release", filter="data")
    python = ["env", f"PYTHONPATH={scratch / 'release'}", sys.executable, "-P"]
    return [*python, "-c", "from cluster.cli import main; main()"]


def trial(name: str, contender: Contender, file: Path, split: int, scratch: Path) -> dict:
    """The contender's figures on the third of the file that is kept back."""
    rows, stem = pd.read_parquet(file), f"{name}-{file.stem}-{split}".replace(".", "_")
    train, new = train_test_split(rows, test_size=1 / 3, stratify=rows["y"], random_state=split)
    paths = [scratch / f"{stem}-{part}.parquet" for part in ("train", "new", "out")]
    train.to_parquet(paths[0], index=False)
    new.drop(columns="y").to_parquet(paths[1], index=False)
    seconds, out = contender(*paths), pd.read_parquet(paths[2])
    return {
        "file": file.stem,
        "split": split,
        "auprc": average_precision_score(new["y"], out["score"]),
        "f_measure": f1_score(new["y"], out["decision"].astype(int)),
        "run": seconds["run"],
        "all": sum(seconds.values()),
    }


def trials(name: str, contender: Contender, files: list[Path], splits: int, scratch: Path, keep: bool):
    """A row for each file and split. With `keep`, one that was measured before is read."""
    KEPT.mkdir(parents=True, exist_ok=True)
    rows = []
    for split in range(splits):
        for file in files:
            path = KEPT / f"{name}-{file.stem}-{split}.json"
            if not (keep and path.exists()):
                path.write_text(json.dumps(trial(name, contender, file, split, scratch)))
            rows.append(json.loads(path.read_text()))
    return pd.DataFrame(rows).set_index(["file", "split"])


def compare(name: str, ours: pd.DataFrame, theirs: pd.DataFrame, target: str = "") -> pd.Series:
    """Prints both sides on the splits that both have, and returns our CPU as a multiple of theirs."""
    ours = ours.loc[theirs.index]
    for column in ("auprc", "f_measure"):
        gaps = ours[column] - theirs[column]
        both = f"{ours[column].mean():.3f} against {theirs[column].mean():.3f}"
        gap = f"{gaps.mean():+.3f}, standard error {gaps.sem():.3f}, {len(gaps)} trials"
        met = gaps.mean() >= 0 if column in target else None
        finding(f"{name}, {column}", f"{both} ({gap})", "no lower", met)
    for column, steps in (("run", "run"), ("all", "run, fit and predict")):
        seconds = f"{ours[column].mean():.0f} against {theirs[column].mean():.0f} core-seconds a file"
        finding(f"{name}, {steps}", seconds)
    return ours[["run", "all"]].sum() / theirs[["run", "all"]].sum()


def suite(data: Path, scratch: Path) -> None:
    """AUTOGLUON names the Python of an environment that has autogluon.tabular."""
    files = sorted(data.with_name("suite").glob("*.parquet"))
    if not files:
        finding("Skipped", f"there is no folder {data.with_name('suite')}")
        return
    on_suite = partial(trials, files=files, splits=SPLITS, scratch=scratch, keep=True)
    ours = on_suite("normal", partial(threshgrid, [THRESHGRID], []), keep=False)
    print(ours.groupby("file").mean().round(3).to_string())

    release = partial(threshgrid, release_command(scratch), ["--workers", 1])
    theirs = on_suite("0.1.0", release, splits=1)
    cpu = compare("0.1.0", ours, theirs, "auprc f_measure")["run"]
    finding("Our share of 0.1.0's CPU", f"1/{1 / cpu:.1f}", "an eighth", cpu <= 1 / 8)
    theirs = on_suite("catboost", partial(script, sys.executable, "catboost"))
    cpu = compare("CatBoost", ours, theirs, "auprc")["all"]
    finding("Our CPU against CatBoost's", f"{cpu:.1f}x", "3.5x", cpu <= 3.5)
    theirs = on_suite("lightgbm", partial(script, sys.executable, "lightgbm"))
    compare("LightGBM", ours, theirs, "auprc f_measure")
    if python := os.environ.get("AUTOGLUON"):
        compare(
            "AutoGluon",
            ours,
            on_suite("autogluon", partial(script, python, "autogluon"), splits=1),
            "auprc f_measure",
        )


def efforts(data: Path, scratch: Path) -> None:
    """`quick` and `thorough` against `normal`, on one split of each file."""
    files = sorted(data.with_name("suite").glob("*.parquet"))
    found = {
        effort: trials(
            effort, partial(threshgrid, [THRESHGRID], ["--effort", effort]), files, 1, scratch, False
        )
        for effort in ("normal", "quick", "thorough")
    }
    for effort in ("quick", "thorough"):
        compare(f"{effort} against normal", found[effort], found["normal"])


def credit_card(data: Path, scratch: Path) -> None:
    """The default run takes `Time` for a clock. Without that column, it has the paper's kind of folds."""
    for name, options in (("forward in time", []), ("without Time", ["--drop", "Time"])):
        run, model = scratch / f"{name} run", scratch / f"{name} model"
        minutes = (
            measure(THRESHGRID, "run", data, "--label", "Class", "--out", run, *options).core_seconds / 60
        )
        finding(f"The default run, {name}", f"{minutes:.1f} core-minutes", "15", minutes <= 15)
        measure(THRESHGRID, "fit", run, "--out", model)
        card = json.loads((model / "card.json").read_text())
        auprc = card["expected"]["means"]["auprc"]
        finding(
            f"Promised AUPRC of {card['classifier']} {card['ratio']}", f"{auprc:.3f}", "0.85", auprc >= 0.85
        )


def overhead(data: Path, scratch: Path) -> None:
    """A study whose fits take half a second, from start to exit: the best of three runs."""
    rare_events(1000, 80).to_csv(scratch / "data.csv", index=False)
    study = (scratch / "data.csv", "--label", "y", "--classifiers", "logistic_regression", "--iterations", 1)
    now, before = (
        [measure(*command, "run", *study, "--out", scratch / f"{name}-{repeat}") for repeat in range(3)]
        for name, command in (("now", [THRESHGRID]), ("before", release_command(scratch)))
    )
    for what in ("seconds", "core_seconds"):
        ours, theirs = (min(getattr(usage, what) for usage in runs) for runs in (now, before))
        finding(what, f"{ours:.1f} against 0.1.0's {theirs:.1f}", "a third less", ours <= 2 / 3 * theirs)
