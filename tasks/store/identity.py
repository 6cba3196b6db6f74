"""Knowing a data set by its content."""

from collections.abc import Sequence

from threshgrid.tasks.data.dataset import STORED, Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.recipe import DataIdentity
from threshgrid.tasks.store.damage import array_hash, column_hash
from threshgrid.tasks.store.manifest import StoredPart


def identify(dataset: Dataset, parts: Sequence[StoredPart] = ()) -> DataIdentity:
    """The data set's identity by content, which the same rows give from any file format or path.

    A large table's also depends on where its `parts` begin.
    """
    content = {name: array_hash(array) for name in STORED if (array := getattr(dataset, name)) is not None}
    levels = [feature.levels for feature in dataset.schema.features]
    if any(levels):
        content["levels"] = digest(levels)
    if parts:
        content["parts"] = digest([part.content for part in parts])
    features = tuple(feature.name for feature in dataset.schema.features)
    return DataIdentity(label=dataset.schema.label, features=features, content=content)


def identify_extras(dataset: Dataset) -> dict[str, str]:
    return {str(name): column_hash(column) for name, column in dataset.extras.items()}
