"""Trials with a cheap model, for the questions about time that a file's names and order leave open."""

from collections.abc import Collection, Sequence

import numpy as np

from tasks.data.dataset import UNDATED, Codes, Dataset, Flags, Floats
from tasks.fitting.periods import period_starts

FOLDS = 3
MAX_ROWS = 12_000
MAX_CELLS = 600_000
CLEAR = 3.0  # standard errors
MIN_DRIFT = 0.15  # in the log of the false alarms that it takes to catch a positive
MIN_HELP = 0.01  # of the log loss
TREES = 40
BOOSTER = {"objective": "binary:logistic", "base_score": 0.5, "max_depth": 4, "eta": 0.2, "max_bin": 64}


class Trial:
    """A sample of a data set's dated rows, cut into periods. It is the same on every call."""

    def __init__(self, dataset: Dataset, times: Codes, groups: Codes | None) -> None:
        self._random = np.random.RandomState(0)
        room = int(np.clip(MAX_CELLS // dataset.features.shape[1], 1000, MAX_ROWS))
        shuffled = self._random.permutation(np.flatnonzero(times != UNDATED))
        positives = shuffled[dataset.labels[shuffled]][: room // 3]
        rows = np.sort(
            np.concatenate([positives, shuffled[~dataset.labels[shuffled]][: room - len(positives)]])
        )
        self._features = dataset.schema.features
        self._matrix, self._labels = dataset.features[rows], dataset.labels[rows]
        self._groups = rows if groups is None else groups[rows]
        starts = period_starts(times[rows], self._labels, FOLDS) or ()
        self._periods = np.searchsorted(starts, times[rows], side="right")

    def drifts(self, without: Collection[str]) -> bool:
        """Whether a model of a period's past ranks it clearly worse than a model of as many random rows."""
        columns = [index for index, feature in enumerate(self._features) if feature.column not in without]
        if not columns:
            return False
        side = self._random.randint(2, size=self._groups.max() + 1)[self._groups]
        losses = []
        for period in range(1, self._periods.max() + 1):
            now, past = self._periods == period, np.flatnonzero(self._periods < period)
            forward = self._scores(past, columns)
            for half in (0, 1):
                test = now & (side == half)
                others = np.flatnonzero(~np.isin(self._groups, self._groups[test]))
                ordinary = self._scores(self._random.permutation(others)[: len(past)], columns)
                losses.append(self._alarms(forward, test) - self._alarms(ordinary, test))
        return _is_clear(losses, MIN_DRIFT)

    def helpful(self, choices: Sequence[Collection[str]]) -> list[str]:
        """Of some sets of features, those that each clearly lower the log loss of later periods."""
        doubtful = {name for choice in choices for name in choice}
        kept: list[str] = []
        if not self._periods.any():
            return kept
        losses = self._forward_losses(doubtful)
        for choice in filter(None, choices):
            with_choice = self._forward_losses(doubtful - {*kept, *choice})
            if _is_clear([losses - with_choice], MIN_HELP * losses.mean()):
                kept, losses = [*kept, *choice], with_choice
        return kept

    def _forward_losses(self, without: set[str]) -> Floats:
        columns = [index for index, feature in enumerate(self._features) if feature.name not in without]
        losses = []
        for period in range(1, self._periods.max() + 1):
            now = self._periods == period
            margins = self._scores(np.flatnonzero(self._periods < period), columns)[now]
            losses.append(np.logaddexp(0, np.where(self._labels[now], -margins, margins)))
        return np.concatenate(losses)

    def _scores(self, train: Codes, columns: list[int]) -> Floats:
        """Every row's log odds, from a model of the `train` rows."""
        import xgboost  # slow to import, and most files need no trial

        kinds = ["q" if self._features[index].levels is None else "c" for index in columns] or ["q"]
        limit = np.finfo(np.float32).max
        matrix = self._matrix[:, columns].clip(-limit, limit) if columns else np.zeros((len(self._labels), 1))
        rows = xgboost.DMatrix(matrix, self._labels, feature_types=kinds, enable_categorical=True, nthread=1)
        model = xgboost.train(BOOSTER | {"nthread": 1}, rows.slice(train), TREES)
        return np.asarray(model.predict(rows, output_margin=True), dtype=np.float64)

    def _alarms(self, scores: Floats, test: Flags) -> Floats:
        """For each tested positive, the log of how many tested negatives score as high."""
        negatives, positives = np.sort(scores[test & ~self._labels]), scores[test & self._labels]
        below = (negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")) / 2
        return np.asarray(np.log(len(negatives) - below + 1 + len(negatives) / 100))


def _is_clear(parts: list[Floats], least: float) -> bool:
    gains = np.concatenate([[], *parts])
    return len(gains) > 1 and bool(gains.mean() >= max(least, CLEAR * gains.std() / np.sqrt(len(gains))))
