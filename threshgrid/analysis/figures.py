"""The figures of one data set. Each function gives None where the study has nothing to show."""

from typing import cast

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.answer import Answer
from threshgrid.analysis.figure import (
    MAX_ROWS,
    VERDICT_KEY,
    Axis,
    Figure,
    Panel,
    Series,
    guide,
    scale_of,
    series_by,
    upright,
)
from threshgrid.analysis.wording import MEANINGS, TUNING_ROWS, arm_name, measure_title
from threshgrid.tasks.judge.scorebook import TestedFold, calibration_of
from threshgrid.tasks.study.classifiers import ORIGINAL, negatives_per_positive
from threshgrid.tasks.study.model import UNSAMPLED, TuneOn
from threshgrid.tasks.tables.results import ARM, rows_where
from threshgrid.tasks.tables.statistics import verdicts_in_words, wilson
from threshgrid.tasks.tables.subgroups import EVERY_ROW
from threshgrid.tasks.tables.yardstick import Yardstick, bounds
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.words import amount

MAX_PANELS = 4
MAX_DOTS = 100

MAX_BINS = 10
POSITIVES_PER_BIN = 15
MAX_COLUMNS = 15
MAX_DRAWN_ROWS = 5_000_000  # of a larger table, only some folds are drawn


def areas_by_ratio(lead: Answer) -> Figure | None:
    """Each classifier's AUC and AUPRC against the ratio."""
    ranking = rows_where(lead.tables.first_round.ranking, dataset=lead.dataset).dropna(subset="auprc")
    if len(ranking) < 2:
        return None
    panels = []
    for sampler, rows in _by_sampler(ranking):
        cleaned = (rows["ratio"] == ORIGINAL) & (rows["sampler"] != UNSAMPLED)
        ticks = rows["ratio"].astype(str).mask(cleaned, "cleaned")
        names = sorted(set(ticks), key=lambda tick: 0 if tick == "cleaned" else negatives_per_positive(tick))
        rows = rows.assign(place=ticks.map(names.index)).sort_values("place")
        for area in ("auc", "auprc"):
            title = f"{measure_title(area)}, {sampler}"
            axes = Axis("positives : negatives", names=names), Axis(scale=scale_of(area))
            panels.append(Panel(title, *axes, series_by(rows, "classifier", "place", area)))
    caption = (
        "How well each model orders the test rows, before any threshold; higher is better. AUC is "
        f"{MEANINGS['auc']}. AUPRC is {MEANINGS['auprc']}. Means over the folds that all arms share."
    )
    return Figure("areas", "AUC and AUPRC against ratio", caption, panels)


def threshold_by_prior(lead: Answer) -> Figure | None:
    """Each arm's mean threshold against the positives' share of its fitted rows."""
    shared = lead.tables.first_round
    priors = shared.ranking[[*ARM, "prior"]]
    rows = rows_where(shared.thresholds, dataset=lead.dataset, tune_on=lead.tune_on).merge(priors, on=ARM)
    rows = _on_scores(rows).dropna(subset=["threshold", "prior"]).sort_values("prior")
    rows = rows[rows.groupby("classifier", observed=True)["prior"].transform("nunique") > 1]
    if rows.empty:
        return None
    x = Axis.fitting("positives' share of the training rows", rows["prior"])
    y = Axis.fitting("mean threshold", rows["threshold"])
    lines = pd.concat(
        part.assign(line=part["classifier"].astype(str) + f", {sampler}")
        for sampler, part in _by_sampler(_labelled(lead, rows.sort_values("classifier", kind="stable")))
    )
    lines["line"] = pd.Categorical(lines["line"], lines["line"].unique())
    panels = [
        Panel(
            technique, x, y, series_by(rows_where(lines, technique=technique), "line", "prior", "threshold")
        )
        for technique in _featured(lead, rows)
    ]
    caption = (
        "Sampling raises the positives' share of the training rows, which tends to raise the scores. "
        "There is a line "
        f"for each classifier and sampler. Thresholds were tuned on {TUNING_ROWS[lead.tune_on]}."
    )
    return Figure("prior", "How the threshold follows the sampling", caption, panels) if panels else None


def threshold_spread(lead: Answer) -> Figure | None:
    """The best arm's threshold in each fold, by technique."""
    if not lead.has_winner:
        return None
    rows = rows_where(lead.tables.results, **lead.coordinates, tune_on=lead.tune_on)
    rows = _on_scores(rows.dropna(subset="threshold")).groupby("technique", observed=True).head(MAX_DOTS)
    if rows.empty:
        return None
    names = list(rows["technique"].sort_values().unique())
    dots = series_by(_placed(rows, "technique", names), "", "threshold", "place", "dots")
    panel = Panel("", Axis.fitting("threshold", rows["threshold"]), Axis(names=names), dots)
    caption = (
        f"{arm_name(lead.arm)}, tuned on {TUNING_ROWS[lead.tune_on]}. Each dot is a fold (at most "
        f"{MAX_DOTS}). A wide spread means that the data hardly pin the threshold down."
    )
    return Figure("spread", "Thresholds from fold to fold", caption, [panel])


def tuning_gap(lead: Answer) -> Figure | None:
    """Each arm's objective on the test folds against that on its tuning rows."""
    rows = rows_where(lead.tables.first_round.thresholds, dataset=lead.dataset).dropna(subset="objective")
    source = ", tuned on " + rows["tune_on"].astype(str) if rows["tune_on"].nunique() > 1 else ""
    rows = _labelled(lead, rows).assign(series=rows["sampler"].astype(str).map(_sampler_name) + source)
    panels = []
    for technique in _featured(lead, rows):
        own = rows_where(rows, technique=technique)
        values = own[["objective", "tune_objective"]].to_numpy()
        room = 0.03 * abs(values).max()  # so that a tiny gap does not fill the panel
        stick = Yardstick.of(lead.manifest.study, technique)
        ends = np.clip([values.min() - room, values.max() + room], *bounds(stick.measure))
        series = series_by(own, "series", "tune_objective", "objective", "dots")
        scale = scale_of(stick.measure)
        axes = Axis("on the tuning rows", scale=scale), Axis("on the test folds", scale=scale)
        panels.append(Panel(technique, *axes, [guide(ends, ends), *series]))
    caption = (
        "Each dot is an arm's mean of the measure that the technique aims at. On the dashed line, the arm "
        "did as well in the test as on the rows that its threshold was tuned on."
    )
    return Figure("gap", "Does the test bear out the tuning?", caption, panels) if panels else None


def tune_on_compared(lead: Answer) -> Figure | None:
    """The leading arms' means, by the rows that their thresholds were tuned on."""
    rows = rows_where(lead.tables.standings, dataset=lead.dataset, technique=lead.technique)
    if not lead.has_winner or rows["tune_on"].nunique() < 2:
        return None
    names = [arm_name(row.arm) for row in lead.ranked[:MAX_ROWS]]
    rows = _placed(_labelled(lead, rows), "label", names)[["tune_on", "score", "place"]]
    series = series_by(rows, "tune_on", "score", "place", "dots")
    panel = Panel("", Axis(f"mean {lead.measure} on the test folds"), Axis(names=names), series)
    caption = f"{lead.technique}, for the leading arms. Means over folds."
    if threshold.parse(lead.technique).constraints:
        caption += " A better value may come from breaking the constraint."
    return Figure("tune-on", "Which rows to tune on", caption, [panel])


def sampling_effects(lead: Answer) -> Figure | None:
    """Each arm's difference from the same classifier with no sampling."""
    rows = rows_where(lead.tables.differences, **lead.question).dropna(subset="difference")
    if rows.empty:
        return None
    stick = lead.yardstick
    rows = verdicts_in_words(_labelled(lead, rows), stick.sign)
    names = list(rows["label"][(stick.sign * rows["difference"]).nlargest(MAX_ROWS).index].sort_index())
    dots = series_by(_placed(rows, "label", names), "verdict", "difference", "place", "dots")
    axis = Axis(f"difference in {lead.measure} ({'lower' if stick.minimizes else 'higher'} is better)")
    panel = Panel("", axis, Axis(names=names), [upright(0, names), *dots])
    better, worse = ((rows["verdict"] == verdict).sum() for verdict in ("better", "worse"))
    caption = (
        f"Of {amount(len(rows), 'sampled arm')}, sampling clearly helps {better or 'none'} and clearly harms "
        f"{worse or 'none'}. Each dot is an arm minus the same classifier with no sampling, for "
        f"{lead.technique}. {VERDICT_KEY}"
    )
    return Figure("remedies", "Does sampling help?", caption, [panel])


def subgroup_rates(lead: Answer) -> Figure | None:
    """The best arm's recall, false-alarm rate and precision in each subgroup."""
    rows = lead.subgroups.assign(place=range(len(lead.subgroups)))
    if rows.empty:
        return None
    overall = rows_where(rows, column=EVERY_ROW).iloc[-1]
    names = list((rows["column"] + ": " + rows["subgroup"]).mask(rows.index == overall.name, "all rows"))
    panels = [
        Panel(
            title,
            Axis(scale=scale_of(rate)),
            Axis(names=names),
            [upright(overall[rate], names), *series_by(rows, "", rate, "place", "dots")],
        )
        for rate, title in (("tpr", "Recall"), ("fpr", "False-alarm rate"), ("precision", "Precision"))
    ]
    caption = (
        f"{arm_name(lead.arm)} with {lead.technique}. The dashed line is the value for all rows. Bars are "
        "95% intervals that count each row once."
    )
    return Figure("subgroups", "One threshold, subgroup by subgroup", caption, panels)


def _on_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose thresholds apply to scores, and not to gains."""
    return rows.loc[[threshold.parse(name).cuts_scores for name in rows["technique"]]]


def _featured(lead: Answer, rows: pd.DataFrame) -> list[str]:
    """A few of the tuned techniques: the first, and then those with no constraint."""
    present = set(rows["technique"])
    techniques = [threshold.parse(name) for name in lead.manifest.study.techniques if name in present]
    tuned = [technique for technique in techniques if technique.objective]
    tuned[1:] = sorted(tuned[1:], key=lambda technique: bool(technique.constraints))
    return [technique.name for technique in tuned[:MAX_PANELS]]


def _by_sampler(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each sampler's name and rows. The unsampled rows are the end of every sampler's line."""
    samplers = [name for name in rows["sampler"].unique() if name != UNSAMPLED] or [UNSAMPLED]
    return [(_sampler_name(name), rows[rows["sampler"].isin([name, UNSAMPLED])]) for name in samplers]


def _sampler_name(sampler: str) -> str:
    return "no sampling" if sampler == UNSAMPLED else sampler


def _labelled(lead: Answer, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their arm's name as their `label`."""
    arms = map(lead.manifest.arm_at, rows[ARM].itertuples(index=False))
    return rows.assign(label=list(map(arm_name, arms)))


def _placed(rows: pd.DataFrame, key: str, names: list[str]) -> pd.DataFrame:
    """The rows whose `key` is among the names of an axis, with their `place` on it in its stead."""
    shown = rows[rows[key].isin(names)]
    return shown.drop(columns=key).assign(place=list(map(names.index, shown[key])))


def reliability(lead: Answer) -> Figure | None:
    """The share of positives against the probability, in bins that each expect equally many positives."""
    if not (folds := lead.tested_folds(MAX_DRAWN_ROWS)) or not lead.tables.folder.has_dataset(lead.record):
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


def columns_relied_on(lead: Answer) -> Figure | None:
    """The columns that the best arm's highest scores rest on most."""
    if (shares := lead.column_shares.head(MAX_COLUMNS)).empty:
        return None
    dots = Series("", list(shares), list(range(len(shares))), "dots", [0] * len(shares), list(shares))
    panel = Panel("", Axis("share of the fall in the highest scores"), Axis(names=list(shares.index)), [dots])
    caption = (
        f"{arm_name(lead.arm)}, on one test fold: how far its highest scores fall when a column takes "
        "another row's value. If one column carries nearly all, make sure that it is known when the decision "
        "is made."
    )
    return Figure("reliance", "Which columns it relies on", caption, [panel])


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
