"""What a cost technique's promise comes to in money."""

import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.tables.promise import Promise
from threshgrid.threshold.objectives import Cost, Money


def promised_money(folds: pd.DataFrame, promise: Promise) -> Money | None:
    """The money, given one arm's results for one question. None unless its technique is a cost."""
    if not isinstance(threshold.parse(str(folds["technique"].iloc[0])).objective, Cost):
        return None
    return Money.of(promise.yardstick.value, *extreme_costs(folds))


def extreme_costs(folds: pd.DataFrame) -> pd.Series:
    """The mean costs a row of flagging nothing and of flagging everything, in the folds with a threshold."""
    return folds.dropna(subset="threshold")[["cost_of_nothing", "cost_of_everything"]].mean(skipna=False)
