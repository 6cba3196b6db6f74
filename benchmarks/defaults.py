"""The default run against release 0.2.0's and against other tools, on rows that none of them saw.

The files are those in a folder `suite` beside the credit card data, each labelled in `y`. The defaults were
chosen on split 0. The others' figures take a core-hour, so they are kept in runs/bench-defaults. Delete it to
measure them again.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import train_test_split

from benchmarks.common import ROOT, THRESHGRID, finding, measure
from tests.support.studies import rare_events
from threshgrid.tasks.store.folder import RunFolder

SPLITS = 3
RELEASE = "3850326"  # 0.2.0
BUDGET = "recall if flagged <= 0.03"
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
    """Unpacks release 0.2.0, and gives the command that runs it."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / RELEASE, filter="data")
    python = ["env", f"PYTHONPATH={scratch / RELEASE}", sys.executable, "-P"]
    return [*python, "-c", "from threshgrid.cli.main import main; main()"]


def trial(name: str, contender: Contender, file: Path, split: int, scratch: Path) -> dict:
    """The contender's figures on the third of the file that is kept back."""
    rows, stem = pd.read_parquet(file), f"{name}-{file.stem}-{split}".replace(".", "_")
    train, new = train_test_split(rows, test_size=1 / 3, stratify=rows["y"], random_state=split)
    paths = [scratch / f"{stem}-{part}.parquet" for part in ("train", "new", "out")]
    train.to_parquet(paths[0], index=False)
    new.drop(columns="y").to_parquet(paths[1], index=False)
    seconds, out = contender(*paths), pd.read_parquet(paths[2])
    truth, flagged = new["y"].to_numpy(), out["decision"].astype(int).to_numpy()
    return {
        "file": file.stem,
        "split": split,
        "auprc": average_precision_score(truth, out["score"]),
        "f_measure": f1_score(truth, flagged),
        "run": seconds["run"],
        "all": sum(seconds.values()),
    } | (promises(*paths[1:], truth, flagged) if name == "normal" else {})


def promises(new: Path, out: Path, truth: np.ndarray, flagged: np.ndarray) -> dict:
    """The default run's promise, whether it covers what new rows got, and how a budget is spent on them."""
    run, model = out.with_suffix(".run"), out.with_suffix(".model")
    expected = json.loads((model / "card.json").read_text())["expected"]
    promised, (low, high) = expected["means"]["f_measure"], expected["intervals"]["f_measure"]
    resamples = np.random.default_rng(0).integers(len(truth), size=(200, len(truth)))
    own_reach = 1.96 * np.std([f1_score(truth[rows], flagged[rows]) for rows in resamples])
    gap = promised - f1_score(truth, flagged)

    measure(THRESHGRID, "run", run, "--technique", BUDGET)
    measure(THRESHGRID, "fit", run, "--out", model := out.with_suffix(".budget"))
    measure(THRESHGRID, "predict", model, new, "--out", out)
    return {
        "gap": gap,
        "covered": float(abs(gap) <= np.hypot((high - low) / 2, own_reach)),
        "inside": float(low <= f1_score(truth, flagged) <= high),
        "budget": pd.read_parquet(out)["decision"].astype(int).mean(),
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


def compare(name: str, ours: pd.DataFrame, theirs: pd.DataFrame, **least_gaps: float) -> float:
    """Prints both sides on the trials that both have, and returns our CPU as a multiple of theirs."""
    ours, theirs = ours.align(theirs, join="inner")
    for column in ("auprc", "f_measure"):
        gaps, least = ours[column] - theirs[column], least_gaps.get(column)
        by_file, unseen = gaps.groupby("file").mean(), gaps.drop(0, level="split", errors="ignore")
        text = (
            f"{ours[column].mean():.3f} against {theirs[column].mean():.3f} ({gaps.mean():+.3f}, standard "
            f"error {gaps.sem():.3f}; {unseen.mean():+.3f} without split 0; ahead on {(by_file > 0).sum()} "
            f"of {len(by_file)} files)"
        )
        finding(f"{name}, {column}", text, f"{least or 0:+}", None if least is None else gaps.mean() >= least)
    finding(f"{name}, core-seconds a file", f"{ours['all'].mean():.1f} against {theirs['all'].mean():.1f}")
    return ours["all"].sum() / theirs["all"].sum()


def on_suite(data: Path, scratch: Path) -> Callable[..., pd.DataFrame]:
    if not (files := sorted(data.with_name("suite").glob("*.parquet"))):
        sys.exit(f"There is no folder {data.with_name('suite')}.")
    return partial(trials, files=files, splits=SPLITS, scratch=scratch, keep=True)


def at_effort(effort: str) -> Contender:
    return partial(threshgrid, [THRESHGRID], [] if effort == "normal" else ["--effort", effort])


def suite(data: Path, scratch: Path) -> None:
    measured = on_suite(data, scratch)
    ours = measured("normal", at_effort("normal"), keep=False)
    print(ours.groupby("file").mean().round(3).to_string())
    gap, covered, budget = ours[["gap", "covered", "budget"]].mean()
    gaps = f"{gap:+.3f}, standard error {ours['gap'].sem():.3f}"
    finding("Promised less delivered F-measure", gaps, "within 0.015", abs(gap) <= 0.015)
    finding("Intervals that cover it", f"{covered:.0%}", "90%", covered >= 0.9)
    finding("The same, without the new rows' own noise", f"{ours['inside'].mean():.0%}")
    finding("A 3% budget flags", f"{budget:.2%}", "2.7% to 3.3%", 0.027 <= budget <= 0.033)

    catboost = measured("catboost", partial(script, sys.executable, "catboost"))
    cpu = compare("CatBoost", ours, catboost, auprc=0.02, f_measure=0)
    finding("Our CPU against CatBoost's", f"{cpu:.2f}x", "half", cpu <= 0.5)
    release = partial(threshgrid, release_command(scratch), ["--workers", 1])
    compare("0.2.0", ours, measured("0.2.0", release, splits=2), auprc=0.01)

    lightgbm = measured("lightgbm", partial(script, sys.executable, "lightgbm"))
    compare("LightGBM", ours, lightgbm)
    cpu = compare("quick, LightGBM", measured("quick", at_effort("quick"), keep=False), lightgbm, auprc=0.015)
    finding("quick's CPU against LightGBM's", f"{cpu:.1f}x", "4x", cpu <= 4)
    against_autogluon(ours, measured)


def against_autogluon(ours: pd.DataFrame, measured: Callable[..., pd.DataFrame]) -> None:
    """AUTOGLUON names the Python of an environment that has autogluon.tabular."""
    if python := os.environ.get("AUTOGLUON"):
        autogluon = measured("autogluon", partial(script, python, "autogluon"), splits=1)
        compare("AutoGluon", ours, autogluon, auprc=0, f_measure=0)


def thorough(data: Path, scratch: Path) -> None:
    """`thorough` on one split of each file, against the last figures of `normal` and AutoGluon."""
    measured = on_suite(data, scratch)
    ours = measured("thorough", at_effort("thorough"), splits=1, keep=False)
    compare("thorough against normal", ours, measured("normal", at_effort("normal"), splits=1), auprc=0)
    against_autogluon(ours, measured)


def credit_card(data: Path, scratch: Path) -> None:
    """The default run takes `Time` for a clock. Without that column, it has the paper's kind of folds."""
    for name, options, least in (("forward in time", [], 0.788), ("without Time", ["--drop", "Time"], 0.862)):
        run, model = scratch / f"{name} run", scratch / f"{name} model"
        usage = measure(THRESHGRID, "run", data, "--label", "Class", "--out", run, *options)
        minutes = usage.core_seconds / 60
        finding(f"The default run, {name}", f"{minutes:.1f} core-minutes", "3", minutes <= 3)
        finding("fit", f"{measure(THRESHGRID, 'fit', run, '--out', model).core_seconds:.0f} core-seconds")
        card = json.loads((model / "card.json").read_text())
        auprc = card["expected"]["means"]["auprc"]
        finding(f"Promised AUPRC of {card['classifier']}", f"{auprc:.3f}", f"{least}", auprc >= least)


def overhead(data: Path, scratch: Path) -> None:
    """A study whose fits take a tenth of a second, from start to exit: the best of three runs."""
    rare_events(1000, 80).to_csv(scratch / "data.csv", index=False)
    source = (scratch / "data.csv", "--label", "y")
    study = (*source, "--classifiers", "logistic_regression", "--iterations", 1)
    for name, command in (("now", [THRESHGRID]), ("0.2.0", release_command(scratch))):
        runs = []
        for out in (scratch / f"{name}-{repeat}" for repeat in range(3)):
            started, usage = time.time(), measure(*command, "run", *study, "--out", out)
            runs.append((usage.seconds, usage.core_seconds, first_fit(out) - started))
        seconds, cpu, first = np.min(runs, axis=0)
        finding(
            f"{name}, to the first fit", f"{first:.1f} s", "2.5 s", first <= 2.5 if name == "now" else None
        )
        took = f"{seconds:.1f} s, {cpu:.1f} core-seconds"
        finding(f"{name}, to the exit", took, "4 s", seconds <= 4 if name == "now" else None)
    source = (data.with_name("suite") / "claims.parquet", "--label", "y", "--out", scratch / "claims")
    plan, run = (measure(THRESHGRID, verb, *source).core_seconds for verb in ("plan", "run"))
    finding("plan against run, on claims", f"{plan:.1f} against {run:.1f} core-seconds")


def first_fit(run: Path) -> float:
    """When the run's first unit began."""
    attempts = RunFolder(run).read_table("attempts").to_pandas()
    return (attempts["finished_at"] - attempts["seconds"]).min()
