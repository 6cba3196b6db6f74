"""One cheap model, which settles the questions that a file's values leave open."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import renumber
from threshgrid.tasks.fitting.splits import period_starts
from threshgrid.threshold import Curve, optimize

FOLDS = 3
PERIODS = 8
STRETCHES = 15
MAX_ROWS = 8_000
MAX_CELLS = 200_000
CLEAR = 2.75  # standard errors
MIN_GAIN = 0.01  # of the log loss
MIN_WAVES = 0.08
TREES = 30
BOOSTER = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.3, "max_bin": 64, "nthread": 1}

Added = Mapping[Any, Floats]


class Trial:
    """A sample of the `eligible` rows, without some columns. It is the same on every call.

    Rows of one group are sampled together, and tested together.
    """

    def __init__(
        self, dataset: Dataset, eligible: Flags, without: Collection[str], groups: Codes | None
    ) -> None:
        self.rows = _sample(dataset, eligible, groups)
        self._labels = dataset.labels[self.rows]
        in_file = [dataset.tally(eligible & side) for side in (~dataset.labels, dataset.labels)]
        in_sample = np.bincount(self._labels, minlength=2)
        self._weights = (in_file / np.maximum(in_sample, 1))[self._labels.astype(np.intp)]
        self._owners = renumber(self.rows if groups is None else groups[self.rows])
        self._folds = _folds(self._owners)
        self._columns = [
            (one, values[self.rows]) for one, values in dataset.columns() if one.column not in without
        ]
        self._known: dict[tuple[object, ...], Floats] = {}  # the scores, by what was added

    def drifts(self, times: Codes) -> bool:
        """Whether what marks a positive changes over time: ordinary folds gain from knowing a row's period.

        Both sides are told each period's share of positives, which any risk factor would change.
        """
        if not (starts := period_starts(times[self.rows], self._labels, PERIODS - 1)):
            return False
        periods = np.searchsorted(starts, times[self.rows], "right")
        return self._gains(self._scores(self._folds, periods), self._scores(self._folds, periods, told=True))

    def comes_in_waves(self, times: Codes) -> bool:
        """Whether a model needs rows from the very stretch of time that it is tested on.

        It can bridge a gap in a risk factor such as age, but not a wave of positives. A merchant's risk
        does not count, as equal values stay together. Nor do the two ends, where there is nothing to bridge.
        """
        own = times[self.rows]
        if len(np.unique(own)) < STRETCHES:
            return False
        stretches = _stretches(own, STRETCHES)
        bridged, near = self._scores(stretches % FOLDS), self._scores(_folds(own))
        return self._gains(np.where(stretches % (STRETCHES - 1), bridged, near), near, least=MIN_WAVES)

    def recognizes_groups(self, others: Codes | None) -> bool:
        """Whether a model does better if folds keep only the `others` whole, and not the own groups."""
        easier = _folds(self.rows if others is None else others[self.rows])
        return self._gains(self._scores(self._folds), self._scores(easier))

    def best_f_measure(self) -> float:
        """What the columns achieve together."""
        return optimize(self._labels, self._scores(self._folds), sample_weight=self._weights).f_measure

    def in_time(self, times: Codes) -> None:
        """Makes each fold one stretch of time, so that no burst of positives lies on both sides."""
        self._folds = _stretches(times[self.rows], FOLDS)

    def needs(self, added: Added, names: Collection[object], clear: float = CLEAR) -> bool:
        """Whether, of these added features of its `rows`, the named ones help by so many standard errors."""
        return self._gains(
            self._with(added, names), self._with(added), least=MIN_GAIN * clear / CLEAR, clear=clear
        )

    def auprc(self, added: Added, without: Collection[object] = ()) -> float:
        return Curve(self._labels, self._with(added, without), sample_weight=self._weights).auprc

    def _with(self, added: Added, without: Collection[object] = ()) -> Floats:
        names = tuple(name for name in added if name not in without)
        if names not in self._known:
            self._known[names] = self._scores(self._folds, added=[added[name] for name in names])
        return self._known[names]

    def _scores(
        self, folds: Codes, periods: Codes | None = None, *, told: bool = False, added: Sequence[Floats] = ()
    ) -> Floats:
        """Each row's log odds from the other folds' model, which starts at its period's log odds."""
        import xgboost  # slow to import, and most files need no trial

        periods = np.zeros_like(folds) if periods is None else periods
        limit = np.finfo(np.float32).max
        matrix = np.column_stack([periods * float(told), *(values for _, values in self._columns), *added])
        kinds = ["q", *("q" if one.levels is None else "c" for one, _ in self._columns)]
        rows = xgboost.DMatrix(
            matrix.clip(-limit, limit),
            self._labels,
            base_margin=logit(np.bincount(periods, self._labels) / np.bincount(periods))[periods],
            feature_types=kinds + ["q"] * (matrix.shape[1] - len(kinds)),
            enable_categorical=True,
            nthread=1,
        )
        scores = np.empty(len(folds))
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            model = xgboost.train(BOOSTER, rows.slice(train), TREES)
            scores[test] = model.predict(rows.slice(test), output_margin=True)
        return scores

    def _gains(self, *scores: Floats, least: float = MIN_GAIN, clear: float = CLEAR) -> bool:
        before, after = (np.logaddexp(0, np.where(self._labels, -one, one)) for one in scores)
        gain, excess = np.sum(before - after), before - after - np.mean(before - after)
        error = np.sqrt(np.sum(np.bincount(self._owners, excess) ** 2))  # a group's rows err together
        return bool(gain > max(least * before.sum(), clear * error))


def _sample(dataset: Dataset, eligible: Flags, groups: Codes | None) -> Codes:
    """Rows of whole groups, or of fair parts of large ones. Those with positives get up to half the room."""
    random = np.random.RandomState(0)
    width = sum(not one.is_sparse for one, _ in dataset.columns())
    room = int(np.clip(MAX_CELLS // max(width, 1), 2000, MAX_ROWS))
    rows = np.flatnonzero(eligible)
    owners = rows if groups is None else groups[rows]
    if len(rows) > room:
        cells = 2 * owners + dataset.labels[rows]
        is_kept = random.rand(len(rows)) * np.bincount(cells)[cells] <= room / 50
        rows, owners = rows[is_kept], owners[is_kept]
    order = np.argsort(random.rand(owners.max() + 1)[owners], kind="stable")
    has_positive = (np.bincount(owners, dataset.labels[rows]) > 0)[owners[order]]
    first = order[has_positive][: max(room // 2, room - np.sum(~has_positive))]
    return np.sort(rows[np.r_[first, order[~has_positive][: room - len(first)]]])


def _stretches(times: Codes, count: int) -> Codes:
    """Which of that many stretches, with equally many rows, each time is in."""
    return count * np.sort(times).searchsorted(times) // len(times)


def _folds(owners: Codes) -> Codes:
    codes = np.unique(owners, return_inverse=True)[1]
    return np.asarray(np.random.RandomState(0).permutation(codes.max() + 1)[codes] % FOLDS)
