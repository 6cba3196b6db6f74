"""A data set with fewer rows or features, and a schema that says so."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data.dataset import ARRAYS, POSITION, Dataset, Flags
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.labels import Labels


def keep_rows(dataset: Dataset, wanted: Flags) -> Dataset:
    """The data set with only the wanted rows, which remember where they stood in the file."""
    if wanted.all():
        return dataset
    arrays = {name: array[wanted] for name in ARRAYS if (array := getattr(dataset, name)) is not None}
    arrays["features"] = np.asfortranarray(arrays["features"])
    extras = dataset.extras
    if POSITION not in extras:
        extras = extras.assign(**{POSITION: np.arange(len(wanted))})
    aside = {name: one._replace(values=one.values[wanted]) for name, one in dataset.aside.items()}
    time = dataset.time and dataset.time._replace(values=dataset.time.values[wanted])
    return replace(dataset, extras=extras[wanted].reset_index(drop=True), time=time, aside=aside, **arrays)


def without_features(dataset: Dataset, names: Collection[str], why: str) -> Dataset:
    """The data set without these features. `why` is given for each column that has none left."""
    schema = dataset.schema
    kept = [feature.name not in names for feature in schema.features]
    if all(kept):
        return dataset
    columns, left_out = [], list(schema.left_out)
    for column, places in places_of(schema):
        if any(stays := kept[places]):
            parts, since = compress(column.parts, stays), compress(column.since, stays[len(column.parts) :])
            columns.append(column.model_copy(update={"parts": tuple(parts), "since": tuple(since)}))
        else:
            left_out.append((column.name, why))
    schema = schema.with_columns(columns, left_out=tuple(left_out))
    return replace(dataset, schema=schema, features=dataset.features.T[kept].T)


def as_ids(dataset: Dataset, columns: Collection[str]) -> Dataset:
    """The data set with these columns as ids, which are no features but are kept beside the scores."""
    texts = {}
    for feature, values in dataset.columns():
        if feature.name in columns:
            levels = feature.levels
            spell = "{:.15g}".format if levels is None else lambda code, levels=levels: levels[int(code)]
            spelt = pd.Series(values).map(spell, na_action="ignore")
            texts[feature.name] = pa.array(spelt, pa.string()).to_pandas()
    schema = dataset.schema.model_copy(update={"ids": (*dataset.schema.ids, *texts)})
    extras = dataset.extras.assign(
        **{name: text for name, text in texts.items() if name not in dataset.extras}
    )
    return without_features(replace(dataset, schema=schema, extras=extras), texts, "taken for an id")


def swap_classes(dataset: Dataset, why: str) -> Dataset:
    schema = dataset.schema
    labels = Labels(~dataset.labels, schema.label, schema.negative, schema.positive, why)
    notes = (*schema.notes[:-1], labels.describe())  # the label's note is the last
    update = {"positive": labels.positive, "negative": labels.negative, "notes": notes}
    return replace(dataset, schema=schema.model_copy(update=update), labels=labels.values)
