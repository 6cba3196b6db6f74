"""All that the report has to say about one data set."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.analysis import figures, winner
from threshgrid.analysis.answer import Answer, offers_choice
from threshgrid.analysis.claims import Claim, claims, remaining_loss
from threshgrid.analysis.curves import FoldCurve, fold_curves
from threshgrid.analysis.figure import Figure
from threshgrid.analysis.grid import UndersamplingGrid
from threshgrid.analysis.periods import period_sheet
from threshgrid.analysis.sheet import Sheet
from threshgrid.analysis.verdict import Conclusion, RankedArm

MAX_RIVALS = 6
FIGURES = (
    winner.columns_relied_on,
    winner.reliability,
    figures.areas_by_ratio,
    figures.sampling_effects,
    figures.threshold_by_prior,
    figures.threshold_spread,
    figures.tuning_gap,
    figures.tune_on_compared,
    figures.subgroup_rates,
)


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


class Span(NamedTuple):
    """Three places along a bar, in percent of its width. None stands for a value that is not known."""

    low: float | None
    middle: float | None
    high: float | None


class League(NamedTuple):
    constrained: bool  # whether the technique has a constraint
    band: Span  # the margin on either side of no difference
    rows: list[tuple[RankedArm, Span]]


def league(conclusion: Conclusion) -> League:
    """The leading arms, and where their differences from the best fall along a bar."""
    arms = [arm for arm in conclusion.ranked[:MAX_RIVALS] if arm.folds]
    band = -conclusion.best.margin, 0.0, conclusion.best.margin
    differences = [(arm.difference_low, arm.difference, arm.difference_high) for arm in arms]
    ends = [*band, *(value for values in differences for value in values if isfinite(value))]
    low, width = min(ends), (max(ends) - min(ends)) or 1

    def span(values: tuple[float, float, float]) -> Span:
        return Span(
            *(round(3 + 94 * (value - low) / width, 1) if isfinite(value) else None for value in values)
        )

    is_constrained = bool(threshold.parse(conclusion.technique).constraints)
    return League(is_constrained, span(band), list(zip(arms, map(span, differences), strict=True)))
