"""What an arm will do on new rows: its test results, less what it owes to having been picked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from threshgrid import threshold
from threshgrid.tasks.fitting.splits import ClassSizes
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.results import FOLD, MEASURES, counts_of
from threshgrid.tasks.tables.statistics import Floats, Means, overlaps
from threshgrid.tasks.tables.yardstick import Yardstick, bounds
from threshgrid.threshold.objectives import Cost, Money

CHANCE_RISK = 0.01  # of calling an arm better than chance when it is not, in each of two tests
FOLD_OVERLAP = 1.2  # folds train on each other's rows, which widens the spread of their mean by about this


class Expectation(NamedTuple):
    """A value and its 95% interval, whose ends are NaN if there is none."""

    value: float
    low: float
    high: float

    @property
    def negated(self) -> "Expectation":
        return Expectation(-self.value, -self.high, -self.low)


@dataclass(frozen=True)
class Promise:
    """What to expect of an arm on new rows."""

    yardstick: Expectation  # of the measure that the arms were ranked by
    measures: dict[str, Expectation]
    auc: float
    auprc: float
    prevalence: float  # the positives' share of the tested rows
    has_signal: bool  # whether the tests show that positives score higher than negatives
    has_faded: bool = False  # the last period shows no signal, and the AUC is due to fall to 0.5
    declines: bool = False  # the results fell from period to period, and the promise follows that trend

    @property
    def beats_chance(self) -> bool:
        return self.has_signal and not self.has_faded

    @property
    def false_alarms(self) -> float:
        """The false alarms as a share of all rows."""
        return (1 - self.prevalence) * self.measures["fpr"].value


def promise_of(manifest: Manifest, own: pd.DataFrame, contenders: pd.DataFrame) -> Promise:
    """An arm's promise: what picking the best of the contenders gives on folds that had no say in the pick.

    `own` holds the arm's results, and `contenders` those of all that it was best of, in a race or a full
    grid. Both come from `Tables.contest`, with only the folds that have a threshold.
    """
    dataset, technique = str(own["dataset"].iloc[0]), threshold.parse(str(own["technique"].iloc[0]))
    stick, splits = Yardstick.of(manifest.study, technique.name), manifest.designs[dataset].splits

    def merit(rows: pd.DataFrame) -> float:
        return stick.sign * stick.overall(rows, splits)

    picked = picked_elsewhere(contenders.merge(own[FOLD]), stick)
    if merit(picked) >= merit(own):
        promised = own
    elif technique.constraints or stick.of_counts is None:
        promised = picked  # the rule puts every arm at about the same point
    else:
        promised = _with_fewer_hits(own, merit, merit(picked))
    record, sizes = manifest.data[dataset], manifest.tested(dataset)
    waiting = record.findings.split.clock.unlabelled if record.findings.split.clock else 0
    ahead = 1 + waiting / record.rows * (splits.folds + 1)  # new rows follow those that wait for a label
    if decline := _decline(own, stick.sign * stick.values(own), ahead) if stick.is_pooled(splits) else 0:
        promised = _with_fewer_hits(promised, merit, merit(promised) - decline)
    folds = own["fold"]
    has_faded = (
        splits.kind == "time"
        and 0 < _decline(own, own["auc"], ahead) >= own["auc"].mean() - 0.5
        and not _has_signal(own[folds == folds.max()], sizes.split_into(splits.folds), splits.is_random)
    )
    # A line can fall to guessing by luck, or as the event grows rarer, although the model stays good.
    if decline and not (has_faded or _catches(promised)):
        latest = (own[folds >= fold] for fold in sorted(set(folds), reverse=True))
        promised = next(filter(_catches, latest), promised)

    def estimate(measure: Yardstick) -> Expectation:
        tests = (own, picked) if measure.measure == stick.measure else (own,)
        reach = np.fmax.reduce([_reach(manifest, dataset, measure, rows) for rows in tests])
        value = measure.overall(promised, splits)
        floor, ceiling = bounds(measure.measure)
        return Expectation(
            value, float(np.maximum(value - reach, floor)), float(np.minimum(value + reach, ceiling))
        )

    measures = {name: estimate(Yardstick(name, False, threshold.MEASURES[name])) for name in MEASURES}
    counts = counts_of(promised)
    return Promise(
        yardstick=estimate(stick),
        measures=measures,
        auc=float(min(own["auc"].mean(), picked["auc"].mean())),
        auprc=float(min(own["auprc"].mean(), picked["auprc"].mean())),
        prevalence=float(np.sum(counts.tp + counts.fn) / np.sum(counts)),
        has_signal=_has_signal(picked, sizes, splits.is_random),
        has_faded=bool(has_faded),
        declines=bool(decline),
    )


def picked_elsewhere(contenders: pd.DataFrame, stick: Yardstick) -> pd.DataFrame:
    """For each fold, the result of the arm that did best on the other folds of the same iteration.

    Other iterations test this fold's rows too, so they have no say. With no other fold, the tuning rows do.
    """
    credits = contenders.groupby(["classifier", "sampler", "ratio", "iteration"], observed=True)["credit"]
    others = credits.transform("size") - 1
    elsewhere = (credits.transform("sum") - contenders["credit"]) / others.where(others > 0)
    has_others = elsewhere.notna().groupby([contenders[name] for name in FOLD]).transform("any")
    merit = stick.sign * elsewhere.where(has_others, stick.values(contenders, "tune_"))
    merit += contenders["head_start"]
    # Rounding, so that the order of a sum does not decide a tie.
    best = merit.round(12).fillna(-np.inf).groupby([contenders[name] for name in FOLD]).idxmax()
    return contenders.loc[best.to_numpy()]


def _catches(results: pd.DataFrame) -> bool:
    """Whether the counts, added up, flag a greater share of the positives than of the negatives."""
    tp, fp, fn, tn = map(np.sum, counts_of(results))
    return bool(tp * tn > fp * fn)


def _decline(own: pd.DataFrame, values: ArrayLike, ahead: float) -> float:
    """How far results lie below average so many periods `ahead`, if they fall by over a standard error.

    Under drift, each model has more stale rows than the last, and the saved model has the most.
    """
    merits = pd.Series(np.asarray(values, np.float64)).groupby(own["fold"].to_numpy()).mean().dropna()
    if len(merits) < 3:
        return 0
    periods = merits.index.to_numpy(np.float64)
    (slope, _), covariance = np.polyfit(periods, merits, 1, cov=True)
    is_falling = -slope > np.sqrt(abs(covariance[0, 0])) + 1e-9
    return float(-slope * (periods[-1] + ahead - periods.mean())) if is_falling else 0


def _with_fewer_hits(
    own: pd.DataFrame, merit: Callable[[pd.DataFrame], float], target: float
) -> pd.DataFrame:
    """The results with as many alerts, but with hits turned into false alarms until `target` is met."""
    tp, fp, fn, tn = counts_of(own)

    def after(share: float) -> pd.DataFrame:
        lost = np.minimum(share * tp, tn)
        return pd.DataFrame(dict(zip(COUNTS, (tp - lost, fp + lost, fn + lost, tn - lost), strict=True)))

    def excess(share: float) -> float:
        return merit(after(share)) - target

    return after(
        brentq(excess, 0, 1) if excess(0) * excess(1) < 0 else min((0, 1), key=lambda end: abs(excess(end)))
    )


def _reach(manifest: Manifest, dataset: str, stick: Yardstick, rows: pd.DataFrame) -> float:
    """Half the width of an interval that covers both the sampling of rows and the spread between folds."""
    splits, sizes = manifest.designs[dataset].splits, manifest.tested(dataset)
    values = stick.values(rows)
    if splits.is_random:
        error = FOLD_OVERLAP * _typical(stick.row_error(rows, sizes))
    else:
        values = np.asarray(pd.Series(values).groupby(rows["fold"].to_numpy()).mean(), dtype=np.float64)
        error = _typical(stick.row_error(rows, sizes.split_into(splits.folds)))
    if len(values) == 1 and rows["tune_on"].iloc[0] in ("out_of_fold", "holdout"):
        # The only other period is that of the tuning rows.
        change = abs(stick.values(rows, "tune_").mean() - values[0])
        error = float(np.hypot(error, max(change - error, 0)))
    return float(Means.of(values, overlaps(manifest, ahead=True)[dataset], error).half_width)


def _typical(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _has_signal(picked: pd.DataFrame, sizes: ClassSizes, is_random: bool) -> bool:
    """Whether positives score higher than negatives, over all rows or among the flagged ones."""
    counts = counts_of(picked)
    flagged = threshold.MEASURES["flagged"](counts).mean()
    scarcity = 1 / sizes.positives + 1 / sizes.negatives
    tests = (
        (picked["auc"].to_numpy(np.float64) - 0.5, scarcity / 12),
        # Of a few alerts, one lucky hit is a large share, so a few more alerts are assumed.
        (threshold.MEASURES["youden"](counts), scarcity * (flagged * (1 - flagged) + scarcity)),
    )
    # Random folds differ by more than the rows explain if groups are alike. Periods may differ for real.
    folds = picked["fold"].nunique() if is_random else np.inf
    return any(
        lifts.mean() > ndtri(1 - CHANCE_RISK) * np.sqrt(max(FOLD_OVERLAP**2 * variance, lifts.var() / folds))
        for lifts, variance in tests
    )


def promised_money(folds: pd.DataFrame, promise: Promise) -> Money | None:
    """The money, given one arm's results for one question. None unless its technique is a cost."""
    if not isinstance(threshold.parse(str(folds["technique"].iloc[0])).objective, Cost):
        return None
    return Money.of(promise.yardstick.value, *extreme_costs(folds))


def extreme_costs(folds: pd.DataFrame) -> pd.Series:
    """The mean costs a row of flagging nothing and of flagging everything, in the folds with a threshold."""
    return folds.dropna(subset="threshold")[["cost_of_nothing", "cost_of_everything"]].mean(skipna=False)
