"""Which of a data set's arms run, which of them are blended, and which enter a race."""

from collections import Counter

from threshgrid import threshold
from threshgrid.tasks.fitting.recipe import Component, Recipe
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.model import UNSAMPLED, Study
from threshgrid.tasks.study.presets import BLEND, PRESETS, Preset
from threshgrid.tasks.study.ratio import ORIGINAL, negatives_per_positive

MAX_KEPT = 0.5  # of the rows; a larger sample gives much the same model as all of them


def lineup_of(study: Study, arms: list[Arm], width: int) -> list[Arm]:
    """One data set's arms, less those that a race has no time for, and after their blend if there is one.

    `width` is the number of encoded columns.
    """
    if study.races:
        arms = [arm.model_copy(update={"skipped": arm.skipped or _waste(arm, arms, width)}) for arm in arms]
        plainest = _least_sampled(arms)
        arms = [
            arm for arm in arms if _tries_sampling(study, arm) or plainest.get(arm.classifier, arm) is arm
        ]
    return [_blend(arms), *arms] if study.blend else arms


def entered(manifest: Manifest) -> Manifest:
    """The manifest with the arms of each race at its start.

    A race needs a second fold to tune on, work to save after its first round, and arms that it can drop.
    """
    study = manifest.study
    if not study.races or (study.iterations == 1 and study.inner_folds is None):
        return manifest
    needs_probabilities = threshold.parse(study.techniques[0]).needs_probabilities
    able = [arm for arm in manifest.runnable_arms if arm.probabilities or not needs_probabilities]
    rivals = {(arm.dataset, arm.recipe.key) for arm in able if not manifest.needs_no_place(arm)}
    counts = Counter(dataset for dataset, _ in rivals)
    starters = {
        arm.coordinates for arm in able if counts[arm.dataset] > study.places and arm.recipe.splits.folds > 1
    }
    return manifest.with_arms(
        arm.at_stage("heat" if arm.coordinates in starters else None) for arm in manifest.arms
    )


def _blend(arms: list[Arm]) -> Arm:
    """The blend of each classifier's least sampled arm or, where there is one classifier, of all its arms."""
    able = [arm for arm in arms if not arm.skipped and not arm.is_baseline]
    members = list(plainest.values()) if len(plainest := _least_sampled(able)) > 1 else able
    learner = Component(name=BLEND, params={"members": [arm.recipe.key for arm in members]})
    shared = arms[0].recipe.model_dump(exclude={"sampler", "ratio", "learner"})
    return Arm(
        dataset=arms[0].dataset,
        classifier=BLEND,
        sampler=UNSAMPLED,
        ratio=ORIGINAL,
        recipe=Recipe(**shared, ratio=ORIGINAL, learner=learner),
        probabilities=True,
        fitted_rows=max((arm.fitted_rows for arm in members), default=0),
        skipped=None if len(members) > 1 else "it needs two arms beside the baseline",
        members=tuple(arm.coordinates for arm in members),
    )


def _least_sampled(arms: list[Arm]) -> dict[str, Arm]:
    """By classifier, its arm that changes the rows least, of those that can run."""
    plainest: dict[str, Arm] = {}
    for arm in (arm for arm in arms if not arm.skipped):
        plainest[arm.classifier] = max(
            plainest.get(arm.classifier, arm),
            arm,
            key=lambda one: (negatives_per_positive(one.ratio), not one.recipe.sampler),
        )
    return plainest


def _preset(arm: Arm) -> Preset | None:
    """The preset that the arm is named after, unless that name stands for a learner of the user's choice."""
    preset = PRESETS.get(arm.classifier.partition("(")[0])
    return preset if preset and preset.learner == arm.recipe.learner.name else None


def _tries_sampling(study: Study, arm: Arm) -> bool:
    """Of an effort's own classifiers, one is enough to show whether sampling helps."""
    is_default = tuple(study.classifiers) == study.planned_effort.classifiers
    return not (arm.is_baseline or (is_default and (preset := _preset(arm)) and not preset.tries_sampling))


def _waste(arm: Arm, arms: list[Arm], width: int) -> str | None:
    """Why a race should not spend its time on a default classifier's arm, if there is a reason."""
    if (preset := _preset(arm)) is None or "(" in arm.classifier:  # a setting of a search
        return None
    whole = next((one.fitted_rows for one in arms if one.sampler == UNSAMPLED), 0)
    if arm.sampler == "undersample" and whole and arm.fitted_rows > MAX_KEPT * whole:
        return "that ratio keeps most of the rows, so it would give much the same model as all of them"
    if preset.max_cells and arm.fitted_rows * width > preset.max_cells:
        return "it is too slow for a race on this many rows and columns"
    return None
