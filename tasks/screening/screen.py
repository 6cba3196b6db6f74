"""From a data set as its settings state it, to the one that units get."""

from tasks.data.dataset import Dataset
from tasks.data.settings import DataSettings
from tasks.screening.advice import advice
from tasks.screening.findings import Findings
from tasks.screening.leaks import find_leaks
from tasks.screening.split import choose_split


def screen(dataset: Dataset, settings: DataSettings) -> tuple[Dataset, Findings]:
    dataset, split = choose_split(dataset, settings)
    return dataset, Findings(split=split, leaks=find_leaks(dataset), advice=advice(dataset))
