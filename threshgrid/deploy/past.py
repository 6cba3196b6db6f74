"""The earlier rows that a saved model scores new ones with, and whether they are all there."""

import io
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np

from threshgrid.deploy.card import Card
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.encode import allow_option
from threshgrid.tasks.data.history import LABEL, TIME, history_features, merged
from threshgrid.tasks.data.shifts import CHANCE, is_beyond_chance
from threshgrid.tasks.errors import InputError

MAX_ADDED = 2_000  # rows that wait before they join the sorted log


class Past:
    """A log that can grow by one row without being copied."""

    def __init__(self, card: Card, log: Floats) -> None:
        assert card.columns.history
        self._history, self._added = card.columns.history, log[:0]
        self._keep(log)
        self._usual_strangers = dict(
            self._strangers(*_split_off_last(kept_log(card), self._history.windows[0]))
        )

    @classmethod
    def of(cls, card: Card, given: Floats | None = None) -> Self:
        """The `given` log, and the model's own for the time before it."""
        own = kept_log(card)
        if given is None:
            return cls(card, own)
        return cls(card, np.vstack([own[own[:, TIME] < _first(given)], given]))

    @property
    def newest(self) -> float:
        return float(np.fmax.reduce(np.r_[self._log[-1:, TIME], self._added[:, TIME]], initial=-np.inf))

    def add(self, rows: Floats) -> None:
        """Adds rows, or gives those that it has their labels."""
        self._added = merged(self._added, rows)[0]
        if len(self._added) > MAX_ADDED:
            self._keep(merged(self._log, self._added)[0])
            self._added = rows[:0]

    def features(self, rows: Floats, source: str, allowed: Collection[str] = ()) -> Floats:
        """The features of history for these rows, which also count as each other's past.

        They are refused if earlier rows or labels are missing, or spell their ids otherwise.
        """
        history, first = self._history, _first(rows)
        near = self._log[self._log[:, TIME].searchsorted(first - history.reach) :]
        log, places = merged(merged(self._about(near, rows), self._about(self._added, rows))[0], rows)
        for column, problem in (*self._gaps(rows), *self._recoded(log, rows)):
            if column not in allowed:
                raise InputError(
                    f"{source}: {problem} No row was scored. Give the whole log up to these rows, with the "
                    f"labels that have arrived, in --history. If it is whole, pass {allow_option([column])}."
                )
        return history_features(history, log, places).astype(np.float64)

    def _keep(self, log: Floats) -> None:
        log = log[~np.isnan(log[:, TIME])]
        self._log = np.asfortranarray(log[np.argsort(log[:, TIME], kind="stable")])
        self._covered = [
            _stretches(np.column_stack([times, times]), pause)
            for times, pause in zip(_evidence(self._log), self._history.pauses, strict=True)
        ]

    def _about(self, log: Floats, rows: Floats) -> Floats:
        """The part of the log that shares an entity with the rows."""
        shared = [np.isin(log[:, place], rows[:, place]) for _, place in self._entities]
        return log[np.flatnonzero(np.logical_or.reduce(shared))]

    @property
    def _entities(self) -> list[tuple[str, int]]:
        columns = enumerate(self._history.columns)
        return [(column.name, place) for place, column in columns if column.kind == "entity"]

    def _gaps(self, rows: Floats) -> Iterator[tuple[str, str]]:
        """A sentence on the first stretch of time that the rows look back on, and that is empty."""
        history, timeline = self._history, self._history.timeline
        if np.isinf(first := _first(rows)):
            return
        start, last = max(first - history.reach, history.start), np.nanmax(rows[:, TIME])
        needs = [("rows", last), *[("labels", last - timeline.delay)] * history.uses_labels]
        known = zip(self._covered, _evidence(np.vstack([self._added, rows])), history.pauses, strict=True)
        for (what, end), (covered, times, pause) in zip(needs, known, strict=False):
            points = np.r_[start, times, end]
            parts = _stretches(np.vstack([covered, np.column_stack([points, points])]), pause)
            for since, until in zip(parts[:-1, 1], parts[1:, 0], strict=True):
                if start < until and since < end:
                    stretch = f"from {timeline.moment(since)} to {timeline.moment(until)}"
                    yield timeline.column.name, f"The model looks back on {what} {stretch}, and has none."

    def _recoded(self, log: Floats, rows: Floats) -> Iterator[tuple[str, str]]:
        first = _first(rows)
        if first - self._history.windows[-1] < self._history.start:
            return
        earliest = rows[rows[:, TIME] < first + self._history.windows[0]]
        for name, (new, count) in self._strangers(log[log[:, TIME] < first], earliest):
            usual = (self._usual_strangers[name][0] + 1) / (self._usual_strangers[name][1] + 2)
            if 2 * new > count and is_beyond_chance(new, count, min(4 * usual, (1 + usual) / 2), CHANCE):
                yield name, f"{new:,} of its first {count:,} values of {name!r} are in no earlier row."

    def _strangers(self, earlier: Floats, later: Floats) -> Iterator[tuple[str, tuple[int, int]]]:
        """By entity, how many of its later values are new, and of how many."""
        for name, place in self._entities:
            keys = np.unique(later[~np.isnan(later[:, place]), place])
            yield name, (int(np.isin(keys, earlier[:, place], invert=True).sum()), len(keys))


def kept_log(card: Card) -> Floats:
    """The end of the training log."""
    return np.asarray(np.load(io.BytesIO(card.log)))


def as_bytes(log: Floats | None) -> bytes:
    if log is None:
        return b""
    np.save(buffer := io.BytesIO(), log)
    return buffer.getvalue()


def _first(log: Floats) -> float:
    return float(np.fmin.reduce(log[:, TIME], initial=np.inf))


def _split_off_last(log: Floats, length: float) -> list[Floats]:
    """A sorted log's rows before its last stretch of that length, and those in it."""
    return np.split(log, [log[:, TIME].searchsorted(log[-1, TIME] - length, "right")])


def _evidence(log: Floats) -> list[Floats]:
    """The times that show that rows are there, and that labels are in. A positive's may well come early."""
    times = log[:, TIME]
    return [times[~np.isnan(times)], times[~np.isnan(times) & (log[:, LABEL] == 0)]]


def _stretches(parts: Floats, pause: float) -> Floats:
    """The first and last times of the stretches that these make up, where a longer pause ends one."""
    parts = parts[np.argsort(parts[:, 0], kind="stable")]
    ends = np.maximum.accumulate(parts[:, 1])
    breaks = np.flatnonzero(parts[1:, 0] - ends[:-1] > pause)
    return np.column_stack([np.r_[parts[:1, 0], parts[breaks + 1, 0]], np.r_[ends[breaks], ends[-1:]]])
