"""What each row's entities did before it. The run and a saved model both get their features here.

A *log* is a matrix with a row for each row of a file, and a column for each of `History.columns`, and then
for a hash of the row's own id, and for its label. A gap is NaN.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Codes, Flags, Floats
from threshgrid.tasks.data.design import row_hashes
from threshgrid.tasks.data.schema import Column, History, Track
from threshgrid.tasks.words import amount

TIME, ROW, LABEL = 0, -2, -1  # columns of a log
SECOND = 1000
PART_ROWS = 200_000  # that are worked on at once
MIN_COVERED = 0.2  # of a window
DIGITS = 5  # that are kept of a typical amount
MAX_UNITS = 2.0**42  # of one amount, so that two million of them still fit an integer


class Sums(NamedTuple):
    """What each asked row's entity has in each window."""

    totals: Codes  # by window, asked row and value
    idle: Floats  # the time since its last row, or NaN


def history_features(history: History, log: Floats, asked: Codes) -> NDArray[np.float32]:
    """The features of the `asked` rows of the log, each from strictly earlier rows.

    They are the same whatever the log's order, and however far it reaches beyond the windows.
    """
    features = np.full((len(asked), len(history.features)), np.nan, np.float32, order="F")
    slots, places = np.full(len(log), -1), dict(history.places())
    slots[asked] = np.arange(len(asked))
    for (entities, delay), group in groupby(history.tracks, lambda one: (one.entities, history.lag(one))):
        tracks = list(group)
        for rows, keys in _parts(history, log, entities, slots >= 0):
            part, own = log[rows], np.flatnonzero(slots[rows] >= 0)
            values = np.column_stack([one for track in tracks for one in _summands(history, track, part)])
            totals, idle = _sums(part[:, TIME], keys, values, own, delay + np.array([0, *history.windows]))
            for track, pair in zip(tracks, np.split(totals, len(tracks), axis=2), strict=True):
                found = _features(history, track, part[own], Sums(pair, idle))
                features[slots[rows[own]], places[track]] = np.vstack(found).T
    return features


def log_for(history: History, wider: History, log: Floats) -> Floats:
    """The log of a `wider` history, with only the columns of this one."""
    if len(history.columns) == len(wider.columns):
        return log
    return log[:, [*(wider.place_of(column.name) for column in history.columns), ROW, LABEL]]


def merged(history: History, log: Floats, more: Floats, *, corrects: bool = False) -> tuple[Floats, Codes]:
    """The rows of both logs, with those that both have only once, and where those of `more` now stand.

    Of two labels the positive one counts, as a 0 may only mean that none had arrived. If `more` `corrects`
    the log, its own does.
    """
    is_named = not (np.isnan(log[:, ROW]).any() or np.isnan(more[:, ROW]).any())
    since = -np.inf if is_named else np.fmin.reduce(more[:, TIME], initial=np.inf) - SECOND
    overlap = np.flatnonzero(log[:, TIME] >= since)
    identities = (_identities(history, rows, is_named=is_named) for rows in (log[overlap], more))
    _, own, twins = np.intersect1d(next(identities), next(identities), return_indices=True)
    is_new = np.ones(len(more), dtype=bool)
    is_new[twins] = False
    places, both = len(log) + is_new.cumsum() - 1, np.vstack([log, more[is_new]])
    places[twins] = overlap[own]
    old, new = both[places, LABEL], more[:, LABEL]
    both[places] = more
    both[places, LABEL] = np.where(corrects & ~np.isnan(new), new, np.fmax(old, new))
    return both, places


def without_repeats(log: Floats) -> Floats:
    """The log with only the last of the rows with one id and time, as a row may return with its label."""
    if len(log) < 2 or np.isnan(log[:, ROW]).all():
        return log
    is_repeated = pd.Index(row_hashes(log[:, [TIME, ROW]].T)).duplicated("last")
    return log[~is_repeated | np.isnan(log[:, ROW])]


def track_in_words(history: History, track: Track, features: Floats, time: float) -> str:
    """What one row's features of a track say, for the window in which they stand out most."""
    timeline, who, count = history.timeline, " and ".join(track.entities), len(history.windows)
    firsts, seconds = features[:count], features[count:]
    if track.kind == "pair":
        have = "have not" if features[0] else "have"
        told = f"{who} {have} met in the last {timeline.length(history.memory)}"
        return told if not np.isnan(features[0]) else f"{who} have no known past"
    standing = {"activity": firsts / history.windows, "amount": abs(seconds), "outcomes": firsts * seconds}
    ranks = np.nan_to_num(standing[track.kind], nan=-1)
    window = timeline.length(history.windows[at := int(ranks.argmax())])
    if ranks[at] < 0:
        return f"{who} has no known {track.name.removesuffix(f' of {who}')}"
    if track.kind == "outcomes":
        hits, before = round(firsts[at]), timeline.moment(time - timeline.delay, is_exact=False)
        rows = f"{hits:,} of its {amount(round(hits / seconds[at]), 'row')}" if hits else "none of its rows"
        return f"{who}: {rows} in the {window} before {before} {'was' if hits == 1 else 'were'} positive"
    if track.kind == "activity":
        last = f", the latest {timeline.length(seconds[0] * timeline.unit)} ago" * bool(firsts[at])
        return f"{who}: {amount(int(firsts[at]), 'row')} in the last {window}{last}"
    is_signed = history.columns[history.place_of(track.amount)].is_signed
    against = f"{seconds[at]:+.3g} from" if is_signed else f"{seconds[at]:.3g} times"
    return f"{who}: {track.amount} is {against} its mean of {firsts[at]:.4g} in the last {window}"


def _identities(history: History, log: Floats, *, is_named: bool) -> NDArray[np.uint64]:
    """A hash of each row, as other files would have it too. Equal ones are told apart by their turn."""
    columns = [log[:, place] for _, place in history.entities]
    if is_named:
        columns.append(log[:, ROW])
    else:
        columns.append(log[:, TIME] // (SECOND if history.timeline.has_days else 1))
        columns.extend(log[:, len(columns) : ROW].T.astype(np.float32).astype(np.float64))
    hashes = row_hashes(columns)
    order = np.argsort(hashes, kind="stable")
    hashes[order] += (np.arange(len(log)) - hashes[order].searchsorted(hashes[order])).astype(np.uint64)
    return hashes


def _parts(
    history: History, log: Floats, entities: Sequence[str], is_asked: Flags
) -> Iterator[tuple[Codes, Codes]]:
    """The dated rows of the entities that are asked about, in order of time, with their keys.

    They come a few whole entities at a time.
    """
    columns = [log[:, history.place_of(name)] for name in entities]
    rows = np.flatnonzero(~np.isnan(sum(columns, log[:, TIME])))
    keys = (row_hashes(column[rows] for column in columns) >> np.uint64(1)).view(np.int64)
    if not is_asked.all():
        is_needed = pd.Index(keys).isin(keys[is_asked[rows]])
        rows, keys = rows[is_needed], keys[is_needed]
    parts = (keys % (len(rows) // PART_ROWS + 1)).astype(np.uint16)
    for members in np.split(np.argsort(parts, kind="stable"), np.bincount(parts).cumsum()[:-1]):
        members = members[np.argsort(log[rows[members], TIME], kind="stable")]
        if len(members):
            yield rows[members], keys[members]


def _sums(times: Floats, keys: Codes, values: Codes, asked: Codes, lags: Floats) -> Sums:
    """The sums over the windows from each lag but the first, up to the first. `times` must rise.

    A window's sum is the difference of two running totals. Those are integers, so it is exact.
    """
    running = pd.DataFrame(values).groupby(keys, sort=False).cumsum().to_numpy()
    edges = (times[asked] - lags[:, None]).ravel()
    order = np.argsort(edges, kind="stable")
    found = pd.merge_asof(
        pd.DataFrame({"time": edges[order], "key": np.tile(keys[asked], len(lags))[order]}),
        pd.DataFrame({"time": times, "key": keys, "row": np.arange(len(times))}),
        on="time",
        by="key",
        allow_exact_matches=False,
    )
    last = np.empty((len(lags), len(asked)), dtype=np.intp)
    last.ravel()[order] = np.nan_to_num(found["row"].to_numpy(), nan=-1)
    before = np.vstack([running, np.zeros_like(running[0])]).take(last, axis=0)
    return Sums(before[0] - before[1:], times[asked] - np.append(times, np.nan)[last[0]])


def _summands(history: History, track: Track, log: Floats) -> tuple[Codes, Codes]:
    """Which rows count for the track, and what each adds."""
    values = np.zeros(len(log))
    if track.kind == "outcomes":
        values = log[:, LABEL]
    elif track.amount:
        place = history.place_of(track.amount)
        values = np.rint(log[:, place] / _unit(history.columns[place])).clip(-MAX_UNITS, MAX_UNITS)
    return (~np.isnan(values)).astype(np.int64), np.nan_to_num(values).astype(np.int64)


def _unit(column: Column) -> float:
    return float(10 ** (np.floor(np.log10(column.sizes.median)) - DIGITS)) if column.sizes else 1.0


def _features(history: History, track: Track, log: Floats, sums: Sums) -> list[Any]:
    """The track's features of these rows, in the order of `History.features`."""
    (rows, totals), longest = np.moveaxis(sums.totals, 2, 0), history.windows[-1]
    means = totals / np.where(rows, rows, np.nan)
    # Where a window starts before the log does, its count is scaled up, or is missing if little is covered.
    covered = (log[:, TIME] - history.lag(track) - history.start) / np.array(history.windows)[:, None]
    covered = np.where(covered >= MIN_COVERED, np.minimum(covered, 1), np.nan)
    if track.kind == "outcomes":
        return [totals / covered, means]
    counts = rows / covered
    is_recent, is_absent = sums.idle <= longest, (counts[-1] == 0) & (covered[-1] == 1)
    if track.kind == "pair":
        return [np.select([sums.idle <= history.memory, is_absent], [0, 1], np.nan)]
    if track.kind == "activity":
        return [
            counts,
            np.select([is_recent, is_absent], [sums.idle, longest], np.nan) / history.timeline.unit,
        ]
    column = history.columns[place := history.place_of(track.amount)]
    own, means = log[:, place], means * _unit(column)
    if column.is_signed:
        return [means, own - means]
    return [means, (own / np.where(means > 0, means, np.nan)).clip(-MAX_UNITS, MAX_UNITS)]
