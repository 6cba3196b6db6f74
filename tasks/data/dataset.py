"""A data set as units see it: arrays, and the schema that made them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tasks.data.schema import Schema

if TYPE_CHECKING:  # `status` imports this module, and should not wait for pandas
    import pandas as pd

POSITION = " position"  # an extra column, if rows were left out; no file's column starts with a space


@dataclass(frozen=True, eq=False)
class Dataset:
    """Nothing in here is fitted: scaling, filling and one-hot coding happen inside each fold."""

    schema: Schema
    features: NDArray[np.float64]  # column-major; NaN where missing; a category is its level's index
    labels: NDArray[np.bool_]
    extras: "pd.DataFrame"  # columns kept beside the features: ids, subgroups and costs
    weights: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None  # 0, 1, 2, ... in order of first appearance
    times: NDArray[np.int64] | None = None  # dense ranks: equal times share one
    is_test: NDArray[np.bool_] | None = None
