"""From settings to a checked data set."""

import lzma
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.csv

from tasks.data.dataset import Dataset
from tasks.data.schema import Feature, Schema
from tasks.data.settings import DataSettings
from tasks.errors import InputError, suggest


def prepare(
    settings: DataSettings, *, cost_columns: Sequence[str] = (), frame: pd.DataFrame | None = None
) -> Dataset:
    if frame is None:
        path = settings.path
        if path is None:
            raise InputError("There is no data: set `path`.")
        if path.suffix == ".parquet":
            frame = pd.read_parquet(path)
        else:
            with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
                frame = pyarrow.csv.read_csv(file).to_pandas()
    for name in (settings.label, *settings.drop, *cost_columns):
        if name not in frame:
            raise InputError(f"There is no column {name!r}. {suggest(name, frame.columns)}")
    text = frame[settings.label].astype(str)
    classes = list(text.value_counts().index)
    if len(classes) != 2:
        raise InputError(f"The label {settings.label!r} needs two values, and has {len(classes)}.")
    negative, positive = classes[::-1] if str(settings.positive) == classes[0] else classes
    names = [name for name in frame.columns if name not in (settings.label, *settings.drop)]
    features = tuple(Feature(name=name, column=name) for name in names)
    return Dataset(
        schema=Schema(label=settings.label, positive=positive, negative=negative, features=features),
        features=np.asfortranarray(frame[names].to_numpy(np.float64)),
        labels=(text == positive).to_numpy(),
        extras=frame[list(dict.fromkeys([*cost_columns, *settings.report_by]))],
    )
