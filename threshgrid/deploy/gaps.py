"""Stretches of time in which a log lacks the rows that training's would have had."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.tracks import DAY, newest

WEEK, HOURS = 7 * DAY, 168
LONG = 2  # times the third longest pause of training, as one or two may have been holidays
MIN_ROWS = 20  # that a gap must be worth
MIN_SHARE = 0.2  # of a window but the shortest, for a gap in it to count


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
