"""Made-up logs, in which a row says little and its past says much. Each is in order of time."""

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


def transfers(seed=0, rows=60_000, days=200):
    """Dates alone, and German names. Mules collect for six weeks, and hijacked senders pay strangers."""
    random, senders, payees = np.random.default_rng(seed), rows // 40, rows // 60
    day, sender = days * random.random(rows), random.integers(senders, size=rows)
    payee = (7 * sender + random.integers(3, size=rows)) % payees
    is_odd, is_burst = random.random(rows) < 0.05, np.arange(rows) < rows // 200
    day[is_burst] = np.repeat(random.uniform(0, days - 4, rows // 1000), 5) + random.uniform(
        0, 4, rows // 200
    )
    sender[is_burst] = np.repeat(random.integers(senders, size=rows // 1000), 5)
    payee = np.where(is_odd | is_burst, random.integers(payees, size=rows), payee)
    is_mule = spells(random, payees, 0.05, 42, days, day, payee) & (random.random(rows) < 0.8)
    frame = pd.DataFrame(
        {
            "Buchungstag": (START + pd.to_timedelta(day, "D")).floor("D"),
            "Absender": [f"DE{number:05d}" for number in sender],
            "Empfänger": 1_000_003 + 7919 * payee,
            "Betrag": random.lognormal(5 + 0.7 * is_burst, 1).round(2),
            "Kanal": random.choice(["App", "Web", "Filiale"], rows),
            "y": (is_burst | is_mule).astype(int),
        }
    )
    return frame.iloc[np.argsort(day)].reset_index(drop=True)


def before_and_after(log, share=0.8):
    """The log cut at a midnight."""
    times = log.iloc[:, 0]
    is_early = times < times.quantile(share).floor("D")
    return log[is_early], log[~is_early].reset_index(drop=True)
