"""A stored test fold's probabilities and gains, by the calibration that its unit found on its tuning rows."""

from collections.abc import Iterator

from threshgrid import threshold
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.judge.scorebook import TestedFold
from threshgrid.tasks.store.duties import sets_for
from threshgrid.tasks.study.model import TuneOn
from threshgrid.tasks.units.answers import ThresholdEvaluator


def calibration_of(fold: TestedFold, tune_on: TuneOn, evaluator: ThresholdEvaluator) -> threshold.Calibration:
    name, _ = sets_for(fold.arm.recipe, tune_on)
    if (tuning := fold.read(name)) is None:
        raise InputError(
            f"The scores of {fold.arm.title} were not all kept. Run again with keep_scores = true."
        )
    return evaluator.calibrate(tuning, is_sample=name == "fitted", test=fold.scores)


def priorities(fold: TestedFold, evaluator: ThresholdEvaluator) -> Iterator[Floats]:
    """For each of the fold's results, what its threshold applies to: the scores, or what they give."""
    for tune_on, name in zip(fold.results["tune_on"], fold.results["technique"], strict=True):
        if not (technique := threshold.parse(name)).cuts_scores:
            calibration = calibration_of(fold, tune_on, evaluator)
            yield technique.priorities(fold.scores.values, calibration, evaluator.costs(fold.scores))
        else:
            yield fold.scores.values
