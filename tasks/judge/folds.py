"""The answers that no unit can give, because they rest on other folds' scores or on other arms'."""

from collections.abc import Collection, Iterator
from itertools import product

import pyarrow as pa

from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.duties import sets_for, sets_needed
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import ANSWERS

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
