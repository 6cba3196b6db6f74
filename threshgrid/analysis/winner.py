"""Figures of the best arm's model: how true its probabilities are, and which columns it relies on."""

from typing import cast

import numpy as np
import pandas as pd

from threshgrid.analysis.figure import Axis, Figure, Panel, Series, guide
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import arm_name
from threshgrid.tasks.judge.scorebook import TestedFold
from threshgrid.tasks.study.model import TuneOn
from threshgrid.tasks.tables.calibrated import calibration_of
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.statistics import wilson
from threshgrid.tasks.units.answers import ThresholdEvaluator

MAX_BINS = 10
POSITIVES_PER_BIN = 15
MAX_COLUMNS = 15
MAX_ROWS = 5_000_000  # of a larger table, only some folds are drawn


def reliability(lead: Conclusion) -> Figure | None:
    """The share of positives against the probability, in bins that each expect equally many positives."""
    folder, manifest = lead.tables.folder, lead.tables.manifest
    if not (folds := _folds(lead)) or not folder.has_dataset(manifest.data[lead.dataset]):
        return None
    evaluator = lead.tables.scores.evaluator(lead.dataset)
    rows = pd.concat([_calibrated(fold, cast(TuneOn, lead.tune_on), evaluator) for fold in folds])
    rows = rows[rows["weight"] > 0].sort_values("probability", ignore_index=True)
    count = np.clip(rows["label"].sum() // POSITIVES_PER_BIN, 3, MAX_BINS)
    expected = (rows["probability"] * rows["weight"]).cumsum()
    places = np.ceil(count * (expected / expected.iloc[-1])).groupby(rows["probability"]).transform("max")
    bins = [part for _, part in rows.groupby(places)]
    x, y = (
        [np.average(part[name], weights=part["weight"]) for part in bins] for name in ("probability", "label")
    )
    low, high = wilson(
        np.array(y),
        np.array([one["weight"].sum() ** 2 / (one["weight"] ** 2 / one["rows"]).sum() for one in bins]),
    )
    dots = Series(
        "", x, y, "dots", list(low), list(high), [f"{part['rows'].sum():,.0f} rows" for part in bins]
    )
    ends = [0, max(*x, *high)]
    panel = Panel("", Axis("probability"), Axis("share that is positive"), [guide(ends, ends), dots])
    caption = (
        f"{arm_name(lead.arm)}, on rows that it had not learned from. Each score is turned into a "
        "probability. On the dashed line, a probability comes true as often as it says. "
        "Bars are 95% intervals."
    )
    return Figure("reliability", "Do the probabilities come true?", caption, [panel])


def column_shares(lead: Conclusion) -> pd.Series:
    """Each column's share of what the best arm's highest scores rest on, the greatest first."""
    first = _folds(lead, most=1)  # no other fold measures it
    falls = pd.Series(first[0].scores.reliance if first else None, dtype=np.float64).clip(lower=0)
    return (falls / falls.sum()).dropna().nlargest(MAX_COLUMNS)


def columns_relied_on(lead: Conclusion) -> Figure | None:
    """Those shares as a figure."""
    if (shares := column_shares(lead)).empty:
        return None
    dots = Series("", list(shares), list(range(len(shares))), "dots", [0] * len(shares), list(shares))
    panel = Panel("", Axis("share of the fall in the highest scores"), Axis(names=list(shares.index)), [dots])
    caption = (
        f"{arm_name(lead.arm)}, on one test fold: how far its highest scores fall when a column takes "
        "another row's value. If one column carries nearly all, make sure that it is known when the decision "
        "is made."
    )
    return Figure("reliance", "Which columns it relies on", caption, [panel])


def _folds(lead: Conclusion, most: int | None = None) -> list[TestedFold]:
    if not lead.has_winner:
        return []
    results = rows_where(lead.tables.results, **lead.coordinates | lead.question, iteration=0)
    rows = lead.tables.manifest.data[lead.dataset].rows
    return list(lead.tables.scores.behind(results.head(most or max(len(results) * MAX_ROWS // rows, 1))))


def _calibrated(fold: TestedFold, tune_on: TuneOn, evaluator: ThresholdEvaluator) -> pd.DataFrame:
    probability, weights = (
        calibration_of(fold, tune_on, evaluator)(fold.scores.values),
        evaluator.weights(fold.scores),
    )
    columns = {
        "probability": probability,
        "label": fold.scores.labels,
        "rows": 1 if fold.scores.counts is None else fold.scores.counts,
    }
    return pd.DataFrame(columns | {"weight": 1.0 if weights is None else weights})
