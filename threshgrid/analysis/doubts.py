"""What might be wrong with the recommended model, or with the figures about it."""

import numpy as np

from threshgrid import threshold
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import (
    Sheet,
    capitalized,
    constrained_measure,
    constraint_in_words,
    level_in_words,
    number,
    percent,
    some,
    tallied,
)
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.results import counts_of
from threshgrid.tasks.words import amount, listed, setting


def period_counts(lead: Conclusion) -> tuple[list[int], threshold.Counts]:
    """The folds that have a threshold, and their counts as means over iterations."""
    folds = lead.selection.folds.dropna(subset="threshold")
    means = folds[list(COUNTS)].astype(np.float64).groupby(folds["fold"]).mean()
    return list(map(int, means.index)), counts_of(means)


def period_name(lead: Conclusion, fold: int) -> str:
    """The period by its first day or, if its times are not known, as the tables number it."""
    spans = lead.tables.manifest.designs[lead.dataset].periods
    return f"the period from {spans[fold][0]}" if spans else f"fold {fold}"


def period_sheet(lead: Conclusion) -> Sheet | None:
    """A row for each period and one for all together, or None if the rows were split in another way."""
    if not lead.has_winner or not lead.is_by_time:
        return None
    periods, each = period_counts(lead)
    counts = threshold.Counts(*(np.append(part, part.sum()) for part in each))
    tp, fp, fn, _ = counts
    amounts = {lead.catch.counted: sum(counts), "Positives": tp + fn, "Caught": tp, "False alarms": fp}
    shares = {"Recall": "tpr", "Precision": "precision", "Share flagged": "flagged"}
    columns = {"Fold": [*map(str, periods), "All"]}
    if spans := lead.tables.manifest.designs[lead.dataset].periods:
        columns["Period"] = [*(" to ".join(dict.fromkeys(spans[fold])) for fold in periods), ""]
    names = len(columns)
    columns |= {title: list(map(tallied, values)) for title, values in amounts.items()}
    columns |= {
        title: [f"{value:.1%}" for value in threshold.MEASURES[name](counts)]
        for title, name in shares.items()
    }
    for rule in threshold.parse(lead.technique).constraints:
        columns[capitalized(constraint_in_words(rule))] = [
            "kept" if held else "broken" for held in rule.holds(counts)
        ]
    caption = (
        "Each tested period is one fold, and fold 0 is the earliest. In each period, the model and its "
        "threshold came from earlier rows alone. The last row adds the counts up."
    )
    if lead.selection.folds["iteration"].nunique() > 1:
        caption += " Each period was tested more than once, so its counts are means."
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    bold = frozenset((y, x) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == "broken")
    return Sheet(caption, list(columns), rows, names, "periods", bold, totals=1)


def doubts(lead: Conclusion) -> list[str]:
    """Sentences on each doubt, the gravest first. `lead` must have a winner."""
    parts = (
        _broken_constraints,
        _flawed_folds,
        _unsure_saving,
        _decline,
        _no_better_than_a_column,
        _weakest_subgroup,
        _close_rivals,
        _seen_rows,
    )
    return [doubt for part in parts if (doubt := part(lead))]


def _unsure_saving(lead: Conclusion) -> str:
    unsure = (
        f"It may save nothing: the tests cannot rule out that flagging {lead.without_model} costs no more."
    )
    return unsure * bool(lead.saving and lead.saving.low <= 0)


def _decline(lead: Conclusion) -> str:
    fall = "The results fell from period to period. The expected figures allow for that to go on."
    return fall * lead.promise.declines


def _broken_constraints(lead: Conclusion) -> str:
    sentences = []
    for rule in threshold.parse(lead.technique).constraints:
        where = _broken_periods(lead, rule) if lead.is_by_time else _broken_folds(lead, rule)
        sentences += [f"The constraint ({constraint_in_words(rule)}) was broken in {where}."] * bool(where)
    return " ".join(sentences)


def _broken_folds(lead: Conclusion, rule: threshold.Constraint) -> str:
    held = rule.holds(counts_of(lead.selection.folds.dropna(subset="threshold")))
    return "" if held.all() else f"{(~held).sum():,} of {amount(len(held), 'test')}"


def _broken_periods(lead: Conclusion, rule: threshold.Constraint) -> str:
    periods, counts = period_counts(lead)
    measure = constrained_measure(rule)
    broken = [
        f"{level_in_words(measure.name, value)} in {period_name(lead, period)}"
        for period, value, held in zip(periods, measure(counts), rule.holds(counts), strict=True)
        if not held
    ]
    return f"{len(broken)} of {amount(len(periods), 'period')}: {listed(broken)}" * bool(broken)


def _flawed_folds(lead: Conclusion) -> str:
    counts = {
        "failed with an error": lead.best.failed,
        "found no threshold within the constraint, and so went uncounted": lead.best.infeasible,
        "got a threshold that flags every row or none": lead.best.degenerate,
    }
    flaws = [f"{folds:,} {what}" for what, folds in counts.items() if folds]
    return f"Of this model's tests, {listed(flaws)}." if flaws else ""


def _no_better_than_a_column(lead: Conclusion) -> str:
    if (row := lead.baseline) is None or row.verdict not in ("best", "equivalent", "inconclusive"):
        return ""
    if row is lead.best:
        alone = all(one.arm.is_baseline for one in lead.ranked)
        return f"No model is better than a rule on one column alone ({lead.chosen_column})." * (not alone)
    return (
        f"The tests do not prove it better than a rule on one column alone ({lead.chosen_column}), whose "
        f"mean {lead.measure} differs by {number(abs(row.mean - lead.best.mean), 2)}."
    )


def _weakest_subgroup(lead: Conclusion) -> str:
    """A sentence on the weakest subgroup, if its whole interval lies below the overall recall."""
    if lead.subgroups.empty or (weak := lead.subgroups[lead.subgroups["tpr_high"] < lead.best.tpr]).empty:
        return ""
    row = weak.iloc[weak["tpr_high"].argmin()]
    return (
        f"Where {row['column']} is {row['subgroup']}, it catches only {percent(row['tpr'])}% of the "
        f"{amount(row['positives'], 'positive')}."
    )


def _close_rivals(lead: Conclusion) -> str:
    within = {member.classifier for member in lead.arm.members}  # a blend holds them, and so risks nothing
    close = [
        row.arm for row in lead.ranked if row.standing == "inconclusive" and row.arm.classifier not in within
    ]
    if all(arm.is_baseline for arm in close):  # those have a doubt of their own
        return ""
    count = len(lead.ranked) - 1
    others = f"{len(close):,} of the {count:,} other models"
    if len(close) == count:
        others = {1: "the other model", 2: "the two other models"}.get(
            count, f"any of the {count:,} other models"
        )
    names = some(dict.fromkeys(arm.classifier for arm in close), 3)
    use = "uses" if len(close) == 1 else "use"
    return f"The winner's lead may be chance: the tests cannot tell it from {others}, which {use} {names}."


def _seen_rows(lead: Conclusion) -> str:
    if lead.tune_on in ("out_of_fold", "holdout") or threshold.parse(lead.technique).objective is None:
        return ""
    return (
        "The threshold was chosen on rows that the model had learned from. "
        f"The default, {setting('tune_on', 'out_of_fold')}, often places it better."
    )
