"""A new threshold, calibration and promise for a saved estimator, from new labelled rows."""

from math import isnan

from threshgrid import threshold
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.deploy.card import Card, Expected, Flagging, Retuning, rates_of, rule_of
from threshgrid.deploy.outcomes import Outcomes
from threshgrid.deploy.summaries import negative_deciles, without_rare_levels
from threshgrid.tasks.data.profile import Profile
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.tables.columns import MEASURES
from threshgrid.threshold.objectives import Cost, Money

MIN_PER_CLASS = 10
RESAMPLES = 200


def retune(outcomes: Outcomes, technique: str | None = None) -> Card:
    """The model's card, tuned on these rows by `technique` or else by its own.

    The promise is measured on the rows that each resample leaves out, so tuning does not flatter it.
    """
    batch, card, labels, scores = outcomes.batch, outcomes.batch.card, outcomes.labels, outcomes.scores
    rule = threshold.parse(technique or card.technique)
    if rule.keys or batch.predictor.technique.keys:
        raise InputError(
            "`top_per_day` has no threshold to choose anew. Run the study again with the new rows."
        )
    _refuse_unfit(outcomes, rule)
    curve = outcomes.curve
    (estimate,) = threshold.bootstrap(
        labels,
        scores,
        [rule],
        resamples=RESAMPLES,
        sample_weight=outcomes.weights,
        columns=outcomes.costs,
        groups=outcomes.groups,
        prior=card.prior,
        default=0.5 if hasattr(batch.predictor.estimator, "predict_proba") else 0.0,
    ).values()
    point = estimate.point
    if point.threshold is None or isnan(estimate.expected["tpr"]):
        raise InputError(f"On these rows, no threshold meets `{rule}`. {no_threshold_remedy(rule.name)}")
    flags: Flagging = "some rows" if not point.degenerate else "every row" if point.tp else "no row"
    calibration = threshold.Calibration.fit(curve)
    retuned = Retuning(source=batch.source, rows=len(labels), positives=int(labels.sum()))
    return card.model_copy(
        update={
            "threshold": point.threshold,
            "rule": rule_of(card.columns, rule, flags),
            "flags": flags,
            "technique": rule.name,
            "tune_on": "new_rows",
            "tuned_threshold": None,
            "retuned": retuned,
            "expected": _expected(estimate, rule, curve),
            "split": None,
            "data": card.data.model_copy(update={"prevalence": outcomes.prevalence}),
            "tuning_score_range": curve.score_range,
            "calibration": calibration,
            "negative_deciles": negative_deciles(
                rule.priorities(scores, calibration, outcomes.costs), labels
            ),
            "columns": without_rare_levels(card.columns, batch.sample.features),
            "profile": Profile.of(card.columns, batch.sample.features),
        }
    )


def _refuse_unfit(outcomes: Outcomes, rule: threshold.Technique) -> None:
    batch, positives = outcomes.batch, int(outcomes.labels.sum())
    if outcomes.were_seen:
        raise InputError(
            f"{batch.source} holds rows that the model was fitted on. Their scores are too good for choosing "
            "a threshold. No model was saved. Use only newer rows."
        )
    if outcomes.were_picked:
        raise InputError(
            f"{batch.source} seems to hold only rows that were picked for review, because no negative "
            "row has a low score. No model was saved. Retuning needs labels for all rows, or for a random "
            "sample."
        )
    if not outcomes.is_complete:
        raise InputError(
            "Retuning needs labels for the flagged rows and the other rows alike, but "
            f"{batch.source} lacks them. No model was saved."
        )
    if min(positives, negatives := len(outcomes.labels) - positives) < MIN_PER_CLASS:
        raise InputError(
            f"Retuning needs {MIN_PER_CLASS} rows of each class, but {batch.source} has {positives:,} "
            f"positive and {negatives:,} negative. No model was saved. Gather more rows."
        )
    for name in set(rule.columns) - outcomes.costs.keys():
        raise InputError(
            f"`{rule}` needs the column {name!r}, which {batch.source} lacks. No model was saved."
        )


def _expected(estimate: threshold.Estimate, rule: threshold.Technique, curve: threshold.Curve) -> Expected:
    keys = {name: name for name in MEASURES}
    keys |= {rule.objective.name: "objective"} if rule.objective else {}
    means = {name: round(estimate.expected[key], 6) for name, key in keys.items()}
    ends = {name: estimate.held_out[key] for name, key in keys.items()}
    intervals = {name: (round(low, 6), round(high, 6)) for name, (low, high) in ends.items()}
    cost = rule.objective if isinstance(rule.objective, Cost) else None
    return Expected(
        folds=estimate.resamples,
        folds_without_threshold=estimate.infeasible,
        best_of_arms=1,
        corrected=True,
        means=means | {"auc": round(curve.auc, 6), "auprc": round(curve.auprc, 6)},
        intervals=intervals,
        recall_interval=intervals["tpr"],
        false_alarms_in_10000_rows=round(10_000 * means["fpr"] * curve.negatives.total / curve.total, 3),
        prevalence=curve.positives.total / curve.total,
        constraints_met_in_folds=None,
        at_threshold=rates_of(estimate.point),
        money=Money.of(estimate.expected["objective"], *cost.of_extremes(curve)) if cost else None,
    )
