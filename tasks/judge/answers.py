"""The judge's answers: each fold's thresholds, and that of the model that `fit` saves."""

from collections.abc import Collection, Iterator
from decimal import ROUND_FLOOR, Context, Decimal
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from threshgrid import threshold
from threshgrid.tasks.fitting.splits import ALL_ROWS
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import sets_for, sets_needed
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import ANSWERS, Scores
from threshgrid.tasks.study.model import TuneOn
from threshgrid.tasks.units.answers import ThresholdEvaluator, latest
from threshgrid.threshold.techniques import Fixed

Case = tuple[str, int]  # a data set and an iteration, which the judge can take apart from all others


def cases(manifest: Manifest) -> list[Case]:
    """All that there is to judge."""
    judged = (arm for arm in manifest.arms if arm.has_results and manifest.judged_questions(arm))
    return sorted({(arm.dataset, one) for arm in judged for one in range(manifest.iterations(arm))})


def judge(folder: RunFolder, manifest: Manifest, taken: Collection[Case]) -> pa.Table:
    """The answers to the judged questions of those cases, for every fold that has the scores."""
    book = Scorebook(folder, manifest)
    rows = [
        row
        for (dataset, iteration), arm in product(taken, manifest.arms)
        if arm.dataset == dataset and arm.has_results and iteration < manifest.iterations(arm)
        for row in _answers(book, arm, iteration)
    ]
    return pa.Table.from_pylist(rows, ANSWERS)


def _answers(book: Scorebook, arm: Arm, iteration: int) -> Iterator[dict[str, object]]:
    questions = book.manifest.judged_questions(arm)
    for fold in range(arm.recipe.splits.folds):
        names = sets_needed(arm.recipe, questions)
        scores = {name: found for name in names if (found := book.read(arm, iteration, fold, name))}
        asked = [one for one in questions if scores.keys() >= set(sets_for(arm.recipe, one.tune_on))]
        for answer in book.evaluator(arm.dataset).answer(arm, asked, scores):
            yield Unit(arm.recipe.key, iteration, fold)._asdict() | answer._asdict()


class Rule(NamedTuple):
    """A threshold, with the scores that it was chosen on, and with held-out scores and their calibration."""

    threshold: float | None  # None if no threshold meets the technique
    tuning: Scores
    held_out: Scores
    calibration: threshold.Calibration


def saved_rule(book: Scorebook, arm: Arm, tune_on: TuneOn, technique: str) -> Rule | None:
    """The rule from all folds of the first iteration, tuned as one more fold's would be.

    It is None if what it takes was not kept, and for a holdout, whose rule only its very model can give.
    """
    if tune_on == "holdout" or not book.can_judge(arm.dataset):
        return None
    tuning = book.read(arm, 0, ALL_ROWS, sets_for(arm.recipe, tune_on)[0])
    held_out = book.read(arm, 0, ALL_ROWS, "out_of_fold")
    if not (tuning and held_out):
        return None
    return rule_of_scores(book.evaluator(arm.dataset), arm, technique, tuning, held_out)


def rule_of_scores(
    evaluator: ThresholdEvaluator, arm: Arm, name: str, tuning: Scores, held_out: Scores
) -> Rule:
    """The technique's rule on those scores. Its threshold has no more digits than it needs."""
    technique, calibration = threshold.parse(name), evaluator.calibrate(held_out)
    chosen = evaluator.choose(
        arm, tuning, [name], prior=tuning.prior, target=tuning.values, calibration=calibration
    )[name].threshold
    if chosen is not None and not (technique.needs_holdout or technique.keys or isinstance(technique, Fixed)):
        priorities = technique.priorities(tuning.values, calibration, evaluator.costs(tuning))
        chosen = shortest_between(priorities.max(where=priorities < chosen, initial=-np.inf), chosen)
    if arm.recipe.conventions.places_thresholds:
        held_out = latest(held_out, technique, arm.recipe.splits)
    return Rule(chosen, tuning, held_out, calibration)


def shortest_between(low: float, high: float) -> float:
    """The number above `low` and at most `high` that has the fewest digits, though at least three.

    If no score lies between the two, it flags the same rows as `high` does.
    """
    cuts = (float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(float(high))))) for digits in range(3, 17))
    return next((cut for cut in cuts if low < cut <= high), high)
