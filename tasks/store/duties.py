"""Which scores each question takes, and so what each unit must answer itself or keep for the judge."""

from collections.abc import Iterable
from typing import NamedTuple

from threshgrid.tasks.fitting.recipe import Recipe, Splits
from threshgrid.tasks.store.manifest import Arm, Manifest, Question
from threshgrid.tasks.store.records import ScoreSet
from threshgrid.tasks.study.model import TuneOn


class Duty(NamedTuple):
    """What one unit owes."""

    questions: tuple[Question, ...]  # that need no scores but its own
    for_judge: frozenset[ScoreSet]  # kept whatever `keep_scores` says

    def joined(self, other: "Duty") -> "Duty":
        questions = {question.key: question for question in (*self.questions, *other.questions)}
        return Duty(tuple(questions.values()), self.for_judge | other.for_judge)


def sets_for(recipe: Recipe, tune_on: TuneOn) -> tuple[ScoreSet, ScoreSet]:
    """The set that a threshold is chosen on, and the set that it is measured on."""
    if tune_on == "holdout":
        return "holdout", "holdout_test"
    if tune_on == "fitted" and recipe.sampler is None:
        return "training_fold", "test"  # the same rows, so they are scored and stored once
    return tune_on, "test"


def sets_needed(recipe: Recipe, questions: Iterable[Question]) -> frozenset[ScoreSet]:
    return frozenset(name for question in questions for name in sets_for(recipe, question.tune_on))


def stand_ins(splits: Splits, fold: int) -> list[tuple[int, ScoreSet]]:
    """The folds and sets that serve a fold as its out-of-fold scores, when it has no inner fits.

    Random folds take each other's test scores, and a period takes the earlier ones'. The first period has
    none, nor has a fixed split, so there some training rows are scored too.
    """
    if splits.is_random:
        return [(other, "test") for other in range(splits.folds) if other != fold]
    return [(0, "out_of_fold"), *((earlier, "test") for earlier in range(fold))]


def duties(manifest: Manifest, arm: Arm) -> list[Duty]:
    """The duty of the arm's unit on each fold. A blend has no units, so its members keep what it needs."""
    splits, questions = arm.recipe.splits, manifest.questions(arm)
    if not arm.has_results:
        return [Duty((), frozenset({"test"}))] * splits.folds
    judged = sets_needed(arm.recipe, (one for one in questions if arm.is_judged(one.tune_on)))
    if (blend := manifest.blends.get(arm.dataset)) and arm.coordinates in blend.members:
        judged |= sets_needed(blend.recipe, manifest.questions(blend)) | {"test", "out_of_fold"}
    own = tuple(one for one in questions if not arm.is_judged(one.tune_on))
    return [
        Duty(own, judged if arm.is_nested or not (fold or splits.is_random) else judged - {"out_of_fold"})
        for fold in range(splits.folds)
    ]
