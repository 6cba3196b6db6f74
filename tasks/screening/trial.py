"""Trials with a cheap model, for the questions about time that a file's names and order leave open."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags, Floats
from threshgrid.tasks.fitting.periods import period_starts

FOLDS = 3
FINE_PERIODS = 8
MAX_ROWS = 12_000
MAX_CELLS = 600_000
CLEAR = 2.75  # standard errors
MIN_GAIN = 0.01  # of the log loss
TREES = 40
BOOSTER = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.2, "max_bin": 64, "nthread": 1}


class Trial:
    """A sample of a data set's dated rows. It is the same on every call."""

    def __init__(self, dataset: Dataset, times: Codes) -> None:
        random = np.random.RandomState(0)
        room = int(np.clip(MAX_CELLS // dataset.features.shape[1], 1000, MAX_ROWS))
        shuffled = random.permutation(np.flatnonzero(times != UNDATED))
        positives = shuffled[dataset.labels[shuffled]][: room // 3]
        negatives = shuffled[~dataset.labels[shuffled]][: room - len(positives)]
        self._rows = np.sort(np.concatenate([positives, negatives]))
        self._dataset, self._times, self._labels = dataset, times[self._rows], dataset.labels[self._rows]

    def drifts(self, without: Collection[str], groups: Codes | None) -> bool:
        """Whether what marks a positive changes over time: ordinary folds gain from knowing a row's period.

        Both sides are told each period's share of positives, which any risk factor would change.
        """
        periods = self._periods(FINE_PERIODS - 1)
        if not periods.any():
            return False
        start = logit(np.bincount(periods, self._labels) / np.bincount(periods))[periods]
        owners = self._rows if groups is None else groups[self._rows]
        folds = np.random.RandomState(0).randint(FOLDS, size=owners.max() + 1)[owners]
        splits = [(folds != fold, folds == fold) for fold in range(FOLDS)]
        left_out = {feature.name for feature in self._dataset.schema.features if feature.column in without}
        return _gains(*(self._losses(left_out, splits, start, extra) for extra in (0 * periods, periods)))

    def helpful(self, choices: Sequence[Collection[str]]) -> list[str]:
        """Of some sets of features, those that each clearly help a model of the past with the next period."""
        periods = self._periods(FOLDS)
        kept: list[str] = []
        if not periods.any():
            return []
        splits = [(periods < period, periods == period) for period in range(1, periods.max() + 1)]
        doubtful, zeros = {name for choice in choices for name in choice}, np.zeros(len(periods))
        losses = self._losses(doubtful, splits, zeros, zeros)
        for choice in filter(None, choices):
            with_choice = self._losses(doubtful - {*kept, *choice}, splits, zeros, zeros)
            if _gains(losses, with_choice):
                kept, losses = [*kept, *choice], with_choice
        return kept

    def _periods(self, folds: int) -> Codes:
        starts = np.array(period_starts(self._times, self._labels, folds) or ())
        return np.asarray(starts.searchsorted(self._times, "right"))

    def _losses(
        self, without: set[str], splits: list[tuple[Flags, Flags]], start: Floats, extra: ArrayLike
    ) -> Floats:
        """Each tested row's log loss. Models begin at the log odds `start`, and get `extra` as a column."""
        import xgboost  # slow to import, and most files need no trial

        used = [
            (one, values[self._rows]) for one, values in self._dataset.columns() if one.name not in without
        ]
        limit = np.finfo(np.float32).max
        rows = xgboost.DMatrix(
            np.column_stack([extra, *(values for _, values in used)]).astype(np.float64).clip(-limit, limit),
            self._labels,
            base_margin=start,
            feature_types=["q", *("q" if one.levels is None else "c" for one, _ in used)],
            enable_categorical=True,
            nthread=1,
        )
        losses = []
        for train, test in splits:
            model = xgboost.train(BOOSTER, rows.slice(np.flatnonzero(train)), TREES)
            margins = model.predict(rows.slice(np.flatnonzero(test)), output_margin=True).astype(np.float64)
            losses.append(np.logaddexp(0, np.where(self._labels[test], -margins, margins)))
        return np.concatenate(losses)


def _gains(before: Floats, after: Floats) -> bool:
    gains = before - after
    return bool(gains.mean() > max(MIN_GAIN * before.mean(), CLEAR * gains.std() / np.sqrt(len(gains))))
