"""Writes a made-up log of payments for docs/data.md.

    python examples/payments.py FOLDER

spring.csv is the log to learn from. Three weeks later, today.csv has one day's payments, log.csv has all so
far, and since.csv has those after the spring. In each, the labels of the last week are empty.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-01")


def spells(random, owners, share, length, days, day, owner):
    """Which rows fall in the one bad spell that a share of the owners have."""
    starts = np.where(random.random(owners) < share, random.uniform(-length, days, owners), np.nan)
    return (day - starts[owner] >= 0) & (day - starts[owner] < length)


def payments(seed=0, rows=12_000, days=110):
    """Shops are skimmed for a month, and stolen cards pay large sums for ten days."""
    random, cards, shops = np.random.default_rng(seed), rows // 60, rows // 120
    day = np.sort(days * random.random(rows))
    card, shop = random.integers(cards, size=rows), random.integers(shops, size=rows)
    is_skimmed = spells(random, shops, 0.15, 30, days, day, shop) & (random.random(rows) < 0.7)
    is_stolen = spells(random, cards, 0.3, 10, days, day, card) & (random.random(rows) < 0.5)
    size = random.normal(3.5, 1, cards)[card] + random.normal(0, 0.25, rows) + 1.5 * is_stolen
    return pd.DataFrame(
        {
            "paid_at": (START + pd.to_timedelta(day, "D")).floor("s"),
            "card_id": [f"K{number}" for number in card],
            "shop": [f"S{number}" for number in shop],
            "amount": np.exp(size).round(2),
            "y": (is_skimmed | is_stolen).astype(int),
        }
    )


def as_known_on(log, day):
    """The log at the end of that day, counted from its start."""
    end = START + pd.Timedelta(days=day + 1)
    log = log[log["paid_at"] < end]
    return log.assign(y=log["y"].astype("Int8").where(log["paid_at"] < end - pd.Timedelta(days=7)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    whole = payments(rows=20_000)
    spring, yesterday, log = (as_known_on(whole, day) for day in (87, 107, 108))
    today = log[len(yesterday) :].drop(columns="y")
    for name, rows in {"spring": spring, "today": today, "log": log, "since": log[len(spring) :]}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
