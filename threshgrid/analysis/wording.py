"""Numbers, measures, models and techniques in words, and tables of them for a reader."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from math import floor, isfinite, isnan, log10
from typing import TYPE_CHECKING, NamedTuple

from threshgrid import threshold
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.classifiers import ORIGINAL, negatives_per_positive
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.words import listed
from threshgrid.threshold.constraints import Side
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.guarantees import Guarantee
from threshgrid.threshold.measures import Measure
from threshgrid.threshold.objectives import Cost
from threshgrid.threshold.techniques import spell

if TYPE_CHECKING:  # `status` must not wait for pandas
    from threshgrid.tasks.tables.promise import Expectation
    from threshgrid.tasks.tables.yardstick import Yardstick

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

MEANINGS = {
    "tpr": "the share of positives that are caught",
    "fpr": "the share of negatives that are flagged",
    "fnr": "the share of positives that are missed",
    "tnr": "the share of negatives that are not flagged",
    "precision": "the share of flagged rows that are positives",
    "flagged": "flagged rows as a share of all rows",
    "f_measure": "a grade from 0 to 1 that falls with every miss and every false alarm",
    "g_mean": "a grade from 0 to 1 that takes being right on both positives and negatives",
    "balanced_accuracy": "the mean of the shares of positives and of negatives that are judged rightly",
    "youden": "the share of positives that are flagged, less that of negatives",
    "mcc": "the correlation between the flags and the truth",
    "balanced_mcc": "the correlation between the flags and the truth, as if both classes were equally common",
    "kappa": "how much more often the flags agree with the truth than chance would",
    "auc": "the chance that a positive scores higher than a negative",
    "auprc": "the precision, averaged over all levels of recall",
}
SHARES = ("tpr", "fpr", "fnr", "tnr", "precision", "flagged")
SAMPLINGS = {
    "undersample": "trained on a sample with {} for each positive",
    "oversample": "trained with positives copied until there is one for {}",
    "smote": "trained with made-up positives added until there is one for {}",
    "class_weight": "trained with positives weighted as if there were one for {}",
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


def model_in_words(arm: Arm, column: str = "") -> str:
    """The arm as "boosted trees (catboost), trained on all rows". The name in brackets is the tables'.

    `column` is the one that a one-column model uses.
    """
    learner, sampler = BUILT_IN.get(arm.recipe.learner.name), arm.recipe.sampler
    model = arm.classifier
    if learner:
        is_named = learner.title.removeprefix("a ") == arm.classifier.replace("_", " ")
        model = learner.title if is_named else f"{learner.title} ({arm.classifier}{column and f': {column}'})"
    if sampler is None:
        return f"{model}, trained on all rows"
    if arm.ratio == ORIGINAL:
        return f"{model}, trained on the rows that {arm.sampler} keeps"
    negatives = f"{round(negatives_per_positive(arm.ratio), 4):.13g} negative{'s' * (arm.ratio != '1:1')}"
    if sampler.name in SAMPLINGS:
        return f"{model}, {SAMPLINGS[sampler.name].format(negatives)}"
    return f"{model}, trained on rows that {arm.sampler} resamples to {negatives} for each positive"


def blend_in_words(members: Iterable[Arm]) -> str:
    """A blend of those arms as "a blend of boosted trees and a linear model"."""
    learners = {arm.classifier: BUILT_IN.get(arm.recipe.learner.name) for arm in members}
    kinds = dict.fromkeys(learner.title if learner else name for name, learner in learners.items())
    return f"a blend of {some(kinds)}" if len(kinds) > 1 else ", which rests on ".join(["the blend", *kinds])


def daily_rule(rule: TopPerDay) -> str:
    cases = (
        f"values of {rule.by} with the highest scores, each as one case"
        if rule.by
        else "rows with the highest scores"
    )
    return f"Each day, review the {rule.count:,} {cases}."


def explained(measure: str) -> str:
    """The measure's title, with its meaning in brackets."""
    return measure_title(measure) + (f" ({MEANINGS[measure]})" if measure in MEANINGS else "")


def goal_in_words(name: str, stick: "Yardstick") -> str:
    """A sentence on what the model and its threshold were chosen for, under the technique of that name."""
    technique = threshold.parse(name)
    goal = f"the {'lowest' if stick.minimizes else 'highest'} {explained(stick.measure)}"
    if isinstance(cost := technique.objective, Cost):
        goal = (
            f"the lowest cost, where a false alarm costs {_price(cost.fp)} and a miss costs {_price(cost.fn)}"
        )
    if isinstance(technique, TopPerDay):
        cases = f" All counts are of cases, and a {technique.by} counts as blocked once it is caught."
        return f"The model was chosen for {goal}.{cases * bool(technique.by)}"
    if technique.objective is None:
        return f"The threshold is set by the rule `{name}`, and the model was chosen for {goal}."
    constraints = listed([constraint_in_words(rule, explain=True) for rule in technique.constraints])
    within = f", within a constraint: {constraints}" * bool(constraints)
    return f"The model and its threshold were chosen for {goal}{within}."


def constrained_measure(rule: threshold.Constraint) -> Measure:
    """The measure that the constraint bounds, or the greater one if it compares two."""
    return next(side for side in (rule.greater, rule.lesser) if isinstance(side, Measure))


def level_in_words(measure: str, value: float, digits: int = 3) -> str:
    """A value of the measure: in percent if the measure is a share of rows."""
    return f"{100 * value:.{digits}g}%" if measure in SHARES else f"{value:.{digits}g}"


def constraint_in_words(rule: threshold.Constraint, *, explain: bool = False) -> str:
    """The constraint as "recall at least 80%"."""
    measure = constrained_measure(rule)

    def side(one: Side) -> str:
        if isinstance(one, Fraction):
            return level_in_words(measure.name, float(one), digits=10)
        return explained(one.name) if explain and one.name != "flagged" else measure_title(one.name)

    if isinstance(rule.greater, Fraction):
        return f"{side(rule.lesser)} {'below' if rule.strict else 'at most'} {side(rule.greater)}"
    return f"{side(rule.greater)} {'above' if rule.strict else 'at least'} {side(rule.lesser)}"


def _price(price: Fraction | str) -> str:
    return f"the row's {price}" if isinstance(price, str) else spell(price)


class Sheet(NamedTuple):
    """A table whose cells are already text."""

    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # they come first, and the rest hold numbers
    label: str = "table"  # by which a manuscript refers to it
    bold: frozenset[tuple[int, int]] = frozenset()  # cells, by row and column
    totals: int = 0  # the last rows, which sum up the others


def cell(value: float, form: str = ".3f") -> str:
    return "n/a" if isnan(value) else format(value, form)


def p_cell(value: float) -> str:
    """The p-value as a sentence would quote it, without the words."""
    return "" if isnan(value) else p_text(value).removeprefix("p ").removeprefix("= ").replace(" ", "")


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
