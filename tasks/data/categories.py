"""Text values, and which spellings count as the same one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.table import Table

WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:\.0*|,00?)?")


def fold(value: object) -> str:
    """What is left of a value without letter case, spare spaces, or the zeros of 1.0."""
    text = " ".join(normalize("NFC", str(value)).split()).casefold()
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text


@dataclass(frozen=True, eq=False)
class Categories:
    levels: tuple[str, ...]  # sorted, each in its commonest spelling
    codes: NDArray[np.int64]  # -1 where missing

    @property
    def missing(self) -> NDArray[np.bool_]:
        return self.codes < 0

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes[~self.missing], minlength=len(self.levels))

    def indices_in(self, known: Sequence[str]) -> NDArray[np.float64]:
        """Each row's index among the known levels: -1 if it is none of them, NaN if missing."""
        exact = {fold(level): index for index, level in enumerate(known)}
        # A spreadsheet strips the zeros from a code such as 01234.
        unpadded = {key.lstrip("0") or "0": index for key, index in exact.items() if key.isdecimal()}
        lookup = unpadded | exact
        return np.array([*(lookup.get(fold(level), -1) for level in self.levels), np.nan])[self.codes]


def read_categories(table: Table, name: str) -> Categories:
    text = table.text(name)
    tally = pc.value_counts(text.drop_null())
    spellings = tally.field("values").take(pc.array_sort_indices(tally.field("counts"), "descending"))
    words = spellings.to_pylist()
    keys = list(map(fold, words))
    commonest = dict(zip(reversed(keys), reversed(words), strict=True))
    order = {key: index for index, key in enumerate(sorted(commonest))}
    codes = np.array([*(order[key] for key in keys), -1], dtype=np.int64)
    return Categories(
        levels=tuple(commonest[key] for key in order),
        codes=codes[np.asarray(pc.index_in(text, spellings).fill_null(-1))],
    )
