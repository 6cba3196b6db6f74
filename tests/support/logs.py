"""Made-up logs, in which a row says little and its past says much. Each is in order of time."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/payments.py"))
START, payments, spells = EXAMPLE["START"], EXAMPLE["payments"], EXAMPLE["spells"]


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
