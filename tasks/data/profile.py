"""How a model's columns were spread in training, and which of them have shifted in new rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from threshgrid.tasks.data.categories import HASHED
from threshgrid.tasks.data.column import Feature
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.schema import Schema

MAX_LEVELS = 20  # of a category, that are followed one by one
TYPICAL_VALUES = 8
MIN_SHIFT = 0.25  # Cohen's h: as from 50% of the rows to 62%, or from 1% to 5%
CHANCE = 0.01  # that any column of rows like the training rows is called shifted
SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 2_000_000


class Shift(NamedTuple):
    column: str
    change: str  # a phrase that follows the column's name


class RowSample:
    """A random sample of bounded size from all the rows that it is shown."""

    def __init__(self, width: int) -> None:
        self.features, self.is_whole = np.empty((0, width)), True
        self._keys, self._random = np.empty(0), np.random.RandomState(0)
        self._room = int(np.clip(SAMPLE_CELLS // width, 1000, SAMPLE_ROWS))

    def add(self, features: Floats) -> None:
        keys = np.append(self._keys, self._random.rand(len(features)))
        kept = keys <= (np.partition(keys, self._room - 1)[self._room - 1] if len(keys) > self._room else 1)
        old, new = np.split(kept, [len(self._keys)])
        if (~old).sum() != new.sum():
            self.features, self._keys = np.concatenate([self.features[old], features[new]]), keys[kept]
        else:  # it is full, and a copy for each piece would add up
            self.features[~old], self._keys[~old] = features[new], keys[len(old) :][new]
        self.is_whole &= bool(kept.all())


@dataclass(frozen=True)
class Spread:
    """One feature's values, summed up."""

    marks: tuple[float, ...]  # a number's deciles, or a category's commonest codes
    shares: tuple[float, ...]  # of the rows that meet each of its conditions
    typical: tuple[float | None, ...]  # each stands for an equal share of the rows; None is a gap

    @classmethod
    def of(cls, feature: Feature, values: Floats) -> Self:
        rising = np.sort(values)  # gaps come last
        known = rising[~np.isnan(rising)]
        if feature.levels is None:
            marks = np.unique(known[np.arange(10) * len(known) // 10] if len(known) else known)
        else:
            codes, counts = np.unique(known, return_counts=True)
            marks = codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]
        typical = rising[((np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES * len(rising)).astype(int)]
        return cls(
            tuple(marks.tolist()),
            tuple(_shares(feature, marks, values).round(6).tolist()),
            tuple(None if np.isnan(value) else value for value in typical.tolist()),
        )

    def conditions(self, feature: Feature) -> list[str]:
        if feature.name != feature.column:  # a date, in days
            return [*(f"after {np.datetime64(int(mark // 1), 'D')}" for mark in self.marks), "empty"]
        if feature.levels is None:
            return [*(f"above {mark:,.6g}" for mark in self.marks), "empty"]
        levels = (feature.levels[int(code)] for code in self.marks)
        named = ("one rare value" if level.startswith(HASHED) else repr(level) for level in levels)
        return [*named, "a rare or new value", "empty"]


@dataclass(frozen=True)
class Profile:
    rows: int
    spreads: tuple[Spread, ...]  # one for each feature

    @classmethod
    def of(cls, schema: Schema, features: Floats) -> Self:
        return cls(len(features), tuple(map(Spread.of, schema.features, features.T)))

    def shifts(self, schema: Schema, features: Floats) -> list[Shift]:
        """The columns that have clearly moved, the furthest first."""
        if not len(features):
            return []
        rows, tests = 1 / (1 / len(features) + 1 / self.rows), sum(len(one.shares) for one in self.spreads)
        found, texts = [], {column.name for column in schema.columns if column.kind == "text"}
        for feature, spread, values in zip(schema.features, self.spreads, features.T, strict=True):
            before, now = np.array(spread.shares), _shares(feature, np.array(spread.marks), values)
            moves = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
            # By Chernoff's bound, chance goes this far with a probability below exp(-surprise).
            surprise = rows * _divergence(now, before.clip(1 / (self.rows + 2), 1 - 1 / (self.rows + 2)))
            is_clear = (moves >= MIN_SHIFT) & (surprise > np.log(2 * tests / CHANCE))
            is_clear[:-1] &= feature.column not in texts  # training's scores of a text came from other models
            # Any batch has its own months and weekdays, so only a date itself can shift.
            if is_clear.any() and (feature.is_whole_column or feature.is_interval):
                at = int(np.argmax(is_clear * (np.abs(now - before) + 1e-5 * (now > before))))
                change = f"is {spread.conditions(feature)[at]} in {now[at]:.1%} of the rows"
                name = feature.name if feature.is_interval else feature.column
                found.append((moves[at], Shift(name, f"{change}, against {before[at]:.1%} in training")))
        return [shift for _, shift in sorted(found, reverse=True)]


def _shares(feature: Feature, marks: Floats, values: Floats) -> Floats:
    """The share of the values that meet each of `Spread.conditions`."""
    gaps = np.isnan(values)
    if feature.levels is None:
        conditions = [*(values > marks[:, None]), gaps]
    else:
        conditions = [*(values == marks[:, None]), ~gaps & ~np.isin(values, marks), gaps]
    return np.asarray(np.mean(conditions, axis=1))


def _divergence(share: Floats, expected: Floats) -> Floats:
    """Kullback and Leibler's, between two shares."""
    share = share.clip(1e-12, 1 - 1e-12)
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))
