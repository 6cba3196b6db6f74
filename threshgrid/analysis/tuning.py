"""The field's main question on one data set: a tuned threshold with no sampling, or resampling at 0.5?"""

from collections.abc import Mapping, Sequence

from threshgrid.analysis.summary import OUTCOMES
from threshgrid.analysis.wording import measure_title, p_text, sampling_text, signed, with_ends
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables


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
    scope = "In the first round, for" if tables.manifest.entrants else "For"
    rival = sampling_text(tables.manifest.arm_at(row[ARM]))
    # The interval is that of one pair, so it can exclude 0 where the corrected test finds nothing.
    seems_clear = row["verdict"] == "inconclusive" and lead.low * lead.high > 0
    caveat = (
        f", but among so many comparisons that may be chance ({p_text(row['p_holm'])})" if seems_clear else ""
    )
    return (
        f"{scope} {classifier}, a tuned threshold with no sampling {OUTCOMES[row['verdict']]} the best "
        f"resampling at the usual threshold of 0.5 ({rival}). Their {measure_title(row['measure'])} "
        f"differs by {with_ends(lead, signed)}{caveat}."
    )
