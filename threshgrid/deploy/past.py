"""The earlier rows that a saved model scores new ones with, and whether they are all there."""

import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from threshgrid.deploy.card import Card
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.encode import allow_option
from threshgrid.tasks.data.history import LABEL, TIME, history_features, merged, without_repeats
from threshgrid.tasks.data.schema import DAY, newest, oldest
from threshgrid.tasks.data.shifts import CHANCE, MIN_FACTOR, is_beyond_chance, other_scale
from threshgrid.tasks.errors import InputError

WEEK, HOURS = 7 * DAY, 168
LONG = 2  # times the third longest pause of training, as one or two may have been holidays
MIN_ROWS = 20  # that a gap must be worth
MIN_SHARE = 0.2  # of a window but the shortest, for a gap in it to count

MAX_ADDED = 2_000  # rows that wait before they join the sorted log
MORE_GAPS = 0.1  # a share of the rows, by which a column may be emptier than in training

Fault = tuple[str, str]  # the column that `--allow` takes for it, and a sentence


class Rhythm:
    """When a log usually has rows. Measured by those, a night or a weekend is short."""

    def __init__(self, times: Floats, *, has_days: bool) -> None:
        self._last = newest(times)
        times = times[times <= self._last]
        self._known = distinct = np.unique(times)
        self._step, span = np.diff(distinct).min(initial=np.inf), np.ptp(distinct)
        hours: Any = np.ones(HOURS)
        if has_days and self._step <= DAY and span >= WEEK:
            weeks = times[times > self._last - span // WEEK * WEEK]
            hours = np.bincount((weeks % WEEK * HOURS // WEEK).astype(np.intp), minlength=HOURS) + 1e-3
        self._elapsed = WEEK * np.append(0, hours.cumsum()) / hours.sum()
        usual = np.sort(np.r_[0, 0, 0, self._between(distinct[:-1], distinct[1:])])[-3]
        self._pause = max(LONG * usual, min(MIN_ROWS * span / len(times), span), self._step / 2)

    def stretches(self, parts: Floats) -> Floats:
        """The first and last time of each stretch without a gap, given such pairs or single times."""
        parts = np.column_stack([parts, parts]) if parts.ndim == 1 else parts
        parts = parts[np.argsort(parts[:, 0], kind="stable")]
        ends = np.maximum.accumulate(parts[:, 1])
        breaks = np.flatnonzero(self._between(ends[:-1], parts[1:, 0]) > self._pause)
        return np.column_stack([np.r_[parts[:1, 0], parts[breaks + 1, 0]], np.r_[ends[breaks], ends[-1:]]])

    def gaps(
        self, covered: Floats, start: float, ends: Floats, windows: Sequence[float]
    ) -> Iterator[tuple[float, float]]:
        """The gaps after `start` that matter to windows with these `ends`, and that training did not have."""
        parts = self.stretches(np.vstack([covered, [[start, start]], np.full((1, 2), ends.max())]))
        for since, until in zip(parts[:-1, 1], parts[1:, 0], strict=True):
            had_rows = self._known.searchsorted(since, "right") < self._known.searchsorted(until)
            if until <= start or (start < since and until <= self._last and not had_rows):
                continue
            for window in windows:
                lacking = np.minimum(until, ends) - np.maximum(since + self._step, ends - window)
                if lacking.max() > (window > windows[0]) * MIN_SHARE * window:
                    yield since, until
                    break

    def _between(self, since: Floats, until: Floats) -> Floats:
        """How much of a usual log lies strictly between two rows, as a time."""
        edges = np.linspace(0, WEEK, HOURS + 1)
        first, last = (
            one // WEEK * WEEK + np.interp(one % WEEK, edges, self._elapsed)
            for one in (np.minimum(since + self._step, until), until)
        )
        return np.asarray(last - first)


class Past:
    """A log that can grow by one row without being copied."""

    def __init__(self, card: Card, given: Floats | None = None) -> None:
        """It has the `given` log, and the end of the training log for the time before that."""
        assert card.columns.history
        self._history, self._label = card.columns.history, card.columns.label
        log = own = np.load(io.BytesIO(card.log))
        has_days = self._history.timeline.has_days
        self._rhythms = [Rhythm(times, has_days=has_days) for times in self._evidence(own)]
        is_last = own[:, TIME] > newest(own[:, TIME]) - self._history.windows[0]
        self._usual_strangers = dict(self._strangers(own[~is_last], own[is_last]))
        self._faults: list[Fault] = []
        self._added: Floats = own[:0]
        if given is not None and len(given := without_repeats(given[~np.isnan(given[:, TIME])])):
            self._faults = list(self._unlike(own, given))
            log = merged(self._history, own[own[:, TIME] < oldest(given[:, TIME])], given)[0]
        self._keep(log)

    @property
    def newest(self) -> float:
        return newest(np.r_[self._log[:, TIME], self._added[:, TIME]])

    def add(self, rows: Floats) -> None:
        """Adds rows. Those that it has are replaced, but keep their labels unless they bring new ones."""
        self._added = merged(self._history, self._added, without_repeats(rows), corrects=True)[0]
        if len(self._added) > MAX_ADDED:
            self._keep(merged(self._history, self._log, self._added, corrects=True)[0])

    def features(self, rows: Floats, source: str, allowed: Collection[str] = ()) -> NDArray[np.float32]:
        """The features of history for these rows, which also count as each other's past.

        They are refused if earlier rows or labels are missing, or plainly unlike training's.
        """
        history, times = self._history, rows[~np.isnan(rows[:, TIME]), TIME]
        if not len(times):
            return np.full((len(rows), len(history.features)), np.nan, np.float32)
        near = self._log[self._log[:, TIME].searchsorted(times.min() - history.reach) :]
        earlier = merged(history, self._about(near, rows), self._about(self._added, rows), corrects=True)[0]
        log, places = merged(history, earlier, rows)
        for column, problem in (*self._faults, *self._gaps(rows, times), *self._recoded(log, rows, times)):
            if column not in allowed:
                raise InputError(
                    f"{source}: {problem} No row was scored. Give the whole log up to these rows, with the "
                    f"labels that have arrived, in --history. If it is right, pass {allow_option([column])}."
                )
        return history_features(history, log, places)

    def _keep(self, log: Floats) -> None:
        log = log[~np.isnan(log[:, TIME])]
        self._log, self._added = np.asfortranarray(log[np.argsort(log[:, TIME], kind="stable")]), log[:0]
        evidence = zip(self._rhythms, self._evidence(self._log), strict=True)
        self._covered = [rhythm.stretches(times) for rhythm, times in evidence]

    def _evidence(self, log: Floats) -> list[Floats]:
        """The times that show that rows are there, and that labels are in. A positive's may come early."""
        dated = log[~np.isnan(log[:, TIME])]
        return [dated[:, TIME], dated[dated[:, LABEL] == 0, TIME]][: 1 + self._history.uses_labels]

    def _about(self, log: Floats, rows: Floats) -> Floats:
        """The part of the log that shares an entity with the rows."""
        shared = [np.isin(log[:, place], rows[:, place]) for _, place in self._history.entities]
        return log[np.flatnonzero(np.logical_or.reduce(shared))]

    def _gaps(self, rows: Floats, times: Floats) -> Iterator[Fault]:
        history, timeline = self._history, self._history.timeline
        memory = [history.memory] * any(track.kind == "pair" for track in history.tracks)
        needs = (
            ("rows", times, [*history.windows, *memory]),
            ("labels", times - timeline.delay, history.windows),
        )
        known = zip(self._rhythms, self._covered, self._evidence(np.vstack([self._added, rows])), strict=True)
        for (what, ends, windows), (rhythm, covered, more) in zip(needs, known, strict=False):
            start = max(ends.min() - windows[-1], history.start)
            for gap in rhythm.gaps(np.vstack([covered, rhythm.stretches(more)]), start, ends, windows):
                stretch = " and ".join(map(timeline.moment, gap))
                yield timeline.column.name, f"The model looks back on {what} between {stretch}, and has none."

    def _unlike(self, own: Floats, given: Floats) -> Iterator[Fault]:
        """How the latest part of the given log plainly differs from the end of training's."""
        history = self._history
        given = given[given[:, TIME] > newest(given[:, TIME]) - history.timeline.delay - history.windows[-1]]
        for place, column in enumerate(history.sources, 1):
            before, now = own[:, place], given[:, place]
            gaps, usual = int(np.isnan(now).sum()), np.isnan(before).mean() + MORE_GAPS
            if usual < 1 and is_beyond_chance(gaps, len(now), usual, CHANCE):
                yield (
                    column.name,
                    f"{column.name!r} is empty in {gaps / len(now):.0%} of the log's latest rows.",
                )
            elif column.sizes and len(sizes := np.abs(now[np.abs(now) > 0])) > 1 / MORE_GAPS:
                for problem in other_scale(sizes, column.sizes.median):
                    yield column.name, f"In the log, {column.name!r} {problem}."
        if history.uses_labels:
            labels = given[given[:, TIME] < newest(given[:, TIME]) - history.timeline.delay, LABEL]
            negatives, usual = int((labels == 0).sum()), np.nanmean(own[:, LABEL])
            if not (labels == 1).any() and (1 - usual / MIN_FACTOR) ** negatives < CHANCE**0.5:
                yield self._label, f"None of the log's latest {negatives:,} labels is positive."

    def _recoded(self, log: Floats, rows: Floats, times: Floats) -> Iterator[Fault]:
        if (first := oldest(times)) - self._history.windows[-1] < self._history.start:
            return
        earliest = rows[rows[:, TIME] < first + self._history.windows[0]]
        for name, (new, count) in self._strangers(log[log[:, TIME] < first], earliest):
            usual = (self._usual_strangers[name][0] + 1) / (self._usual_strangers[name][1] + 2)
            if 2 * new > count and is_beyond_chance(new, count, min(4 * usual, (1 + usual) / 2), CHANCE):
                yield name, f"{new:,} of its first {count:,} values of {name!r} are in no earlier row."

    def _strangers(self, earlier: Floats, later: Floats) -> Iterator[tuple[str, tuple[int, int]]]:
        """By entity, how many of its later values are new, and of how many."""
        for name, place in self._history.entities:
            keys = np.unique(later[~np.isnan(later[:, place]), place])
            yield name, (int(np.isin(keys, earlier[:, place], invert=True).sum()), len(keys))


def as_bytes(log: Floats | None) -> bytes:
    if log is None:
        return b""
    np.save(buffer := io.BytesIO(), log)
    return buffer.getvalue()
