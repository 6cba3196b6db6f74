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
CROWDED_SEEDS = 100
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


def trial(source: str, seed: int, out: Path) -> dict:
    train, new = pairs.pair(getattr(pairs, source), seed)
    settings = SETTINGS.get(source, {})
    run_here(STUDY | {"seed": seed, "data": {"label": "y"} | settings}, out, train)
    (card, flagged), (_, within_budget) = (_deploy(out, technique, new) for technique in STUDY["techniques"])
    weights = new[settings["weight"]] if "weight" in settings else None
    delivered = f1_score(new["y"], flagged, sample_weight=weights)
    low, high = card.expected.intervals["f_measure"]
    return {
        "source": source,
        "promised": card.expected.means["f_measure"],
        "delivered": delivered,
        "covered": low <= delivered <= high,
        "width": high - low,
        "flagged": np.average(within_budget, weights=weights),
        "beats_chance": card.expected.beats_chance,
    }


def _deploy(out: Path, technique: str, new: pd.DataFrame) -> tuple:
    model = threshgrid.open_run(out).fit(technique=technique, anyway=True)
    with warnings.catch_warnings(action="ignore"):  # of drift, which is the point here
        return model.card, model.predict(new)["decision"] == 1


def _in_scratch(source: str, seed: int) -> dict:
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


def crowded_trial(seed: int) -> float:
    """Promised less delivered F-measure, where 24 arms race on 400 rows."""
    random = np.random.default_rng(seed)
    y = np.r_[random.permutation(400) < 40, random.random(20_000) < 0.1]
    rows = pd.DataFrame(random.normal(size=(len(y), 10)) + np.outer(y, np.linspace(0.9, 0, 10)))
    rows = rows.add_prefix("x").assign(y=y.astype(int))
    classifiers = {
        "logistic_regression": {"grid": {"C": [0.01, 1.0]}},
        "lightgbm": {
            "params": {"n_estimators": 20},
            "grid": {"num_leaves": [2, 4, 8], "extra_trees": [True, False]},
        },
    }
    study = {"classifiers": classifiers, "ratios": ["1:1", "1:3", "original"], "techniques": ["f_measure"]}
    with tempfile.TemporaryDirectory() as scratch:
        run_here(study | {"seed": seed, "iterations": 2, "data": {"label": "y"}}, scratch, rows[:400])
        card, flagged = _deploy(Path(scratch), "f_measure", rows[400:])
    return card.expected.means["f_measure"] - f1_score(rows["y"][400:], flagged)


def crowded() -> None:
    with ProcessPoolExecutor() as pool:
        gaps = pd.Series(pool.map(crowded_trial, range(CROWDED_SEEDS)))
    mean = f"{gaps.mean():+.3f}, standard error {gaps.sem():.3f}"
    finding("Promised less delivered, 24 arms on 400 rows", mean, "within 0.02", abs(gaps.mean()) <= 0.02)


def main() -> None:
    crossed()
    crowded()
    singly()


def singly() -> None:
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
