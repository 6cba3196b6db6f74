"""What the page's threshold explorer is given: the curves, and the threshold that it opens on."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from threshgrid.analysis.curves import FoldCurve, recommended_threshold, stated_cost
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import TUNING_ROWS
from threshgrid.report.chapter import Chapter

LIKE_POSITIVES = "The explorer opens on a threshold that flags about as many rows as there are positives."


@dataclass(frozen=True)
class Explorer:
    curves: list[FoldCurve]
    opening: float
    is_recommended: bool  # whether the opening threshold is the verdict's
    about_opening: str
    tuning_rows: dict[str, str]  # the words for each `tune_on`, the verdict's first
    is_weighted: bool
    prices: dict[str, float | str]  # of a false alarm and of a miss: a number, or the column that holds it


def explorer(chapter: Chapter) -> Explorer | None:
    """The explorer of one data set, or None if it has no curves."""
    if not chapter.curves:
        return None
    lead = chapter.lead
    recommended = recommended_threshold(lead)
    cost = stated_cost(lead.tables.manifest.study)
    prices: dict[str, Fraction | int | str] = {"fp": cost.fp, "fn": cost.fn} if cost else {"fp": 1, "fn": 1}
    return Explorer(
        curves=chapter.curves,
        opening=_like_positives(chapter.curves[0]) if recommended is None else recommended,
        is_recommended=recommended is not None,
        about_opening=_why_none(lead) if recommended is None else _about_recommended(lead),
        tuning_rows={lead.tune_on: TUNING_ROWS[lead.tune_on]} | TUNING_ROWS,
        is_weighted=lead.is_weighted,
        prices={error: price if isinstance(price, str) else float(price) for error, price in prices.items()},
    )


def _about_recommended(lead: Conclusion) -> str:
    is_mean = lead.threshold is None
    mean = " It is the mean of the thresholds that were tuned for each fold." * is_mean
    return f"The recommended threshold belongs to {lead.arm.title}, and may not suit another model.{mean}"


def _why_none(lead: Conclusion) -> str:
    if not lead.has_winner:
        return f"This run recommends no threshold. {LIKE_POSITIVES}"
    return (
        "The recommended rule is a threshold on each row's expected gain, so no threshold on the score "
        f"stands for it. {LIKE_POSITIVES}"
    )


def _like_positives(curve: FoldCurve) -> float:
    flagged = curve.positives.counts + curve.negatives.counts
    return curve.thresholds[int(np.abs(flagged - curve.positives.total).argmin())]
