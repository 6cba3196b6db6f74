"""The test scores that units kept, next to the thresholds that were measured on them."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import pandas as pd

from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.tables.columns import ARM, FOLD
from threshgrid.tasks.units.scoring import sets_for


class TestedFold(NamedTuple):
    arm: Arm
    unit: Unit
    scores: Scores
    results: pd.DataFrame  # one row for each threshold that was measured on those scores
    read: Callable[[ScoreSet], Scores | None]  # any of the unit's score sets


class StoredScores:
    def __init__(self, folder: RunFolder, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest

    @cached_property
    def _ledger(self) -> Ledger:
        return self._folder.read_ledger()

    def behind(self, results: pd.DataFrame) -> Iterator[TestedFold]:
        """The test scores behind these results, where they were kept. A holdout's model has its own."""
        groups = results.groupby([*ARM, *FOLD, results["tune_on"] == "holdout"], observed=True)
        for (*coordinates, iteration, fold, _), rows in groups:
            arm = self._manifest.arm_at(coordinates)
            unit = Unit(arm.recipe.key, int(str(iteration)), int(str(fold)))
            _, name = sets_for(arm.recipe, rows["tune_on"].iloc[0])
            read = partial(self._folder.read_scores, unit, kept=self._ledger[unit].kept)
            if scores := read(name):
                yield TestedFold(arm, unit, scores, rows, read)
