"""Knowing a data set by its content."""

from threshgrid.tasks.data.dataset import STORED, Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.recipe import DataIdentity
from threshgrid.tasks.store.damage import array_hash, column_hash


def identify(dataset: Dataset) -> DataIdentity:
    """The data set's identity by content, which the same rows give from any file format or path."""
    content = {name: array_hash(array) for name in STORED if (array := getattr(dataset, name)) is not None}
    levels = [feature.levels for feature in dataset.schema.features]
    if any(levels):
        content["levels"] = digest(levels)
    features = tuple(feature.name for feature in dataset.schema.features)
    return DataIdentity(label=dataset.schema.label, features=features, content=content)


def identify_extras(dataset: Dataset) -> dict[str, str]:
    return {str(name): column_hash(column) for name, column in dataset.extras.items()}
