"""Choosing a data set's splits, and refusing those that would leave a fit or a test without a class."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import count, product
from typing import Literal, NamedTuple

import numpy as np

from threshgrid.tasks.data.dataset import UNDATED, Dataset
from threshgrid.tasks.data.design import refuse_divided_groups
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.splits import MIN_TO_FIT, Rows, Split, Splitter, period_starts, tested_rows
from threshgrid.tasks.store.manifest import DataRecord, Design
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.words import amount

MAX_WASTED_DRAWS = 200

REMEDIES = {
    "stratified": "Use fewer folds (--folds), or more rows of that class.",
    "grouped": "Too few groups hold that class. Use fewer folds (--folds), or a finer group column.",
    "time": "That class is missing from a stretch of time. Use fewer folds (--folds).",
    "fixed": "Put rows of both classes on both sides of the split.",
}


class ClassCounts(NamedTuple):
    positives: int
    negatives: int


def design_splits(
    study: Study, name: str, dataset: Dataset, record: DataRecord
) -> tuple[Design, list[ClassCounts]]:
    """The first design that gives every fit and test both classes, and its training folds' class counts."""
    _refuse_leaky_fixed_split(name, dataset)
    choice, refusals = record.findings.split, []
    for splits in _possible_splits(study, name, dataset, record):
        try:
            return _checked_design(study, name, dataset, splits)
        except InputError as error:
            refusals.append(error)
    first = next(iter(refusals), f"{name}: No two periods each have enough positives and negatives.")
    raise InputError(f"{first} {choice.describe()} {choice.override()}" if choice.is_inferred else str(first))


def _possible_splits(study: Study, name: str, dataset: Dataset, record: DataRecord) -> Iterator[Splits]:
    """The splits that the study asks for, and then with fewer folds unless it fixed them and the rule."""
    kind, stated_folds, choice = _kind(dataset), study.datasets[name].folds, record.findings.split
    folds = 1 if kind == "fixed" else stated_folds or study.folds
    staggered = kind == "time" and dataset.groups is not None and record.conventions.staggers_groups
    asked = Splits(
        kind=kind, folds=folds, inner_folds=study.inner_folds, holdout=study.holdout, staggered=staggered
    )
    if kind != "time" or dataset.times is None:
        fewest = 2 if kind == "grouped" and choice.is_inferred else folds
        yield from (asked.model_copy(update={"folds": count}) for count in range(folds, fewest - 1, -1))
        return
    is_stated = choice.clock is not None and choice.clock.evidence == "stated"
    warm_up = choice.clock.warm_up if choice.clock else 0
    if is_stated and not warm_up:
        yield asked
    must_keep_folds = is_stated and (stated_folds or "folds" in study.model_fields_set)
    for first, periods in product(dict.fromkeys([warm_up, 0]), range(folds, 0, -1)):
        starts = period_starts(
            np.where(dataset.times < first, UNDATED, dataset.times), dataset.labels, periods
        )
        if starts and len(starts) == periods and (periods == folds or not must_keep_folds):
            yield asked.model_copy(update={"folds": periods, "starts": starts})


def _checked_design(
    study: Study, name: str, dataset: Dataset, splits: Splits
) -> tuple[Design, list[ClassCounts]]:
    kind, folds = splits.kind, splits.folds
    if kind == "time" and dataset.times is not None and (times := int(dataset.times.max()) + 1) <= folds:
        remedy = f"Use --folds {times - 1}." if times > 2 else "Leave out `folds`, or name a finer `time`."
        raise InputError(
            f"{name}: Testing {folds} periods on the rows before them needs {folds + 1} distinct times, but "
            f"the data has {times}. {remedy}"
        )
    splitter = Splitter(dataset, splits, study.seed)
    # Only groups make the class counts differ from one iteration to the next.
    draws = _distinct_draws(study, name, splitter) if kind == "grouped" else None

    counts = []
    for draw in draws or (0,):
        for fold in range(folds):
            outer = splitter.outer(draw, fold)
            _refuse_thin_parts(study, name, splitter, outer, draw, fold)
            counts.append(_in_table(dataset, outer.train))
    tested = tested_rows(dataset, splits)
    return Design(splits=splits, draws=draws, tested=tested, periods=_periods(splitter)), counts


def _periods(splitter: Splitter) -> tuple[tuple[str, str], ...]:
    """Each tested period's first and last time in words, if the data was just read."""
    times, ticks, timeline = splitter.dataset.times, splitter.dataset.ticks, splitter.dataset.schema.timeline
    if splitter.splits.kind != "time" or times is None or ticks is None or timeline is None:
        return ()
    tested = (ticks[times[splitter.outer(0, fold).test]] for fold in range(splitter.splits.folds))
    return tuple(
        (timeline.moment(one.min(), is_exact=False), timeline.moment(one.max(), is_exact=False))
        for one in tested
    )


def _kind(dataset: Dataset) -> Literal["stratified", "grouped", "time", "fixed"]:
    if dataset.is_test is not None:
        return "fixed"
    if dataset.times is not None:
        return "time"
    return "stratified" if dataset.groups is None else "grouped"


def _refuse_leaky_fixed_split(name: str, dataset: Dataset) -> None:
    if (tested := dataset.is_test) is None or tested.all() or not tested.any():
        return
    if dataset.groups is not None and dataset.lots is None:  # intake has checked all rows of a large table
        refuse_divided_groups(name, np.intersect1d(dataset.groups[tested], dataset.groups[~tested]).size)
    if dataset.times is not None and dataset.times[~tested].max() > dataset.times[tested].min(
        where=dataset.times[tested] != UNDATED, initial=dataset.times.max()
    ):
        raise InputError(
            f"{name}: The fixed split has training rows that are later than test rows. "
            "Split by time, or leave out `time`."
        )


def _distinct_draws(study: Study, name: str, splitter: Splitter) -> tuple[int, ...]:
    """A draw for each iteration, each with another partition.

    Few groups allow few partitions. A repeated one would add work and false certainty, nothing else.
    """
    draws: dict[frozenset[str], int] = {}
    wasted = 0
    for draw in count():
        tests = [splitter.outer(draw, fold).test for fold in range(splitter.splits.folds)]
        partition = frozenset(sha256(test.tobytes()).hexdigest() for test in tests)
        if partition not in draws and all(min(_count(splitter.dataset, test)) for test in tests):
            draws[partition], wasted = draw, 0
        else:
            wasted += 1
        if len(draws) == study.iterations or wasted == MAX_WASTED_DRAWS:
            break
    if 0 < len(draws) < study.iterations:
        raise InputError(
            f"{name}: The groups can be split into {splitter.splits.folds} folds in only "
            f"{amount(len(draws), 'way')}, so {study.iterations} iterations would repeat a split. "
            f"Use --iterations {len(draws)}."
        )
    return tuple(draws.values()) or (0,)  # the check of each part then says what is missing


def _refuse_thin_parts(
    study: Study, name: str, splitter: Splitter, outer: Split, draw: int, fold: int
) -> None:
    dataset = splitter.dataset
    for part, rows, least, other_remedy in _parts(study, splitter, outer, draw, fold):
        counts = _count(dataset, rows)
        if min(counts) < least:
            lacking = "positive" if counts.positives < least else "negative"
            whole = _in_table(dataset, np.arange(len(dataset.labels)))
            remedy = f"{REMEDIES[splitter.splits.kind]} {other_remedy}".strip()
            raise InputError(
                f"{name}: There are too few {lacking} rows to split the data into "
                f"{amount(splitter.splits.folds, 'fold')}. {part} would have {min(counts)}, and at least "
                f"{least} must be there. The data has {amount(whole.positives, 'positive')} and "
                f"{amount(whole.negatives, 'negative')}. {remedy}"
            )


def _parts(
    study: Study, splitter: Splitter, outer: Split, draw: int, fold: int
) -> Iterator[tuple[str, Rows, int, str]]:
    """Each set of rows that the study will use: its name, and how many of each class it needs."""
    yield "One fold's test rows", outer.test, 1, ""
    yield "One fold's training rows", outer.train, MIN_TO_FIT, ""
    is_first = not (fold or splitter.splits.is_random)  # and so has no other fold to tune on
    if "out_of_fold" in study.tuning_sets and (study.inner_folds or is_first):
        remedy = "Or choose the threshold without inner models: --tune-on training_fold."
        inner = splitter.inner(outer.train, draw, fold)
        for split in inner:
            yield "The training rows of an inner model", split.train, MIN_TO_FIT, remedy
        tuning = np.concatenate([split.test for split in inner])
        yield "The rows for choosing the threshold", tuning, 1, remedy
    if "holdout" in study.tuning_sets:
        kept, set_aside = splitter.holdout(outer.train, draw, fold)
        yield "The holdout rows", set_aside, 1, "Or raise `holdout`."
        yield "The training rows outside the holdout", kept, MIN_TO_FIT, "Or lower `holdout`."


def _count(dataset: Dataset, rows: Rows | slice) -> ClassCounts:
    """The rows of each class, without those of weight 0."""
    labels = dataset.labels[rows]
    if dataset.weights is not None:
        labels = labels[dataset.weights[rows] > 0]
    positives = int(labels.sum())
    return ClassCounts(positives, len(labels) - positives)


def _in_table(dataset: Dataset, rows: Rows) -> ClassCounts:
    """The same or, for rows of a sample, how many of the table's they stand for."""
    if dataset.counts is None:
        return _count(dataset, rows)
    return ClassCounts(*(dataset.tally(rows[dataset.labels[rows] == side]) for side in (True, False)))
