"""The claims of Leevy et al. (2023), tested on one data set's undersampling grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from threshgrid.analysis.figure import Axis, Figure, Panel, guide, scale_of, series_by
from threshgrid.analysis.wording import TUNING_ROWS, measure_title, p_text, some, with_ends
from threshgrid.tasks.study.classifiers import ORIGINAL, negatives_per_positive
from threshgrid.tasks.study.model import UNSAMPLED, most_trusted
from threshgrid.tasks.tables.differences import paired_differences
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, rows_where, with_interval
from threshgrid.tasks.tables.statistics import ALPHA, holm
from threshgrid.tasks.tables.yardstick import Yardstick, area_values, fold_values
from threshgrid.tasks.words import amount, listed

PAPERS_MEASURES = ("f_measure", "g_mean", "mcc", "precision")

STRONG = 0.5  # a rank correlation
MIN_ARMS = 4
MIN_RATIOS = 3  # two points always lie in one order or the other
RATIO_AXIS = "undersampled to"
A_TECHNIQUE = "one of the techniques f_measure, g_mean, mcc and precision"

CheckOutcome = Literal["holds", "fails", "unclear"]
ClaimVerdict = (
    CheckOutcome | Literal["holds in part", "fails in part", "depends on the measure", "not tested"]
)


class UndersamplingGrid:
    """The results of the paper's kind of arm: no baseline, and random undersampling or none."""

    def __init__(self, tables: Tables, dataset: str) -> None:
        self._tables = tables.first_round
        self._manifest, self.study = self._tables.manifest, self._tables.manifest.study
        samplers = self.study.samplers.items()
        undersamplers = [name for name, given in samplers if (given.sampler or name) == "undersample"]
        others = {arm.classifier for arm in self._manifest.arms if arm.is_baseline or arm.is_blend}
        arms = rows_where(self._tables.ranking, dataset=dataset).dropna(subset="auprc")
        arms = arms[arms["sampler"].isin([UNSAMPLED, *undersamplers[:1]]) & ~arms["classifier"].isin(others)]
        self.arms = arms[[*ARM, "auprc", "prior"]]
        self.classifiers = list(arms["classifier"].unique())
        self.ratios = sorted(set(arms["ratio"]), key=negatives_per_positive)
        self.trusted = most_trusted(self.study.tune_on)
        self.tune_on = "fitted" if "fitted" in self.study.tune_on else self.trusted
        self.measures = [name for name in PAPERS_MEASURES if name in self.study.techniques]
        self._results = rows_where(self._tables.results, dataset=dataset).merge(arms[ARM])

    @property
    def scope(self) -> str:
        """Sentences on which arms count, and which do not."""
        return (
            f"They are tested here on {amount(len(self.arms), 'arm')}: {some(self.classifiers, 8)}, at the "
            f"ratio{'s' * (len(self.ratios) > 1)} {listed(self.ratios)}. The one-column baseline, a "
            "blend, other samplers and arms with no results do not count. A difference is a mean over the "
            "classifiers."
        )

    def compares(self, ratio: str, *others: str) -> bool:
        """Whether some classifier ran at that ratio and at one of the others, by default any."""
        rest = self.arms[self.arms["ratio"].isin(others or self.ratios) & (self.arms["ratio"] != ratio)]
        return bool(rest["classifier"].isin(rows_where(self.arms, ratio=ratio)["classifier"]).any())

    def means(self, technique: str) -> pd.DataFrame:
        """Each arm's means at that technique's threshold, with its AUPRC, its prior and a `label`."""
        rows = rows_where(self._tables.thresholds, tune_on=self.tune_on, technique=technique).merge(self.arms)
        return rows.assign(label=rows["ratio"]).dropna(subset="threshold").sort_values("prior")

    def area(self, name: str) -> pd.DataFrame:
        """Each fold's area under a curve."""
        return area_values(by_model(self._results), name)

    def at(self, technique: str, measure: str, tune_on: str = "") -> pd.DataFrame:
        """Each fold's measure at that technique's threshold, by default tuned on the paper's rows."""
        rows = rows_where(self._results, tune_on=tune_on or self.tune_on, technique=technique)
        return fold_values(self._manifest, rows, Yardstick.named(measure))

    def gaps(self, rows: pd.DataFrame, others: pd.DataFrame, *shared: str) -> pd.DataFrame:
        """The rows' mean difference from the same classifier's `others`, for each measure and ratio.

        Classifiers share their folds, so they add no observations.
        """
        keys = ["dataset", "measure", *shared]
        return paired_differences(self._manifest, rows, others, [*keys, "ratio"], [*keys, "classifier"])

    def against(self, ratio: str, rows: pd.DataFrame, *shared: str) -> pd.DataFrame:
        """The `gaps` of the other ratios from that one."""
        return self.gaps(rows[rows["ratio"] != ratio], rows_where(rows, ratio=ratio), *shared)

    def placed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in the order of their ratios, each with its `place` among those."""
        return rows.assign(place=list(map(self.ratios.index, rows["ratio"]))).sort_values("place")


class ClaimCheck(NamedTuple):
    """One claim, tested on one measure."""

    measure: str
    outcome: CheckOutcome
    evidence: str


@dataclass
class Claim:
    """A statement, with a check and a panel for each measure, unless the study lacks what it `needs`."""

    name: str
    statement: str
    needs: str
    caption: str
    checks: list[ClaimCheck] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)

    @property
    def figure(self) -> Figure | None:
        return Figure(self.name, self.statement, self.caption, self.panels) if self.panels else None

    @property
    def verdict(self) -> ClaimVerdict:
        outcomes = {check.outcome for check in self.checks}
        if len(outcomes) < 2:
            return outcomes.pop() if outcomes else "not tested"
        if {"holds", "fails"} <= outcomes:
            return "depends on the measure"
        return "holds in part" if "holds" in outcomes else "fails in part"


def claims(grid: UndersamplingGrid) -> list[Claim]:
    """The paper's five claims and, last, the question that it leaves open."""
    tests = (_auprc, _prior, _unsampled, _balance, _imbalance, _remaining_loss)
    return [test(grid) for test in tests]


def _auprc(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "claim-auprc",
        "An arm with a higher AUPRC also does better at its tuned threshold.",
        f"{MIN_ARMS} arms and {A_TECHNIQUE}",
        f"Each dot is an arm, undersampled or not. {_tuning(grid)}",
    )
    for measure in grid.measures if len(grid.arms) >= MIN_ARMS else ():
        rows, title = grid.means(measure), measure_title(measure)
        claim.checks.append(_correlation(title, [rows[["auprc", measure]]], f"over {len(rows)} arms"))
        series = series_by(rows, "classifier", "auprc", measure, "dots")
        claim.panels.append(Panel(title, Axis("AUPRC"), Axis(scale=scale_of(measure)), series))
    return claim


def _prior(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "claim-prior",
        "Thresholds rise with the positives' share of the training rows.",
        f"one classifier at {MIN_RATIOS} ratios, and {A_TECHNIQUE}",
        f"Mean thresholds, tuned for each measure on {TUNING_ROWS[grid.tune_on]}.",
    )
    counted = [
        name for name, ratios in grid.arms["classifier"].value_counts().items() if ratios >= MIN_RATIOS
    ]
    scope = f"on average for the {amount(len(counted), 'classifier')} that ran at {MIN_RATIOS} ratios or more"
    for measure in grid.measures if counted else ():
        rows, title = grid.means(measure), measure_title(measure)
        pairs = [rows_where(rows, classifier=name)[["prior", "threshold"]] for name in counted]
        claim.checks.append(_correlation(title, pairs, scope))
        x = Axis.fitting("positives' share of the training rows", rows["prior"])
        y = Axis.fitting("mean threshold", rows["threshold"])
        claim.panels.append(Panel(title, x, y, series_by(rows, "classifier", "prior", "threshold")))
    return claim


def _unsampled(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "claim-unsampled",
        "It is best not to undersample: the original ratio wins.",
        "one classifier at the original ratio and another",
        f"Means over the test folds. {_tuning(grid)}",
    )
    if grid.compares(ORIGINAL):
        tuned = (grid.at(name, name) for name in grid.measures)
        _check_lead(claim, grid, ORIGINAL, pd.concat([grid.area("auc"), grid.area("auprc"), *tuned]))
    return claim


def _balance(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "claim-balance",
        "The default threshold of 0.5 does best at 1:1, where AUPRC is lowest.",
        "the technique default, and one classifier at 1:1 and another ratio",
        "Means over the test folds.",
    )
    if "default" in grid.study.techniques and grid.compares("1:1"):
        at_half = (grid.at("default", name) for name in PAPERS_MEASURES)
        _check_lead(claim, grid, "1:1", pd.concat([*at_half, grid.area("auprc").assign(sign=-1)]), " at 0.5")
    return claim


def _imbalance(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "claim-imbalance",
        "The default threshold of 0.5 does poorly on imbalanced data.",
        f"the original ratio, the technique default and {A_TECHNIQUE}",
        f"Means over the test folds, with no sampling. {_tuning(grid)}",
    )
    if "default" not in grid.study.techniques or ORIGINAL not in grid.ratios or not grid.measures:
        return claim
    at_half = pd.concat([grid.at("default", name).assign(cut="0.5") for name in grid.measures])
    tuned = pd.concat([grid.at(name, name).assign(cut="tuned") for name in grid.measures])
    rows = rows_where(pd.concat([at_half, tuned]), ratio=ORIGINAL)
    gaps = grid.gaps(rows_where(rows, cut="0.5"), rows_where(rows, cut="tuned"))
    means = rows.groupby(["measure", "cut", "classifier"], observed=True)["value"].mean().reset_index()
    means["place"] = list(map(grid.classifiers.index, means["classifier"]))
    for _, gap in gaps.assign(p_holm=holm(gaps["p_value"])).iterrows():
        measure, (outcome, reason) = gap["measure"], _loss(gap, grid.study.margin)
        evidence = f"With no sampling, 0.5 minus the tuned threshold is {_difference(gap)}. {reason}"
        claim.checks.append(ClaimCheck(measure_title(measure), outcome, evidence))
        series = series_by(rows_where(means, measure=measure), "cut", "value", "place", "dots")
        axes = Axis(scale=scale_of(measure)), Axis(names=grid.classifiers)
        claim.panels.append(Panel(measure_title(measure), *axes, series))
    return claim


def _remaining_loss(grid: UndersamplingGrid) -> Claim:
    claim = Claim(
        "remaining-loss",
        "Undersampling still costs something when thresholds are tuned on rows that were not sampled.",
        "one classifier at the original and the lowest ratio, a tune_on other than fitted, "
        f"and {A_TECHNIQUE}",
        "By the rows that thresholds were tuned on. Means over classifiers, with 95% intervals.",
    )
    if grid.trusted == "fitted" or not grid.measures or not grid.compares(ORIGINAL, *grid.ratios[:1]):
        return claim
    values = [grid.at(name, name, rows) for name in grid.measures for rows in {grid.trusted, grid.tune_on}]
    gaps, margin = grid.placed(grid.against(ORIGINAL, pd.concat(values), "tune_on")), grid.study.margin
    lowest = rows_where(gaps, place=0)
    for _, gap in rows_where(lowest, tune_on=grid.trusted).sort_values("measure").iterrows():
        measure, (outcome, reason) = gap["measure"], _loss(gap, margin)
        evidence = f"{gap['ratio']} minus no sampling is {_difference(gap)}. {reason}"
        for before in rows_where(lowest, measure=measure, tune_on="fitted")["difference"]:
            evidence += f" With thresholds tuned on the sample it is {before:+.3f}"
            lost = before < -margin
            evidence += (
                f", so {max(0, gap['difference'] / before):.0%} of that loss remains." if lost else "."
            )
        claim.checks.append(ClaimCheck(measure_title(measure), outcome, evidence))
        series = series_by(rows_where(gaps, measure=measure), "tune_on", "place", "difference")
        axes = Axis(RATIO_AXIS, names=grid.ratios[:-1]), Axis("change from no sampling")
        zero = guide([-0.4, len(grid.ratios) - 1.6], [0, 0])
        claim.panels.append(Panel(measure_title(measure), *axes, [zero, *series]))
    return claim


def _check_lead(
    claim: Claim, grid: UndersamplingGrid, ratio: str, rows: pd.DataFrame, where: str = ""
) -> None:
    """Adds a check and a panel for each measure of those fold values, on whether that ratio leads."""
    gaps = grid.against(ratio, rows).dropna(subset="difference")
    gaps["p_holm"] = holm(gaps["p_value"], gaps["measure"])
    means = rows.groupby(["measure", "classifier", "ratio"], observed=True)["value"].mean().reset_index()
    for measure in rows["measure"].unique():
        title = measure_title(measure) + where * (measure in PAPERS_MEASURES)
        claim.checks.append(ClaimCheck(title, *_lead(rows_where(gaps, measure=measure), ratio)))
        series = series_by(grid.placed(rows_where(means, measure=measure)), "classifier", "place", "value")
        axes = Axis(RATIO_AXIS, names=grid.ratios), Axis(scale=scale_of(measure))
        claim.panels.append(Panel(title, *axes, series))


def _lead(gaps: pd.DataFrame, ratio: str) -> tuple[CheckOutcome, str]:
    """It holds if every other ratio is clearly behind that one, and fails if any is clearly ahead."""
    if gaps.empty:
        return "unclear", "No classifier has finished the same fold at two ratios."
    is_clear = gaps["p_holm"] < ALPHA
    outcome: CheckOutcome
    if len(deciding := gaps[is_clear & (gaps["lead"] > 0)]):
        outcome, reason = "fails", "That is clearly the wrong way round"
    elif len(deciding := gaps[~is_clear]):
        outcome, reason = "unclear", "That difference is not clear"
    else:
        deciding, outcome, reason = gaps, "holds", "Even this closest difference is clear"
    gap = deciding.iloc[deciding["lead"].argmax()]
    return outcome, f"{gap['ratio'].capitalize()} minus {ratio} is {_difference(gap)}. {reason} {_test(gap)}."


def _loss(gap: pd.Series, margin: float) -> tuple[CheckOutcome, str]:
    """It holds if the difference is a clear loss, and fails if any loss is within the margin."""
    if gap["difference_low"] >= -margin:
        return "fails", f"Even at the low end of that interval, the loss is at most the margin of {margin:g}."
    if gap.get("p_holm", gap["p_value"]) < ALPHA and gap["difference"] < 0:
        return "holds", f"That is a clear loss {_test(gap)}."
    return "unclear", f"That is no clear loss {_test(gap)}, nor does it rule out one above {margin:g}."


def _correlation(title: str, pairs: Sequence[pd.DataFrame], scope: str) -> ClaimCheck:
    """Checks that the two columns' rank correlation is strong, on average over those tables."""
    if np.isnan(rho := pd.Series([pair.corr("spearman").iloc[0, 1] for pair in pairs]).mean()):
        return ClaimCheck(title, "unclear", "The values do not vary enough to be ranked.")
    outcome: CheckOutcome = "holds" if rho >= STRONG else "fails" if rho <= 0 else "unclear"
    reason = {"holds": f"{STRONG} or more", "fails": "0 or less", "unclear": f"above 0 but below {STRONG}"}
    return ClaimCheck(
        title, outcome, f"The rank correlation is {rho:+.3f} {scope}. That is {reason[outcome]}."
    )


def _difference(gap: pd.Series) -> str:
    """The difference and its interval, with decimals enough to tell the interval's ends apart."""
    difference = Expectation(*gap[with_interval("difference")])
    if np.isnan(difference.value):
        return "not known"
    decimals = int(np.fmax(3, np.ceil(-np.log10((difference.high - difference.low) / 2))))
    return with_ends(difference, f"{{:+.{decimals}f}}".format)


def _test(gap: pd.Series) -> str:
    """In brackets, the p-value and the side of the level that it is on."""
    if np.isnan(p := gap.get("p_holm", gap["p_value"])):
        return "(there are too few folds for a test)"
    adjusted = " after allowing for the other comparisons" * ("p_holm" in gap)
    return f"({p_text(p)}{adjusted}, which is {'below' if p < ALPHA else 'not below'} {ALPHA})"


def _tuning(grid: UndersamplingGrid) -> str:
    return f"Each measure is at the threshold tuned for it, on {TUNING_ROWS[grid.tune_on]}."
