"""A time limit: when the units must stop, and what is then left of the study."""

import re
import time
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger, duties
from threshgrid.tasks.store.manifest import OUT_OF_TIME, Arm, Cut, Manifest

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

# What follows the units: stopping the workers, judging, the tables and the report.
CLOSING_SECONDS = 2.0
CLOSING_SECONDS_PER_DATASET = 0.2
CLOSING_SECONDS_PER_UNIT = 0.005
CLOSING_SECONDS_PER_TESTED_ROW = 5.5e-7  # as measured with a blend, which is the costliest to judge


@dataclass
class TimeLimit:
    """How long one invocation may take."""

    text: str
    ends_at: float  # by `time.monotonic`
    _done_without_model: int | None = field(default=None, init=False)  # units, when time was last found up

    @classmethod
    def parse(cls, given: object, started_at: float) -> Self:
        found = re.fullmatch(r"(\d+\.?\d*) *(s|sec|m|min|h|d)", str(given).strip().lower())
        if not found or not float(found[1]):
            raise InputError(
                f"--time-limit takes a time with its unit, such as 90s, 10m or 2h, not {given!r}."
            )
        return cls(found[1] + found[2][0], started_at + float(found[1]) * SECONDS[found[2][0]])

    @property
    def seconds_left(self) -> float:
        return self.ends_at - time.monotonic()

    def stops(self, folder: RunFolder, manifest: Manifest, units_done: int) -> bool:
        """Whether the units must stop now. They go on past the limit until there is a model."""
        if units_done == self._done_without_model or not self._is_near(manifest, units_done):
            return False
        if _has_model(manifest, folder.read_ledger()):
            return True
        self._done_without_model = units_done
        return False

    def cut(self, folder: RunFolder, manifest: Manifest) -> Manifest:
        """The manifest of what the folder holds, once the units have stopped."""
        is_late = self._done_without_model is not None
        return cut_short(manifest, folder.read_ledger(), self.text, is_late=is_late)

    def _is_near(self, manifest: Manifest, units_done: int) -> bool:
        """Whether judging and reporting that many units would take all the time that is left."""
        rows = fmean(manifest.data[name].rows / one.splits.folds for name, one in manifest.designs.items())
        blended = sum(arm.recipe.splits.folds * manifest.iterations(arm) for arm in manifest.blends.values())
        units = units_done + min(blended, units_done // 2)
        closing = CLOSING_SECONDS + CLOSING_SECONDS_PER_DATASET * len(manifest.data)
        closing += units * (CLOSING_SECONDS_PER_UNIT + CLOSING_SECONDS_PER_TESTED_ROW * rows)
        return closing >= self.seconds_left


def _has_model(manifest: Manifest, ledger: Ledger) -> bool:
    """Whether any arm has finished its first iteration. The baseline counts only in a study of no other."""
    manifest = manifest.with_stages(lambda _: "heat")
    arms = [arm for arm in manifest.fitted_arms if not arm.is_baseline] or manifest.fitted_arms
    return any(_iterations_ended(manifest, ledger, arm, counts_failed=False) for arm in arms)


def cut_short(manifest: Manifest, ledger: Ledger, time_limit: str, *, is_late: bool = False) -> Manifest:
    """The manifest of the work that is complete, so that no unit is owed.

    Arms that have not ended their first iteration are skipped, a blend keeps its other members, and the
    iterations are those that all remaining arms have ended. A race whose final has added nothing to that
    ends with its first round.
    """
    finalists = (arm for arm in manifest.fitted_arms if arm.stage == "final")
    if any(_iterations_ended(manifest, ledger, arm) < (1 if arm.is_nested else 2) for arm in finalists):
        manifest = manifest.with_stages(lambda _: "heat")
    fitted = [arm for arm in manifest.fitted_arms if arm.stage != "dropped"]
    ended = {arm.coordinates: _iterations_ended(manifest, ledger, arm) for arm in fitted}

    def kept(arm: Arm) -> Arm:
        if arm.skipped or arm.stage == "dropped":
            return arm
        if not arm.is_blend:
            return arm if ended[arm.coordinates] else _skipped(arm)
        members = [one for one in manifest.members(arm) if ended[one.coordinates]]
        return _blend_of(arm, members) if len(members) > 1 else _skipped(arm)

    if not manifest.is_racing and set(ended.values()) == {manifest.study.iterations}:
        return manifest  # the last unit has just ended
    iterations = min(filter(None, ended.values()), default=1)
    cut = Cut(time_limit=time_limit, iterations=manifest.study.iterations, is_late=is_late)
    return manifest.model_copy(update={"cut": cut}).with_arms(map(kept, manifest.arms), iterations=iterations)


def _iterations_ended(manifest: Manifest, ledger: Ledger, arm: Arm, *, counts_failed: bool = True) -> int:
    """How many of the arm's iterations, from the first on, have no unit left to run."""
    owed, keep_scores = duties(manifest, arm), manifest.study.keep_scores
    for unit in manifest.units(arm):
        state = ledger[unit]
        if not (state.is_done(owed[unit.fold], keep_scores) or (counts_failed and state.error)):
            return unit.iteration
    return manifest.iterations(arm)


def _skipped(arm: Arm) -> Arm:
    return arm.model_copy(update={"skipped": OUT_OF_TIME, "stage": None})


def _blend_of(blend: Arm, members: list[Arm]) -> Arm:
    params = {"members": [arm.recipe.key for arm in members]}
    learner = blend.recipe.learner.model_copy(update={"params": params})
    recipe = Recipe(**blend.recipe.model_dump(exclude={"learner"}), learner=learner)  # a copy keeps its key
    return blend.model_copy(update={"recipe": recipe, "members": tuple(arm.coordinates for arm in members)})
