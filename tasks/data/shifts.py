"""How columns were spread in training, and which of them hold other things in new rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from threshgrid.tasks.data.categories import HASHED, UNSEEN
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.encode import NewRows, allow_option, in_another_unit, places_of
from threshgrid.tasks.data.schema import Column, Feature, Schema
from threshgrid.tasks.data.table import quote
from threshgrid.tasks.errors import InputError

MAX_LEVELS = 20  # of a category, that are followed one by one
TYPICAL_VALUES = 8
MIN_SHIFT = 0.25  # Cohen's h: as from 50% of the rows to 62%, or from 1% to 5%
SHIFT_CHANCE = 0.01  # that any column of rows like the training rows is called shifted
SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 2_000_000

CHANCE = 1e-4  # that a batch like the training rows is refused
USUAL_GAPS = 0.01  # a share of rows that any column may lack, however full it was in training
USUAL_OUTLIERS = 0.005
MIN_OUTLIERS = 4  # rows; fewer may be the very events that the model looks for
MIN_FACTOR = 5  # between typical sizes on two scales
LARGE_LEVEL = 0.1  # a share of the rows
MAX_NAMED = 5
SIGNS = {-1: "negative", 0: "0", 1: "positive"}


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
            is_clear = (moves >= MIN_SHIFT) & (surprise > np.log(2 * tests / SHIFT_CHANCE))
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


def unit_faults(new: NewRows, features: Floats) -> Iterator[tuple[str, str]]:
    """Each column that has a cell in another unit than training's, with a phrase on the first such cell."""
    for column, places in places_of(new.schema):
        table, name = new.table, new.names.get(column.name)
        if name and (other := in_another_unit(table, name, column, features[:, places.start])).any():
            row = int(other.argmax())
            usual = {"": "no unit", "duration": "durations"}.get(column.unit, column.unit)
            cell = f"{quote(table.cell(name, row))} in row {table.rows[row]}"
            yield column.name, f"has {cell}, where training had {usual}"


def column_faults(
    schema: Schema,
    sample: RowSample,
    training_rows: int,
    new_levels: Mapping[str, float],
    profile: Profile | None,
) -> Iterator[tuple[str, str]]:
    """Each column that is on another scale or recoded, with a phrase on that.

    `new_levels` has the usual share of rows with a new level, for the categories in which that is known.
    """
    rows, risk = f"{len(sample.features):,} {'' if sample.is_whole else 'sampled '}rows", _risk(schema)
    for column, places in places_of(schema):
        values = sample.features[:, places.start]
        usual = new_levels.get(column.name, len(column.levels or ()) / training_rows)
        recoding = _recoding(values, rows, usual, profile.spreads[places.start] if profile else None, risk)
        if problem := next(
            recoding if column.levels else _scale(column, values, rows, training_rows, risk), None
        ):
            yield column.name, problem


def emptier_columns(
    schema: Schema, gaps: Mapping[str, int], rows: int, training_rows: int
) -> Iterator[tuple[str, str]]:
    """Each column whose `gaps` in so many rows are far more than training's, with a phrase on that."""
    for name, column in schema.sources.items():
        if gaps[name]:
            from scipy.special import betaincinv  # slow to import

            filled = max(training_rows - column.missing, 1)
            # The most that training leaves likely
            likely_share = betaincinv(column.missing + 1, filled, 0.99)
            if is_beyond_chance(gaps[name], rows, max(likely_share, USUAL_GAPS), _risk(schema)):
                before = f"{column.missing / (column.missing + filled):.1%}" if column.missing else "none"
                now = f"is empty in {gaps[name]:,} of {rows:,} rows"
                yield name, f"{now}, but was empty in {before} of the training rows"


def usual_range(schema: Schema) -> Floats:
    """For each feature, the limits beyond which a number is far out, and the size of training's marker.

    The limits lie half its range beyond training's.
    """
    low, high, marker = limits = np.repeat([[-np.inf], [np.inf], [np.nan]], len(schema.features), axis=1)
    for column, places in places_of(schema):
        if sizes := column.sizes:
            ends = [sign * size for sign in sizes.signs for size in (sizes.least, sizes.greatest)]
            margin = (np.ptp(ends) or sizes.greatest) / 2
            low[places], high[places] = min(ends) - margin, max(ends) + margin
            marker[places] = sizes.marker or np.nan
    return limits


def refuse_faults(source: str, faults: Mapping[str, str]) -> None:
    if faults:
        named = [f"column {name!r} {problem}" for name, problem in faults.items()][:MAX_NAMED]
        more = f"; and {len(faults) - MAX_NAMED:,} more columns" if len(faults) > MAX_NAMED else ""
        raise InputError(
            f"{source}: {'; '.join(named)}{more}. No row was scored. Correct the data. To score it "
            f"as it is, pass {allow_option(faults)}."
        )


def _risk(schema: Schema) -> float:
    return CHANCE / max(len(schema.columns), 10)


def _scale(column: Column, values: Floats, rows: str, training_rows: int, risk: float) -> Iterator[str]:
    """Phrases on how the column's scale differs from training's.

    No set of training rows is on another scale: it takes values that lie outside all of them.
    """
    if column.sizes is None:
        return
    for sign in {-1, 0, 1}.difference(column.sizes.signs):
        if (count := int((np.sign(values) == sign).sum())) >= MIN_OUTLIERS and 2 * count > len(values):
            yield f"is {SIGNS[sign]} in {count:,} of {rows}, but was never {SIGNS[sign]} in training"
    sizes = np.abs(values[np.abs(values) > 0])
    outliers = int(((sizes < column.sizes.least) | (sizes > column.sizes.greatest)).sum())
    usual_share = max(USUAL_OUTLIERS, min(4 / training_rows, 0.5))
    if outliers >= MIN_OUTLIERS and is_beyond_chance(outliers, len(sizes), usual_share, risk):
        yield from other_scale(sizes, column.sizes.median)


def other_scale(sizes: Floats, trained: float) -> Iterator[str]:
    """A phrase if the sizes' median is many times training's, or a small part of it."""
    if not trained / MIN_FACTOR < (typical := float(np.median(sizes))) < trained * MIN_FACTOR:
        yield f"is on another scale: its typical size is {typical:.3g}, and was {trained:.3g} in training"


def _recoding(codes: Floats, rows: str, usual: float, spread: Spread | None, risk: float) -> Iterator[str]:
    """A phrase if new levels, which were not usual, fill most rows or have taken a common level's place."""
    new = int((codes == UNSEEN).sum())
    if new < MIN_OUTLIERS or not is_beyond_chance(new, len(codes), np.clip(4 * usual, USUAL_GAPS, 1), risk):
        return
    common = zip(spread.marks, spread.shares, strict=False) if spread else ()
    if 2 * new > np.sum(~np.isnan(codes)) or any(
        new > share * len(codes) / 2 and share >= LARGE_LEVEL and (1 - share) ** len(codes) < risk
        for code, share in common
        if code not in codes
    ):
        yield f"has a value that the model never saw in {new:,} of {rows}, as if it had been recoded"


def is_beyond_chance(count: int, rows: int, share: float, risk: float) -> bool:
    from scipy.special import bdtrc

    return count > 0 and bool(bdtrc(count - 1, rows, share) < risk)
