"""What a model delivered on new rows, beside what its card promises."""

import json
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from itertools import product
from math import hypot
from statistics import NormalDist
from typing import Literal

import numpy as np

from threshgrid import threshold
from threshgrid.deploy.card import Expected
from threshgrid.deploy.outcomes import Outcomes
from threshgrid.deploy.predict import FAR_FACTOR, Alerts
from threshgrid.tasks.data.dataset import Codes, Flags, Floats
from threshgrid.tasks.data.shifts import Shift
from threshgrid.tasks.tables.yardstick import bounds
from threshgrid.threshold.objectives import Cost, MeasureObjective, Money, Objective

# Of calling one measure broken that is not. Four are judged, by intervals that are only approximate, and all
# together must stay under 5%.
RISK = 0.012
DRAWS = 10_000
MAX_RISK_RATIO = 1.1  # between the reviewed alerts and all alerts, for the former to stand for the latter
MAX_FALL = 0.4  # the share of a promised measure that its own uncertainty can excuse
APART_FACTOR = 4  # between the alerts raised and those expected
ALWAYS_JUDGED = ("tpr", "precision", "fpr")

Status = Literal["kept", "broken", "unknown"]
Labelled = Literal["all", "alerts", "none"]


@dataclass(frozen=True)
class Finding:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class MeasureCheck:
    promised: Finding
    delivered: Finding | None  # None if the labels cannot show it
    broken: bool = False
    least: float | None = None  # that keeps the promise, however wide that is; None if lower is better


@dataclass(frozen=True)
class Budget:
    """The share of rows that the technique allows to be flagged, and the share that was."""

    allowed: float
    flagged: Finding
    broken: bool  # whether it is far over, by more than chance explains

    def describe_breach(self) -> str:
        return (
            f"The budget is broken: the model may flag {100 * self.allowed:.3g}% of the rows, but it flagged "
            f"{100 * self.flagged.value:.3g}%."
        )


@dataclass(frozen=True)
class Check:
    """How a model did on new rows.

    Attributes:
        labelled: Which rows had labels. With "alerts", only precision can be judged.
        measures: The promise and the delivery, by measure. A cost is the mean a row.
        budget: For a technique that caps the share flagged, how that was kept. It needs no labels.
        money: For a cost technique, what was delivered.
        alerts: How many rows were flagged, and how many the card expects.
        alerts_are_broken: Whether those two are wholly apart, where no labels show why.
        shifts: The columns that have clearly moved since training.
        counted: What the measures count. Under a daily rule, it is the cases of each day.
    """

    labelled: Labelled
    labelled_rows: int
    positives: int
    measures: dict[str, MeasureCheck]
    budget: Budget | None
    money: Money | None
    alerts: Alerts
    alerts_are_broken: bool
    shifts: list[Shift]
    notices: list[str]
    counted: Literal["row", "case"] = "row"

    @property
    def broken(self) -> bool:
        """Whether any measure, the budget or the number of alerts is worse than chance explains."""
        is_over_budget = bool(self.budget and self.budget.broken)
        return any(one.broken for one in self.measures.values()) or is_over_budget or self.alerts_are_broken

    @property
    def is_measured(self) -> bool:
        """Whether the labels can show any measure."""
        return any(one.delivered for one in self.measures.values())

    @property
    def status(self) -> Status:
        """A promise is kept only if the model caught something, and no measure lies below its least."""
        shown = {
            name: one.delivered.value > 0 and one.delivered.value >= one.least
            for name, one in self.measures.items()
            if one.delivered and one.least is not None
        }
        has_evidence = any(shown.get(name) for name in ("tpr", "precision")) and all(shown.values())
        return "broken" if self.broken else "kept" if has_evidence else "unknown"

    def as_json(self) -> str:
        alerts = asdict(self.alerts) | {"rate": self.alerts.rate, "is_far": self.alerts.is_far}
        parts = {"alerts": alerts, "shifts": [shift._asdict() for shift in self.shifts]}
        return json.dumps({"status": self.status, "broken": self.broken} | asdict(self) | parts, indent=2)


def check(outcomes: Outcomes) -> Check:
    """Judges recall, precision, the false-alarm rate, and the technique's own objective and budget."""
    batch, expected = outcomes.batch, outcomes.batch.card.expected
    objective = batch.predictor.technique.objective
    usual = [MeasureObjective(threshold.MEASURES[name]) for name in ALWAYS_JUDGED]
    judged = {one.name: one for one in (*usual, objective) if one and one.name in expected.means}
    delivered, measures = _delivery(outcomes, judged.values()), {}
    for name, one in judged.items():
        scale, figure = _risk_ratio(outcomes) if name == "precision" else None, delivered.get(name)
        promised, least = _promise(expected, name), None if one.minimizes else _least(expected, name)
        if scale and least is not None:
            promised, least = Finding(*(min(end * scale, 1.0) for end in astuple(promised))), least * scale
        measures[name] = MeasureCheck(
            promised, figure, bool(figure and _falls_short(promised, figure, least)), least
        )

    money = None
    if isinstance(objective, Cost) and "cost" in delivered:
        money = Money.of(delivered["cost"].value, *objective.of_extremes(outcomes.curve))
    labelled: Labelled = "all" if outcomes.is_complete else "alerts" if outcomes.flagged.any() else "none"
    counted, shares = outcomes.flagged | outcomes.is_complete, _flagged_shares(outcomes)
    return Check(
        labelled=labelled,
        labelled_rows=int(counted.sum()),
        positives=int((counted & outcomes.labels).sum()),
        measures=measures,
        budget=None if shares is None else _budget(batch.predictor.technique, shares),
        money=money,
        alerts=_alerts(outcomes),
        alerts_are_broken=labelled != "all"
        and shares is not None
        and _are_apart(shares, batch.card.alert_rate),
        shifts=batch.shifts(),
        notices=[*batch.notices(), *_notices(outcomes)],
        counted="case" if batch.predictor.technique.keys else "row",
    )


def _promise(expected: Expected, name: str) -> Finding:
    """The card's figure. It is a mean over many thresholds, so its interval stretches to this one's own."""
    value = expected.means[name]
    (low, high), own = expected.intervals.get(name, (value, value)), expected.at_threshold.get(name, value)
    floor, ceiling = bounds(name)
    return Finding(value, max(low + min(own - value, 0), floor), min(high + max(own - value, 0), ceiling))


def _least(expected: Expected, name: str) -> float:
    value = min(expected.means[name], expected.at_threshold.get(name, 1))
    return value - MAX_FALL * abs(value)


def _flagged_shares(outcomes: Outcomes) -> Floats | None:
    """The share of rows flagged, and then shares that might have been. None unless the rows stand for all."""
    if outcomes.workload is None or not outcomes.workload.weights.any():
        return None
    flagged, weights, groups = outcomes.workload
    random, everyone = np.random.default_rng(0), np.ones_like(flagged)
    over, under = (_totals(weights, side, everyone, groups, random) for side in (flagged, ~flagged))
    return over / (over + under)


def _budget(technique: threshold.Technique, shares: Floats) -> Budget | None:
    """The share flagged beside the technique's cap on it, if it has one."""
    caps = [one.cap_on_alerts for one in technique.constraints if one.is_alert_budget and one.cap_on_alerts]
    if not caps:
        return None
    return Budget(min(caps), _figure(shares), bool(np.quantile(shares[1:], RISK) > FAR_FACTOR * min(caps)))


def _are_apart(shares: Floats, expected: float) -> bool:
    low, high = np.quantile(shares[1:], [RISK, 1 - RISK])
    return bool(high < expected / APART_FACTOR or low > expected * APART_FACTOR)


def _risk_ratio(outcomes: Outcomes) -> float:
    """How many times likelier to be positive the reviewed alerts are than all alerts, or 1 if about alike."""
    calibration = outcomes.batch.card.calibration
    if outcomes.is_complete or not outcomes.flagged.any() or calibration is None:
        return 1.0
    ratio = float(calibration(outcomes.scores[outcomes.flagged]).mean() / outcomes.alert_risk)
    return ratio if max(ratio, 1 / ratio) > MAX_RISK_RATIO else 1.0


def _delivery(outcomes: Outcomes, objectives: Iterable[Objective]) -> dict[str, Finding]:
    """Each measure that the labels can show."""
    labels, flagged, weights = outcomes.labels, outcomes.flagged, outcomes.weights
    totals = partial(_totals, groups=outcomes.groups, random=np.random.default_rng(0))
    sides = product((flagged, ~flagged), (labels, ~labels))
    counts = threshold.Counts(*(totals(weights, decided & members, members) for decided, members in sides))
    drawn, has_positives = {}, outcomes.is_complete and labels.any()
    can_show = {"precision": flagged.any(), "fpr": outcomes.is_complete}
    for one in objectives:
        if outcomes.is_complete and labels.all() and one.name not in ("tpr", "fnr"):
            continue  # a list of the known cases says nothing of false alarms
        if isinstance(one, Cost) and outcomes.is_complete and outcomes.costs.keys() >= set(one.columns):
            fp, fn = one.prices(outcomes.costs, len(labels))
            alarms = totals(weights * fp, flagged & ~labels, ~labels)
            drawn[one.name] = (alarms + totals(weights * fn, labels & ~flagged, labels)) / weights.sum()
        elif isinstance(one, MeasureObjective) and can_show.get(one.name, has_positives):
            drawn[one.name] = one.measure(counts)
    return {name: _figure(values) for name, values in drawn.items() if not np.isnan(values[0])}


def _totals(
    values: Floats, rows: Flags, among: Flags, groups: Codes | None, random: np.random.Generator
) -> Floats:
    """The sum over `rows`, and then sums that might have been, as for a count of equal events.

    An event is as large as a typical group's part or, if there is none, as a typical row `among` those.
    """
    parts = values * rows if groups is None else np.bincount(groups, values * rows)
    size = parts @ parts / parts.sum() if parts.any() else _mean(values[among])
    return np.append(parts.sum(), size * random.gamma(parts.sum() / size + 0.5, size=DRAWS))


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.any() else 1.0


def _figure(drawn: Floats) -> Finding:
    seen, (low, high) = float(drawn[0]), np.quantile(drawn[1:], [0.025, 0.975]).tolist()
    return Finding(seen, min(low, seen), max(high, seen))


def _falls_short(promised: Finding, delivered: Finding, least: float | None) -> bool:
    """Whether the delivery is worse by more than both intervals together allow (Zou and Donner's rule).

    A wide promise excuses no fall below `least`. That is None for a measure of which less is better.
    """
    widening = NormalDist().inv_cdf(1 - RISK) / NormalDist().inv_cdf(0.975)
    lower, higher = (promised, delivered) if least is None else (delivered, promised)
    upward, downward = widening * (lower.high - lower.value), widening * (higher.value - higher.low)
    downward = downward if least is None else min(downward, promised.value - least)
    return higher.value - lower.value > hypot(upward, downward) + 1e-6


def _alerts(outcomes: Outcomes) -> Alerts:
    """The batch's alerts. Of a sample with another class mix, the card expects as many more as it has."""
    alerts = outcomes.batch.alerts
    if outcomes.prevalence is None:
        return alerts
    rates, share = outcomes.batch.card.expected.at_threshold, float(outcomes.labels.mean())
    return replace(alerts, expected_rate=share * rates["tpr"] + (1 - share) * rates["fpr"])


def _notices(outcomes: Outcomes) -> list[str]:
    notices, technique = [outcomes.too_new] * bool(outcomes.too_new), outcomes.batch.predictor.technique
    if outcomes.were_seen:
        notices.append("The model was trained on many of these rows, so it looks better here than it is.")
    if outcomes.were_picked:
        notices.append(
            "These rows seem to have been picked for review, because no negative row has a low score. If so, "
            "the share flagged and the shifted columns reflect that choice, and not a change in your data."
        )
    if (ratio := _risk_ratio(outcomes)) != 1:
        notices.append(
            f"The flagged rows that have a label are {ratio:.2g} times as likely to be positive as alerts "
            f"are on the whole, so the promised precision is multiplied by {ratio:.2g}."
        )
    if outcomes.prevalence is not None:
        notices.append(
            f"The rows are weighted so that the share of positives is {outcomes.prevalence:g} (--prevalence)."
        )
    if outcomes.is_complete:
        absent = (name for name in technique.columns if name not in outcomes.costs)
        notices += [f"The cost is unknown, as the rows lack the column {name!r}." for name in absent]
    return notices
