"""Knowing a data set by its content."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import ARRAYS, Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.recipe import DataIdentity


def identify(dataset: Dataset) -> DataIdentity:
    """By content, so the same rows give the same identity from any file format or path."""
    content = {name: _hash(array) for name in ARRAYS if (array := getattr(dataset, name)) is not None}
    levels = [feature.levels for feature in dataset.schema.features]
    if any(levels):
        content["levels"] = digest(levels)
    features = tuple(feature.name for feature in dataset.schema.features)
    return DataIdentity(label=dataset.schema.label, features=features, content=content)


def identify_extras(dataset: Dataset) -> dict[str, str]:
    return {
        str(name): _hash(pd.util.hash_pandas_object(column, index=False).to_numpy())
        for name, column in dataset.extras.items()
    }


def _hash(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.asfortranarray(array).T.data).hexdigest()[:16]
