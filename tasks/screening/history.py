"""Whose earlier rows to follow, and what in them tells about the label."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import MANY_LEVELS, UNDATED, Codes, Dataset, Floats
from threshgrid.tasks.data.history import LABEL, TIME, history_features, log_for
from threshgrid.tasks.data.limits import refuse_too_many_cells
from threshgrid.tasks.data.reshape import as_ids
from threshgrid.tasks.data.schema import DAY, DROPPED, NOT_LISTED, Column, History, Timeline, Track, oldest
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.forms import information
from threshgrid.tasks.screening.clocks import file_rows, file_times
from threshgrid.tasks.screening.entities import repeating_columns
from threshgrid.tasks.screening.findings import SplitChoice
from threshgrid.tasks.screening.trial import Added, Trial
from threshgrid.tasks.words import listed

MAX_ENTITIES = 4  # that are found
MAX_AMOUNTS = 4
MIN_ROWS_EACH = 2  # on average, for an entity
MIN_HINTED_GAIN = 0.02  # in AUPRC
MIN_TIMES = 12
WINDOWS = (*(DAY // parts for parts in (1440, 144, 24, 4)), *(DAY * days for days in (1, 3, 7, 14, 30, 180)))
SHORTER = 4  # times at least, than the next window
LONGEST = 0.4  # of the log's span
SURPRISE = 28  # a G statistic with nine degrees of freedom, which chance gives once in 1,000
SOME = 1.5  # standard errors, by which an id must add to its history
PERIODS = 6


class Log(Protocol):
    """All rows of a table, as the past of those that a data set holds."""

    def features(self, history: History, rows: Codes) -> NDArray[np.float32]:
        """The features of history for those rows of the data set."""

    def end(self, history: History) -> Floats:
        """The rows that the first new ones will look back on."""


class FileLog:
    """The log of a table that is in memory. It is read once, for the first history that is asked about."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._read: tuple[History, Floats] | None = None

    def features(self, history: History, rows: Codes) -> NDArray[np.float32]:
        return history_features(history, self._log(history), self._dataset.positions[rows])

    def end(self, history: History) -> Floats:
        log = self._log(history)
        return log[log[:, TIME] >= history.first_needed(log[:, TIME])]

    def _log(self, history: History) -> Floats:
        if self._read is None:
            dataset = self._dataset
            rows = file_rows(replace(dataset, schema=dataset.schema.model_copy(update={"history": history})))
            log = rows.log(None, bad=np.zeros(len(rows.table), dtype=bool))
            log[dataset.positions, LABEL] = dataset.labels
            self._read = history, log
        return log_for(history, *self._read)


def with_history(
    read: Dataset, dataset: Dataset, settings: DataSettings, split: SplitChoice, log: Log
) -> tuple[Dataset, str]:
    """The data set with features of history, and sentences on the labels that would help if they had a delay.

    `read` is the data set before any row or column was left out.
    """
    timeline, is_asked = dataset.schema.timeline, settings.history or settings.entities
    if settings.history is False or not (is_asked or (settings.auto_split and settings.features is None)):
        return dataset, ""
    if timeline is None or dataset.times is None or dataset.times.max() < MIN_TIMES:
        return _without(dataset, settings, f"dates or numbers with {MIN_TIMES} times or more", "--time")
    if not (entities := _entities(read, dataset, settings)):
        return _without(dataset, settings, "things that recur, such as cards", "`entities`")
    if settings.weight or settings.prevalence or split.oversampled:
        why = "This file is a sample, so it gets no history: which rows it has tells of their labels."
        if is_asked:
            raise InputError(f"{why} Use the whole log, without `weight`, `prevalence` or `copies`.")
        schema = dataset.schema.model_copy(update={"notes": (why, *dataset.schema.notes)})
        return replace(dataset, schema=schema), ""

    times = file_times(dataset)
    windows = _windows(timeline, np.unique(times[dataset.positions[dataset.times != UNDATED]]))
    own, delay = times[dataset.positions], timeline.delay or windows[-2:][0]
    is_warm = own >= min(oldest(own) + delay + windows[-1], np.nanmedian(own))
    trial = Trial(dataset, is_warm, entities, dataset.groups if split.entities else None)
    amounts, salt = _amounts(dataset, entities, trial.rows), digest(np.nansum(times), len(times))
    # If whole entities are held out, their earlier labels would let in what the split keeps out.
    tracks = _tracks(entities, amounts, may_use_labels=not split.entities)
    history = History(
        timeline=timeline.model_copy(update={"delay": delay}),
        sources=(*(Column(name=name, kind="entity", salt=salt) for name in entities), *amounts),
        tracks=tuple(tracks),
        windows=windows,
        start=oldest(own),
        row_id=_row_id(read),
    )
    if not split.entities:
        trial.in_time(dataset.times)
    found = _Trials(trial, history, log, dataset)
    usable = [one for one in history.tracks if timeline.delay or one.kind != "outcomes"]
    kept = usable if settings.history else found.helpful(usable)
    hint = "" if timeline.delay else found.hint(kept)
    if not kept:
        return dataset, hint
    stated = {read.schema.match(name) for name in (*settings.categorical, *(settings.features or ()))}
    return _extended(as_ids(dataset, found.spent_ids(kept) - stated), history, kept, log), hint


def with_followed_ids(dataset: Dataset, followed: Collection[str]) -> Dataset:
    """The data set with those ids as categories too, so that one which gives the label away is seen."""
    assert dataset.source is not None
    columns, features = list(dataset.schema.columns), [dataset.features]
    for name in sorted(set(followed) - dataset.schema.sources.keys()):
        codes, levels = pd.factorize(dataset.source.text(name).take(dataset.positions).to_pandas())
        columns.append(Column(name=name, kind="categorical", levels=tuple(levels)))
        features.append(np.where(codes < 0, np.nan, codes)[:, None])
    if len(features) == 1:
        return dataset
    return replace(dataset, schema=dataset.schema.with_columns(columns), features=np.hstack(features))


def warm_up(dataset: Dataset) -> int:
    """How many of the first times pass before a model has labels to learn from, and rows with a history."""
    timeline, history = dataset.schema.timeline, dataset.schema.history
    if dataset.times is None or not (is_dated := dataset.times != UNDATED).any():
        return 0
    if not (timeline and history):
        return 0 if dataset.arrivals is None else int(dataset.arrivals[is_dated].min())
    times = file_times(dataset)[dataset.positions]
    warm = history.start + timeline.delay * (1 + history.uses_labels) + history.windows[-1]
    return int(dataset.times.max(where=times < warm, initial=0))


class _Trials:
    """Finds the tracks that add to what a trial model knows of a row's own columns."""

    def __init__(self, trial: Trial, history: History, log: Log, dataset: Dataset) -> None:
        self._trial, self._history, self._labels = trial, history, dataset.labels[trial.rows]
        features = log.features(history, trial.rows).astype(np.float64)
        self._features = {track: features[:, places] for track, places in history.places()}
        self._surprises = {track: max(map(self._surprise, one.T)) for track, one in self._features.items()}
        entities = {name for track in history.tracks for name in track.entities}
        self._ids = {
            feature.name: _earlier_shares(dataset, values)[trial.rows]
            for feature, values in dataset.columns()
            if feature.name in entities
        }

    def helpful(self, tracks: Sequence[Track], beside: Sequence[Track] = ()) -> list[Track]:
        """The tracks that tell something, with their entities' rows and amounts, if that clearly helps.

        Labels must help on their own account, as a model that uses them needs more of its user.
        """
        telling = [track for track in tracks if self._surprises[track] > SURPRISE]
        outcomes = [track for track in telling if track.kind == "outcomes"]
        if not (outcomes and self._trial.needs(self._with(*beside, *telling), outcomes)):
            telling = [track for track in telling if track not in outcomes]
            if not (telling and self._trial.needs(self._with(*beside, *telling), telling)):
                return []
        entities = {name for track in telling for name in track.entities}
        return [
            track
            for track in tracks
            if track in telling or (track.kind in ("activity", "amount") and track.entities[0] in entities)
        ]

    def spent_ids(self, kept: Sequence[Track]) -> set[str]:
        """The ids that add nothing to their history: the terminals that were misused have been mended."""
        followed = self._ids.keys() & {name for track in kept for name in track.entities}
        return {name for name in followed if not self._trial.needs(self._with(*kept), [name], SOME)}

    def hint(self, kept: Sequence[Track]) -> str:
        """Sentences on what the labels would add to these tracks, if they would."""
        timeline, outcomes = self._history.timeline, [one for one in self._features if one.kind == "outcomes"]
        if not (more := self.helpful(outcomes, kept)):
            return ""
        before, after = (self._trial.auprc(self._with(*kept, *more), without) for without in (more, ()))
        if after < before + MIN_HINTED_GAIN:
            return ""
        delay = timeline.delay / timeline.unit
        option = (
            f"{delay:g}" if not timeline.has_days else f"{delay:g}d" if delay >= 1 else f"{24 * delay:g}h"
        )
        return (
            f"A better model is in reach. In a trial, the {listed([track.name for track in more])} raised "
            f"the average precision (AUPRC) from {before:.2f} to {after:.2f}. To use them, say how long "
            f"labels take to arrive. The trial assumed --label-delay {option}."
        )

    def _with(self, *tracks: Track) -> Added:
        return {**self._ids, **{track: self._features[track] for track in tracks}}

    def _surprise(self, values: Floats) -> float:
        known = ~np.isnan(values)
        return 2 * known.sum() * information(values[known], self._labels[known]) if known.any() else 0


def _earlier_shares(dataset: Dataset, values: Floats) -> Floats:
    """For each row, its level's share of positives in earlier periods, which is what a tested model knows."""
    assert dataset.times is not None
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    cells, size = (
        PERIODS * codes + PERIODS * dataset.times.clip(0) // (dataset.times.max() + 1),
        codes.max() + 1,
    )
    totals = (np.bincount(cells, one, PERIODS * size).reshape(-1, PERIODS) for one in (None, dataset.labels))
    rows, positives = ((one.cumsum(axis=1) - one).ravel()[cells] for one in totals)
    return np.asarray((positives + 1) / (rows + 1 / dataset.labels.mean()))


def _without(dataset: Dataset, settings: DataSettings, needed: str, remedy: str) -> tuple[Dataset, str]:
    if settings.history or settings.entities:
        raise InputError(f"Features of history need a column of {needed}. Name one with {remedy}.")
    return dataset, ""


def _entities(read: Dataset, dataset: Dataset, settings: DataSettings) -> list[str]:
    """The columns that name things which recur, those with the most values first."""
    source, timeline = read.source, dataset.schema.timeline
    assert source is not None and timeline
    if settings.entities:
        names = list(dict.fromkeys(source.find(name, "entities") for name in settings.entities))
        for name in {read.schema.label, timeline.column.name}.intersection(names):
            raise InputError(
                f"{name!r} is the label or the time, so it names no entity. Take it out of `entities`."
            )
        return names
    unwanted = {name for name, why in read.schema.left_out if why in (DROPPED, NOT_LISTED)}
    unwanted |= {timeline.column.name, *(one.name for one in read.schema.columns if one.kind == "text")}
    unwanted |= {source.find(name) for name in settings.numeric}
    found = [
        one.columns[0]
        for one in repeating_columns(read, unwanted)
        if one.is_id
        and (one.count > MANY_LEVELS or one.evidence == "name")
        and MIN_ROWS_EACH * one.count <= np.sum(one.codes >= 0)
    ]
    return list(dict.fromkeys([*map(source.find, filter(None, [settings.group])), *found]))[:MAX_ENTITIES]


def _amounts(dataset: Dataset, entities: Sequence[str], rows: Codes) -> list[Column]:
    """The columns of numbers that take many values, and of those the ones that tell most."""
    timeline = dataset.schema.timeline
    assert timeline
    numbers = {one.name: one for one in dataset.schema.columns if one.kind == "numeric"}
    tells = {
        feature.name: information(values[rows], dataset.labels[rows])
        for feature, values in dataset.columns()
        if feature.name in numbers.keys() - {*entities, timeline.column.name}
        and len(np.unique(values[rows])) > MANY_LEVELS
    }
    return [numbers[name] for name in sorted(tells, key=lambda name: -tells[name])[:MAX_AMOUNTS]]


def _tracks(entities: Sequence[str], amounts: Sequence[Column], *, may_use_labels: bool) -> Iterator[Track]:
    for name in entities:
        yield Track(kind="activity", entities=(name,))
        yield from (Track(kind="amount", entities=(name,), amount=one.name) for one in amounts)
        if may_use_labels:
            yield Track(kind="outcomes", entities=(name,))
    yield from (Track(kind="pair", entities=pair) for pair in combinations(entities[:3], 2))


def _windows(timeline: Timeline, times: Floats) -> tuple[float, ...]:
    """Up to three lengths that suit the span of these distinct times, and the steps between them."""
    first, last = np.quantile(times, [0.001, 0.999])
    longest, step = LONGEST * (last - first), np.quantile(np.diff(times), 0.75, method="higher")
    usual: list[float] = []
    for window in reversed(WINDOWS):
        if step <= window <= (usual[0] / SHORTER if usual else longest):
            usual.insert(0, window)
    if timeline.has_days and step <= DAY and usual:
        return tuple(usual[-3:])
    lengths = (float(f"{longest / parts / timeline.unit:.2g}") * timeline.unit for parts in (30, 4, 1))
    return tuple(sorted({float(np.rint(max(length, step))) for length in lengths}))


def _extended(dataset: Dataset, tried: History, tracks: Sequence[Track], log: Log) -> Dataset:
    """The data set with the features of these tracks, and with the end of the log."""
    timeline, schema, source = dataset.schema.timeline, dataset.schema, dataset.source
    assert timeline and source is not None
    names = {name for track in tracks for name in (*track.entities, track.amount)}
    sources = tuple(
        one.model_copy(
            update={"missing": dataset.tally(np.asarray(source.text(one.name).is_null())[dataset.positions])}
        )
        if one.kind == "entity"
        else one
        for one in tried.sources
        if one.name in names
    )
    history = tried.model_copy(update={"timeline": timeline, "sources": sources, "tracks": tuple(tracks)})
    schema = schema.with_columns(schema.columns, history=history)
    refuse_too_many_cells(source.source, len(dataset.labels), len(schema.features))
    features = np.empty((len(dataset.labels), len(schema.features)), order="F")
    np.concatenate([dataset.features, log.features(history, np.arange(len(features)))], axis=1, out=features)

    end = log.end(history)
    if not history.uses_labels:
        end[:, LABEL] = np.nan
    return replace(
        dataset, schema=schema, features=features, log=end[np.argsort(end[:, TIME], kind="stable")]
    )


def _row_id(read: Dataset) -> str | None:
    """An id that differs from row to row, unless it only counts them, and so may start again in each file."""
    for name, column in read.aside.items():
        values = column.values
        if (
            column.is_id
            and not column.names_rows
            and len(np.unique(values[~np.isnan(values)])) == len(values)
        ):
            assert read.source is not None
            if not (read.source.cell(name, 0) in ("0", "1") and np.all(np.diff(values) == 1)):
                return name
    return None
