"""Models, measures and techniques in words that need no glossary."""

from collections.abc import Iterable
from fractions import Fraction

from threshgrid import threshold
from threshgrid.analysis.wording import measure_title, some
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.ratio import ORIGINAL, negatives_per_positive
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.tasks.words import listed
from threshgrid.threshold.constraints import Side
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.measures import Measure
from threshgrid.threshold.objectives import Cost
from threshgrid.threshold.tokens import spell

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


def goal_in_words(name: str, stick: Yardstick) -> str:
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
