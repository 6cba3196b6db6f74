"""A data set as units see it: arrays, and the schema that made them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.schema import Feature, Schema

if TYPE_CHECKING:  # `status` imports this module, and should not wait for pandas
    import pandas as pd

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Flags = NDArray[np.bool_]

ARRAYS = ("features", "labels", "weights", "groups", "times", "is_test")
UNDATED = -1  # in place of a time
POSITION = " position"  # an extra column, if rows were left out; no file's column starts with a space
RIVAL = " baseline"  # another, if `baseline` is set


class LeftOut(NamedTuple):
    """A column that is no feature, but whose repeats may still tie rows together."""

    codes: Codes  # -1 where missing
    is_quantity: bool  # the codes then follow the order of the numbers
    is_dropped: bool  # by name, and not just absent from `features`


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set's arrays.

    Nothing in here is fitted: scaling, filling and one-hot coding happen inside each fold.
    """

    schema: Schema
    features: Floats  # column-major; NaN where missing; a category is its level's index
    labels: Flags
    extras: "pd.DataFrame"  # columns kept beside the features: ids, subgroups and costs
    weights: Floats | None = None
    groups: Codes | None = None  # 0, 1, 2, ... in order of first appearance
    times: Codes | None = None  # dense ranks: equal times share one
    is_test: Flags | None = None
    left_out: dict[str, LeftOut] = field(default_factory=dict)  # by the settings; never stored

    def columns(self) -> Iterator[tuple[Feature, Floats]]:
        return zip(self.schema.features, self.features.T, strict=True)
