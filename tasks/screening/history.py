"""Whose earlier rows to follow, and what in them tells about the label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from threshgrid.tasks.data.column import Column
from threshgrid.tasks.data.dataset import MANY_LEVELS, UNDATED, Codes, Dataset, Floats
from threshgrid.tasks.data.history import LABEL, TIME, history_features
from threshgrid.tasks.data.limits import refuse_too_many_cells
from threshgrid.tasks.data.schema import DROPPED, NOT_LISTED
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.tracks import DAY, History, Timeline, Track, newest
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.importance import information
from threshgrid.tasks.screening.delay import waiting_rows
from threshgrid.tasks.screening.entities import repeating_columns
from threshgrid.tasks.screening.findings import SplitChoice
from threshgrid.tasks.screening.timing import file_rows, file_times, unlabelled_rows
from threshgrid.tasks.screening.trial import Trial
from threshgrid.tasks.words import listed

MAX_ENTITIES = 4  # that are found
MAX_AMOUNTS = 4
MAX_TRIED = 8  # tracks
MIN_ROWS_EACH = 2  # on average, for an entity
MIN_HINTED_GAIN = 0.02  # in AUPRC
MIN_TIMES = 12
WINDOWS = tuple(DAY / parts for parts in (1440, 144, 24, 4, 1)) + tuple(DAY * days for days in (7, 30, 365))
LONGEST = 1 / 3  # of the log's span
SURPRISE = 28  # a G statistic with nine degrees of freedom, which chance gives once in 1,000
PAUSE = 1.9  # times a long pause. At 2, a log of dates could lack a whole day
SHORT_PAUSE = 1 / 24  # of the shortest window


def with_history(
    read: Dataset, dataset: Dataset, settings: DataSettings, split: SplitChoice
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

    times = file_times(dataset)
    is_waiting = waiting_rows(times, timeline.delay)
    is_logged = unlabelled_rows(dataset) | is_waiting  # copies that were dropped are no rows of the log
    is_logged[dataset.positions] = True
    windows = _windows(timeline, np.unique(times[dataset.positions[dataset.times != UNDATED]]))
    trial = Trial(dataset, dataset.times != UNDATED, entities, dataset.groups if split.entities else None)
    amounts, salt = _amounts(dataset, entities, trial.rows), digest(np.nansum(times), len(times))
    # If whole entities are held out, their earlier labels would let in what the split keeps out.
    tracks = _tracks(entities, amounts, may_use_labels=not split.entities)
    history = History(
        timeline=timeline.model_copy(update={"delay": timeline.delay or windows[-2:][0]}),
        sources=(*(Column(name=name, kind="entity", salt=salt) for name in entities), *amounts),
        tracks=tuple(tracks),
        windows=windows,
        start=float(np.nanmin(times[dataset.positions])),
    )
    rows = file_rows(replace(dataset, schema=dataset.schema.model_copy(update={"history": history})))
    log = rows.log(None, bad=np.zeros(len(times), dtype=bool))
    log[dataset.positions, LABEL] = dataset.labels
    log[~is_logged, TIME] = np.nan

    if not split.entities:
        trial.in_time(dataset.times)
    for feature, values in dataset.columns():
        if feature.name in entities:
            trial.knows_levels(values)
    found = _Trials(trial, history, log, dataset)
    usable = [one for one in history.tracks if timeline.delay or one.kind != "outcomes"]
    kept = usable if settings.history else found.helpful(usable)
    hint = "" if timeline.delay else found.hint()
    return (_extended(dataset, history, kept, log) if kept else dataset), hint


def warm_up(dataset: Dataset) -> int:
    """How many of the first times pass before a model has labels to learn from, and rows with a history."""
    timeline, history = dataset.schema.timeline, dataset.schema.history
    if dataset.times is None or not (is_dated := dataset.times != UNDATED).any():
        return 0
    if not (timeline and history):
        return 0 if dataset.arrivals is None else int(dataset.arrivals[is_dated].min())
    times = file_times(dataset)[dataset.positions]
    return int(dataset.times.max(where=times < history.start + timeline.delay + history.reach, initial=0))


class _Trials:
    """Finds the tracks that add to what a trial model already knows."""

    def __init__(self, trial: Trial, history: History, log: Floats, dataset: Dataset) -> None:
        self._trial, self._history, self._labels = trial, history, dataset.labels[trial.rows]
        features = history_features(history, log, dataset.positions[trial.rows]).astype(np.float64)
        self._features = {track: features[:, places] for track, places in history.places()}

    def helpful(self, tracks: Sequence[Track]) -> list[Track]:
        """Those that help, in their order. Only one that tells something by itself is worth a trial."""
        surprises = {track: max(map(self._surprise, self._features[track].T)) for track in tracks}
        best = sorted(tracks, key=lambda track: -surprises[track])[:MAX_TRIED]
        kept = {one for one in best if surprises[one] > SURPRISE and self._trial.tries(self._features[one])}
        return [track for track in tracks if track in kept]

    def hint(self) -> str:
        """Sentences on what the labels would add, if they would."""
        outcomes = [track for track in self._history.tracks if track.kind == "outcomes"]
        if not any(max(map(self._surprise, self._features[one].T)) > SURPRISE for one in outcomes):
            return ""
        before, timeline = self._trial.auprc, self._history.timeline
        if not (kept := self.helpful(outcomes)) or self._trial.auprc < before + MIN_HINTED_GAIN:
            return ""
        delay = timeline.delay / timeline.unit
        option = (
            f"{delay:g}" if not timeline.has_days else f"{delay:g}d" if delay >= 1 else f"{24 * delay:g}h"
        )
        return (
            f"A better model is in reach: in a trial, the {listed([track.name for track in kept])} raised "
            f"AUPRC from {before:.2f} to {self._trial.auprc:.2f}. To use them, say how long labels take to "
            f"arrive. The trial assumed --label-delay {option}."
        )

    def _surprise(self, values: Floats) -> float:
        known = ~np.isnan(values)
        return 2 * known.sum() * information(values[known], self._labels[known]) if known.any() else 0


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
    usual = tuple(window for window in WINDOWS if step <= window <= longest)
    if timeline.has_days and step <= DAY and usual:
        return usual[-3:]
    lengths = (float(f"{longest / parts / timeline.unit:.2g}") * timeline.unit for parts in (30, 4, 1))
    return tuple(sorted({float(np.rint(max(length, step))) for length in lengths}))


def _extended(dataset: Dataset, tried: History, tracks: Sequence[Track], log: Floats) -> Dataset:
    """The data set with the features of these tracks, and with the end of the log."""
    timeline, schema = dataset.schema.timeline, dataset.schema
    assert timeline and dataset.source is not None
    names = {name for track in tracks for name in (*track.entities, track.amount)}
    sources = tuple(
        one.model_copy(update={"missing": int(np.isnan(log[dataset.positions, place]).sum())})
        for place, one in enumerate(tried.sources, 1)
        if one.name in names
    )
    history = tried.model_copy(update={"timeline": timeline, "sources": sources, "tracks": tuple(tracks)})
    log = log[:, [TIME, *(tried.place_of(column.name) for column in sources), LABEL]]
    schema = schema.with_columns(schema.columns, history=history)
    refuse_too_many_cells(dataset.source.source, len(dataset.labels), len(schema.features))
    features = np.empty((len(dataset.labels), len(schema.features)), order="F")
    np.concatenate(
        [dataset.features, history_features(history, log, dataset.positions)], axis=1, out=features
    )

    since = newest(log[:, TIME]) - history.reach - history.windows[0]
    shortest, is_kept = SHORT_PAUSE * history.windows[0], log[:, TIME] >= since
    pauses = (_pause(log[rows, TIME], since) for rows in (log[:, TIME] >= history.start, log[:, LABEL] == 0))
    history = history.model_copy(update={"pauses": tuple(max(pause, shortest) for pause in pauses)})
    if not history.uses_labels:
        log[:, LABEL] = np.nan
    end = log[is_kept][np.argsort(log[is_kept, TIME], kind="stable")]
    return replace(dataset, schema=schema.model_copy(update={"history": history}), features=features, log=end)


def _pause(times: Floats, since: float) -> float:
    """The longest time between rows that is still usual. One or two outages long ago do not count."""
    times = np.unique(times[times <= newest(times)])
    pauses = np.diff(times, prepend=times[0])
    return float(PAUSE * max(np.sort(pauses)[-3:][0], pauses.max(where=times > since, initial=0)))
