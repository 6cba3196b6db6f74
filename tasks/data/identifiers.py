"""Columns that name or count rows. In a file put together class by class, they give the label away."""

import re

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.names import words

ID_WORDS = {"id", "uuid", "guid", "identifier"}
SERIAL_WORDS = {"no", "nr", "num", "number", "ref", "reference", "key", "serial", "index", "idx", "row"}
SERIAL_WORDS |= {"unnamed", "rownames", "code"}
ENTITY = re.compile(
    "(account|card|claim|client|cust|customer|device|household|member|patient|policy|subject|user)"
    "(id|no|nr|num|number|key)|customer|client|patient|subject|user"
)
FEW = 20  # an id with no more values than this names a kind of thing, as product_type_id does
NEARLY_PERFECT = 0.99


def named_as_id(name: str, distinct: int, rows: int) -> bool:
    """Whether the name says id, and there are enough values to believe it."""
    if _says_id(name):
        return distinct > FEW or distinct == rows
    parts = words(name) or ["index" if name == "#" else ""]
    return (parts[-1] in SERIAL_WORDS or parts[0] == "index") and distinct >= 0.9 * rows


def _says_id(name: str) -> bool:
    """As claim_id, userid, AccountNumber and patient do."""
    parts = words(name)
    return bool(ID_WORDS.intersection(parts[:1] + parts[-1:]) or ENTITY.fullmatch("".join(parts)))


def text_is_id(name: str, distinct: int, rows: int) -> bool:
    return named_as_id(name, distinct, rows) or distinct > max(FEW, rows / 2) or distinct == rows >= FEW / 2


def are_whole(values: NDArray[np.float64]) -> bool:
    return all(np.array_equal(part, np.rint(part), equal_nan=True) for part in (values[:100], values))


def numbers_are_id(name: str, values: NDArray[np.float64], labels: NDArray[np.bool_]) -> bool:
    if not are_whole(values):
        return bool(ID_WORDS.intersection(words(name)[-1:])) and len(np.unique(values)) > FEW
    known = values[~np.isnan(values)]
    distinct, rows = np.unique(known), len(known)
    if named_as_id(name, len(distinct), rows):
        return True
    if len(distinct) < FEW / 2:
        return False
    steps, gaps = np.diff(known), np.diff(distinct)
    rises, falls, gap = (steps > 0).mean(), (steps < 0).mean(), np.median(gaps)
    # A file may be sorted by an amount, but only a counter goes in even steps.
    if max(rises, falls) >= 0.95 and len(distinct) >= rows / 2 and (gaps == gap).mean() >= 0.9:
        return True
    if min(rises, falls) == 0 and separation(values, labels) >= NEARLY_PERFECT:
        return True
    if len(distinct) < max(FEW, 0.9 * rows):
        return False
    if len(distinct) < rows:
        return bool(gap == 1 and rows > 2 * FEW)
    # Measured values this close together would have met somewhere.
    packed = rows > FEW * gap
    fixed_width = distinct[0] >= 1e7 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    return bool(packed or fixed_width or separation(values, labels) >= NEARLY_PERFECT)


def separation(values: NDArray[np.float64], labels: NDArray[np.bool_]) -> float:
    """A column's AUC in its better direction, with missing values at whichever end serves best."""
    negatives, positives = np.sort(values[~labels]), np.sort(values[labels])
    pairs = len(negatives) * len(positives)
    wins = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")) / 2
    # NaN sorts last. Moving it to the front turns over the pairs of which just one is missing.
    lost_negatives, lost_positives = int(np.isnan(negatives).sum()), int(np.isnan(positives).sum())
    turned = lost_negatives * len(positives) - lost_positives * len(negatives)
    return float(0.5 + max(abs(wins / pairs - 0.5), abs((wins + turned) / pairs - 0.5)))
