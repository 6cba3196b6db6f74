"""Sentences on how the best arm compares with the others, and on whether sampling helps."""

from collections.abc import Mapping, Sequence

from threshgrid.analysis.summary import OUTCOMES
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import (
    arm_phrase,
    measure_title,
    number,
    p_text,
    sampling_text,
    signed,
    some,
    with_ends,
)
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, rows_where, with_interval
from threshgrid.tasks.tables.statistics import verdict_in_words
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.tasks.words import amount, listed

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
