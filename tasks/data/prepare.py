"""From settings to a checked data set, or to all that is wrong with its columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threshgrid.tasks.data import design
from threshgrid.tasks.data.columns import ID, Reading, read_as_before, read_column, with_intervals
from threshgrid.tasks.data.dataset import POSITION, Dataset, Floats
from threshgrid.tasks.data.formats.files import frame_table, read_table
from threshgrid.tasks.data.labels import declared_categories, label_column
from threshgrid.tasks.data.limits import refuse_no_features, refuse_too_many_cells
from threshgrid.tasks.data.numbers import amount_column
from threshgrid.tasks.data.schema import DROPPED, NOT_LISTED, Kind, Schema
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table, holds_words
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount

IN_IDS = "in `ids`"

KINDS: dict[str, Kind] = {"numeric": "numeric", "categorical": "categorical", "dates": "date", "text": "text"}
SET_ASIDE_BY = ("label", "weight", "group", "time", "test_column", "baseline", "ids", "drop")
COLUMN_KEYS = (*SET_ASIDE_BY, *KINDS, "features", "standardize", "report_by", "entities")
MAX_FAULTS = 10


def prepare(
    settings: DataSettings,
    *,
    cost_columns: Sequence[str] = (),
    frame: object = None,
    source: Table | None = None,
    before: Schema | None = None,
) -> Dataset:
    """The data as the settings state it. Rows stay in file order, followed by those of `test_path`.

    `source` is their table, if that is loaded. `before` is how an earlier release read these columns,
    which decides all that the settings leave open.
    """
    source = load_table(settings, frame) if source is None else source
    table, positions = _labelled(source, settings)
    if not len(table):
        raise InputError(f"{table.source} has no rows of data.")
    try:
        dataset = _dataset(table, positions, settings, cost_columns, frame is not None, before)
    except InputError as first:
        raise with_other_faults(first, table, settings, cost_columns) from None
    return replace(dataset, source=source)


def _dataset(
    table: Table,
    positions: dict[str, NDArray[np.intp]],
    settings: DataSettings,
    cost_columns: Sequence[str],
    is_frame: bool,
    before: Schema | None,
) -> Dataset:
    left_out = _set_aside(table, settings)
    is_sample = settings.prevalence is not None
    labels = label_column(table, settings.label, settings.positive, settings.negative, is_sample=is_sample)
    readings, rejected = _read_features(table, settings, left_out, before)
    left_out |= rejected
    time, time_note = design.read_times(table, settings)
    if before is None:
        stated = table.find(str(settings.time_column)) if time and time.is_date else None
        is_apart = stated and stated not in (reading.column.name for reading in readings)
        readings = with_intervals(
            readings, read_column(table, str(stated), "date", True) if is_apart else None
        )
    columns = [reading.column for reading in readings]
    texts = [column.name for column in columns if column.kind == "text"]
    notes = dict.fromkeys(filter(None, (*table.notes, *(reading.note for reading in readings), time_note)))
    features = _stacked(readings, len(table))
    ids = (*settings.ids, *(name for name in table.columns if rejected.get(name) == ID or name in texts))
    schema = Schema(
        label=labels.column,
        positive=labels.positive,
        negative=labels.negative,
        has_text_classes=is_frame and holds_words(table.columns[labels.column]),
        class_categories=declared_categories(table.columns[labels.column]) if is_frame else None,
        ids=ids,
        features=tuple(feature for column in columns for feature in column.features),
        columns=tuple(columns),
        left_out=tuple((name, left_out[name]) for name in table.columns if left_out.get(name)),
        markers=settings.missing,
        positions=() if table.named else tuple(table.columns),
        separator=table.separator or "",
        notes=(*notes, labels.describe()),
    )
    refuse_no_features(table.source, schema)
    aside = {
        name: design.read_aside(table, name, is_id=why in (ID, IN_IDS))
        for name, why in (left_out | dict.fromkeys(texts, "")).items()
        if (settings.auto_split or settings.copies)
        and (why in (ID, IN_IDS, DROPPED, NOT_LISTED) or name in texts)
    }
    return Dataset(
        schema=schema,
        features=features,
        labels=labels.values,
        extras=design.read_extras(table, settings, ids, cost_columns).assign(**positions),
        weights=design.read_weights(table, settings, labels.values),
        groups=design.read_groups(table, settings, features),
        times=time and design.time_ranks(time.values),
        is_test=design.read_test_rows(table, settings),
        time=time,
        aside=aside,
    )


def load_table(settings: DataSettings, frame: object) -> Table:
    """The whole of the frame or the file, and then of `test_path`."""
    if frame is not None:
        table = frame_table(frame, settings)
    elif settings.path is not None:
        table = read_table(settings.path, settings)
    else:
        raise InputError("The study names no data. Set `path` to the data file.")
    if settings.test_path is not None:
        needed = needed_columns(table, settings)
        table = table.append(read_table(settings.test_path, settings, needed), table.columns.keys() - needed)
    return table


def needed_columns(table: Table, settings: DataSettings) -> list[str]:
    """The columns that the settings neither drop nor pass over."""
    unused = {name for name, why in _set_aside(table, settings).items() if why in (NOT_LISTED, DROPPED)}
    return [name for name in table.columns if name not in unused]


def _labelled(table: Table, settings: DataSettings) -> tuple[Table, dict[str, NDArray[np.intp]]]:
    """The rows to use and, if that is not all of them, where each stood."""
    if settings.skip_unlabelled or settings.delay.amount:  # screening asks why, unless the rows are new
        labelled = np.asarray(table.text(table.find(settings.label, "label")).is_valid())
        if labelled.any() and not labelled.all():
            note = f"The run leaves out {amount(int((~labelled).sum()), 'row')} without a label."
            kept = replace(table.keep(labelled), notes=(*table.notes, *[note] * settings.skip_unlabelled))
            return kept, {POSITION: np.flatnonzero(labelled)}
    return table, {}


def _set_aside(table: Table, settings: DataSettings) -> dict[str, str]:
    """The columns that the settings keep from being features, each with its reason. The label has none."""
    label = table.find(settings.label, "label")
    wanted = {table.find(name, "features") for name in settings.features or ()}
    if label in wanted:
        raise InputError(f"The label {label!r} cannot be a feature. Take it out of `features`.")
    for name in settings.standardize or ():
        if (column := table.find(name, "standardize")).casefold() != name.strip().casefold():
            raise InputError(f"`standardize` needs the column's own name. Write {column!r}, not {name!r}.")
    reasons = {} if settings.features is None else dict.fromkeys(table.columns, NOT_LISTED)
    for key in ("weight", "group", "time", "test_column", "baseline"):
        if (name := settings.named_by(key)) is not None:
            if table.find(name, key) == label:
                raise InputError(f"`{key}` and `label` both name the column {label!r}. Change one of them.")
            reasons[table.find(name, key)] = f"used as `{key}`"
    if settings.baseline is not None and table.find(settings.baseline) in wanted:
        raise InputError(
            f"The baseline {settings.baseline!r} cannot be a feature. Take it out of `features`."
        )
    reasons |= {table.find(name, "ids"): IN_IDS for name in settings.ids}
    reasons = {name: why for name, why in reasons.items() if name not in wanted}
    return reasons | {table.find(name, "drop"): DROPPED for name in settings.drop} | {label: ""}


def _given_kinds(table: Table, settings: DataSettings) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for key, kind in KINDS.items():
        for name in getattr(settings, key):
            if kinds.setdefault(table.find(name, key), kind) != kind:
                raise InputError(
                    f"{name!r} is in more than one of `numeric`, `categorical`, `dates` and `text`. Keep "
                    "it in one."
                )
    return kinds


def _read_features(
    table: Table, settings: DataSettings, set_aside: dict[str, str], before: Schema | None
) -> tuple[list[Reading], dict[str, str]]:
    """The columns that give features, and the reason to leave out each of the others."""
    kinds, are_listed = _given_kinds(table, settings), settings.features is not None
    names = [name for name in table.columns if name not in set_aside]
    refuse_too_many_cells(table.source, len(table), len(names))
    earlier = {column.name: column for column in before.columns} if before else {}

    def read(name: str) -> Reading | str:
        if name in earlier and kinds.get(name, earlier[name].kind) == earlier[name].kind:
            return read_as_before(table, name, earlier[name])
        if before and name in before.ids and name not in kinds and not are_listed:
            return ID
        return read_column(table, name, kinds.get(name), wanted=are_listed)

    found = {name: read(name) for name in names}
    readings = [reading for reading in found.values() if isinstance(reading, Reading)]
    return readings, {name: why for name, why in found.items() if isinstance(why, str)}


def _stacked(readings: list[Reading], rows: int) -> Floats:
    """The column-major feature matrix. It takes the readings' values, so that none is held twice."""
    matrix = np.empty((rows, sum(len(reading.values) for reading in readings)), order="F")
    places = count()
    for reading in readings:
        while reading.values:
            matrix[:, next(places)] = reading.values.pop(0)
        if rows > 10_000:
            pa.default_memory_pool().release_unused()
    return matrix


def with_other_faults(
    first: InputError, table: Table, settings: DataSettings, cost_columns: Sequence[str]
) -> InputError:
    """The error that stopped the reading of a table, with a line for each further fault."""
    faults = {str(first): None}
    for check in _checks(table, settings, cost_columns):
        try:
            check()
        except InputError as fault:
            faults[str(fault)] = None
        if len(faults) == MAX_FAULTS:
            faults[f"The check stopped after {MAX_FAULTS} faults, so there may be more."] = None
            break
    return first if len(faults) == 1 else InputError("\n".join(faults))


def _checks(
    table: Table, settings: DataSettings, cost_columns: Sequence[str]
) -> Iterator[Callable[[], object]]:
    """The steps of reading that need no other step. None reads a column that the table lacks."""
    found: dict[str, list[str]] = {key: [] for key in COLUMN_KEYS}
    for key in COLUMN_KEYS:
        given = settings.named_by(key) or ()
        for name in [given] if isinstance(given, str) else given:
            yield partial(table.find, name, key)
            with suppress(InputError):
                found[key].append(table.find(name))
    if not found["label"]:  # it may be another table altogether, and any column may be the label
        return
    settings = settings.model_copy(update={key: tuple(found[key]) for key in KINDS})

    classes = settings.label, settings.positive, settings.negative
    yield partial(label_column, table, *classes, is_sample=settings.prevalence is not None)
    yield from (partial(amount_column, table, name, "weight") for name in found["weight"])
    yield from (partial(amount_column, table, name, "cost") for name in cost_columns)
    yield partial(
        design.read_groups, table, settings.model_copy(update={"group_identical": False}), np.empty(0)
    )
    yield partial(design.read_times, table, settings)
    yield partial(design.read_test_rows, table, settings)

    kinds = {name: kind for key, kind in KINDS.items() for name in found[key]}
    set_aside = {name for key in SET_ASIDE_BY for name in found[key]}
    is_listed = settings.features is not None
    for name in found["features"] if is_listed else [name for name in table.columns if name not in set_aside]:
        yield partial(read_column, table, name, kinds.get(name), wanted=is_listed)
