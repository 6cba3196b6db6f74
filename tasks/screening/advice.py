"""Doubts about a data set that no default can settle, and that are worth a line before the run."""

from collections.abc import Iterator

import numpy as np

from tasks.data.dataset import Dataset
from tasks.data.design import identical_rows
from tasks.words import amount

FEW_POSITIVES = 100  # with fewer, the 95% interval of a recall can be wider than 0.2


def advice(dataset: Dataset) -> tuple[str, ...]:
    return (*_test_rows_seen(dataset), *_few_positives(dataset))


def _test_rows_seen(dataset: Dataset) -> Iterator[str]:
    if (tested := dataset.is_test) is None:
        return
    twins = identical_rows(dataset.features.T)
    if seen := int(np.isin(twins[tested], twins[~tested]).sum()):
        yield (
            f"{seen:,} of the test rows repeat the features of a training row. If they are copies, take "
            "them out of the test set (`test_column`, `test_path`)."
        )


def _few_positives(dataset: Dataset) -> Iterator[str]:
    tested = dataset.labels if dataset.is_test is None else dataset.labels[dataset.is_test]
    if 0 < (positives := int(tested.sum())) < FEW_POSITIVES:
        remedy = (
            "No setting makes up for that; it takes four times as many to halve them."
            if dataset.is_test is None
            else "Cross-validation would test every positive: leave out `test_column` and `test_path`."
        )
        yield f"With {amount(positives, 'positive')} to test on, the intervals will be wide. {remedy}"
