"""Columns that name or count rows. In a file put together class by class, they give the label away."""

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data import names

SERIAL_WORDS = {
    "no",
    "nr",
    "nbr",
    "num",
    "number",
    "ref",
    "reference",
    "key",
    "serial",
    "index",
    "idx",
    "row",
}
SERIAL_WORDS |= {"unnamed", "rownames", "uuid", "guid", "identifier"}
FEW = 20  # values. An id with no more than this names a kind of thing
NEARLY_ALL = 0.9
MIN_REPEATS = 7  # that chance must call for, before their absence says anything


def named_as_id(name: str, distinct: int, rows: int) -> bool:
    """Whether the name says id, and there are enough values to believe it."""
    if names.names_an_entity(name):
        return distinct > FEW or distinct == rows
    parts = names.words(name) or ["index" if name == "#" else ""]
    return (parts[-1] in SERIAL_WORDS or parts[0] == "index") and distinct >= NEARLY_ALL * rows


def text_is_id(name: str, distinct: int, rows: int) -> bool:
    """Whether text or codes are named as an id, or seldom repeat. Merchants and postcodes may be rarer."""
    most = NEARLY_ALL * rows if names.names_a_category(name) else rows / 2
    return named_as_id(name, distinct, rows) or distinct > max(FEW, most) or distinct == rows >= FEW / 2


def numbers_are_id(name: str, values: NDArray[np.float64]) -> bool:
    """Whether whole numbers are named as an id, count the rows, or did so before the rows were shuffled."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if named_as_id(name, len(distinct), len(known)):
        return True
    return len(distinct) >= FEW / 2 and (_counts_rows(name, known) or _is_packed(distinct, len(known)))


def are_whole(values: NDArray[np.float64]) -> bool:
    return all(np.array_equal(part, np.rint(part), equal_nan=True) for part in (values[:100], values))


def _counts_rows(name: str, values: NDArray[np.float64]) -> bool:
    """Whether the values go in even steps, as a counter's do and a sorted amount's do not.

    It may start again.
    """
    steps = np.diff(values)
    moves = steps[steps != 0]
    step = np.median(moves[:: len(moves) // 1000 + 1])
    if 2 * len(moves) < len(steps) or (moves == step).mean() < NEARLY_ALL:
        return False
    restarts = np.flatnonzero(steps * step < 0)
    comes_round = names.names_a_cycle(name) or (len(restarts) > 2 and np.ptp(values) <= 31)
    return not (len(restarts) and comes_round)


def _is_packed(distinct: NDArray[np.float64], rows: int) -> bool:
    """Whether the values lie so close that measured ones would have repeated far more often."""
    by_chance = len(distinct) * np.log(2) / 2 / np.median(np.diff(distinct))
    return bool(by_chance >= MIN_REPEATS and 3 * (rows - len(distinct)) <= by_chance)
