"""New rows whose labels have come in, and a new threshold and promise from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.deploy.card import Card, Expected, Flagging, Retuning, rates_of, rule_of, too_old
from threshgrid.deploy.cutoff import negative_deciles, without_rare_levels
from threshgrid.deploy.predict import RowBatch, ScoredPiece
from threshgrid.tasks.data.dataset import Codes, Flags, Floats
from threshgrid.tasks.data.design import join_groups, renumber, row_hashes
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.settings import Delay
from threshgrid.tasks.data.shifts import Profile
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.screening.clocks import waiting_rows
from threshgrid.tasks.tables.results import MEASURES
from threshgrid.tasks.words import amount
from threshgrid.threshold.daily import DAYS
from threshgrid.threshold.inputs import CLEAR_LEAD, auc_lead
from threshgrid.threshold.objectives import Cost, Money

MIN_COVERAGE = 0.9  # between the shares of alerts and of other rows that have a label, for recall to show
MAX_SEEN = 0.2  # of the rows; up to this share may equal training rows by chance
MIN_MARKED = 3
CHANCE = 1e-3  # that rows which stand for all are taken to have been picked
LABELS_REMEDY = "Name the column of labels with --label. If none have come in yet, pass --no-labels."

MIN_PER_CLASS = 10
RESAMPLES = 200


class Decisions(NamedTuple):
    """Which rows were flagged, with the weights and groups that they are counted by."""

    flagged: Flags
    weights: Floats
    groups: Codes | None


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The scored rows that have a label."""

    batch: RowBatch  # the account of all rows, labelled or not
    is_complete: bool  # whether they stand for all rows, and not just for the alerts
    were_picked: bool  # whether the rows that score low were left out, as from a queue
    were_seen: bool  # whether many are rows that the model was fitted on
    prevalence: float | None  # that they are weighted to
    labels: Flags
    scores: Floats
    flagged: Flags
    alert_risk: float  # the mean probability of all alerts, labelled or not; if rows were picked, in training
    too_new: str  # a sentence on the rows that are left out since their labels cannot be in, if any are
    weights: Floats
    costs: dict[str, Floats]  # those of the cost columns that the rows have
    groups: Codes | None
    workload: Decisions | None  # of the rows that stand for all, labelled or not; None for a selection

    @property
    def curve(self) -> threshold.Curve:
        return threshold.Curve(self.labels, self.scores, sample_weight=self.weights, columns=self.costs)


def read_outcomes(
    batch: RowBatch,
    prevalence: float | None,
    label_delay: str | float | None,
    *,
    no_labels: bool = False,
    technique: str | None = None,
) -> Outcomes:
    """Scores the rows, and reads their labels and the costs of the model's technique and of `technique`.

    `prevalence` and `label_delay` are training's, unless they are given. Rows that would stop `predict` are
    refused, and so are rows without any label, unless the caller says there are `no_labels`.
    """
    card, rule = batch.card, batch.predictor.technique
    if card.profile is None:
        raise too_old("promise that can be checked")
    costs = {*rule.columns, *threshold.parse(technique or card.technique).columns}
    if batch.label and no_labels:
        raise InputError("Give either --label or --no-labels.")
    label = None if no_labels else batch.label or card.columns.label
    delay = _delay(card, label_delay) if label else 0
    rows = pd.concat([_columns(batch, piece, label, costs, delay) for piece in batch.pieces()])
    batch.refuse_faults()
    if rows["score"].isna().all():
        raise InputError(f"{batch.source} has no row that can be scored, so there is nothing to check.")
    rows, too_new = _old_enough(batch, rows.fillna(rows[["score"]].min()), delay)
    rows = _as_cases(batch, rows)
    if label and rows["label"].isna().all():
        raise InputError(f"{batch.source} has no label in the column {label!r}. {LABELS_REMEDY}")
    labelled = rows["label"].notna().groupby(rows["flagged"]).mean()
    is_even = bool(labelled.get(False, 0) > 0 and labelled.min() >= MIN_COVERAGE * labelled.max())
    were_picked = not rule.keys and _were_picked(card, rows)
    is_complete, alerts = is_even and not were_picked, rows[rows["flagged"]]
    known_weights = rows["any weight"].fillna(rows["any weight"].mean()).fillna(1.0)
    workload = Decisions(rows["flagged"].to_numpy(bool), known_weights.to_numpy(np.float64), _groups(rows))
    is_selection = were_picked or bool((rows["label"] == 1).all())
    rows, has_gaps = rows.dropna(subset="label"), rows["label"].isna().any()
    labels, flagged = rows["label"].to_numpy(bool), rows["flagged"].to_numpy(bool)
    if has_gaps and labels.all() and not flagged.all():
        raise InputError(
            f"{batch.source} labels only positive rows. Fill in {card.columns.negative!r} for the rows "
            "that are known to be negative."
        )

    weights = rows["weight"].to_numpy(np.float64)
    prevalence = card.data.prevalence if prevalence is None else prevalence
    prevalence = prevalence if is_complete and 0 < labels.mean() < 1 else None
    if prevalence is not None:
        weights = threshold.prevalence_weights(labels, prevalence, weights)
        workload = Decisions(flagged, weights, _groups(rows))
    return Outcomes(
        batch=batch,
        is_complete=is_complete,
        were_picked=were_picked,
        were_seen=_were_seen(card, rows["hash"]),
        prevalence=prevalence,
        labels=labels,
        scores=rows["score"].to_numpy(),
        flagged=flagged,
        alert_risk=card.expected.at_threshold["precision"] if were_picked else alerts["probability"].mean(),
        too_new=too_new,
        weights=weights,
        costs={name: rows[f"cost {name}"].to_numpy() for name in costs if f"cost {name}" in rows},
        groups=_groups(rows),
        workload=None if is_selection or rule.keys else workload,
    )


def _delay(card: Card, given: str | float | None) -> float:
    """The ticks that a label takes to arrive."""
    timeline = card.columns.timeline
    if given is None:
        return timeline.delay if timeline else 0
    try:
        delay = Delay.parse(str(given))
    except ValueError as error:
        raise InputError(f"--label-delay: {error}") from None
    if not delay.amount:
        return 0
    if timeline is None:
        raise InputError(
            f"The model's rows have no time that --label-delay {delay} can apply to. Leave it out."
        )
    delay.check_unit(timeline.column.name, is_date=timeline.column.kind == "date", has_days=timeline.has_days)
    return timeline.lag_of(delay)


def _old_enough(batch: RowBatch, rows: pd.DataFrame, delay: float) -> tuple[pd.DataFrame, str]:
    """The rows whose labels had arrived by the newest row's time, and a sentence on the others."""
    if not (delay and (timeline := batch.card.columns.timeline)):
        return rows, ""
    times, remedy = rows["time"].to_numpy(), "If all the labels are in, pass --label-delay 0."
    if np.isnan(times).all():
        raise InputError(
            f"{batch.source} needs {timeline.column.name!r} to show whose labels are in. {remedy}"
        )
    is_new = waiting_rows(times, delay)
    if batch.past:  # its log may reach further, by when more labels had arrived
        is_new &= times > batch.past.newest - delay
    if batch.predictor.technique.keys:  # a day's cases are ranked together
        is_new = np.isin(rows[DAYS], rows[DAYS][is_new])
    if not is_new.any():
        return rows, ""
    why = f"labels take {timeline.length(delay)} to arrive"
    if is_new.all():
        raise InputError(
            f"Every row of {batch.source} is too new to be judged, as {why}. Add older rows, or pass "
            f"--no-labels. {remedy}"
        )
    count, since = amount(int(is_new.sum()), "row"), timeline.moment(times[is_new].min())
    return rows[~is_new], f"The check leaves out the {count} from {since} on, as {why}. {remedy}"


def _as_cases(batch: RowBatch, rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each case that the technique counts. One with no decision raised no alert, and comes last."""
    rule = batch.predictor.technique
    labels, scores, priorities = (rows[name].to_numpy() for name in ("label", "score", "priority"))
    leaders, labels, priorities = rule.reviewed(
        labels, scores, priorities, {key: rows[key] for key in rule.keys}
    )
    cases = rows.iloc[leaders].assign(label=labels, priority=priorities, flagged=priorities >= batch.cut)
    return cases.fillna(cases[["priority"]].min())


def _groups(rows: pd.DataFrame) -> Codes | None:
    groupings = [renumber(rows[name].to_numpy()) for name in rows if str(name).startswith("group ")]
    return reduce(join_groups, groupings) if groupings and len(rows) else None


def _were_picked(card: Card, rows: pd.DataFrame) -> bool:
    """Whether all rows are alerts, or all but the positives lie in the upper half of training's negatives."""
    others = rows["priority"][rows["label"] != 1]
    share_above = 1 - np.less(card.negative_deciles, others.min()).sum() / 10
    are_high = share_above <= 0.5 and share_above ** len(others) < CHANCE
    return bool(rows["label"].notna().any() and (are_high or rows["flagged"].all()))


def _were_seen(card: Card, hashes: pd.Series) -> bool:
    marked = card.data.marked_rows
    found = int(np.isin(np.array(marked, np.uint64), hashes).sum())
    return found >= MIN_MARKED and found / len(marked) * card.data.rows > MAX_SEEN * len(hashes)


def _columns(
    batch: RowBatch, piece: ScoredPiece, label: str | None, costs: Iterable[str], delay: float
) -> pd.DataFrame:
    """All that is kept of a piece's rows that have a score or a label."""
    card, new, table, scored = batch.card, piece.new, piece.new.table, ~np.isnan(piece.scores.score)
    labels = _labels(new, label) if label else np.full(len(table), np.nan)
    needed, weight = ~np.isnan(labels), card.data.weight and table.match(card.data.weight)
    bad = np.zeros(len(table), dtype=bool)
    amounts = partial(new.amounts, needed=needed, bad=bad if batch.skips_bad_rows else None)
    times = new.times(np.zeros_like(bad)) if delay and piece.times is None else piece.times
    columns = {
        "label": labels,
        "score": piece.scores.score,
        "probability": piece.scores.probability,
        **{name: piece.costs[name] for name in batch.predictor.technique.keys},
        "time": times if delay else np.nan,
        "priority": piece.scores.priority,
        "hash": row_hashes(piece.features.T),
        "weight": amounts(weight, "weight") if weight else np.ones(len(table)),
        "any weight": _readable_weights(new, weight, scored) if weight else np.ones(len(table)),
        **{f"cost {cost}": amounts(cost, "cost") for cost in costs if table.match(cost)},
        **{
            f"group {place}": _owners(table, names)
            for place, names in enumerate(card.data.entities)
            if all(map(table.match, names))
        },
    }
    return pd.DataFrame(columns)[(scored | needed) & ~bad]


def _readable_weights(new: NewRows, name: str, rows: Flags) -> Floats:
    """The weights of rows that need not have one, with NaN where it is lacking."""
    lacking = np.zeros(len(rows), dtype=bool)
    weights = new.amounts(name, "weight", rows, lacking)
    return np.where(lacking, np.nan, weights)


def _labels(new: NewRows, label: str) -> Floats:
    try:
        name = new.table.find(label)
    except InputError as error:
        raise InputError(f"{error} {LABELS_REMEDY}") from None
    return new.labels(name)


def _owners(table: Table, names: Sequence[str]) -> Codes:
    """A hash of who each row is about. A row that does not say is about itself."""
    keys = pd.DataFrame({name: table.text(table.find(name), keep_na=True).to_pandas() for name in names})
    hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy().view(np.int64)
    return np.where(keys.isna().any(axis=1), table.rows, hashes)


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
    is_precise = estimate.held_out["tpr"].low > estimate.held_out["fpr"].high
    if not (is_precise or auc_lead(curve.auc, labels, outcomes.weights) > CLEAR_LEAD):
        raise InputError(
            f"In {batch.source}, the model does not beat chance: its AUC is {curve.auc:.3f}. No model was "
            "saved. Gather more rows, or run the study again with the new ones."
        )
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
    means = {name: estimate.expected[key] for name, key in keys.items()}
    intervals: dict[str, tuple[float, float]] = {name: estimate.held_out[key] for name, key in keys.items()}
    cost = rule.objective if isinstance(rule.objective, Cost) else None
    return Expected(
        folds=estimate.resamples,
        folds_without_threshold=estimate.infeasible,
        best_of_arms=1,
        corrected=True,
        beats_chance=True,
        means=means | {"auc": curve.auc, "auprc": curve.auprc},
        intervals=intervals,
        recall_interval=intervals["tpr"],
        false_alarms_in_10000_rows=10_000 * means["fpr"] * curve.negatives.total / curve.total,
        prevalence=curve.positives.total / curve.total,
        constraints_met_in_folds=None,
        at_threshold=rates_of(estimate.point),
        money=Money.of(estimate.expected["objective"], *cost.of_extremes(curve)) if cost else None,
    )
