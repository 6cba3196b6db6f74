"""Doubts about a data set that no default can settle, and that are worth a line before the run."""

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.words import amount

FEW_POSITIVES = 100  # with fewer, the 95% interval of a recall can be wider than 0.2


def advice(dataset: Dataset) -> tuple[str, ...]:
    """The doubts about this data set, each in whole sentences."""
    tested = dataset.labels if dataset.is_test is None else dataset.labels[dataset.is_test]
    if 0 < (positives := int(tested.sum())) < FEW_POSITIVES:
        remedy = (
            "No setting makes up for that. It takes four times as many positives to halve the uncertainty."
            if dataset.is_test is None
            else "To test on every positive in turn, remove the setting `test_column` or `test_path`."
        )
        few = f"The models are tested on only {amount(positives, 'positive')} (rows that have the event)"
        return (f"{few}, so the results are uncertain. {remedy}",)
    return ()
