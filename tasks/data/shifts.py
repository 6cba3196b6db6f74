"""Columns of new rows that can be read, but plainly do not hold what they did in training."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
from scipy.special import bdtrc, betaincinv

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.encode import NewRows, allow_option, places_of
from threshgrid.tasks.data.new_numbers import in_another_unit
from threshgrid.tasks.data.schema import Column
from threshgrid.tasks.data.table import quote
from threshgrid.tasks.errors import InputError

CHANCE = 1e-4  # that a batch like the training rows is refused
USUAL_GAPS = 0.01  # a share of rows that any column may lack, however full it was in training
USUAL_OUTLIERS = 0.005
MIN_OUTLIERS = 4  # rows; fewer may be the very events that the model looks for
MIN_FACTOR = 5  # between typical sizes on two scales
MAX_NAMED = 5
SIGNS = {-1: "negative", 0: "0", 1: "positive"}


def refuse_shifts(
    new: NewRows, features: Floats, used: Flags, training_rows: int, allowed: Collection[str]
) -> None:
    """Refuses columns that are far emptier than in training, or on another scale, among the `used` rows."""
    risk = CHANCE / max(len(new.schema.columns), 10)
    found: dict[str, str] = {}
    for column, places in places_of(new.schema):
        if column.name not in allowed:
            values = features[:, places.start]
            problems = chain(
                _emptiness(column, values[used], training_rows, risk),
                _scale(new, column, values, training_rows, risk),
            )
            if problem := next(problems, None):
                found[column.name] = problem
    if found:
        named = [f"column {name!r} {problem}" for name, problem in found.items()][:MAX_NAMED]
        more = f"; and {len(found) - MAX_NAMED:,} more columns" if len(found) > MAX_NAMED else ""
        raise InputError(
            f"{new.table.source}: {'; '.join(named)}{more}. No row was scored. Mend the data or, to score it "
            f"as it is, pass {allow_option(found)}."
        )


def _emptiness(column: Column, values: Floats, training_rows: int, risk: float) -> Iterator[str]:
    gaps, filled = int(np.isnan(values).sum()), max(training_rows - column.missing, 1)
    if not gaps:
        return
    likely_share = betaincinv(column.missing + 1, filled, 0.99)  # the most that training leaves likely
    if _is_beyond_chance(gaps, len(values), max(likely_share, USUAL_GAPS), risk):
        before = f"{column.missing / (column.missing + filled):.1%}" if column.missing else "none"
        yield f"is empty in {gaps:,} of {len(values):,} rows, and was in {before} of the training rows"


def _scale(new: NewRows, column: Column, values: Floats, training_rows: int, risk: float) -> Iterator[str]:
    """Phrases on how the column's unit or scale differs from training's.

    No set of training rows is on another scale: it takes values that lie outside all of them.
    """
    if column.sizes is None:
        return
    table, name, (least, median, greatest, *_) = new.table, new.names[column.name], column.sizes
    if (other := in_another_unit(table, name, column, values)).any():
        row = int(other.argmax())
        usual = {"": "no unit", "duration": "durations"}.get(column.unit, column.unit)
        yield f"has {quote(table.cell(name, row))} in row {table.rows[row]}, where training had {usual}"
    for sign in {-1, 0, 1}.difference(column.sizes.signs):
        if (count := int((np.sign(values) == sign).sum())) >= MIN_OUTLIERS and 2 * count > len(values):
            yield f"is {SIGNS[sign]} in {count:,} of {len(values):,} rows, and never was in training"
    sizes = np.abs(values[np.abs(values) > 0])
    outliers = int(((sizes < least) | (sizes > greatest)).sum())
    usual_share = max(USUAL_OUTLIERS, min(4 / training_rows, 0.5))
    if outliers >= MIN_OUTLIERS and _is_beyond_chance(outliers, len(sizes), usual_share, risk):
        typical = float(np.median(sizes))
        if not median / MIN_FACTOR < typical < median * MIN_FACTOR:
            yield f"is on another scale: its typical size is {typical:.3g}, and was {median:.3g} in training"


def _is_beyond_chance(count: int, rows: int, share: float, risk: float) -> bool:
    return count > 0 and bool(bdtrc(count - 1, rows, share) < risk)
