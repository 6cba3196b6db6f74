"""Thresholds for a file of labels and scores from any model."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from threshgrid import threshold
from threshgrid.tasks.data.labels import Labels, label_column
from threshgrid.tasks.data.numbers import amount_column, numeric_column
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.records import AREAS, COUNTS
from threshgrid.tasks.tables.results import MEASURES
from threshgrid.threshold.inputs import CLEAR_LEAD, auc_lead
from threshgrid.threshold.objectives import Cost, Money
from threshgrid.threshold.techniques import Default, Fixed, Prior, require_probabilities

STOPS = 41  # of each class's scores, at which the probability is given
MAX_REVERSED_AUC = 0.45


@dataclass(frozen=True, eq=False)
class Tuned:
    """Each technique's threshold for a file of scores, and the areas under its curves."""

    labels: Labels
    areas: dict[str, float]
    estimates: dict[str, threshold.Estimate]  # with thresholds in the units of the file's scores
    money: dict[str, Money]  # on new rows, for each cost technique that has a threshold
    probabilities: dict[float, float]  # at some of the scores, if a technique calibrates them
    lower_is_positive: bool = False

    def rule(self, technique: str) -> str:
        """Which rows its threshold flags."""
        rule = threshold.parse(technique).flagging
        return rule.replace("score >=", "score <=") if self.lower_is_positive else rule

    @property
    def notice(self) -> str | None:
        """A warning if the scores lean the wrong way, though not clearly."""
        return (
            _reversal(self.areas["auc"], self.labels, self.lower_is_positive)
            if self.areas["auc"] < 0.5
            else None
        )

    def as_json(self) -> str:
        """An object for each technique, keyed like the columns of the results, with null for no number."""
        records = []
        for name, estimate in self.estimates.items():
            record = _record(name, estimate) | self.areas | {"rule": self.rule(name)}
            if name in self.money:
                record["money"] = asdict(self.money[name])
            if estimate.point.calibration:
                record["probabilities"] = list(self.probabilities.items())
            records.append(_plain(record))
        return json.dumps(records, indent=2)


def each_row_once(table: Table) -> Table:
    """The first iteration of a file from `export`, which repeats every row. Any other table stays whole."""
    if not all(map(table.match, ("row", "iteration", "fold"))):
        return table
    iterations = table.text(table.find("iteration")).to_numpy(zero_copy_only=False)
    if (is_first := iterations == iterations[:1]).all():
        return table
    note = "The file repeats its rows for each iteration. So that each counts once, only the first is used."
    return replace(table.keep(is_first), notes=(*table.notes, note))


def tune(
    table: Table,
    techniques: Sequence[str],
    *,
    label: str,
    score: str,
    positive: str | None,
    weight: str | None,
    prevalence: float | None,
    resamples: int,
    seed: int,
    lower_is_positive: bool = False,
) -> Tuned:
    """Each technique's threshold with its intervals. Scores that clearly run the wrong way are refused."""
    if not len(table):
        raise InputError(f"{table.source} has no rows. Choosing a threshold needs rows of both classes.")
    parsed = list(dict.fromkeys(map(threshold.parse, techniques)))
    labels = label_column(table, label, positive, is_sample=prevalence is not None)
    scores = numeric_column(table, score, "--score")
    if table.find(score) == labels.column:
        raise InputError(f"--label and --score both name the column {labels.column!r}. Change one of them.")
    costs = {name: amount_column(table, name, "cost") for technique in parsed for name in technique.columns}
    weights = None if weight is None else amount_column(table, weight, "weight")
    if prevalence is not None:
        weights = threshold.prevalence_weights(labels.values, prevalence, weights)

    rising = -scores if lower_is_positive else scores
    curve = threshold.Curve(labels.values, rising, sample_weight=weights, columns=costs)
    curve.require_both_classes()
    if curve.auc < MAX_REVERSED_AUC and auc_lead(curve.auc, labels.values, weights) < -CLEAR_LEAD:
        raise InputError(_reversal(curve.auc, labels, lower_is_positive))
    if lower_is_positive:
        parsed = [_for_negated_scores(technique, curve) for technique in parsed]
    estimates = threshold.bootstrap(
        labels.values, rising, parsed, resamples=resamples, seed=seed, sample_weight=weights, columns=costs
    )
    if lower_is_positive:
        estimates = {name: one if one.point.calibration else _negated(one) for name, one in estimates.items()}
    money = {
        one.name: Money.of(estimates[one.name].expected["objective"], *one.objective.of_extremes(curve))
        for one in parsed
        if isinstance(one.objective, Cost) and estimates[one.name].point.feasible
    }
    probabilities = {}
    if calibration := next(
        (one.point.calibration for one in estimates.values() if one.point.calibration), None
    ):
        classes = (scores[labels.values], scores[~labels.values])
        stops = np.unique([np.quantile(one, np.linspace(0, 1, STOPS), method="nearest") for one in classes])
        probabilities = dict(
            zip(stops.tolist(), calibration(-stops if lower_is_positive else stops).tolist(), strict=True)
        )
    areas = {area: getattr(curve, area) for area in AREAS}
    return Tuned(labels, areas, estimates, money, probabilities, lower_is_positive)


def _reversal(auc: float, labels: Labels, lower_is_positive: bool) -> str:
    way, remedy = ("higher", "leave out") if lower_is_positive else ("lower", "pass")
    return (
        f"The positive rows ({labels.column} is {labels.positive!r}) score {way} than the others: the AUC is "
        f"{auc:.3f}. If that is how the score works, {remedy} --lower-is-positive. "
        "If the other class is the positive one, name it with --positive."
    )


def _for_negated_scores(technique: threshold.Technique, negated: threshold.Curve) -> threshold.Technique:
    """The technique, with any threshold that it states negated too.

    For `default` and `prior`, the file's score is the probability that a row is negative.
    """
    if isinstance(technique, Fixed):
        return Fixed(technique.name, -technique.value)
    if not isinstance(technique, Default | Prior):
        return technique
    high, low = (0 - end for end in negated.score_range)
    require_probabilities(technique.name, low, high)
    return Fixed(
        technique.name, -negated.negatives.total / negated.total if isinstance(technique, Prior) else -0.5
    )


def _negated(estimate: threshold.Estimate) -> threshold.Estimate:
    """The estimate with its thresholds negated. Subtracting from 0 keeps a zero from printing as -0.0."""
    cut, (low, high) = estimate.point.threshold, estimate.threshold
    point = estimate.point if cut is None else replace(estimate.point, threshold=0 - cut)
    return replace(estimate, point=point, threshold=threshold.Interval(0 - high, 0 - low))


def _record(name: str, estimate: threshold.Estimate) -> dict[str, Any]:
    point = estimate.point
    return {
        "technique": name,
        "threshold": point.threshold,
        **{column: getattr(point, column) for column in (*COUNTS, *MEASURES, "objective", "degenerate")},
        "threshold_low": estimate.threshold.low,
        "threshold_high": estimate.threshold.high,
        "new_rows": {
            measure: {"mean": estimate.expected[measure], **estimate.held_out[measure]._asdict()}
            for measure in (*MEASURES, "objective")
        },
        "resamples": estimate.resamples,
        "infeasible_resamples": estimate.infeasible,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value
