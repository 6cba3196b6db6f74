"""Remarks on the best arm: how it compares with the others, whether sampling helps, and what is in doubt."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.summary import OUTCOMES
from threshgrid.analysis.wording import (
    Sheet,
    arm_phrase,
    capitalized,
    constrained_measure,
    constraint_in_words,
    level_in_words,
    number,
    percent,
    sampling_text,
    signed,
    some,
    tallied,
    with_ends,
)
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.results import ARM, counts_of, rows_where, with_interval
from threshgrid.tasks.tables.statistics import verdicts_in_words
from threshgrid.tasks.words import amount, listed, setting

if TYPE_CHECKING:
    from threshgrid.analysis.answer import Answer

EFFECTS = {
    "better": "helps",
    "worse": "harms",
    "probably better": "probably helps",
    "probably worse": "probably harms",
}

CHEAPER = 2 / 3  # of the best arm's time; smaller savings are within the noise of timing
MAX_NAMED = 3  # dropped arms; the page and tables/race.csv name them all
STANDINGS = {
    "worse": "clearly worse",
    "probably worse": "probably worse",
    "probably better": "probably better",
    "short": "short of the constraint",
    "too coarse": "unable to use the whole budget",
    "equivalent": "as good",
    "inconclusive": "not shown to differ",
    "too few folds": "tested too seldom to rank",
    "no threshold": "without a threshold",
}


def remarks(lead: Answer) -> list[str]:
    """Sentences on the rivals, the baseline, the luck of winning, the race, and sampling."""
    parts = (_members, _head_start, _rivals, _cheaper, _baseline, _correction, _race, _sampling, _tuning)
    return [remark for part in parts if (remark := part(lead))]


def _members(lead: Answer) -> str:
    if not lead.arm.is_blend or not lead.members:
        return ""
    members = sorted(lead.members, key=lambda member: -member[1])
    named = (f"{weight:.2f} to {arm.title.removesuffix(f' {ORIGINAL}')}" for arm, weight in members)
    return f"The blend gives a weight of {some(named)}."


def _head_start(lead: Answer) -> str:
    sign = lead.yardstick.sign
    rivals = [row for row in lead.ranked[1:] if row.verdict in ("equivalent", "inconclusive")]
    ahead = max(rivals, key=lambda row: sign * row.difference, default=None)
    if not lead.arm.is_blend or ahead is None or not sign * ahead.difference > 0:
        return ""
    return (
        f"In the tests, {arm_phrase(ahead.arm)} is ahead by {number(abs(ahead.difference), 2)}. Chance can "
        "explain that, and a blend is then the safer choice."
    )


def _rivals(lead: Answer) -> str:
    ranked, tally = lead.ranked, lead.tally
    if not tally or (set(tally) == {"inconclusive"} and not lead.arm.is_blend):  # the doubts say so
        return ""
    words = dict(STANDINGS)
    words["equivalent"] += f" (within {lead.best.margin:.3g} in {lead.measure})"
    if len(ranked) == 2:
        return f"The other model is {words[ranked[1].standing]}."
    if len(tally) == 1:
        every = "Both" if len(ranked) == 3 else f"All {len(ranked) - 1:,}"
        return f"{every} other models are {words[ranked[1].standing]}."
    counts = [
        f"{tally[name]} {'is' if tally[name] == 1 else 'are'} {word}"
        for name, word in words.items()
        if tally[name]
    ]
    return f"Of the {len(ranked) - 1:,} other models, {listed(counts)}."


def _cheaper(lead: Answer) -> str:
    seconds = lead.best.fit_seconds
    quicker = [r for r in lead.ranked if r.verdict == "equivalent" and r.fit_seconds < CHEAPER * seconds]
    if not quicker:
        return ""
    row = min(quicker, key=lambda row: row.fit_seconds)
    return (
        f"One model is as good and quicker to train: {arm_phrase(row.arm)} takes "
        f"{number(row.fit_seconds, 2)} s for each test, against {number(seconds, 2)} s."
    )


def _baseline(lead: Answer) -> str:
    if (row := lead.baseline) is None or row is lead.best:
        return ""
    return (
        f"A rule on one column alone ({lead.chosen_column}) has a mean {lead.measure} of "
        f"{number(row.mean)}, and is {STANDINGS[row.standing]}."
    )


def _correction(lead: Answer) -> str:
    own, expected = number(lead.best.mean), number(lead.expected.value)
    if own == expected:
        return ""
    reasons = ["adds up the counts of all periods"] * lead.yardstick.is_pooled(lead.splits)
    reasons += ["follows their fall into the next one"] * lead.promise.declines
    reasons += ["allows for the luck of picking a winner"] * (lead.selection.best_of > 1)
    reasons += ["counts all its tests"] * (
        len(lead.selection.folds.dropna(subset="threshold")) > lead.best.folds
    )
    return (
        f"The tables give this model a mean {lead.measure} of {own} over "
        f"{amount(lead.best.folds, 'test')}. The expected {expected} differs, since it "
        f"{listed(reasons)}."
    )


def _race(lead: Answer) -> str:
    manifest, technique = lead.manifest, lead.technique
    entrants = [arm for arm in manifest.entrants if arm.dataset == lead.dataset]
    if not (dropped := [arm for arm in entrants if arm.stage == "dropped"]):
        return ""
    judge = manifest.study.techniques[0]
    other_goal = (
        f" That round was judged by `{judge}`, so one of them may suit `{technique}` better. To find out, "
        "run the study with that technique first."
    )
    return (
        f"Of {len(entrants):,} models, {len(dropped):,} {'was' if len(dropped) == 1 else 'were'} dropped "
        f"after a first round of {amount(lead.splits.folds, 'test')}: "
        f"{some(map(arm_phrase, dropped), MAX_NAMED)}.{other_goal * (technique != judge)}"
    )


def _sampling(lead: Answer) -> str:
    rows = _samplings(lead, rows_where(lead.tables.differences, sampler="undersample"))
    if rows.empty:
        return ""
    best = rows.iloc[0]
    effect = EFFECTS.get(best["verdict"], "makes no clear difference to")
    ratio = "the best ratio, " * (len(rows) > 1) + best["ratio"]
    change = with_ends(Expectation(*best[with_interval("difference")]), signed)
    return f"Undersampling {effect} {best['classifier']}: at {ratio}, its {lead.measure} changes by {change}."


def _tuning(lead: Answer) -> str:
    if (rows := _samplings(lead, lead.tables.tuning)).empty:
        return ""
    best = rows.iloc[0]
    gain = Expectation(*best[with_interval("difference")]).negated
    return (
        f"For {best['classifier']}, a tuned threshold with no sampling {OUTCOMES[best['verdict']]} the best "
        f"resampling at the usual threshold of 0.5 ({sampling_text(lead.manifest.arm_at(best[ARM]))}). Their "
        f"{lead.measure} differs by {with_ends(gain, signed)}."
    )


def _samplings(lead: Answer, differences: pd.DataFrame) -> pd.DataFrame:
    """The sampled arms' differences, best first, for the best classifier that has any."""
    rows = rows_where(differences, **lead.question).dropna(subset="difference")
    rows = rows[rows["sampler"] != UNSAMPLED]
    present = set(rows["classifier"])
    best = next((row.arm.classifier for row in lead.ranked if row.arm.classifier in present), "")
    rows = verdicts_in_words(rows_where(rows, classifier=best), lead.yardstick.sign)
    return rows.sort_values("difference", ascending=lead.yardstick.minimizes, kind="stable")


def period_counts(lead: Answer) -> tuple[list[int], threshold.Counts]:
    """The folds that have a threshold, and their counts as means over iterations."""
    folds = lead.selection.folds.dropna(subset="threshold")
    means = folds[list(COUNTS)].astype(np.float64).groupby(folds["fold"]).mean()
    return list(map(int, means.index)), counts_of(means)


def period_name(lead: Answer, fold: int) -> str:
    """The period by its first day or, if its times are not known, as the tables number it."""
    spans = lead.manifest.designs[lead.dataset].periods
    return f"the period from {spans[fold][0]}" if spans else f"fold {fold}"


def period_sheet(lead: Answer) -> Sheet | None:
    """A row for each period and one for all together, or None if the rows were split in another way."""
    if not lead.has_winner or not lead.is_by_time:
        return None
    periods, each = period_counts(lead)
    counts = threshold.Counts(*(np.append(part, part.sum()) for part in each))
    tp, fp, fn, _ = counts
    amounts = {lead.catch.counted: sum(counts), "Positives": tp + fn, "Caught": tp, "False alarms": fp}
    shares = {"Recall": "tpr", "Precision": "precision", "Share flagged": "flagged"}
    columns = {"Fold": [*map(str, periods), "All"]}
    if spans := lead.manifest.designs[lead.dataset].periods:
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


def doubts(lead: Answer) -> list[str]:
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


def _unsure_saving(lead: Answer) -> str:
    unsure = (
        f"It may save nothing: the tests cannot rule out that flagging {lead.without_model} costs no more."
    )
    return unsure * bool(lead.saving and lead.saving.low <= 0)


def _decline(lead: Answer) -> str:
    fall = "The results fell from period to period. The expected figures allow for that."
    return fall * lead.promise.declines


def _broken_constraints(lead: Answer) -> str:
    sentences = []
    for rule in threshold.parse(lead.technique).constraints:
        where = _broken_periods(lead, rule) if lead.is_by_time else _broken_folds(lead, rule)
        sentences += [f"The constraint ({constraint_in_words(rule)}) was broken in {where}."] * bool(where)
    return " ".join(sentences)


def _broken_folds(lead: Answer, rule: threshold.Constraint) -> str:
    held = rule.holds(counts_of(lead.selection.folds.dropna(subset="threshold")))
    return "" if held.all() else f"{(~held).sum():,} of {amount(len(held), 'test')}"


def _broken_periods(lead: Answer, rule: threshold.Constraint) -> str:
    periods, counts = period_counts(lead)
    measure = constrained_measure(rule)
    broken = [
        f"{level_in_words(measure.name, value)} in {period_name(lead, period)}"
        for period, value, held in zip(periods, measure(counts), rule.holds(counts), strict=True)
        if not held
    ]
    return f"{len(broken)} of {amount(len(periods), 'period')}: {listed(broken)}" * bool(broken)


def _flawed_folds(lead: Answer) -> str:
    counts = {
        "failed with an error": lead.best.failed,
        "found no threshold within the constraint, and so went uncounted": lead.best.infeasible,
        "got a threshold that flags every row or none": lead.best.degenerate,
    }
    flaws = [f"{folds:,} {what}" for what, folds in counts.items() if folds]
    return f"Of this model's tests, {listed(flaws)}." if flaws else ""


def _no_better_than_a_column(lead: Answer) -> str:
    if (row := lead.baseline) is None or row.verdict not in ("best", "equivalent", "inconclusive"):
        return ""
    if row is lead.best:
        alone = all(one.arm.is_baseline for one in lead.ranked)
        return f"No model is better than a rule on one column alone ({lead.chosen_column})." * (not alone)
    return (
        f"The tests do not prove it better than a rule on one column alone ({lead.chosen_column}), whose "
        f"mean {lead.measure} differs by {number(abs(row.mean - lead.best.mean), 2)}."
    )


def _weakest_subgroup(lead: Answer) -> str:
    """A sentence on the weakest subgroup, if its whole interval lies below the overall recall."""
    if lead.subgroups.empty or (weak := lead.subgroups[lead.subgroups["tpr_high"] < lead.best.tpr]).empty:
        return ""
    row = weak.iloc[weak["tpr_high"].argmin()]
    return (
        f"Where {row['column']} is {row['subgroup']}, it catches only {percent(row['tpr'])}% of the "
        f"{amount(row['positives'], 'positive')}."
    )


def _close_rivals(lead: Answer) -> str:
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


def _seen_rows(lead: Answer) -> str:
    if lead.tune_on in ("out_of_fold", "holdout") or threshold.parse(lead.technique).objective is None:
        return ""
    return (
        "The threshold was chosen on rows that the model had learned from. "
        f"The default, {setting('tune_on', 'out_of_fold')}, often places it better."
    )
