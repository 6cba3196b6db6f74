"""The field's questions on one data set: does sampling help, and does it beat a tuned threshold at 0.5?"""

from collections.abc import Mapping, Sequence

from threshgrid.analysis.summary import OUTCOMES
from threshgrid.analysis.wording import measure_title, p_text, sampling_text, signed, with_ends
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.columns import ARM, with_interval
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.verdicts import verdict_in_words
from threshgrid.tasks.tables.yardstick import Yardstick

EFFECTS = {
    "better": "helps",
    "worse": "harms",
    "probably better": "probably helps",
    "probably worse": "probably harms",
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
