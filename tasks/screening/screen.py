"""From a data set as its settings state it, to the one that units get."""

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.screening.advice import advice
from threshgrid.tasks.screening.findings import Findings
from threshgrid.tasks.screening.leaks import find_leaks
from threshgrid.tasks.screening.split import choose_split


def screen(dataset: Dataset, settings: DataSettings) -> tuple[Dataset, Findings]:
    """The data set as units get it, and what was found in it."""
    dataset, split = choose_split(dataset, settings)
    return dataset, Findings(split=split, leaks=find_leaks(dataset), advice=advice(dataset))
