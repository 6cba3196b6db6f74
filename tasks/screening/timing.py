"""The clock as new rows will be read by it, and the rows whose labels are in."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from threshgrid.tasks.data.column import Kind
from threshgrid.tasks.data.columns import Reading, read_column
from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.labels import UNLABELLED
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.tracks import DAY, Timeline
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.screening import delay
from threshgrid.tasks.screening.moments import Moments
from threshgrid.tasks.words import setting

DIGITS = 12  # of the ticks in the largest plain number


def with_timeline(dataset: Dataset, clock: Moments, settings: DataSettings) -> tuple[Dataset, Flags]:
    """The data set with its times and their delay, and which of the file's rows still wait for a label."""
    source, stated = dataset.source, settings.delay
    assert source is not None
    stated.check_unit(clock.column, is_date=clock.is_date, has_days=clock.days is not None)
    dataset = replace(dataset, times=clock.times)
    if timeline := _timeline(dataset, clock):
        timeline = timeline.model_copy(update={"delay": (lag := timeline.lag_of(stated))})
        schema = dataset.schema.model_copy(update={"timeline": timeline})
        dataset = replace(dataset, schema=schema, ticks=np.unique(clock.known) * timeline.ticks)
    if not stated.amount:
        return dataset, np.zeros(len(source), dtype=bool)
    if timeline:
        times = file_times(dataset)
    else:
        times, lag = np.full(len(source), np.nan), stated.days if stated.unit else stated.amount
        times[dataset.positions] = clock.days if stated.unit else clock.values
    is_waiting = delay.waiting_rows(times, lag)
    if len(np.unique(dataset.labels[~is_waiting[dataset.positions]])) < 2:
        raise InputError(f"A `label_delay` of {stated} leaves too few rows. Use a shorter one.")
    if not settings.skip_unlabelled:
        is_unlabelled = np.asarray(source.text(dataset.schema.label).is_null())
        remedy = f"It is older than the `label_delay`. Fill it in, or set {setting('skip_unlabelled', True)}."
        source.refuse(dataset.schema.label, is_unlabelled & ~is_waiting, UNLABELLED, remedy)
    return replace(dataset, arrivals=delay.arrivals(times[dataset.positions], lag)), is_waiting


def with_daily_keys(dataset: Dataset, keys: Sequence[str], settings: DataSettings) -> Dataset:
    """The data set with the days and entities that daily rules count by."""
    if not keys:
        return dataset
    if not (dataset.schema.timeline and dataset.schema.timeline.has_days):
        raise InputError("`top_per_day` needs to know each row's date. Name that column with --time.")
    if settings.weight or settings.prevalence or settings.skip_unlabelled:
        raise InputError(
            "`top_per_day` needs every row of a day, so it takes no `weight`, `prevalence` or "
            "`skip_unlabelled`. Use a budget such as `recall if flagged <= 0.01` instead."
        )
    if settings.baseline and len(keys) > 1:
        raise InputError("A `baseline` flags rows, so it cannot be compared with `top_per_day` by an entity.")
    rows = file_rows(dataset)
    found = {key: rows.keys(key, np.zeros(len(rows.table), dtype=bool))[dataset.positions] for key in keys}
    return replace(dataset, extras=dataset.extras.assign(**found))


def file_rows(dataset: Dataset) -> NewRows:
    """All rows of the file, to be read just as a saved model will read new ones."""
    assert dataset.source is not None
    return NewRows(dataset.schema, dataset.source)


def file_times(dataset: Dataset) -> Floats:
    """The time of every row of the file. One that is left out may have none that can be read."""
    rows = file_rows(dataset)
    return rows.times(np.zeros(len(rows.table), dtype=bool))


def _timeline(dataset: Dataset, clock: Moments) -> Timeline | None:
    """None for a clock that is no column of dates or numbers, such as an id or a quarter."""
    source = dataset.source
    kind: Kind = "date" if clock.is_date else "numeric"
    assert source is not None
    column = next((one for one in dataset.schema.columns if one.name == source.find(clock.column)), None)
    with suppress(InputError):
        if column is None and not clock.is_id:
            reading = read_column(source, source.find(clock.column), kind, True)
            column = reading.column if isinstance(reading, Reading) else None
    if column is None or column.kind != kind:
        return None
    column = column.model_copy(update={"parts": ("days",) * clock.is_date, "since": ()})
    if clock.is_date or clock.units_a_day:
        return Timeline(column=column, ticks=DAY / (clock.units_a_day or 1), has_days=True)
    if clock.days is not None:  # years or months, of which no window or delay is a plain multiple
        return None
    ticks = 10 ** (DIGITS - np.ceil(np.log10(np.abs(clock.known).max())))
    return Timeline(column=column, ticks=ticks, has_days=False)
