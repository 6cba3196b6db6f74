"""How often `check` calls a promise broken: on fresh rows of the same population, and on spoiled ones."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import threshgrid
from benchmarks.common import finding
from tests.support import pairs
from tests.support.risks import known_risk
from tests.support.studies import run_here

SEEDS = 50
CHECKS = 400
TECHNIQUES = ["f_measure", "recall if flagged <= 0.05", "expected_cost(fp=20, fn=amount)"]
STUDY = {
    "classifiers": {"logistic_regression": {}, "xgboost": {"params": {"n_estimators": 30, "max_depth": 3}}},
    "ratios": ["1:3"],
    "iterations": 1,
    "techniques": TECHNIQUES,
}


def independent(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    return known_risk(3000, 2 * seed)[0], known_risk(24_000, 2 * seed + 1)[0]


def customers(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, new = pairs.pair(pairs.repeated_customer, seed)
    return train, new.sort_values("customer_id")


def trials(kind, seed: int, out: Path) -> list[dict]:
    train, new = kind(seed)
    run_here(STUDY | {"seed": seed, "data": {"label": "y"}}, out, train)
    found = []
    for technique in TECHNIQUES:
        model = threshgrid.open_run(out).fit(technique=technique, anyway=True)
        flagged = model.predict(new)["decision"] == 1
        shuffled = new.assign(y=np.random.default_rng(seed).permutation(new["y"]))
        found.append(
            {
                "2,000 rows": model.check(new[:2000]).broken,
                "24,000 rows": model.check(new).broken,
                "only alerts reviewed": model.check(new.assign(y=new["y"].where(flagged))).broken,
                "no labels": model.check(new, no_labels=True).broken,
                "after retuning": model.retune(new[:3000]).check(new[3000:]).broken,
                "spoiled: shuffled labels": model.check(shuffled[:6000]).broken,
                "spoiled: nothing caught": model.check(new.assign(y=new["y"] * ~flagged)[:2000]).broken,
            }
        )
    return found


def power(scratch: Path) -> None:
    """Recall falls from a well-measured 0.6 to 0.3, and each check has 50 positives."""
    study = STUDY | {"techniques": ["precision if recall >= 0.6"], "data": {"label": "y"}}
    run_here(study, scratch / "power", known_risk(20_000, 0)[0])
    model, random = threshgrid.open_run(scratch / "power").fit(), np.random.default_rng(0)
    new = known_risk(100_000, 1)[0]
    positives, negatives = new[new["y"] == 1], new[new["y"] == 0]
    is_caught = model.predict(positives)["decision"] == 1
    for recall, most, least in ((0.6, 0.05, 0), (0.3, 1, 0.9)):
        weights = np.where(is_caught, recall / is_caught.sum(), (1 - recall) / (~is_caught).sum())
        months = (
            [
                positives.iloc[random.choice(len(weights), 50, p=weights)],
                negatives.sample(900, random_state=seed),
            ]
            for seed in range(CHECKS)
        )
        share = np.mean([model.check(pd.concat(month)).broken for month in months])
        target = f"at least {least:.0%}" if least else f"at most {most:.0%}"
        finding(
            f"A recall of {recall}",
            f"broken in {share:.1%} of {CHECKS} checks",
            target,
            least <= share <= most,
        )


def main(scratch: Path) -> None:
    warnings.simplefilter("ignore")
    power(scratch)
    for kind in (independent, customers):
        rows = [
            row for seed in range(SEEDS) for row in trials(kind, seed, scratch / f"{kind.__name__}{seed}")
        ]
        for case, share in pd.DataFrame(rows).mean().items():
            target = () if case.startswith("spoiled") else ("at most 5%", share <= 0.05)
            finding(f"{kind.__name__}, {case}", f"broken in {share:.1%} of {len(rows)} checks", *target)
