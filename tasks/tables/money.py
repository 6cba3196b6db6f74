"""What a cost technique's promise comes to in money."""

import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.tables.promise import Promise
from threshgrid.threshold.objectives import Cost, Money


def promised_money(folds: pd.DataFrame, promise: Promise) -> Money | None:
    """The money, given one arm's results for one question. None unless its technique is a cost."""
    if not isinstance(threshold.parse(str(folds["technique"].iloc[0])).objective, Cost):
        return None
    extremes = folds.dropna(subset="threshold")[["cost_of_nothing", "cost_of_everything"]]
    return Money.of(promise.yardstick.value, *extremes.mean(skipna=False))
