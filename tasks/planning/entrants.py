"""Which arms enter a race, and on which folds."""

from threshgrid import threshold
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import UNSAMPLED, Study
from threshgrid.tasks.study.presets import PRESETS
from threshgrid.tasks.study.ratio import negatives_per_positive

HEAT_FOLDS = 5
MAX_KEPT = 0.5  # of the rows; a larger sample gives much the same model as all of them


def heat_folds(folds: int) -> tuple[int, ...]:
    """The folds of the heat: the last ones, which forward in time are most like what comes next."""
    return tuple(range(folds))[-HEAT_FOLDS:]


def entered(study: Study, arms: list[Arm], width: int) -> list[Arm]:
    """One data set's arms as they start. Where there is a heat, each that takes part has that stage.

    A heat needs a second fold to tune on, and more entrants than the final has places. `width` is the
    number of encoded columns.
    """
    if not study.races:
        return arms
    arms = [arm.model_copy(update={"skipped": arm.skipped or _waste(arm, arms, width)}) for arm in arms]
    arms = _with_one_baseline(arms)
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


def _waste(arm: Arm, arms: list[Arm], width: int) -> str | None:
    """Why a race should not spend its time on a default classifier's arm, if there is a reason."""
    if (preset := PRESETS.get(arm.classifier)) is None:
        return None
    whole = next((one.fitted_rows for one in arms if one.sampler == UNSAMPLED), 0)
    if arm.sampler == "undersample" and whole and arm.fitted_rows > MAX_KEPT * whole:
        return "that ratio keeps most of the rows, so the race tries all the rows instead"
    if preset.max_cells and arm.fitted_rows * width > preset.max_cells:
        return "it is too slow for a race on this many rows and columns"
    return None
