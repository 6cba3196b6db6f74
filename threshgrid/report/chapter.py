"""All that the report has to say about one data set, and what its explorer is given."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from threshgrid import threshold
from threshgrid.analysis import figures
from threshgrid.analysis.answer import Answer, offers_choice
from threshgrid.analysis.claims import Claim, UndersamplingGrid, claims, remaining_loss
from threshgrid.analysis.curves import FoldCurve, fold_curves, recommended_threshold, stated_cost
from threshgrid.analysis.doubts import period_sheet
from threshgrid.analysis.figure import Figure
from threshgrid.analysis.figures import columns_relied_on, reliability
from threshgrid.analysis.verdict import Conclusion, RankedArm
from threshgrid.analysis.wording import TUNING_ROWS, Sheet

MAX_RIVALS = 6
FIGURES = (
    columns_relied_on,
    reliability,
    figures.areas_by_ratio,
    figures.sampling_effects,
    figures.threshold_by_prior,
    figures.threshold_spread,
    figures.tuning_gap,
    figures.tune_on_compared,
    figures.subgroup_rates,
)

LIKE_POSITIVES = "The explorer opens on a threshold that flags about as many rows as there are positives."


@dataclass(frozen=True)
class Chapter:
    name: str
    conclusions: list[Conclusion]

    @property
    def lead(self) -> Conclusion:
        """The conclusion for the first technique, on the most trusted `tune_on`."""
        return self.conclusions[0]

    @cached_property
    def answers(self) -> list[Answer]:
        return list(map(Answer, self.conclusions))

    @property
    def ranks_models(self) -> bool:
        """Whether the page goes on from the answer to the models' ranking, figures and thresholds."""
        return not self.answers[0].outcome.voids_ranking

    @property
    def lists_techniques(self) -> bool:
        return bool(self.lead.ranked) and (self.ranks_models or offers_choice(self.answers))

    @cached_property
    def periods(self) -> Sheet | None:
        return period_sheet(self.lead)

    @cached_property
    def grid(self) -> UndersamplingGrid:
        return UndersamplingGrid(self.lead.tables, self.name)

    @cached_property
    def claims(self) -> list[Claim]:
        """The paper's claims, and last the question that it leaves open."""
        return [*claims(self.grid), remaining_loss(self.grid)]

    @cached_property
    def figures(self) -> dict[str, Figure]:
        drawn = [*(draw(self.lead) for draw in FIGURES), *(claim.figure for claim in self.claims)]
        return {figure.name: figure for figure in drawn if figure}

    @cached_property
    def curves(self) -> list[FoldCurve]:
        return fold_curves(self.lead)


class Bar(NamedTuple):
    """Three places along a bar, in percent of its width. None stands for a value that is not known."""

    low: float | None
    middle: float | None
    high: float | None


class League(NamedTuple):
    constrained: bool  # whether the technique has a constraint
    band: Bar  # the margin on either side of no difference
    rows: list[tuple[RankedArm, Bar]]


def league(conclusion: Conclusion) -> League:
    """The leading arms, and where their differences from the best fall along a bar."""
    arms = [arm for arm in conclusion.ranked[:MAX_RIVALS] if arm.folds]
    band = -conclusion.best.margin, 0.0, conclusion.best.margin
    differences = [(arm.difference_low, arm.difference, arm.difference_high) for arm in arms]
    ends = [*band, *(value for values in differences for value in values if isfinite(value))]
    low, width = min(ends), (max(ends) - min(ends)) or 1

    def span(values: tuple[float, float, float]) -> Bar:
        return Bar(
            *(round(3 + 94 * (value - low) / width, 1) if isfinite(value) else None for value in values)
        )

    is_constrained = bool(threshold.parse(conclusion.technique).constraints)
    return League(is_constrained, span(band), list(zip(arms, map(span, differences), strict=True)))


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
