"""The claims of Leevy et al. (2023), tested on one data set's results."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from threshgrid.analysis.checks import (
    Check,
    CheckOutcome,
    correlation_check,
    difference_text,
    falls_behind,
    lead_check,
    loss_check,
    spearman,
)
from threshgrid.analysis.figure import Axis, Figure, Panel, Series, guide, scale_of
from threshgrid.analysis.grid import PAPERS_MEASURES, UndersamplingGrid, mean
from threshgrid.analysis.wording import TUNING_ROWS, measure_title
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.tables.statistics import Floats, Means, holm
from threshgrid.tasks.tables.yardstick import within_range
from threshgrid.tasks.words import amount

MIN_ARMS = 4
MIN_RATIOS = 3  # two points always lie in one order or the other
RATIO_AXIS = "undersampled to"
A_TECHNIQUE = "one of the techniques f_measure, g_mean, mcc and precision"

ClaimVerdict = (
    CheckOutcome | Literal["holds in part", "fails in part", "depends on the measure", "not tested"]
)


@dataclass(frozen=True)
class Claim:
    """A statement and its checks. It has none if the study lacks what it `needs`."""

    statement: str
    needs: str
    checks: list[Check] = field(default_factory=list)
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
        checks.append(Check(title, outcome, evidence))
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
