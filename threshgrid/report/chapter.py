"""All that the report has to say about one data set."""

from dataclasses import dataclass
from functools import cached_property

from threshgrid.analysis import figures, winner
from threshgrid.analysis.answer import Answer
from threshgrid.analysis.claims import Claim, claims, remaining_loss
from threshgrid.analysis.curves import FoldCurve, fold_curves
from threshgrid.analysis.figure import Figure
from threshgrid.analysis.grid import UndersamplingGrid
from threshgrid.analysis.periods import period_sheet
from threshgrid.analysis.sheet import Sheet
from threshgrid.analysis.verdict import Conclusion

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
