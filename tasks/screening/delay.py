"""The newest rows, whose labels may not have arrived."""

from math import ceil

import numpy as np
from scipy.special import bdtr, xlogy

from threshgrid.tasks.data.dataset import UNDATED, Codes, Flags, Floats
from threshgrid.tasks.data.design import renumber
from threshgrid.tasks.data.settings import Delay
from threshgrid.tasks.data.tracks import newest
from threshgrid.tasks.screening.moments import Moments
from threshgrid.tasks.words import amount

QUIET = 1 / 3  # of the earlier share of positives
OFF_SEASON = 1 / 8  # an earlier stretch with that share shows that the event has its lulls
CHANCE = 2e-4
MAX_QUIET_ROWS = (1 / 3, 0.8)  # as a share: along a mere counter, and along a calendar
STRETCHES = 20  # a group's rows within one of these are a single piece of evidence


def waiting_rows(times: Floats, delay: float) -> Flags:
    """The rows that are less than `delay` older than the newest."""
    return np.asarray(times > newest(times) - delay) if delay else np.zeros(len(times), dtype=bool)


def arrivals(times: Floats, delay: float) -> Codes:
    """For each row, the place among the distinct times of the first that lies over `delay` after its own."""
    return np.unique(times).searchsorted(times + delay, "right").astype(np.int64)


def quiet_rows(clock: Moments, labels: Flags, groups: Codes | None, share: float = QUIET) -> Flags:
    """The newest rows, if their rate of positives suddenly falls to that `share`, as it never did before."""
    times, none = clock.times, np.zeros(len(labels), dtype=bool)
    counted = np.flatnonzero(times != UNDATED)
    if groups is not None:
        stretches = STRETCHES * times[counted] // (times.max() + 1)
        cells = renumber(2 * (STRETCHES * groups[counted] + stretches) + labels[counted])
        counted = counted[np.unique(cells, return_index=True)[1]]
    rows, positives = (np.bincount(times[counted], weights).cumsum() for weights in (None, labels[counted]))
    later_rows, later = rows[-1] - rows, positives[-1] - positives
    ends = np.flatnonzero(
        (later_rows > 0)
        & (later_rows <= MAX_QUIET_ROWS[clock.days is not None] * rows[-1])
        & (later * rows <= share * positives * later_rows)
    )
    if not len(ends):
        return none
    sides = (positives[ends], rows[ends]), (later[ends], later_rows[ends])
    end = ends[np.argmax(sum(xlogy(found, found / among) for found, among in sides))]

    def up_to(row: Floats | float) -> Floats:
        return np.asarray(np.interp(row, np.r_[0, rows], np.r_[0, positives]))

    length = min(later_rows[end], rows[end] / 3)
    starts = np.linspace(0, rows[end] - length, 2000)
    lowest_before = np.min(up_to(starts + length) - up_to(starts)) / length
    is_quietest = lowest_before > max(later[end] / later_rows[end], OFF_SEASON * positives[end] / rows[end])
    is_clear = bdtr(int(later[end]), int(positives[-1]), later_rows[end] / rows[-1]) < CHANCE
    if (
        is_quietest
        and is_clear
        and _is_step(rows[times[counted]] / rows[-1], times[counted] > end, labels[counted])
    ):
        return np.asarray(times > end)
    return none


def _is_step(places: Floats, is_after: Flags, labels: Flags) -> bool:
    """Whether one drop explains the labels better than a steady decline, such as any risk factor shows."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    def loss(column: Floats) -> float:
        model = LogisticRegression(C=1e4).fit(column[:, None], labels)
        return float(log_loss(labels, model.predict_proba(column[:, None])))

    return loss(is_after.astype(np.float64)) < loss(places)


def describe_quiet(clock: Moments, labels: Flags, quiet: Flags) -> str:
    """A clause on what the quiet rows hold."""
    earlier = ~quiet & (clock.times != UNDATED)
    last = clock.values[earlier].max()
    after = f"after {np.datetime64(int(last // 1), 'D')}" if clock.is_date else "that come last"
    return (
        f"the {amount(int(quiet.sum()), 'row')} {after} by {clock.column!r} have "
        f"{amount(int(labels[quiet].sum()), 'positive')}, where the earlier rows' rate would give "
        f"{labels[earlier].mean() * quiet.sum():,.0f}"
    )


def question(clock: Moments, quiet: Flags, seen: str, *, is_stated: bool) -> str:
    """What to ask about the quiet rows, with the option for each answer."""
    values, unit = (clock.values, "") if clock.days is None else (clock.days, "d")
    length = max(newest(values) - np.nanmax(values[~quiet]), 1e-9)
    delay = Delay(ceil(24 * length), "h") if unit and length < 2 else Delay(ceil(length), unit)
    return (
        f"Are the newest labels late? In the data, {seen}. Run again with your answer.\n"
        f"  If labels take time to arrive, say how long, and newer rows are left out: --label-delay {delay}\n"
        "  If all the labels are in, and the event has stopped: --label-delay 0"
    ) + f"\n  If {clock.column!r} does not say when a row happened: --time none" * (not is_stated)
