"""The features of history, against plain loops."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threshgrid.tasks.data import history as engine
from threshgrid.tasks.data.history import history_features, merged
from threshgrid.tasks.data.schema import Column, History, Timeline, Track

NAN, DELAY, WINDOWS = np.nan, 3, (2, 5)
HISTORY = History(
    timeline=Timeline(column=Column(name="t", kind="numeric"), ticks=1, has_days=False, delay=DELAY),
    sources=(*(Column(name=name, kind="entity") for name in "ab"), Column(name="sum", kind="numeric")),
    tracks=(
        Track(kind="activity", entities=("a",)),
        Track(kind="amount", entities=("a",), amount="sum"),
        Track(kind="outcomes", entities=("b",)),
        Track(kind="pair", entities=("a", "b")),
    ),
    windows=WINDOWS,
    start=-100,
)
KEYS, AMOUNTS, LABELS = (st.sampled_from([*values, NAN]) for values in ([1, 2, 3], [0, 1, 7, 1e9], [0, 1]))
TIMES = st.sampled_from([*range(12), 40, 45, NAN])
LOGS = st.lists(st.tuples(TIMES, KEYS, KEYS, AMOUNTS, LABELS), min_size=1, max_size=30).map(
    lambda rows: np.insert(np.array(rows, dtype=float), 4, NAN, axis=1)
)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


def features(log, history=HISTORY):
    return history_features(history, log, np.arange(len(log)))


def by_loop(log, row):
    time, a, b, own, *_ = row

    def mean(values):
        return np.nanmean(values) if (~np.isnan(values)).any() else NAN

    def within(key, place, lag, length):
        return log[(log[:, place] == key) & (log[:, 0] >= time - lag - length) & (log[:, 0] < time - lag)]

    recent, late = ([within(*whose, length) for length in WINDOWS] for whose in ((a, 1, 0), (b, 2, DELAY)))
    means = [mean(rows[:, 3]) for rows in recent]
    of_a = [*map(len, recent), min(time - recent[-1][:, 0], default=WINDOWS[-1]), *means]
    of_a += [own / usual if usual > 0 else NAN for usual in means]
    of_b = [*(np.nansum(rows[:, -1]) for rows in late), *(mean(rows[:, -1]) for rows in late)]
    is_new = b not in within(a, 1, 0, 6 * WINDOWS[-1])[:, 2]
    return np.concatenate(
        [np.add(part, 0 * key * time) for part, key in ((of_a, a), (of_b, b), ([is_new], a * b))]
    )


@QUICK
@given(LOGS, st.sampled_from([4, 1000]))
def test_features_are_those_of_a_plain_loop_with_ties_gaps_and_no_order(log, part_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "PART_ROWS", part_rows)
        np.testing.assert_allclose(features(log), [by_loop(log, row) for row in log], rtol=1e-6)


@QUICK
@given(LOGS, LOGS, st.integers(0, 11))
def test_later_rows_and_labels_that_had_not_arrived_change_nothing(log, other, now):
    past = log[log[:, 0] <= now]
    changed = np.vstack([past, other[other[:, 0] >= now]])
    changed[changed[:, 0] >= now - DELAY, -1] = 1 - changed[changed[:, 0] >= now - DELAY, -1]
    np.testing.assert_array_equal(features(changed)[: len(past)], features(log)[log[:, 0] <= now])


@QUICK
@given(LOGS, st.integers(0, 12))
def test_day_by_day_equals_at_once_however_the_files_overlap(log, overlap):
    whole = features(log)
    for day in np.unique(log[~np.isnan(log[:, 0]), 0]):
        today = log[log[:, 0] == day] * [1, 1, 1, 1, 1, NAN]
        both, places = merged(HISTORY, log[log[:, 0] < day + overlap], today)
        np.testing.assert_array_equal(history_features(HISTORY, both, places), whole[log[:, 0] == day])


@QUICK
@given(LOGS, st.integers(0, 30), st.integers(0, 30))
def test_merging_counts_no_row_twice_and_keeps_equal_ones(log, start, more):
    log = log[~np.isnan(log[:, 0])]
    both, places = merged(HISTORY, log[: start + more], log[start:])
    if len(np.unique(np.nan_to_num(log[:, :-1], nan=-1), axis=0)) == len(log):
        np.testing.assert_array_equal(both, log)
    np.testing.assert_array_equal(both[places, :-1], log[start:, :-1])
    assert len(merged(HISTORY, log, log[::-1])[0]) == len(log)


def test_the_first_rows_have_missing_counts_and_not_zeros():
    log = np.array([[time, 1, 1, 1, NAN, 0] for time in range(12)], dtype=float)
    found = dict(zip(HISTORY.features, features(log, HISTORY.model_copy(update={"start": 0})).T, strict=True))
    rows, positives = (
        next(v for one, v in found.items() if part in one.name) for part in ("rows in 5", "positives in 5")
    )
    np.testing.assert_array_equal(rows, [NAN] + [5] * 11)
    np.testing.assert_array_equal(positives, [NAN] * 4 + [0] * 8)


def test_a_card_with_a_million_rows_is_exact_beside_a_marker():
    log = np.ones((1_000_000, 6))
    log[:, 0], log[0, 3] = np.arange(len(log)) // 1000, 999_999_999
    last = history_features(HISTORY, log, np.array([len(log) - 1]))
    np.testing.assert_array_equal(last, [[2000, 5000, 1, 1, 1, 1, 1, 2000, 5000, 1, 1, 0]])
