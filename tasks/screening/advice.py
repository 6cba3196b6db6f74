"""Doubts about a data set that no default can settle, and that are worth a line before the run."""

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.words import amount

FEW_POSITIVES = 100  # with fewer, the 95% interval of a recall can be wider than 0.2


def advice(dataset: Dataset) -> tuple[str, ...]:
    """The doubts about this data set, each in whole sentences."""
    tested = dataset.labels if dataset.is_test is None else dataset.labels[dataset.is_test]
    if 0 < (positives := int(tested.sum())) < FEW_POSITIVES:
        remedy = (
            "No setting makes up for that; it takes four times as many to halve them."
            if dataset.is_test is None
            else "Cross-validation would test every positive: leave out `test_column` and `test_path`."
        )
        return (f"With {amount(positives, 'positive')} to test on, the intervals will be wide. {remedy}",)
    return ()
