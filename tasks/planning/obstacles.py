"""Why one data set cannot run an arm. The arm is then skipped there alone."""

from threshgrid.tasks.fitting.learners import build_estimator, learner_for
from threshgrid.tasks.fitting.recipe import Component, Recipe, Splits
from threshgrid.tasks.fitting.samplers import bare_sampler, sampled_counts, sampling_type
from threshgrid.tasks.planning.design import ClassCounts
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.study.ratio import ORIGINAL, negatives_per_positive
from threshgrid.threshold.estimators import weight_keyword


def obstacle(study: Study, dataset: str, recipe: Recipe, counts: list[ClassCounts]) -> str | None:
    """What keeps the recipe from running on training folds with these class counts, if anything."""
    present = min(fold.negatives / fold.positives for fold in counts)
    if recipe.ratio != ORIGINAL and negatives_per_positive(recipe.ratio) > present:
        return f"the training rows have only {present:.3g} negatives for each positive"

    estimator = build_estimator(learner_for(recipe.learner), recipe.learner.params, seed=0)
    if study.datasets[dataset].weight and not weight_keyword(estimator):
        return "the classifier takes no row weights"

    fit = _smallest_fit(study, recipe.splits, min(counts))
    if recipe.sampler and fit.positives <= (needed := _sampler_neighbours(recipe.sampler)):
        return f"the sampler needs {needed + 1} positives, but some models would get only {fit.positives}"
    rows = sum(sampled_counts(recipe.sampler, recipe.ratio, *fit) if recipe.sampler else fit)
    if rows < (needed := _neighbours(estimator)):
        return f"the classifier needs {needed} rows, but would sometimes get only {rows}"
    return None


def _smallest_fit(study: Study, splits: Splits, fold: ClassCounts) -> ClassCounts:
    """What is left of a training fold once the tuning rows are set aside."""
    parts = splits.inner_folds or (0 if splits.is_random else 2)
    left = {
        "out_of_fold": ClassCounts(*(count * (parts - 1) // parts for count in fold)) if parts else fold,
        "holdout": ClassCounts(*(round(count * (1 - study.holdout)) for count in fold)),
    }
    return min(left.get(tune_on, fold) for tune_on in study.tune_on)


def _sampler_neighbours(sampler: Component) -> int:
    """How many other positives a synthetic one is made from. Unless told, `smote` makes do with fewer."""
    if sampler.name == "smote" and "k_neighbors" not in sampler.params:
        return 0
    resampler = bare_sampler(sampler)
    return _neighbours(resampler) if sampling_type(resampler) == "over-sampling" else 0


def _neighbours(estimator: object) -> int:
    asked = (getattr(estimator, name, None) for name in ("k_neighbors", "n_neighbors"))
    return next((count for count in asked if isinstance(count, int)), 0)
