"""Made-up kinds of file on which plain cross-validation promises more than a model delivers.

Each takes a random generator and gives the training rows or, with `new`, the rows that come later.
"""

import numpy as np
import pandas as pd


def pair(kind, seed=0):
    return tuple(kind(np.random.default_rng(2 * seed + new), new).astype({"y": int}) for new in (0, 1))


def repeated_customer(rng, new):
    customers = 4000 if new else 700
    traits = rng.normal(size=(customers, 5))
    label = traits[:, 0] + 1.5 * rng.normal(size=customers) > 2.6
    who = rng.permutation(np.repeat(np.arange(customers), 6))
    rows = pd.DataFrame(traits[who].round(2), columns=["income", "tenure", "age", "limit", "rating"])
    amount = rng.gamma(2, 50, len(who)).round(2)
    return rows.assign(amount=amount, customer_id=who + 100_000 * (1 + new), y=label[who])


def copied_rows(rng, new):
    rows = pd.DataFrame(rng.normal(size=(20_000 if new else 2500, 6)).round(2), columns=list("abcdef"))
    rows["y"] = rows["a"] + 1.2 * rng.normal(size=len(rows)) > 2.1
    return rows if new else pd.concat([rows, rows])


def late_labels(rng, new):
    """The fraud of the last weeks has not been found yet."""
    day = np.sort(rng.integers(730, 820, 20_000) if new else rng.integers(0, 730, 8000))
    rows = pd.DataFrame(rng.normal(size=(len(day), 3)).round(3), columns=list("abc"))
    label = 2 * rows["a"] * rows["b"] + rows["c"] + 0.7 * rng.normal(size=len(day)) > 3
    rows["filed"] = (pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    if not new:
        label &= rng.random(len(day)) < np.clip((710 - day) / 60, 0, 1)
        rows.loc[100, "filed"] = None
    return rows.assign(y=label)


def drift(rng, new):
    """What marks a positive changes every year."""
    year = np.repeat([2025] if new else [2021, 2022, 2023, 2024], 20_000 if new else 2000)
    signs = rng.normal(size=(len(year), 6))
    signal = 0.8 * signs[:, 0] + 1.6 * signs[np.arange(len(year)), year - 2020]
    rows = pd.DataFrame(signs.round(2), columns=list("abcdef"))
    number = np.arange(len(year)) + 8000 * new
    return rows.assign(year=year, policy_no=number, y=signal + 0.7 * rng.normal(size=len(year)) > 2.8)


def sorted_by_amount(rng, new):
    amount = rng.lognormal(11, 1, 20_000 if new else 3000).round().astype(int)
    other = rng.normal(size=len(amount)).round(4)
    label = np.log(amount) - 11 + 0.3 * other + 0.6 * rng.normal(size=len(amount)) > 1.8
    return pd.DataFrame({"amount": amount, "other": other, "y": label}).sort_values("amount")


def tiny_weights(rng, new):
    rows = pd.DataFrame(rng.normal(size=(20_000 if new else 4000, 4)).round(3), columns=list("abcd"))
    weight = rng.uniform(0.5, 1.5, len(rows))
    label = rows["a"] * rows["b"] + 0.5 * rows["c"] + 0.3 * rng.normal(size=len(rows)) > 1.6
    return rows.assign(w=weight / weight.sum(), y=label)


def filled_afterwards(rng, new):
    """`refund` is entered only once a case is known to be positive."""
    signal = rng.normal(size=20_000 if new else 3000).round(2)
    label = signal + rng.normal(size=len(signal)) > 2
    known = label & (rng.random(len(label)) < 0.9) & (not new)
    refund = np.where(known, rng.gamma(2, 100, len(label)).round(2), np.nan)
    return pd.DataFrame({"a": signal, "refund": refund, "y": label})


def noise(rng, new):
    rows = pd.DataFrame(rng.normal(size=(20_000 if new else 400, 10)).round(2), columns=list("abcdefghij"))
    return rows.assign(y=rng.random(len(rows)) < 0.08)


def oversampled(rng, new):
    """The positives were drawn again and again before the file was saved."""
    rows = copied_rows(rng, new).drop_duplicates()
    extra = rows[rows["y"]].sample(0 if new else 1200, replace=True, random_state=rng)
    return pd.concat([rows, extra]).sample(frac=1, random_state=rng)


def unnamed_patients(rng, new):
    """A text column with a name that says nothing, and a label that only mostly follows it."""
    patients = 5000 if new else 600
    traits = rng.normal(size=(patients, 4)).round(2)
    risk = traits[:, 0] + 1.2 * rng.normal(size=patients)
    who = rng.integers(0, patients, 5 * patients)
    rows = pd.DataFrame(traits[who], columns=list("abcd")).assign(pulse=rng.normal(70, 9, len(who)).round(1))
    return rows.assign(
        k=[f"{'AB'[new]}{one:x}z" for one in who], y=risk[who] + rng.normal(size=len(who)) > 2.5
    )


def merchants(rng, new):
    """A merchant shifts the risk, and new rows have the same merchants."""
    shop = rng.integers(0, 40, 20_000 if new else 3000)
    rows = pd.DataFrame(rng.normal(size=(len(shop), 3)).round(3), columns=list("abc"))
    label = rows["a"] + 0.9 * np.sin(shop * 7.0) + rng.normal(size=len(shop)) > 2.2
    return rows.assign(seller=[f"shop {one}" for one in shop], y=label)


def birth_dates(rng, new):
    age = rng.uniform(18, 90, 20_000 if new else 3000)
    born = (pd.Timestamp("2025-01-01") - pd.to_timedelta((365 * age).round(), "D")).strftime("%Y-%m-%d")
    signal = rng.normal(size=len(age)).round(3)
    return pd.DataFrame({"a": signal, "dob": born, "y": age / 20 + signal + rng.normal(size=len(age)) > 5.2})


def smooth_drift(rng, new):
    """The newest row comes first, and what marks a positive turns slowly."""
    day = np.sort(rng.integers(1000, 1100, 20_000) if new else rng.integers(0, 1000, 5000))[::-1]
    rows = pd.DataFrame(rng.normal(size=(len(day), 3)).round(3), columns=list("abc"))
    signal = np.cos(day / 700) * rows["a"] + np.sin(day / 700) * rows["b"]
    seen = pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D")
    return rows.assign(seen=seen, y=1.5 * signal + rng.normal(size=len(day)) > 2.6)


TRAPS = ("entities", "copies", "drift", "late", "leak")
NAMES = ["income", "tenure", "rating", "limit", "amount", "customer_id", "date", "investigator_hours"]


def crossed(traps, seed=0, *, english=True):
    """A pair with all these traps at once. Its rows are in no order, and odd seeds always have dates."""

    def kind(rng, new):
        each = 6 if "entities" in traps else 1
        cases = (15_000 if new else 4500) // each
        day = rng.uniform(730, 820, cases) if new else rng.uniform(0, 730, cases)
        traits = rng.normal(size=(cases, 4))
        turn = day / 450 if "drift" in traps else np.zeros(cases)
        risk = np.cos(turn) * traits[:, 0] + np.sin(turn) * traits[:, 1] + 0.4 * traits[:, 2]
        label = risk + 0.8 * rng.normal(size=cases) > 1.8
        who = np.repeat(np.arange(cases), each)
        day = day[who] + rng.uniform(0, 120, len(who)) * (each > 1)
        rows = pd.DataFrame(traits[who].round(2), columns=NAMES[:4])
        rows = rows.assign(amount=rng.gamma(2, 50, len(who)).round(2), y=label[who])
        if "entities" in traps:
            rows["customer_id"] = who + 100_000 * (1 + new)
        if {"drift", "late"} & {*traps} or seed % 2:
            rows["date"] = (pd.Timestamp("2023-01-01") + pd.to_timedelta(day // 1, "D")).strftime("%Y-%m-%d")
        if "late" in traps and not new:
            rows["y"] &= rng.random(len(rows)) < np.clip((700 - day) / 30, 0, 1)
        if "leak" in traps:
            is_suspected = (rng.random(len(rows)) < np.where(rows["y"], 0.95, 0.02)) & (not new)
            rows["investigator_hours"] = is_suspected * rng.gamma(2, 3, len(rows)).round(1)
        rows = rows if new else rows[day < 730]
        if "copies" in traps and not new:
            rows = pd.concat([rows, rows[rows["y"]].sample(frac=2, replace=True, random_state=rng)])
        return rows.sample(frac=1, random_state=rng).rename(columns=lambda name: column(name, english))

    return pair(kind, seed)


def column(name, english):
    return name if english or name not in NAMES else f"c{NAMES.index(name) + 1}"
