"""Doubts about a data set that are worth a line before the run."""

from tasks.data.dataset import Dataset
from tasks.data.settings import DataSettings

FEWEST_POSITIVES = 20


def advice(dataset: Dataset, settings: DataSettings, folds: int) -> list[str]:
    each = int(dataset.labels.sum()) // folds
    return [f"A test fold has about {each} positives: set fewer `folds`."] if each < FEWEST_POSITIVES else []
