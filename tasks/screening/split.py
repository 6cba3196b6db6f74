"""The step that decides how rows are split: by the stated settings, and by the data where they are silent."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset
from threshgrid.tasks.data.design import identical_rows, join_groups, renumber
from threshgrid.tasks.data.reshape import as_ids, keep_rows, swap_classes, without_features
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.screening.clocks import Clocks, FoundClock, late_rows
from threshgrid.tasks.screening.copies import find_copies
from threshgrid.tasks.screening.entities import FoundEntity, find_entities
from threshgrid.tasks.screening.findings import Clock, Entity, SplitChoice
from threshgrid.tasks.screening.trial import Trial


def choose_split(dataset: Dataset, settings: DataSettings) -> tuple[Dataset, SplitChoice]:
    """The data set with the rows, features, groups and times that the choice calls for, and the choice."""
    choice = stated_split(settings)
    if choice.clock and dataset.times is not None:
        clock = choice.clock.model_copy(update={"undated": int((dataset.times == UNDATED).sum())})
        choice = choice.model_copy(update={"clock": clock})
    if not settings.auto_split:
        return dataset, choice
    twins = None
    if settings.group_identical is None:
        dataset, twins, oversampled = _count_copies_once(dataset, settings)
        choice = choice.model_copy(update={"oversampled": oversampled})
    if choice.clock and dataset.times is not None and not choice.fixed:
        late = late_rows(dataset.times, dataset.labels)
        dataset, twins = keep_rows(dataset, ~late), None if twins is None else twins[~late]
        clock = choice.clock.model_copy(update={"unlabelled": int(late.sum())})
        choice = choice.model_copy(update={"clock": clock})
    if choice.fixed or choice.clock or choice.entities:
        dataset = _without_clock(dataset, settings, twins)
    else:
        dataset, choice, twins = _follow_clock_or_entities(dataset, settings, choice, twins)
    if twins is not None and (tested := dataset.is_test) is not None:  # the stated sides stay as they are
        choice = choice.model_copy(update={"seen": int(np.isin(twins[tested], twins[~tested]).sum())})
        twins = 2 * twins + tested
    if twins is not None and (copies := len(twins) - len(np.unique(twins))):
        dataset = replace(dataset, groups=_joined(dataset.groups, twins))
        choice = choice.model_copy(update={"copies": copies})
    return dataset, choice


def stated_split(settings: DataSettings) -> SplitChoice:
    """The split that the settings alone call for."""
    return SplitChoice(
        fixed=bool(settings.test_column or settings.test_path),
        clock=None if settings.time is None else Clock(column=settings.time, evidence="stated"),
        entities=() if settings.group is None else (Entity(columns=(settings.group,), evidence="stated"),),
        group_identical=bool(settings.group_identical),
    )


def _count_copies_once(dataset: Dataset, settings: DataSettings) -> tuple[Dataset, Codes | None, int]:
    """The data set without what oversampling added; its twins, if any are copies; and how many rows went."""
    apart = [] if dataset.times is None else [dataset.times.astype(np.float64)]  # a later row is a new one
    is_known = settings.positive is not None or bool(settings.negative)
    copies = find_copies([*dataset.features.T, *apart], dataset.labels, positive_is_known=is_known)
    if copies is None:
        return dataset, None, 0
    dataset = keep_rows(dataset, ~copies.surplus)
    if copies.swaps_classes:
        dataset = swap_classes(dataset, "the rarer class, once copies are left out")
    return dataset, copies.twins[~copies.surplus], int(copies.surplus.sum())


def _without_clock(dataset: Dataset, settings: DataSettings, twins: Codes | None) -> Dataset:
    """The data set of a stated split, without the features that tell the time: new rows lie beyond them."""
    clocks = Clocks(dataset, excluded=_plain_columns(dataset, settings))
    if clock := clocks.evident() or clocks.measured(_joined(dataset.groups, twins)):
        dataset, _ = _without_time_features(dataset, settings, clock)
    return dataset


def _follow_clock_or_entities(
    dataset: Dataset, settings: DataSettings, choice: SplitChoice, twins: Codes | None
) -> tuple[Dataset, SplitChoice, Codes | None]:
    plain, listed = _plain_columns(dataset, settings), _columns_in(dataset, settings.features or ())
    clock = Clocks(dataset, excluded=plain).evident()

    distinct = ~pd.Index(identical_rows(dataset.features.T) if twins is None else twins).duplicated()
    entities = find_entities(dataset, distinct, excluded=plain | set(clock.proxies if clock else ()))
    groups = _joined(dataset.groups, *(found.groups for found in entities))
    ids = _id_columns(entities)
    dataset = as_ids(dataset, ids - listed)
    clock = clock or Clocks(dataset, excluded=plain | ids).measured(_joined(groups, twins))
    if clock is None:
        update = {"entities": tuple(found.entity for found in entities)}
        return replace(dataset, groups=groups), choice.model_copy(update=update), twins

    dataset, helpful = _without_time_features(dataset, settings, clock)
    dataset = keep_rows(replace(dataset, times=clock.times), ~clock.late)
    found = Clock(
        column=clock.column,
        evidence=clock.evidence,
        undated=int((clock.times == UNDATED).sum()),
        unlabelled=int(clock.late.sum()),
        helpful=tuple(helpful),
    )
    return dataset, choice.model_copy(update={"clock": found}), None if twins is None else twins[~clock.late]


def _without_time_features(
    dataset: Dataset, settings: DataSettings, clock: FoundClock
) -> tuple[Dataset, list[str]]:
    """The data set without its features of time, and those that stay as they clearly help later rows."""
    listed = _columns_in(dataset, settings.features or ())
    of_time = [one for one in dataset.schema.features if one.column in set(clock.proxies) - listed]
    if not of_time:
        return dataset, []
    trends = [one.name for one in of_time if one.is_whole_column]
    cycles = [[one.name] for one in of_time if not one.is_whole_column]
    helpful = Trial(dataset, np.where(clock.late, UNDATED, clock.times)).helpful([*cycles, trends])
    unhelpful = {one.name for one in of_time} - set(helpful)
    return without_features(
        dataset, unhelpful, "only a sign of when a row happened, which does not help on later rows"
    ), helpful


def _id_columns(entities: list[FoundEntity]) -> set[str]:
    return {found.entity.columns[0] for found in entities if found.is_id}


def _plain_columns(dataset: Dataset, settings: DataSettings) -> set[str]:
    """The columns that are stated to be ordinary features, and so neither clock nor entity."""
    return _columns_in(dataset, (*settings.numeric, *settings.categorical))


def _columns_in(dataset: Dataset, names: tuple[str, ...]) -> set[str]:
    """The feature columns that a setting names."""
    return {column for name in names if (column := dataset.schema.match(name))}


def _joined(*groupings: Codes | None) -> Codes | None:
    given = [groups for groups in groupings if groups is not None]
    return renumber(reduce(join_groups, given)) if given else None
