"""The claims of Leevy et al. (2023), tested on one data set's undersampling grid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from threshgrid.analysis.figure import Axis, Figure, Panel, Series, guide, scale_of
from threshgrid.analysis.wording import TUNING_ROWS, measure_title, p_text, some, with_ends
from threshgrid.tasks.study.classifiers import ORIGINAL, negatives_per_positive
from threshgrid.tasks.study.model import UNSAMPLED, most_trusted
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, FOLD, OF_MODEL, QUESTION, rows_where
from threshgrid.tasks.tables.statistics import ALPHA, Floats, Means, holm, least_difference_error, overlaps
from threshgrid.tasks.tables.yardstick import within_range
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
        tables = tables.first_round
        manifest, self._results = tables.manifest, tables.results
        self.study, splits = manifest.study, manifest.designs[dataset].splits
        repeats_rows = not splits.is_random and self.study.iterations > 1
        self.overlap, self._folds = np.nan if repeats_rows else overlaps(manifest)[dataset], splits.folds
        self._least_error = least_difference_error(manifest, dataset)
        finished = rows_where(tables.ranking, dataset=dataset).dropna(subset="auprc")
        started = set(finished[ARM].itertuples(index=False, name=None))
        samplers = self.study.samplers.items()
        undersamplers = [name for name, given in samplers if (given.sampler or name) == "undersample"]
        self._arms = [
            arm
            for arm in manifest.arms
            if arm.coordinates in started
            and not (arm.is_baseline or arm.is_blend)
            and arm.sampler in (UNSAMPLED, *undersamplers[:1])
        ]
        self.classifiers = list(dict.fromkeys(arm.classifier for arm in self._arms))
        self.ratios = sorted({arm.ratio for arm in self._arms}, key=negatives_per_positive)
        self.trusted = most_trusted(self.study.tune_on)
        self.tune_on = "fitted" if "fitted" in self.study.tune_on else self.trusted
        self.measures = [name for name in PAPERS_MEASURES if name in self.study.techniques]

    @property
    def scope(self) -> str:
        """Sentences on which arms count, and which do not."""
        return (
            f"They are tested here on {amount(len(self._arms), 'arm')}: {some(self.classifiers, 8)}, at the "
            f"ratio{'s' * (len(self.ratios) > 1)} {listed(self.ratios)}. The one-column baseline, a "
            "blend, other samplers and arms with no results do not count. A difference is a mean over the "
            "classifiers."
        )

    def compares(self, ratio: str, other: str | None = None) -> bool:
        """Whether some classifier ran at that ratio and at the other, or at any other if none is given."""
        at_ratio = {arm.classifier for arm in self._arms if arm.ratio == ratio}
        rest = (arm for arm in self._arms if arm.ratio != ratio and other in (None, arm.ratio))
        return any(arm.classifier in at_ratio for arm in rest)

    def of_models(self, column: str) -> Floats:
        """A column that does not depend on the threshold, such as `auc`."""
        return self._spread(self._models, column)

    def of(self, technique: str, column: str, tune_on: str | None = None) -> Floats:
        """A column of one technique's results, by default on the rows that the paper tuned on."""
        places = self._by_question.get((tune_on or self.tune_on, technique), [])
        return self._spread(self._rows.iloc[places], column)

    def tuned(self, measure: str, tune_on: str | None = None) -> Floats:
        """A measure, at the threshold that was tuned for it."""
        return self.of(measure, measure, tune_on)

    def over_classifiers(self, differences: Floats) -> Means:
        """The mean differences over classifiers and folds, with their intervals.

        Classifiers share their folds, so they are averaged within a fold and add no observations.
        """
        means = Means.of(mean(differences, axis=0), self.overlap)
        return replace(means, least_error=np.where(np.isnan(means.error), 0, self._least_error))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        cells = pd.DataFrame(
            [
                (*a.coordinates, self.classifiers.index(a.classifier), self.ratios.index(a.ratio))
                for a in self._arms
            ],
            columns=[*ARM, "row", "column"],
        ).astype({"row": int, "column": int} | self._results.dtypes[ARM].to_dict())
        wanted = [*ARM, *FOLD, *QUESTION, "threshold", *PAPERS_MEASURES]
        return self._results[[*wanted, *OF_MODEL]].merge(cells, on=ARM)

    @cached_property
    def _models(self) -> pd.DataFrame:
        return self._rows.loc[by_model(self._rows).index]

    @cached_property
    def _by_question(self) -> dict[object, list[int]]:
        return self._rows.groupby(QUESTION, observed=True).indices  # type: ignore[return-value]

    def _spread(self, rows: pd.DataFrame, column: str) -> Floats:
        values = np.full(
            (len(self.classifiers), len(self.ratios), self.study.iterations * self._folds), np.nan
        )
        values[rows["row"], rows["column"], rows["iteration"] * self._folds + rows["fold"]] = rows[column]
        return values


def mean(values: Floats, axis: int = -1) -> Floats:
    """The mean along the axis, of the values that are not NaN."""
    return Means.of(np.moveaxis(values, axis, -1), np.nan).mean


class ClaimCheck(NamedTuple):
    """One claim, tested on one measure."""

    measure: str
    outcome: CheckOutcome
    evidence: str


@dataclass(frozen=True)
class Claim:
    """A statement and its checks. It has none if the study lacks what it `needs`."""

    statement: str
    needs: str
    checks: list[ClaimCheck] = field(default_factory=list)
    figure: Figure | None = None

    @property
    def verdict(self) -> ClaimVerdict:
        outcomes = {check.outcome for check in self.checks}
        if len(outcomes) < 2:
            return outcomes.pop() if outcomes else "not tested"
        if {"holds", "fails"} <= outcomes:
            return "depends on the measure"
        return "holds in part" if "holds" in outcomes else "fails in part"


def claims(grid: UndersamplingGrid) -> list[Claim]:
    """The paper's five claims, each tested on the grid."""
    tests: tuple[Callable[[UndersamplingGrid], Claim], ...] = (
        auprc_predicts,
        thresholds_follow_prior,
        unsampled_is_best,
        default_suits_balance,
        default_fails_imbalance,
    )
    return [test(grid) for test in tests]


def auprc_predicts(grid: UndersamplingGrid) -> Claim:
    statement = "An arm with a higher AUPRC also does better at its tuned threshold."
    needs = f"{MIN_ARMS} arms and {A_TECHNIQUE}"
    auprc = mean(grid.of_models("auprc"))
    if np.isfinite(auprc).sum() < MIN_ARMS or not grid.measures:
        return Claim(statement, needs)
    checks, panels = [], []
    for measure in grid.measures:
        values, title = mean(grid.tuned(measure)), measure_title(measure)
        rho, arms = spearman(auprc.ravel(), values.ravel()), np.isfinite(values).sum()
        checks.append(correlation_check(title, rho, f"over {arms} arms"))
        series = [
            Series(name, list(x), list(y), "dots", labels=grid.ratios)
            for name, x, y in zip(grid.classifiers, auprc, values, strict=True)
        ]
        panels.append(Panel(title, Axis("AUPRC"), Axis(scale=scale_of(measure)), series))
    return Claim(
        statement,
        needs,
        checks,
        _figure(grid, "auprc", statement, "Each dot is an arm, undersampled or not.", panels),
    )


def thresholds_follow_prior(grid: UndersamplingGrid) -> Claim:
    statement, needs = (
        "Thresholds rise with the positives' share of the training rows.",
        f"one classifier at {MIN_RATIOS} ratios, and {A_TECHNIQUE}",
    )
    priors = mean(grid.of_models("prior"))
    counted = np.isfinite(priors).sum(axis=1) >= MIN_RATIOS
    if not counted.any() or not grid.measures:
        return Claim(statement, needs)
    scope = (
        f"on average for the {amount(counted.sum(), 'classifier')} that ran at {MIN_RATIOS} ratios or more"
    )
    checks, panels = [], []
    for measure in grid.measures:
        thresholds, title = mean(grid.of(measure, "threshold")), measure_title(measure)
        rho = float(
            mean(
                np.array([spearman(*pair) for pair in zip(priors[counted], thresholds[counted], strict=True)])
            )
        )
        checks.append(correlation_check(title, rho, scope))
        series = [
            Series(name, list(x), list(y), labels=grid.ratios)
            for name, x, y in zip(grid.classifiers, priors, thresholds, strict=True)
        ]
        axes = (
            Axis.fitting("positives' share of the training rows", priors.ravel()),
            Axis.fitting("mean threshold", thresholds.ravel()),
        )
        panels.append(Panel(title, *axes, series))
    caption = f"Mean thresholds, tuned for each measure on {TUNING_ROWS[grid.tune_on]}."
    return Claim(statement, needs, checks, Figure("claim-prior", statement, caption, panels))


def unsampled_is_best(grid: UndersamplingGrid) -> Claim:
    statement, needs = (
        "It is best not to undersample: the original ratio wins.",
        "one classifier at the original ratio and another",
    )
    if not grid.compares(ORIGINAL):
        return Claim(statement, needs)
    values = {area: grid.of_models(area) for area in ("auc", "auprc")}
    values |= {measure: grid.tuned(measure) for measure in grid.measures}
    checks = [lead_check(grid, name, each, ORIGINAL) for name, each in values.items()]
    panels = [_by_ratio(grid, name, each) for name, each in values.items()]
    return Claim(
        statement, needs, checks, _figure(grid, "unsampled", statement, "Means over the test folds.", panels)
    )


def default_suits_balance(grid: UndersamplingGrid) -> Claim:
    statement = "The default threshold of 0.5 does best at 1:1, where AUPRC is lowest."
    needs = "the technique default, and one classifier at 1:1 and another ratio"
    if "default" not in grid.study.techniques or not grid.compares("1:1"):
        return Claim(statement, needs)
    values = {name: grid.of("default", name) for name in PAPERS_MEASURES}
    auprc = grid.of_models("auprc")
    checks = [lead_check(grid, name, each, "1:1", " at 0.5") for name, each in values.items()]
    checks.append(lead_check(grid, "auprc", auprc, "1:1", lowest=True))
    panels = [_by_ratio(grid, name, each, " at 0.5") for name, each in values.items()]
    panels.append(_by_ratio(grid, "auprc", auprc))
    return Claim(
        statement, needs, checks, Figure("claim-balance", statement, "Means over the test folds.", panels)
    )


def default_fails_imbalance(grid: UndersamplingGrid) -> Claim:
    statement = "The default threshold of 0.5 does poorly on imbalanced data."
    needs = f"the original ratio, the technique default and {A_TECHNIQUE}"
    if "default" not in grid.study.techniques or ORIGINAL not in grid.ratios or not grid.measures:
        return Claim(statement, needs)
    pairs = np.array([(grid.of("default", name), grid.tuned(name)) for name in grid.measures])[..., -1, :]
    gaps = grid.over_classifiers(np.moveaxis(pairs[:, 0] - pairs[:, 1], 1, 0))
    p_values, checks, panels = holm(gaps.p_value), [], []
    for index, title in enumerate(map(measure_title, grid.measures)):
        outcome, reason = falls_behind(gaps, index, p_values[index], grid.study.margin)
        difference = difference_text(gaps, index, grid.measures[index])
        evidence = f"With no sampling, 0.5 minus the tuned threshold is {difference}. {reason}"
        checks.append(ClaimCheck(title, outcome, evidence))
        series = [
            Series(name, list(each), list(range(len(each))), "dots")
            for name, each in zip(("0.5", "tuned"), mean(pairs[index]), strict=True)
        ]
        panels.append(
            Panel(title, Axis(scale=scale_of(grid.measures[index])), Axis(names=grid.classifiers), series)
        )
    figure = _figure(grid, "imbalance", statement, "Means over the test folds, with no sampling.", panels)
    return Claim(statement, needs, checks, figure)


def remaining_loss(grid: UndersamplingGrid) -> Claim:
    """The question that the paper leaves open, as a claim that holds if undersampling still loses."""
    statement = "Undersampling still costs something when thresholds are tuned on rows that were not sampled."
    needs = "one classifier at the original and the lowest ratio, "
    needs += f"a tune_on other than fitted, and {A_TECHNIQUE}"
    if (
        grid.trusted == "fitted"
        or not grid.ratios
        or not grid.compares(ORIGINAL, grid.ratios[0])
        or not grid.measures
    ):
        return Claim(statement, needs)
    checks, panels = [], []
    for measure in grid.measures:
        changes: dict[str, Means] = {}
        for tune_on in (name for name in grid.study.tune_on if name in (grid.trusted, grid.tune_on)):
            values = grid.tuned(measure, tune_on)
            changes[tune_on] = grid.over_classifiers(values[:, :-1] - values[:, -1:])
        checks.append(loss_check(grid, measure, changes))
        places = [float(place) for place in range(len(grid.ratios) - 1)]
        series = [
            Series(
                name,
                places,
                list(change.mean),
                low=list(within_range(change.low, measure)),
                high=list(within_range(change.high, measure)),
            )
            for name, change in changes.items()
        ]
        axes = Axis(RATIO_AXIS, names=grid.ratios[:-1]), Axis("change from no sampling")
        panels.append(
            Panel(measure_title(measure), *axes, [guide([-0.4, places[-1] + 0.4], [0, 0]), *series])
        )
    caption = "By the rows that thresholds were tuned on. Means over classifiers, with 95% intervals."
    return Claim(statement, needs, checks, Figure("remaining-loss", statement, caption, panels))


def loss_check(grid: UndersamplingGrid, measure: str, changes: dict[str, Means]) -> ClaimCheck:
    """Checks that the lowest ratio is behind no sampling. `changes` holds the differences by `tune_on`."""
    change = changes[grid.trusted]
    outcome, reason = falls_behind(change, 0, change.p_value[0], grid.study.margin, is_adjusted=False)
    evidence = f"{grid.ratios[0]} minus no sampling is {difference_text(change, 0, measure)}. {reason}"
    if "fitted" in changes:
        before = changes["fitted"].mean[0]
        evidence += f" With thresholds tuned on the sample it is {before:+.3f}"
        lost = before < -grid.study.margin
        evidence += f", so {max(0, change.mean[0] / before):.0%} of that loss remains." if lost else "."
    return ClaimCheck(measure_title(measure), outcome, evidence)


def falls_behind(
    gaps: Means, index: int, p: float, margin: float, *, is_adjusted: bool = True
) -> tuple[CheckOutcome, str]:
    """Whether that difference shows a loss, and a sentence on what decided it."""
    if gaps.low[index] >= -margin:
        return "fails", f"Even at the low end of that interval, the loss is at most the margin of {margin:g}."
    if p < ALPHA and gaps.mean[index] < 0:
        return "holds", f"That is a clear loss {_test(p, is_adjusted)}."
    return (
        "unclear",
        f"That is no clear loss {_test(p, is_adjusted)}, nor does it rule out one above {margin:g}.",
    )


def _test(p: float, is_adjusted: bool = True) -> str:
    """In brackets, the p-value and the side of the level that it is on."""
    if np.isnan(p):
        return "(there are too few independent folds for a test)"
    adjusted = " after allowing for the other comparisons" * is_adjusted
    return f"({p_text(p)}{adjusted}, which is {'below' if p < ALPHA else 'not below'} {ALPHA})"


def lead_check(
    grid: UndersamplingGrid,
    measure: str,
    values: Floats,
    ratio: str,
    where: str = "",
    *,
    lowest: bool = False,
) -> ClaimCheck:
    """Checks that `ratio` is clearly ahead of every other. It fails if any is clearly ahead of it."""
    title, place, sign = measure_title(measure) + where, grid.ratios.index(ratio), -1 if lowest else 1
    others = [name for name in grid.ratios if name != ratio]
    gaps = grid.over_classifiers(values[:, [place]] - np.delete(values, place, axis=1))
    if np.isnan(gaps.mean).all():
        return ClaimCheck(title, "unclear", "No classifier has finished the same fold at two ratios.")
    p_values, ahead = holm(gaps.p_value), sign * gaps.mean
    is_won, is_lost = (p_values < ALPHA) & (ahead > 0), (p_values < ALPHA) & (ahead < 0)
    outcome: CheckOutcome = "holds" if is_won.all() else "fails" if is_lost.any() else "unclear"
    deciding = np.flatnonzero({"holds": is_won, "fails": is_lost, "unclear": ~is_won}[outcome])
    rival = int(deciding[np.nan_to_num(ahead[deciding], nan=np.inf).argmin()])
    reason = {
        "holds": "Even this closest difference is clear",
        "fails": "That is clearly the wrong way round",
        "unclear": "That difference is not clear",
    }[outcome]
    # Each classifier against its other ratios, on the folds that they share.
    own_leads = sign * mean(values[:, [place]] - np.delete(values, place, axis=1))
    compared = own_leads[np.isfinite(own_leads).any(axis=1)]
    wins = (np.nan_to_num(compared) >= 0).all(axis=1).sum()
    evidence = (
        f"{'Lowest' if lowest else 'Highest'} at {ratio} for {wins} of "
        f"{amount(len(compared), 'classifier')}. "
        f"{ratio.capitalize()} minus {others[rival]} is {difference_text(gaps, rival, measure)}. "
        f"{reason} {_test(p_values[rival])}."
    )
    return ClaimCheck(title, outcome, evidence)


def correlation_check(title: str, rho: float, scope: str) -> ClaimCheck:
    """Checks that a rank correlation is strong. `scope` says what it is taken over."""
    if np.isnan(rho):
        return ClaimCheck(title, "unclear", "The values do not vary enough to be ranked.")
    outcome: CheckOutcome = "holds" if rho >= STRONG else "fails" if rho <= 0 else "unclear"
    reason = {"holds": f"{STRONG} or more", "fails": "0 or less", "unclear": f"above 0 but below {STRONG}"}
    return ClaimCheck(
        title, outcome, f"The rank correlation is {rho:+.3f} {scope}. That is {reason[outcome]}."
    )


def spearman(x: Floats, y: Floats) -> float:
    return float(pd.DataFrame({"x": x, "y": y}).corr("spearman").to_numpy()[0, 1])


def difference_text(gaps: Means, index: int, measure: str) -> str:
    """The difference and its interval, with decimals enough to tell the interval's ends apart."""
    if np.isnan(gaps.mean[index]):
        return "not known"
    decimals = int(np.fmax(3, np.ceil(-np.log10(gaps.half_width[index]))))
    ends = within_range([gaps.low[index], gaps.high[index]], measure)
    return with_ends(Expectation(gaps.mean[index], *ends), f"{{:+.{decimals}f}}".format)


def _by_ratio(grid: UndersamplingGrid, measure: str, values: Floats, where: str = "") -> Panel:
    series = [
        Series(name, list(range(len(means))), list(means))
        for name, means in zip(grid.classifiers, mean(values), strict=True)
    ]
    return Panel(
        measure_title(measure) + where,
        Axis(RATIO_AXIS, names=grid.ratios),
        Axis(scale=scale_of(measure)),
        series,
    )


def _figure(grid: UndersamplingGrid, name: str, title: str, caption: str, panels: list[Panel]) -> Figure:
    tuning = f"Each measure is at the threshold tuned for it, on {TUNING_ROWS[grid.tune_on]}."
    return Figure(f"claim-{name}", title, f"{caption} {tuning}", panels)
