"""What `fit` promises, against what its model then does on rows that the run never saw."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

import threshgrid
from benchmarks.common import finding
from tests.support import pairs
from tests.support.studies import plan_of, run_here

SEEDS = 30
BUDGET = "recall if flagged <= 0.03"
STUDY = {
    "classifiers": {
        "logistic_regression": {},
        "xgboost": {"params": {"n_estimators": 40, "max_depth": 4}},
        "best_column": {},
    },
    "ratios": ["1:3", "original"],
    "techniques": ["f_measure", BUDGET],
    "keep_scores": False,
    "race": True,
}
KINDS = (
    *(
        "repeated_customer",
        "unnamed_patients",
        "merchants",
        "copied_rows",
        "oversampled",
        "late_labels",
        "drift",
    ),
    *("smooth_drift", "birth_dates", "sorted_by_amount", "tiny_weights", "filled_afterwards", "noise"),
)
SETTINGS = {
    "tiny_weights": {"weight": "w"},
    "filled_afterwards": {"drop": "refund"},
    "oversampled": {"copies": "drop"},
    "late_labels": {"label_delay": "80d"},
}
CROSSED_SEEDS = 12
MAX_EXCESS = 0.05


def crossed_trial(traps: tuple[str, ...], english: bool, seed: int) -> dict:
    """The default run on two traps at once. Questions are answered as they offer, and a leak is dropped."""
    train, new = pairs.crossed(traps, seed, english=english)
    settings, asked = {"label": "y"}, set()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            plan_of({"data": settings}, scratch, train)
        except threshgrid.InputError as stop:
            if delay := re.search(r"--label-delay (\w+)", str(stop)):
                settings["label_delay"], asked = delay[1], asked | {"late"}
            if "--copies drop" in str(stop):
                settings["copies"], asked = "drop", asked | {"copies"}
        if leaks := [
            one.column for one in plan_of({"data": settings}, scratch, train).manifest.open_leaks("data")
        ]:
            settings["drop"] = leaks
            asked.add("leak" if leaks == [pairs.column("investigator_hours", english)] else "a wrong leak")
        run_here({"seed": seed, "data": settings}, scratch, train)
        card, flagged = _deploy(Path(scratch), "f_measure", new)
    return {
        "traps": " and ".join(traps),
        "names": "English" if english else "c1, c2, ...",
        "asked all": asked >= {*traps} & {"late", "copies", "leak"},
        "asked wrongly": bool(asked - {*traps}),
        "promised": card.expected.means["f_measure"],
        "delivered": f1_score(new["y"], flagged),
    }


def crossed() -> None:
    cells = product(combinations(pairs.TRAPS, 2), (True, False), range(CROSSED_SEEDS))
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(pool.map(crossed_trial, *zip(*cells, strict=True)))
    table = results.assign(excess=results.promised - results.delivered).groupby(["traps", "names"]).mean()
    print(table.round(3).to_string())
    wrong, worst = results["asked wrongly"], table["excess"].max()
    finding("Runs that asked a wrong question", f"{wrong.sum()} of {len(wrong)}", "none", not wrong.any())
    finding(
        "Promised less delivered, worst cell", f"{worst:+.3f}", f"at most {MAX_EXCESS}", worst <= MAX_EXCESS
    )


def trial(source: str | Path, seed: int, out: Path) -> dict:
    """`source` is a made-up kind, or a real file of which a third is kept back."""
    if isinstance(source, Path):
        rows = pd.read_parquet(source)
        train, new = train_test_split(rows, test_size=1 / 3, stratify=rows["y"], random_state=seed)
    else:
        train, new = pairs.pair(getattr(pairs, source), seed)
    settings = SETTINGS.get(source, {})
    run_here(STUDY | {"seed": seed, "data": {"label": "y"} | settings}, out, train)
    (card, flagged), (_, within_budget) = (_deploy(out, technique, new) for technique in STUDY["techniques"])
    weights = new[settings["weight"]] if "weight" in settings else None
    delivered = f1_score(new["y"], flagged, sample_weight=weights)
    low, high = card.expected.intervals["f_measure"]
    return {
        "source": Path(source).stem,
        "promised": card.expected.means["f_measure"],
        "delivered": delivered,
        "covered": low <= delivered <= high,
        "width": high - low,
        "flagged": np.average(within_budget, weights=weights),
        "beats_chance": card.expected.beats_chance,
    }


def _deploy(out: Path, technique: str, new: pd.DataFrame) -> tuple:
    model = threshgrid.open_run(out).fit(technique=technique)
    with warnings.catch_warnings(action="ignore"):  # of drift, which is the point here
        return model.card, model.predict(new)["decision"] == 1


def _in_scratch(source: str | Path, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        return trial(source, seed, Path(scratch))


def trials(sources: list) -> Iterator[dict]:
    with ProcessPoolExecutor() as pool:
        yield from pool.map(
            _in_scratch, *zip(*((one, seed) for one in sources for seed in range(SEEDS)), strict=True)
        )


def summary(results: pd.DataFrame) -> pd.DataFrame:
    results = results.assign(
        gap=results.promised - results.delivered, in_budget=results.flagged.between(0.02, 0.04)
    )
    return results.groupby("source", sort=False).mean().round(3)


def main(data: Path) -> None:
    """The real files are those in a folder `suite` beside the credit card data, each labelled in `y`."""
    crossed()
    made_up = pd.DataFrame(trials(list(KINDS)))
    table = summary(made_up)
    print(table.to_string())
    covered = f"{made_up.covered.mean():.1%}; {table.covered.min():.0%} for the worst kind"
    finding(
        "95% intervals that cover what was delivered",
        covered,
        "90% for each kind",
        table.covered.min() >= 0.9,
    )
    shares = f"{table.flagged.min():.1%} to {table.flagged.max():.1%}"
    finding("A 3% budget flags, by kind", shares, "2% to 4%", table.flagged.between(0.02, 0.04).all())
    if files := sorted(data.with_name("suite").glob("*.parquet")):
        real = pd.DataFrame(trials(files))
        print(summary(real).to_string())
        gaps = real.promised - real.delivered
        mean = f"{gaps.mean():+.4f}, standard error {gaps.sem():.4f}"
        finding("Promised less delivered F-measure", mean, "within 0.01", abs(gaps.mean()) <= 0.01)
