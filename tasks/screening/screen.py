"""From a data set as its settings state it, to the one that units get."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags
from threshgrid.tasks.data.design import join_groups
from threshgrid.tasks.data.reshape import as_ids, keep_rows, without_features
from threshgrid.tasks.data.settings import NO_TIME, DataSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import period_starts
from threshgrid.tasks.screening.clocks import (
    FoundClock,
    Moments,
    delay_question,
    describe_quiet,
    find_clock,
    possible_clocks,
    quiet_rows,
    useful_features,
    with_timeline,
)
from threshgrid.tasks.screening.entities import (
    Entities,
    Repeats,
    find_copies,
    id_columns,
    question,
    repeating_columns,
    seen_in_training,
)
from threshgrid.tasks.screening.findings import Clock, Entity, Findings, SplitChoice
from threshgrid.tasks.screening.history import FileLog, Log, warm_up, with_followed_ids, with_history
from threshgrid.tasks.screening.leaks import find_leaks
from threshgrid.tasks.words import amount

FEW_POSITIVES = 100  # with fewer, the 95% interval of a recall can be wider than 0.2
OF_TIME = "only a sign of when a row happened"


def screen(
    dataset: Dataset, settings: DataSettings, folds: int, log_of: Callable[[Dataset], Log] = FileLog
) -> tuple[Dataset, Findings]:
    """The data set as units get it, and what was found in it.

    Raises InputError with the questions that only the user can answer, if the file raises any.
    """
    read = dataset
    plain, split = choose_split(dataset, settings, folds)
    dataset, unused_labels = with_history(read, plain, settings, split, log_of(plain))
    # Leaks are of the file's own columns, as a terminal's past may well mark positives.
    followed = {name for name, _ in dataset.schema.history.entities} if dataset.schema.history else set()
    leaks = find_leaks(with_followed_ids(plain, followed - {one.columns[0] for one in split.entities}))
    if split.clock:
        clock = split.clock.model_copy(update={"warm_up": warm_up(dataset)})
        split = split.model_copy(update={"clock": clock})
    return dataset, Findings(split=split, leaks=leaks, advice=advice(dataset), unused_labels=unused_labels)


def stated_split(settings: DataSettings) -> SplitChoice:
    """The split that the settings alone call for."""
    return SplitChoice(
        fixed=bool(settings.test_column or settings.test_path),
        clock=Clock(column=settings.time_column, evidence="stated") if settings.time_column else None,
        entities=() if settings.group is None else (Entity(columns=(settings.group,), evidence="stated"),),
        group_identical=bool(settings.group_identical),
    )


def choose_split(dataset: Dataset, settings: DataSettings, folds: int) -> tuple[Dataset, SplitChoice]:
    """The data set with the rows, features, groups and times that the choice calls for, and the choice.

    A stated `time` or `group` gets the other added only if the labels show that it is needed.
    """
    questions: list[str] = []
    dataset, twins, oversampled = _settle_copies(dataset, settings, questions)
    plain = _columns_in(dataset, settings.numeric + settings.categorical)
    listed = _columns_in(dataset, settings.features or ())
    is_open = settings.auto_split and settings.group is None and dataset.is_test is None
    entities = Entities(dataset, repeating_columns(dataset, plain) if is_open else [])
    has_time = settings.auto_split and settings.time != NO_TIME
    possible = possible_clocks(dataset, plain | id_columns(entities.evident)) if has_time else []
    clock, is_forward = _clock(dataset, settings, possible, _groups(dataset, twins, entities.lasting))
    proxies = {one.column for one in possible if clock and one.tells_time_of(clock.moments)} - listed

    unlabelled = 0
    if clock and is_forward:
        dataset, is_waiting = with_timeline(dataset, clock.moments, settings)
        is_ready = ~is_waiting[dataset.positions]
        if unlabelled := int(is_waiting.sum()):
            dataset, twins = keep_rows(dataset, is_ready), twins[is_ready]
            clock = clock._replace(moments=replace(clock.moments, values=clock.moments.values[is_ready]))
            # Their false negatives may have hidden a fixed label.
            entities = Entities(dataset, repeating_columns(dataset, plain) if is_open else [])
    whole = entities.lasting if is_forward else entities.all(_groups(dataset, twins, entities.evident))
    dataset = replace(dataset, groups=_groups(dataset, twins, whole))
    dataset = as_ids(dataset, id_columns(whole + entities.named) - listed)

    timing = None
    if clock:
        # Days between two dates tell no time. But a later date with gaps may be set only when a case closes.
        filled = {one.name for one in dataset.schema.columns if not one.missing} | {clock.moments.column}
        of_time = {
            one.name
            for one in dataset.schema.features
            if one.column in proxies and not (one.is_interval and one.column in filled)
        }
        helpful = useful_features(dataset, proxies, clock, _never_tested(dataset, folds))
        dataset = without_features(dataset, of_time - set(helpful), OF_TIME)
        if is_forward:
            timing = Clock(
                column=clock.moments.column,
                evidence=clock.evidence,
                undated=int(np.sum(clock.moments.times == UNDATED)),
                unlabelled=unlabelled,
                stopped=_stopped(dataset, settings, clock.moments, questions),
                helpful=tuple(helpful),
            )
    if questions:
        raise InputError("\n".join(questions))
    stated = stated_split(settings)
    found = {
        "clock": timing,
        "entities": (
            *stated.entities,
            *(Entity(columns=one.columns, evidence=one.evidence) for one in whole),
        ),
        "oversampled": oversampled,
        "copies": int(pd.Index(twins).duplicated().sum()),
        "seen": seen_in_training(twins, dataset.is_test),
    }
    return dataset, stated.model_copy(update=found)


def advice(dataset: Dataset) -> tuple[str, ...]:
    """The doubts about this data set that no default can settle, each in whole sentences."""
    tested = dataset.labels if dataset.is_test is None else dataset.labels & dataset.is_test
    if 0 < (positives := dataset.tally(tested)) < FEW_POSITIVES:
        remedy = (
            "No setting makes up for that. It takes four times as many positives to halve the uncertainty."
            if dataset.is_test is None
            else "To test on every positive in turn, remove the setting `test_column` or `test_path`."
        )
        few = f"The models are tested on only {amount(positives, 'positive')} (rows that have the event)"
        return (f"{few}, so the results are uncertain. {remedy}",)
    return ()


def _settle_copies(
    dataset: Dataset, settings: DataSettings, questions: list[str]
) -> tuple[Dataset, Codes, int]:
    """The data set without the copies that are to go, a code for its equal rows, and how many rows went."""
    if not settings.copies and not (settings.auto_split and settings.group_identical is None):
        return dataset, 2 * np.arange(len(dataset.labels)), 0  # no two rows are twins
    found = find_copies(dataset, settings)
    if settings.copies == "real" or not found.surplus.any():
        return dataset, found.twins, 0
    if settings.copies is None:
        questions.append(question(dataset, found.surplus))
    return found.left_out_of(dataset), found.twins[~found.surplus], int(found.surplus.sum())


def _clock(
    dataset: Dataset, settings: DataSettings, possible: list[Moments], groups: Codes | None
) -> tuple[FoundClock | None, bool]:
    """The clock, and whether the rows are split by it. If not, it is still kept from the models."""
    if settings.time and dataset.time:
        return FoundClock(Moments.of(settings.time, dataset.time), "stated"), True
    needs_proof = settings.group is not None and not settings.delay.amount
    clock = find_clock(dataset, possible, groups, needs_proof=needs_proof)
    if clock is None or dataset.is_test is not None:
        return clock, False
    return clock, not needs_proof or clock.evidence in ("drift", "waves", "late_labels")


def _stopped(dataset: Dataset, settings: DataSettings, clock: Moments, questions: list[str]) -> str:
    """A clause on the newest rows if they have hardly any positives. With no `label_delay`, it asks why."""
    if not settings.auto_split or dataset.is_test is not None:
        return ""
    if not (quiet := quiet_rows(clock, dataset.labels, dataset.groups)).any():
        return ""
    seen = describe_quiet(clock, dataset.labels, quiet)
    if settings.label_delay is None:
        questions.append(delay_question(clock, quiet, seen, is_stated=settings.time is not None))
    return seen


def _never_tested(dataset: Dataset, folds: int) -> Flags:
    """One row for each group among those before the first tested period, or outside a fixed test set."""
    rows = np.zeros_like(dataset.labels) if dataset.is_test is None else ~dataset.is_test
    if dataset.is_test is None and (times := dataset.times) is not None:
        starts = period_starts(times, dataset.labels, folds) or ()
        start = min([np.quantile(times[times != UNDATED], 1 / (folds + 1)), *starts])
        rows = (times != UNDATED) & (times < max(start, 1))
    if dataset.groups is not None:
        rows &= ~pd.Index(np.where(rows, dataset.groups, -1)).duplicated()
    return rows


def _groups(dataset: Dataset, twins: Codes, found: Iterable[Repeats]) -> Codes | None:
    """The groups that keep the stated ones, copies and these entities whole, or None if there are none."""
    groupings = [one.groups for one in found] + [twins] * pd.Index(twins).has_duplicates
    groupings += [] if dataset.groups is None else [dataset.groups]
    return join_groups(*groupings) if groupings else None


def _columns_in(dataset: Dataset, names: Collection[str]) -> set[str]:
    """The feature columns that a setting names."""
    return {column for name in names if (column := dataset.schema.match(name))}
