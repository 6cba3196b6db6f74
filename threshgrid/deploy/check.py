"""What a model delivered on new rows, beside what its card promises."""

import json
from dataclasses import asdict, dataclass, replace
from math import hypot
from statistics import NormalDist
from typing import Literal

import numpy as np

from threshgrid import threshold
from threshgrid.deploy.outcomes import Outcomes
from threshgrid.deploy.predict import Alerts
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.profile import Shift
from threshgrid.threshold.objectives import Cost, MeasureObjective, Money

RISK = 0.05  # of calling a promise broken that is not, shared between the measures
DRAWS = 10_000
ALWAYS_JUDGED = ("tpr", "precision", "fpr")

Status = Literal["kept", "broken", "unknown"]
Labelled = Literal["all", "alerts", "none"]


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    promised: Figure
    delivered: Figure | None  # None if the labels cannot show it
    broken: bool = False


@dataclass(frozen=True)
class Check:
    """How a model did on new rows.

    Attributes:
        labelled: Which rows had labels. With "alerts", only precision can be judged.
        measures: The promise and the delivery, by measure. A cost is the mean a row.
        money: For a cost technique, what was delivered.
        alerts: How many rows were flagged, and how many the card expects.
        shifts: The columns that have clearly moved since training.
    """

    labelled: Labelled
    labelled_rows: int
    positives: int
    measures: dict[str, Comparison]
    money: Money | None
    alerts: Alerts
    shifts: list[Shift]
    notices: list[str]

    @property
    def broken(self) -> bool:
        """Whether any measure is worse than promised, by more than chance explains."""
        return any(one.broken for one in self.measures.values())

    @property
    def status(self) -> Status:
        is_judged = any(one.delivered for one in self.measures.values())
        return "broken" if self.broken else "kept" if is_judged else "unknown"

    def as_json(self) -> str:
        alerts = asdict(self.alerts) | {"rate": self.alerts.rate, "is_far": self.alerts.is_far}
        parts = {"alerts": alerts, "shifts": [shift._asdict() for shift in self.shifts]}
        return json.dumps({"status": self.status, "broken": self.broken} | asdict(self) | parts, indent=2)


def check(outcomes: Outcomes) -> Check:
    """Judges recall, precision, the false-alarm rate and the technique's own objective."""
    batch, expected = outcomes.batch, outcomes.batch.card.expected
    objective = batch.predictor.technique.objective
    objectives = {name: MeasureObjective(threshold.MEASURES[name]) for name in ALWAYS_JUDGED}
    judged = objectives | ({objective.name: objective} if objective else {})
    delivered = _delivery(outcomes, objective)
    measures = {}
    for name, one in judged.items():
        if name in expected.means:
            value = expected.means[name]
            promised = Figure(value, *expected.intervals.get(name, (value, value)))
            is_broken = name in delivered and _falls_short(
                promised, delivered[name], one.minimizes, len(judged)
            )
            measures[name] = Comparison(promised, delivered.get(name), is_broken)

    shifts = {shift.column: shift for shift in batch.shifts()}
    shifts |= {column: Shift(column, fault) for column, fault in batch.faults().items()}
    labelled: Labelled = "all" if outcomes.is_complete else "alerts" if outcomes.flagged.any() else "none"
    return Check(
        labelled=labelled,
        labelled_rows=int((outcomes.flagged | outcomes.is_complete).sum()),
        positives=int(((outcomes.flagged | outcomes.is_complete) & outcomes.labels).sum()),
        measures=measures,
        money=_money(outcomes, objective, delivered["cost"].value) if "cost" in delivered else None,
        alerts=_alerts(outcomes),
        shifts=list(shifts.values()),
        notices=[*batch.notices(), *_notices(outcomes)],
    )


def _delivery(outcomes: Outcomes, objective: object) -> dict[str, Figure]:
    """Each measure that the labels can show. The first value of each array is the one that was seen."""
    random, labels, flagged = np.random.default_rng(0), outcomes.labels, outcomes.flagged

    def totals(values: Floats, typical: float) -> Floats:
        """A sum, and others that might have been: as for a count of events of a typical group's size."""
        parts = values if outcomes.groups is None else np.bincount(outcomes.groups, values)
        size = parts @ parts / parts.sum() if parts.any() else typical
        return np.append(parts.sum(), size * random.gamma(parts.sum() / size + 0.5, size=DRAWS))

    if not len(labels):
        return {}
    cells = [(labels & flagged, labels), (~labels & flagged, ~labels), (labels & ~flagged, labels)]
    cells.append((~labels & ~flagged, ~labels))
    weights = outcomes.weights
    counts = threshold.Counts(*(totals(weights * cell, _mean(weights[members])) for cell, members in cells))
    measures = {"precision": threshold.MEASURES["precision"]} if flagged.any() else {}
    values = {name: measure(counts) for name, measure in measures.items()}
    if outcomes.is_complete:
        values |= {"tpr": threshold.MEASURES["tpr"](counts), "fpr": threshold.MEASURES["fpr"](counts)}
        if isinstance(objective, MeasureObjective) and labels.any() and objective.name != "precision":
            values[objective.name] = objective.measure(counts)
        if isinstance(objective, Cost) and outcomes.costs.keys() >= set(objective.columns):
            fp, fn = objective.prices(outcomes.costs, len(labels))
            at_stake = weights * np.where(labels, fn, fp)
            values["cost"] = totals(at_stake * (labels != flagged), _mean(at_stake)) / weights.sum()
    return {name: _figure(drawn) for name, drawn in values.items() if not np.isnan(drawn[0])}


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.any() else 1.0


def _figure(drawn: Floats) -> Figure:
    seen, (low, high) = float(drawn[0]), np.quantile(drawn[1:], [0.025, 0.975]).tolist()
    return Figure(seen, min(low, seen), max(high, seen))


def _falls_short(promised: Figure, delivered: Figure, minimizes: bool, tests: int) -> bool:
    """Whether the delivery is worse by more than both intervals together allow (Zou and Donner's rule)."""
    lower, higher = (promised, delivered) if minimizes else (delivered, promised)
    reach = hypot(lower.high - lower.value, higher.value - higher.low)
    quantile = NormalDist().inv_cdf
    return higher.value - lower.value > reach * quantile(1 - RISK / tests) / quantile(0.975) + 1e-6


def _money(outcomes: Outcomes, objective: object, cost: float) -> Money:
    assert isinstance(objective, Cost)
    rows = threshold.Curve(
        outcomes.labels, outcomes.scores, sample_weight=outcomes.weights, columns=outcomes.costs
    )
    return Money.of(cost, *objective.of_extremes(rows))


def _alerts(outcomes: Outcomes) -> Alerts:
    """The batch's alerts. Of a sample with another class mix, the card expects as many more as it has."""
    alerts = outcomes.batch.alerts
    if outcomes.prevalence is None:
        return alerts
    means, share = outcomes.batch.card.expected.means, float(outcomes.labels.mean())
    return replace(alerts, expected_rate=share * means["tpr"] + (1 - share) * means["fpr"])


def _notices(outcomes: Outcomes) -> list[str]:
    notices, technique = [], outcomes.batch.predictor.technique
    if outcomes.were_seen:
        notices.append("Many of these rows are ones that the model was fitted on, and they flatter it.")
    if outcomes.prevalence is not None:
        notices.append(f"The rows are weighted to a prevalence of {outcomes.prevalence:g} (--prevalence).")
    if outcomes.is_complete:
        absent = (name for name in technique.columns if name not in outcomes.costs)
        notices += [f"The cost is unknown, as the rows lack the column {name!r}." for name in absent]
    return notices
