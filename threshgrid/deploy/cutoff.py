"""What a card keeps of a fitted model: where it cuts, and summaries of its training rows."""

from math import inf, nextafter, sqrt
from typing import NamedTuple

import numpy as np

from threshgrid.deploy.card import Flagging, LinearWeights
from threshgrid.tasks.data.categories import with_rare_levels_hashed
from threshgrid.tasks.data.dataset import Codes, Flags, Floats, common_levels
from threshgrid.tasks.data.design import row_hashes
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.splits import Split, Splitter
from threshgrid.tasks.judge.answers import Rule
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.threshold import Calibration, OperatingPoint, Technique
from threshgrid.threshold.inputs import effective_rows

MAX_ROWS = 20_000
MARKED_ROWS = 64
MIN_DISTINCT = 0.9  # of the rows

MAX_CHANGE = 2  # times as many rows flagged, or as few
LEEWAY = 3  # standard errors of a count


def population(features: Floats, weights: Floats | None) -> Floats:
    """Rows that stand for the population: all of them, or a sample that follows the weights."""
    if weights is None and len(features) <= MAX_ROWS:
        return features
    count = MAX_ROWS if weights is None else min(int(effective_rows(weights)) + 1, MAX_ROWS)
    shares = None if weights is None else weights / weights.sum()
    return features[np.random.RandomState(0).choice(len(features), count, p=shares)]


def negative_deciles(priorities: Floats, labels: Flags) -> tuple[float, ...]:
    """The nine deciles of the negative rows' scores or gains."""
    return tuple(np.quantile(priorities[~labels], np.arange(1, 10) / 10).tolist())


def marked_rows(features: Floats) -> tuple[int, ...]:
    """The hashes of a random few rows, or none if rows repeat so often that new ones would match them."""
    hashes, counts = np.unique(row_hashes(features.T), return_counts=True)
    single = hashes[counts == 1]
    return tuple(single[:MARKED_ROWS].tolist()) if len(single) > MIN_DISTINCT * len(features) else ()


def without_rare_levels(schema: Schema, features: Floats, groups: Codes | None = None) -> Schema:
    """The schema with a salted hash in place of each level that is not common among these rows."""
    return schema.with_columns(
        with_rare_levels_hashed(column, common_levels(features[:, places.start], len(column.levels), groups))
        if column.levels
        else column
        for column, places in places_of(schema)
    ).model_copy(update={"notes": ()})


def new_level_shares(splitter: Splitter) -> dict[str, float]:
    """By category, the greatest share of rows with a new level: in a test fold, or at the file's end."""
    dataset, rows = splitter.dataset, np.arange(len(splitter.dataset.labels))
    splits = [splitter.outer(0, fold) for fold in range(splitter.splits.folds)]
    splits.append(Split(*np.split(rows, [len(rows) * 9 // 10])))
    shares = {}
    for feature, values in dataset.columns():
        if feature.levels:
            codes = np.nan_to_num(values, nan=-1).astype(np.int32)
            are_new = (~np.isin(codes[test], np.append(codes[train], -1)) for train, test in splits)
            shares[feature.name] = round(float(max(map(np.mean, are_new))), 6)
    return shares


def as_linear(model: FittedModel, sample: Floats) -> LinearWeights | None:
    """The model as plain numbers, if it is a logistic regression of encoded rows."""
    if not isinstance(model.encoder, Encoder):
        return None
    from sklearn.linear_model import LogisticRegression

    estimator = model.estimator
    if type(estimator) is not LogisticRegression or hasattr(estimator, "feature_names_in_"):
        return None
    means = model.encoder.transform(sample, np.arange(len(sample)), np.float64, "F").mean(axis=0)
    return LinearWeights(
        coefficients=estimator.coef_[0].tolist(), intercept=estimator.intercept_[0], means=means.tolist()
    )


class Cutoff(NamedTuple):
    threshold: float
    moved_from: float | None  # the judge's, if the saved model needed another
    calibration: Calibration
    flags: Flagging
    point: OperatingPoint  # on the held-out rows
    negative_deciles: tuple[float, ...]


def find_cutoff(
    technique: Technique, rule: Rule, evaluator: ThresholdEvaluator, everything: Scores, held_out: Scores
) -> Cutoff:
    """Where the saved model cuts, given its scores of `everything`, and `held_out` ones of some of it.

    The rule must have a threshold. One that the user fixed always stays, as do a gain of 0, a daily rule's
    and a guarantee's.
    """
    tuned, calibration = rule.threshold, rule.calibration
    assert tuned is not None
    own, tested = (
        technique.priorities(one.values, calibration, evaluator.costs(one)) for one in (everything, held_out)
    )
    stays = technique.objective is None or technique.needs_holdout or not (technique.cuts_scores or tuned)
    is_capped = any(constraint.cap_on_alerts for constraint in technique.constraints)
    cut = (
        tuned
        if stays
        else matching_threshold(
            tuned, tested, own[everything.rows.searchsorted(held_out.rows)], held_out.labels, is_capped
        )
    )
    flagged = own >= cut
    flags: Flagging = "every row" if flagged.all() else "some rows" if flagged.any() else "no row"
    measured = tuned if flags == "some rows" else -inf if flags == "every row" else inf
    point = evaluator.curve(rule.held_out).point(measured, technique, calibration)
    # If the saved model scores on another scale, a score at the threshold keeps its probability.
    refitted = calibration.moved(tuned, cut) if technique.cuts_scores else calibration
    # It scores its own negatives too low, and the held-out scores may be on another scale.
    both = negative_deciles(own, everything.labels), negative_deciles(tested, held_out.labels)
    return Cutoff(cut, None if cut == tuned else tuned, refitted, flags, point, tuple(map(max, *both)))


def matching_threshold(
    tuned: float, tested: Floats, own: Floats, labels: Flags, is_capped: bool = False
) -> float:
    """`tuned`, unless the saved model's `own` scores of some rows are scaled unlike the `tested` ones.

    The model has learned these rows, which can turn every miss into a hit and remove every false alarm.
    If it flags far more or fewer than even that explains, the threshold moves to flag as many as the tests
    did, and never clearly more if the alerts are capped.
    """
    alerts = tested >= tuned
    wanted, fewest = int(alerts.sum()), (alerts & labels).sum() / MAX_CHANGE
    most = (alerts | labels).sum() * (1 if is_capped else MAX_CHANGE)

    def is_plausible(flagged: int) -> bool:
        if flagged in (0, len(own)):
            return abs(flagged - wanted) <= (len(own) / 10 if flagged else 0)
        return bool(fewest - LEEWAY * sqrt(fewest) <= flagged <= most + LEEWAY * sqrt(most))

    if is_plausible(int((own >= tuned).sum())):
        return tuned
    cuts, counts = np.unique(own, return_counts=True)
    cuts, flagged = np.append(cuts, nextafter(cuts[-1], inf)), np.append(np.cumsum(counts[::-1])[::-1], 0)
    for place in np.argsort(np.abs(flagged - wanted), kind="stable")[:2]:
        if is_plausible(flagged[place]) and not (
            is_capped and flagged[place] > wanted + LEEWAY * sqrt(wanted)
        ):
            return float(cuts[place])
    raise InputError(
        f"Once it is trained on all rows, this model flags {np.mean(own >= tuned):.1%} of them, where its "
        f"threshold was chosen to flag {alerts.mean():.1%}. Its scores have too few values for another "
        "threshold to come nearer. No model was saved. Choose another model with --classifier."
    )
