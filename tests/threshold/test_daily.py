"""A budget of so many cases a day."""

import numpy as np
import pandas as pd
import pytest

from threshgrid.threshold import DataError, TechniqueError, optimize, parse
from threshgrid.threshold.daily import CASES, DAYS


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("by", [None, "card"])
def test_the_counts_are_those_of_an_analyst_who_blocks_caught_cards(seed, by):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"day": random.integers(0, 6, 300), "card": random.integers(0, 30, 300)})
    rows = rows.assign(y=random.random(300) < 0.2, score=random.random(300), row=range(300))
    counts, blocked = np.zeros(4), set()
    for _, day in rows.groupby("day"):
        cases = day.groupby(by or "row")[["score", "y"]].max().drop(blocked, errors="ignore")
        top, rest = np.split(cases.sort_values("score", ascending=False).y.to_numpy(), [4])
        counts += top.sum(), (~top).sum(), rest.sum(), (~rest).sum()
        blocked |= set(cases.nlargest(4, "score").query("y").index)
    rule = f"top_per_day(4, by={by})" if by else "top_per_day(4)"
    point = optimize(rows.y, rows.score, rule, columns={DAYS: rows.day, CASES + "card": rows.card})
    assert list(point.counts) == list(counts) and point.objective == counts[0] / 24


def test_ties_do_not_favour_the_rows_that_come_first():
    point = optimize(
        np.arange(1000) < 100, np.zeros(1000), "top_per_day(100)", columns={DAYS: np.zeros(1000)}
    )
    assert 5 <= point.tp <= 15 and point.tp + point.fp == 100


def test_the_phrase_is_tidied_or_refused():
    assert parse("TOP_PER_DAY( 20,by='card no')").name == 'top_per_day(20, by="card no")'
    for phrase in ("top_per_day(0)", "top_per_day(2.5)", "top_per_day(5, card)", "top_per_day(5) if tpr > 0"):
        with pytest.raises(TechniqueError):
            parse(phrase)
    with pytest.raises(DataError, match="each row's day"):
        optimize([0, 1], [0.1, 0.2], "top_per_day(1)")
