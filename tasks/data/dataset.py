"""A data set as units see it: arrays, and the schema that made them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.schema import Feature, Schema

if TYPE_CHECKING:  # `status` imports this module, and should not wait for pandas
    import pandas as pd

    from threshgrid.tasks.data.parts import Parts
    from threshgrid.tasks.data.table import Table

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Flags = NDArray[np.bool_]
Fit = TypeVar("Fit")

ARRAYS = (
    "features",
    "labels",
    "weights",
    "groups",
    "times",
    "arrivals",
    "is_test",
    "lots",
    "counts",
)  # with a value for each row
STORED = (*ARRAYS, "log")
UNDATED = -1  # in place of a time
POSITION = " position"  # an extra column, if rows were left out; no file's column starts with a space
RIVAL = " baseline"  # another, if `baseline` is set
MIN_COMMON_ROWS = 10
MIN_COMMON_SHARE = 0.05  # among many levels, where one customer's address may well have many rows
MANY_LEVELS = 20
MAX_FITS = 128  # that a data set remembers


def common_levels(codes: Floats, levels: int, groups: Codes | None = None) -> Flags:
    """Which levels of a category are so common that naming them tells of no one. A group counts once."""
    rows = np.flatnonzero(codes >= 0)
    found = codes[rows].astype(np.int64)
    if groups is not None:
        found = np.unique(groups[rows] * levels + found) % levels
    counts = np.bincount(found, minlength=levels)
    return np.asarray(
        counts >= max(MIN_COMMON_ROWS, MIN_COMMON_SHARE * counts.sum() * (levels > MANY_LEVELS))
    )


class Aside(NamedTuple):
    """A column that is no feature, but may still order the rows, tie them together or tell them apart."""

    values: Floats  # NaN where missing. A date is in days since 1970, and text is its rank
    is_date: bool = False
    is_id: bool = False
    names_rows: bool = False  # as the index that a program writes does


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set's arrays.

    Nothing in here is fitted: scaling, filling and one-hot coding happen inside each fold. Of a large table
    these are the rows of a sample, and `parts` has them all.
    """

    schema: Schema
    features: Floats  # column-major; NaN where missing; a category is its level's index
    labels: Flags
    extras: "pd.DataFrame"  # columns kept beside the features: ids, subgroups and costs
    weights: Floats | None = None
    groups: Codes | None = None  # 0, 1, 2, ... in order of first appearance
    times: Codes | None = None  # dense ranks: equal times share one
    arrivals: Codes | None = None  # the first of those times at which each label is in, if labels are late
    is_test: Flags | None = None
    log: Floats | None = None  # the end of the file's log, which the first new rows need for their history
    lots: Codes | None = None  # a large table's rows are dealt out by these, each of which holds whole groups
    counts: Floats | None = None  # how many of its rows each sampled one stands for
    parts: "Parts | None" = None
    ticks: Floats | None = None  # for each rank in `times`, its place on the timeline; never stored
    # Screening reads these, and they are never stored.
    source: "Table | None" = None  # the whole file, with the rows that are left out
    time: Aside | None = None  # the stated column
    aside: dict[str, Aside] = field(default_factory=dict)
    # For each column whose entities a sample took whole, the `counts` of the source's rows in that draw alone
    draws: dict[str, Floats] = field(default_factory=dict)

    def columns(self) -> Iterator[tuple[Feature, Floats]]:
        """Each feature with its values, but for texts, which have none until they are scored."""
        pairs = zip(self.schema.features, self.features.T, strict=True)
        return ((feature, values) for feature, values in pairs if not feature.is_text)

    @property
    def all_rows(self) -> "Dataset | Parts":
        """What holds a value for each row that scores refer to."""
        return self.parts or self

    def fitted_once(self, rows: Sequence[NDArray[np.integer]], what: object, fit: Callable[[], Fit]) -> Fit:
        """What `fit` learns from those rows. Every arm would learn the same, so a process does it once."""
        key = what, sha256(np.concatenate(rows).tobytes()).digest()
        if key not in self._fits:
            if len(self._fits) >= MAX_FITS:
                self._fits.clear()
            self._fits[key] = fit()
        return cast(Fit, self._fits[key])

    @cached_property
    def _fits(self) -> dict[object, object]:
        return {}

    def tally(self, rows: Flags | NDArray[np.integer]) -> int:
        """How many of the table's rows these are, or stand for."""
        if self.counts is not None:
            return round(float(self.counts[rows].sum()))
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    @property
    def positions(self) -> Codes:
        """Where each row stood in the file."""
        return self.extras[POSITION].to_numpy() if POSITION in self.extras else np.arange(len(self.labels))

    def level_name(self, place: int, code: float) -> str | None:
        """A level of the category at that place, or None if it is too rare to be named in what is shared."""
        levels = self.schema.features[place].levels or ()
        is_common = common_levels(self.features[:, place], len(levels), self.groups)[int(code)]
        return levels[int(code)] if is_common else None

    def compared_columns(self) -> list[Floats]:
        """The columns in which rows must agree to be equal: the features, and a stated time.

        A text stands twice, as its many words never agree by chance.
        """
        texts = (self.features[:, place] for place in self.schema.text_places)
        return [*self.features.T, *texts, *([self.time.values] if self.time else [])]
