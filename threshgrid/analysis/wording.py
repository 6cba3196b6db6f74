"""Numbers, measures and arms as the verdict writes them."""

from collections.abc import Callable, Iterable
from math import floor, isfinite, isnan, log10
from typing import TYPE_CHECKING

from threshgrid import threshold
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.words import listed
from threshgrid.threshold.guarantees import Guarantee

if TYPE_CHECKING:  # `status` must not wait for pandas
    from threshgrid.tasks.tables.promise import Expectation

MEASURE_TITLES = {
    **{name: name.upper() for name in ("mcc", "auc", "auprc", "auc50")},
    "tpr": "recall",
    "fpr": "false-alarm rate",
    "fnr": "miss rate",
    "tnr": "specificity",
    "tp": "caught",
    "fp": "false alarms",
    "fn": "missed",
    "tn": "rightly passed",
    "f_measure": "F-measure",
    "g_mean": "G-mean",
    "balanced_mcc": "balanced MCC",
    "balanced_accuracy": "balanced accuracy",
    "youden": "Youden's J",
    "flagged": "share flagged",
    "cost": "cost per row",
}
TUNING_ROWS = {
    "out_of_fold": "held-back training rows",
    "holdout": "one set-aside part of the training rows",
    "training_fold": "all the training rows",
    "fitted": "the rows that the model learned from",
}


def measure_title(name: str) -> str:
    return MEASURE_TITLES.get(name, name)


def number(value: float, digits: int = 3) -> str:
    """The value to that many significant digits, with an exponent only if it is very small or large."""
    if isnan(value):
        return "n/a"
    if not value or not isfinite(value) or not 1e-6 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    if 0.999 < value < 1:  # its distance from 1 is what matters
        return f"{value:.{min(1 - floor(log10(1 - value)), 16)}f}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:,.{max(digits - 1 - floor(log10(abs(rounded))), 0)}f}"


def signed(difference: float) -> str:
    return f"{difference:+,.3f}"


def count(value: float) -> str:
    """An expected number of rows: whole from 100 up, and with a decimal or two digits below."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 1 else number(value, 2)


def tallied(rows: float) -> str:
    """A number of rows that were counted. It has a decimal only if weights or a mean give it one."""
    return f"{rows:,.1f}".removesuffix(".0")


def interval(estimate: "Expectation", write: Callable[[float], str] = number) -> str:
    """The interval as "low to high", or nothing if there is none."""
    return "" if isnan(estimate.low) else f"{write(estimate.low)} to {write(estimate.high)}"


def with_ends(estimate: "Expectation", write: Callable[[float], str] = number) -> str:
    """The value, followed by its 95% interval if it has one."""
    ends = interval(estimate, write)
    return f"{write(estimate.value)} (95% interval {ends})" if ends else write(estimate.value)


def p_text(value: float) -> str:
    """The p-value as a sentence quotes it. Rounding never carries it across the level of 0.05."""
    return "p < 0.001" if value < 0.001 else f"p = {floor(1000 * value) / 1000:.3f}"


def threshold_text(value: float) -> str:
    """The threshold without trailing zeros, so that 0.5 stays 0.5."""
    return number(value).rstrip("0").rstrip(".") if 1e-6 <= abs(value) < 10 else number(value)


def percent(share: float) -> str:
    """The share in percent, without the sign. It never rounds some to none, or most to all."""
    whole = f"{100 * share:.0f}"
    return f"{100 * share:.1f}" if whole in ("0", "100") and 0 < share < 1 else whole


def some(names: Iterable[str], most: int = 4) -> str:
    """The names as "a, b and c", or the first few and how many more there are."""
    every = list(names)
    rest = len(every) - most
    return listed(every if rest < 2 else [*every[:most], f"{rest:,} more"])


def sampling_text(arm: Arm) -> str:
    """The words that follow a classifier's name, such as "undersampled to 1:9"."""
    if arm.sampler == UNSAMPLED:
        return "with no sampling"
    if arm.sampler == "undersample":
        return f"undersampled to {arm.ratio}"
    return f"with {arm.sampler}" + ("" if arm.ratio == ORIGINAL else f" at {arm.ratio}")


def arm_phrase(arm: Arm) -> str:
    """The arm as a sentence names it, such as "xgboost undersampled to 1:9"."""
    return "the blend" if arm.is_blend else f"{arm.classifier} {sampling_text(arm)}"


def arm_name(arm: Arm) -> str:
    """The arm's name in print, where even the usual sampler is named."""
    if arm.is_blend:
        return arm.classifier
    return f"{arm.classifier}, {'no sampling' if arm.sampler == UNSAMPLED else f'{arm.sampler} {arm.ratio}'}"


def no_threshold_remedy(technique: str) -> str:
    """What to do when no threshold meets the technique."""
    rule = threshold.parse(technique)
    if not isinstance(rule, Guarantee):
        return "Ask for less in the part after `if`."
    kind = {"fpr": "negatives", "fnr": "positives", "flagged": "rows"}[rule.rate]
    return (
        f"This guarantee takes {rule.rows_needed:,} {kind} in the holdout, and the rows of one group count "
        f"as one. Raise `holdout`, lower the confidence, or ask for `{rule.objective_name} if "
        f"{rule.constraints[0]}`."
    )
