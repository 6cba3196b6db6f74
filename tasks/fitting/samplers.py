"""The samplers. Each sees training rows only, and goes as far as the ratio says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Flags
from threshgrid.tasks.fitting.encoder import Encoder, Matrix
from threshgrid.tasks.fitting.imports import import_class, rebuild
from threshgrid.tasks.fitting.learners import Learner, build_estimator
from threshgrid.tasks.fitting.recipe import Component
from threshgrid.tasks.fitting.splits import Rows
from threshgrid.tasks.fitting.terms import Terms
from threshgrid.tasks.study.classifiers import ORIGINAL, negatives_per_positive

SYNTHETIC = -1  # stands in for the row number of a row that is not in the data
NEIGHBOURS = 5

PATHS = {
    "undersample": "imblearn.under_sampling.RandomUnderSampler",
    "oversample": "imblearn.over_sampling.RandomOverSampler",
    "smote": "imblearn.over_sampling.SMOTE",
}
COPY = "sklearn.base.clone"  # the name of a sampler that has no import path, and so is among its own params


@dataclass(frozen=True)
class Sample:
    """What a model is fitted on."""

    rows: Rows
    labels: Flags
    matrix: Matrix
    positive_weight: float = 1.0


@dataclass(frozen=True)
class TrainingRows:
    """What a sampler starts from. Rows are encoded on demand, since undersampling needs few of them."""

    rows: Rows
    labels: Flags
    encoder: Encoder | Terms
    encode: Callable[[Rows], Matrix]

    def pick(self, positions: Rows | slice = slice(None), positive_weight: float = 1.0) -> Sample:
        rows = self.rows[positions]
        return Sample(rows, self.labels[positions], self.encode(rows), positive_weight)


def sampler_path(name: str) -> str | None:
    """The import path of the sampler's class, or None for class weighting, which leaves the rows alone."""
    return None if name == "class_weight" else PATHS.get(name, name)


def bare_sampler(sampler: Component) -> Any:
    """The sampler's object with no ratio and no seed, or None for class weighting."""
    path = sampler_path(sampler.name)
    return import_class(path)(**rebuild(sampler.params)) if path else None


def sampling_type(resampler: object) -> str | None:
    """imbalanced-learn's word for the object's kind, such as "under-sampling"."""
    return getattr(resampler, "_sampling_type", None)


def takes_ratio(sampler: Component) -> bool:
    """Whether a ratio tells it how far to go. Others, such as Tomek links, decide that themselves."""
    kind = sampling_type(bare_sampler(sampler))
    return sampler.name == "class_weight" or kind in ("under-sampling", "over-sampling")


def reads_features(name: str) -> bool:
    """Whether it looks at the encoded rows, and not at the labels alone."""
    return name not in ("undersample", "oversample", "class_weight")


def sampled_counts(sampler: Component, ratio: str, positives: int, negatives: int) -> tuple[int, int]:
    """Positives and negatives after sampling, in whole rows."""
    if ratio == ORIGINAL or sampler.name == "class_weight":
        return positives, negatives
    wanted = negatives_per_positive(ratio)
    if sampling_type(bare_sampler(sampler)) == "under-sampling":
        return positives, min(negatives, round(positives * wanted))
    return max(positives, round(negatives / wanted)), negatives


def class_weight(ratio: str, positives: int, negatives: int) -> float:
    """What each positive must weigh for the classes to stand in that ratio."""
    return max(1.0, negatives / negatives_per_positive(ratio) / positives)


def draw_sample(training: TrainingRows, sampler: Component | None, ratio: str, seed: int) -> Sample:
    """The rows to fit on, brought to the ratio by the sampler. With no sampler, all of them."""
    if sampler is None:
        return training.pick()
    positives = int(training.labels.sum())
    negatives = len(training.labels) - positives
    if sampler.name == "class_weight":
        return training.pick(positive_weight=class_weight(ratio, positives, negatives))

    strategy = None
    if takes_ratio(sampler):
        wanted = sampled_counts(sampler, ratio, positives, negatives)
        if wanted == (positives, negatives):
            return training.pick()
        strategy = {1: wanted[0]} if wanted[0] > positives else {0: wanted[1]}

    if sampler.name == "smote":
        defaults = {"k_neighbors": min(NEIGHBOURS, positives - 1), "random_state": seed}
        return _smote(training, defaults | rebuild(sampler.params) | {"sampling_strategy": strategy})
    resampler = build_estimator(Learner(PATHS.get(sampler.name, sampler.name)), sampler.params, seed)
    # SMOTEENN and SMOTETomek leave the ratio to a SMOTE that they are given.
    for part in (resampler, *resampler.get_params().values()) if strategy else ():
        if sampling_type(part) == sampling_type(resampler):
            part.sampling_strategy = strategy
    if sampler.name in PATHS:  # random samplers look at labels only
        resampler.fit_resample(training.rows[:, None], training.labels.astype(np.int8))
        return training.pick(np.sort(resampler.sample_indices_))
    return _resample(training, resampler)


def _resample(training: TrainingRows, resampler: Any) -> Sample:
    whole = training.pick()
    matrix, labels = map(np.asarray, resampler.fit_resample(whole.matrix, whole.labels.astype(np.int8)))
    if hasattr(resampler, "sample_indices_"):
        rows = whole.rows[resampler.sample_indices_]
    else:
        row_of = {values.tobytes(): row for values, row in zip(whole.matrix, whole.rows, strict=True)}
        matrix = matrix.astype(whole.matrix.dtype, copy=False)
        rows = np.array([row_of.get(values.tobytes(), SYNTHETIC) for values in matrix])
    return Sample(rows, labels.astype(bool), matrix)


def _smote(training: TrainingRows, params: dict[str, Any]) -> Sample:
    """The rows, and SMOTE's synthetic positives.

    A synthetic row lies between two positives in its numbers, and takes real levels in its categories.
    """
    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC

    whole = training.pick()
    blocks = training.encoder.discrete_blocks
    numeric = np.setdiff1d(np.arange(whole.matrix.shape[1]), [index for block in blocks for index in block])
    levels = [_level_in(whole.matrix[:, block]) for block in blocks]
    compact = np.column_stack([whole.matrix[:, numeric].astype(np.float64), *levels])

    if not blocks:
        smote = SMOTE(**params)
    elif len(numeric):
        smote = SMOTENC(list(range(len(numeric), compact.shape[1])), **params)
    else:
        smote = SMOTEN(**params)
    made = smote.fit_resample(compact, whole.labels.astype(np.int8))[0][len(compact) :]

    synthetic = np.empty((len(made), whole.matrix.shape[1]), dtype=whole.matrix.dtype)
    synthetic[:, numeric] = made[:, : len(numeric)]
    for block, level in zip(blocks, made[:, len(numeric) :].T, strict=True):
        synthetic[:, block] = level[:, None] == np.arange(1, len(block) + 1)
    return Sample(
        np.concatenate([whole.rows, np.full(len(made), SYNTHETIC)]),
        np.concatenate([whole.labels, np.ones(len(made), dtype=bool)]),
        np.concatenate([whole.matrix, synthetic]),
    )


def _level_in(block: Matrix) -> NDArray[np.intp]:
    """Which column is set, counted from 1; 0 for none."""
    return np.where(block.any(axis=1), block.argmax(axis=1) + 1, 0)
