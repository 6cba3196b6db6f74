"""Which arms enter a race, and on which folds."""

from threshgrid import threshold
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.study.presets import PRESETS
from threshgrid.tasks.study.ratio import negatives_per_positive

HEAT_FOLDS = 5


def heat_folds(folds: int) -> tuple[int, ...]:
    """The folds of the heat: the last ones, which forward in time are most like what comes next."""
    return tuple(range(folds))[-HEAT_FOLDS:]


def entered(study: Study, arms: list[Arm], width: int) -> list[Arm]:
    """One data set's arms as they start. Where there is a heat, each that takes part has that stage.

    A heat needs a second fold to tune on, and more entrants than the final has places. `width` is the
    number of encoded columns.
    """
    if not study.race:
        return arms
    arms = [_within_size(arm, width) for arm in _with_one_baseline(arms)]
    needs_probabilities = threshold.parse(study.techniques[0]).needs_probabilities
    entrants = [arm for arm in arms if not arm.skipped and (arm.probabilities or not needs_probabilities)]
    rivals = {arm.recipe.key for arm in entrants if not arm.is_baseline}
    if len(rivals) <= study.places or arms[0].recipe.splits.folds < 2:
        return arms
    starters = {arm.coordinates for arm in entrants}
    return [arm.at_stage("heat") if arm.coordinates in starters else arm for arm in arms]


def _with_one_baseline(arms: list[Arm]) -> list[Arm]:
    """The baseline always finishes, so it runs at one ratio alone: the one that samples least."""
    baselines = [arm for arm in arms if arm.is_baseline and not arm.skipped]
    kept = max(
        baselines, key=lambda arm: (negatives_per_positive(arm.ratio), not arm.recipe.sampler), default=None
    )
    return [arm for arm in arms if not arm.is_baseline or kept is None or arm is kept]


def _within_size(arm: Arm, width: int) -> Arm:
    preset = PRESETS.get(arm.classifier)
    if arm.skipped or not preset or not preset.max_cells or arm.fitted_rows * width <= preset.max_cells:
        return arm
    return arm.model_copy(update={"skipped": "on this many rows and columns, it is too slow for a race"})
