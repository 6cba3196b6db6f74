"""Remarks on the best arm: how it compares with the others, whether sampling helps, and what is in doubt."""

from collections.abc import Mapping, Sequence

import numpy as np

from threshgrid import threshold
from threshgrid.analysis.summary import OUTCOMES
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import (
    Sheet,
    arm_phrase,
    capitalized,
    constrained_measure,
    constraint_in_words,
    level_in_words,
    measure_title,
    number,
    p_text,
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
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, counts_of, rows_where, with_interval
from threshgrid.tasks.tables.statistics import verdict_in_words
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.tasks.words import amount, listed, setting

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


def undersampling_remark(tables: Tables, question: Mapping[str, str], classifiers: Sequence[str]) -> str:
    """A sentence on whether undersampling helps the first of those classifiers that ran with and without."""
    rows = rows_where(tables.differences, **question, sampler="undersample").dropna(subset="difference")
    if (classifier := next((name for name in classifiers if name in set(rows["classifier"])), None)) is None:
        return ""
    rows = rows_where(rows, classifier=classifier)
    sign = Yardstick.of(tables.manifest.study, question["technique"]).sign
    row = rows.iloc[(sign * rows["difference"]).argmax()]
    difference = Expectation(*row[with_interval("difference")])
    verdict = verdict_in_words(row["verdict"], difference.low, difference.high, sign)
    effect, change = EFFECTS.get(verdict, "makes no clear difference to"), with_ends(difference, signed)
    return (
        f"Undersampling {effect} {classifier}: at {'the best ratio, ' * (len(rows) > 1)}{row['ratio']}, its "
        f"{measure_title(row['measure'])} changes by {change}."
    )


def tuning_remark(tables: Tables, question: Mapping[str, str], classifiers: Sequence[str]) -> str:
    """A sentence on the first of those classifiers that ran both ways, or nothing if none did."""
    rows = rows_where(tables.tuning, **question).dropna(subset="difference")
    rows = rows[rows["sampler"] != UNSAMPLED]
    classifier = next((name for name in classifiers if name in set(rows["classifier"])), None)
    if classifier is None:
        return ""
    rows = rows_where(rows, classifier=classifier)
    row = rows.iloc[rows["difference"].argmax()]
    lead = Expectation(-row["difference"], -row["difference_high"], -row["difference_low"])
    rival = sampling_text(tables.manifest.arm_at(row[ARM]))
    # The interval is that of one pair, so it can exclude 0 where the corrected test finds nothing.
    seems_clear = row["verdict"] == "inconclusive" and lead.low * lead.high > 0
    caveat = (
        f", but among so many comparisons that may be chance ({p_text(row['p_holm'])})" if seems_clear else ""
    )
    return (
        f"For {classifier}, a tuned threshold with no sampling {OUTCOMES[row['verdict']]} the best "
        f"resampling at the usual threshold of 0.5 ({rival}). Their {measure_title(row['measure'])} "
        f"differs by {with_ends(lead, signed)}{caveat}."
    )


def remarks(conclusion: Conclusion) -> list[str]:
    """Sentences on the rivals, the baseline, the luck of winning, the race, and sampling."""
    parts = (_members, _head_start, _rivals, _cheaper, _baseline, _correction, _race, _sampling)
    return [remark for part in parts if (remark := part(conclusion))]


def _members(conclusion: Conclusion) -> str:
    weights = rows_where(conclusion.tables.blend, dataset=conclusion.dataset).query("weight > 0")
    if not conclusion.arm.is_blend or weights.empty:
        return ""
    weights = weights.sort_values("weight", ascending=False, kind="stable")
    arms = map(conclusion.tables.manifest.arm_at, weights[ARM].itertuples(index=False))
    named = (
        f"{weight:.2f} to {arm.title.removesuffix(f' {ORIGINAL}')}"
        for weight, arm in zip(weights["weight"], arms, strict=True)
    )
    return f"The blend gives a weight of {some(named)}."


def _head_start(conclusion: Conclusion) -> str:
    sign = conclusion.yardstick.sign
    rivals = [row for row in conclusion.ranked[1:] if row.verdict in ("equivalent", "inconclusive")]
    ahead = max(rivals, key=lambda row: sign * row.difference, default=None)
    if not conclusion.arm.is_blend or ahead is None or not sign * ahead.difference > 0:
        return ""
    return (
        f"In the tests, {arm_phrase(ahead.arm)} is ahead by {number(abs(ahead.difference), 2)}. Chance can "
        "explain that, and a blend is then the safer choice."
    )


def _rivals(conclusion: Conclusion) -> str:
    ranked, tally = conclusion.ranked, conclusion.tally
    if not tally or (set(tally) == {"inconclusive"} and not conclusion.arm.is_blend):  # the doubts say so
        return ""
    words = dict(STANDINGS)
    words["equivalent"] += f" (within {conclusion.best.margin:.3g} in {conclusion.measure})"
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


def _cheaper(conclusion: Conclusion) -> str:
    seconds = conclusion.best.fit_seconds
    quicker = [
        r for r in conclusion.ranked if r.verdict == "equivalent" and r.fit_seconds < CHEAPER * seconds
    ]
    if not quicker:
        return ""
    row = min(quicker, key=lambda row: row.fit_seconds)
    return (
        f"One model is as good and quicker to train: {arm_phrase(row.arm)} takes "
        f"{number(row.fit_seconds, 2)} s for each test, against {number(seconds, 2)} s."
    )


def _baseline(conclusion: Conclusion) -> str:
    if (row := conclusion.baseline) is None or row is conclusion.best:
        return ""
    return (
        f"A rule on one column alone ({conclusion.chosen_column}) has a mean {conclusion.measure} of "
        f"{number(row.mean)}, and is {STANDINGS[row.standing]}."
    )


def _correction(conclusion: Conclusion) -> str:
    own, expected = number(conclusion.best.mean), number(conclusion.expected.value)
    if own == expected:
        return ""
    reasons = ["adds up the counts of all periods"] * conclusion.yardstick.is_pooled(conclusion.splits)
    reasons += ["follows their fall into the next one"] * conclusion.promise.declines
    reasons += ["allows for the luck of picking a winner"] * (conclusion.selection.best_of > 1)
    reasons += ["counts all its tests"] * (
        len(conclusion.selection.folds.dropna(subset="threshold")) > conclusion.best.folds
    )
    return (
        f"The tables give this model a mean {conclusion.measure} of {own} over "
        f"{amount(conclusion.best.folds, 'test')}. The expected {expected} differs, since it "
        f"{listed(reasons)}."
    )


def _race(conclusion: Conclusion) -> str:
    manifest, technique = conclusion.tables.manifest, conclusion.technique
    entrants = [arm for arm in manifest.entrants if arm.dataset == conclusion.dataset]
    if not (dropped := [arm for arm in entrants if arm.stage == "dropped"]):
        return ""
    judge = manifest.study.techniques[0]
    other_goal = (
        f" That round was judged by `{judge}`, so one of them may suit `{technique}` better. To find out, "
        "run the study with that technique first."
    )
    return (
        f"Of {len(entrants):,} models, {len(dropped):,} {'was' if len(dropped) == 1 else 'were'} dropped "
        f"after a first round of {amount(conclusion.splits.folds, 'test')}: "
        f"{some(map(arm_phrase, dropped), MAX_NAMED)}.{other_goal * (technique != judge)}"
    )


def _sampling(conclusion: Conclusion) -> str:
    classifiers = [row.arm.classifier for row in conclusion.ranked]
    sentences = (
        one(conclusion.tables, conclusion.question, classifiers)
        for one in (undersampling_remark, tuning_remark)
    )
    return " ".join(filter(None, sentences))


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
