"""The label column: which rows are positive, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import combining, normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threshgrid.tasks.data.categories import (
    NO,
    UNSEEN,
    YES,
    Categories,
    KnownLevels,
    fold,
    meaning,
    read_categories,
)
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import Value
from threshgrid.tasks.data.table import Cells, Table, quote
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import listed, setting
from threshgrid.threshold.inputs import CLEARLY_RARER

NEARLY_EVEN = 0.4  # of the rows; a class this large is no rare event
OTHER_COLUMN = "Check that `label` names the right column."
UNLABELLED = "leaves its row without a label"
MAX_LISTED = 6
MAX_NEGATIVES = 40  # that a message spells out as a setting
# A word that is missing here costs the user a question, and no wrong answer.
YES_WORDS = (
    *YES,
    "ja",
    "oui",
    "si",
    "sí",
    "sì",
    "sim",
    "tak",
    "wahr",
    "vrai",
    "verdadero",
    "да",
    "是",
    "はい",
)


@dataclass(frozen=True, eq=False)
class Labels:
    values: NDArray[np.bool_]
    column: str
    positive: str  # in the file's own spelling
    negative: str
    why: str

    def describe(self) -> str:
        share = share_of_rows(int(self.values.sum()), len(self.values))
        return (
            f"Label {self.column}: {quote(self.positive)} is positive ({self.why}), in {share}; "
            f"{quote(self.negative)} is negative."
        )


def share_of_rows(positives: int, rows: int) -> str:
    return f"{positives:,} of {rows:,} rows ({100 * positives / rows:.3g}%)"


def label_column(
    table: Table,
    name: str,
    positive: Value | None = None,
    negative: Sequence[Value] | None = None,
    *,
    is_sample: bool = False,
) -> Labels:
    """Which rows are positive: those of the rarer class, unless one is given.

    `negative` is the setting of that name. Leave it None where the user has no `[data]` table, and messages
    will not point to its settings. `is_sample` says that the class mix is not the population's.
    """
    name = table.find(name, "label")
    classes = read_categories(table, name)
    if not classes.levels:
        raise InputError(f"{table.source}: the label {name!r} is empty in every row. {OTHER_COLUMN}")
    skip = "" if negative is None else f", or leave such rows out with {setting('skip_unlabelled', True)}"
    late = " If the newest labels are not in yet, say how long they take with --label-delay." * bool(skip)
    table.refuse(name, classes.missing, UNLABELLED, f"Fill it in or remove the row{skip}.{late}")
    if len(classes.levels) == 1:
        raise InputError(
            f"{table.source}: the label {name!r} is {quote(classes.levels[0])} in every row. A model needs "
            f"both positives and negatives. {OTHER_COLUMN}"
        )
    chosen = None if positive is None else level_index(table, name, classes, positive, "positive")
    negatives = {level_index(table, name, classes, value, "negative") for value in negative or ()}
    if chosen in negatives or len(negatives) == len(classes.levels):
        raise InputError(f"`negative` includes the positive class of {name!r}. Take it out.")
    _refuse_other_classes(table, name, classes, chosen, negatives, can_set=negative is not None)
    why = "as given"
    if negatives:
        (chosen,) = set(range(len(classes.levels))) - negatives
    elif chosen is None:
        chosen, why = _likely_positive(name, classes, is_sample, can_set=negative is not None)
    others = [level for index, level in enumerate(classes.levels) if index != chosen]
    spelling = classes.levels[chosen]
    return Labels(
        classes.codes == chosen, name, spelling, others[0] if len(others) == 1 else f"not {spelling}", why
    )


def declared_categories(cells: Cells) -> tuple[tuple[str, ...], bool] | None:
    """The categories of a column that has that type, and whether they are ordered."""
    if not pa.types.is_dictionary(cells.type):
        return None
    return tuple(cells.combine_chunks().dictionary.cast(pa.string()).to_pylist()), cells.type.ordered


def level_index(table: Table, name: str, values: Categories, wanted: Value, key: str) -> int:
    """The level that a setting means: by its spelling, its code, or as `true` finds 1, yes and Y."""
    synonyms = next((words for words in (YES, NO) if meaning(wanted) == meaning(words[0])), ())
    if (index := KnownLevels(values.levels, values.aliases).first_of(str(wanted), *synonyms)) != UNSEEN:
        return index
    raise InputError(
        f"{table.source}: no row of column {name!r} is {str(wanted)!r} (the value of `{key}`). "
        f"{suggest(str(wanted), map(_printable, values.levels))}"
    )


def label_of(schema: Schema, *spellings: str) -> int:
    """1 if a new row's label is positive, 0 if it is negative, and else `UNSEEN`."""
    synonyms = next((words for words in (YES, NO) if fold(spellings[0]) in words), ())
    index = KnownLevels((schema.negative, schema.positive), {}).first_of(*spellings, *synonyms)
    return 0 if index == UNSEEN and schema.negative == f"not {schema.positive}" else index


def yes_level(values: Categories) -> int | None:
    """The level that says yes, as 1, true and ja do, if there is one."""
    index = KnownLevels(values.levels, values.aliases).first_of(*YES_WORDS)
    return None if index == UNSEEN else index


def _sense(level: str) -> str:
    """What the spellings of a value have in common, as Sí, SI and yes do."""
    text = "".join(char for char in normalize("NFKD", fold(level)) if not combining(char))
    return YES[0] if text in YES_WORDS else NO[0] if text in NO else text


def _printable(level: str) -> str:
    return quote(level)[1:-1]


def _likely_positive(name: str, classes: Categories, is_sample: bool, can_set: bool) -> tuple[int, str]:
    """The rarer class, or else the one that says yes. In a sample, whoever drew it chose the sizes."""
    counts = classes.counts()
    rarer = int(counts.argmin())
    says_yes = yes_level(classes)
    about_even = counts[rarer] >= (CLEARLY_RARER if is_sample else NEARLY_EVEN) * counts.sum()
    if about_even and says_yes is not None:
        return says_yes, "by convention"
    if not about_even and not (is_sample and says_yes not in (None, rarer)):
        return rarer, "the rarer class"
    doubt = "were sampled (`prevalence` is set)" if is_sample else "are about equally common"
    either = f", or set {' or '.join(setting('positive', level) for level in classes.levels)}" * can_set
    raise InputError(
        f"The classes of {name!r}, {quote(classes.levels[0])} and {quote(classes.levels[1])}, {doubt}, so "
        f"their sizes do not show which is the event. Name the positive one with --positive{either}."
    )


def _refuse_other_classes(
    table: Table, name: str, classes: Categories, chosen: int | None, negatives: set[int], can_set: bool
) -> None:
    counts, levels = classes.counts(), classes.levels
    by_size = [int(index) for index in np.argsort(-counts, kind="stable")]
    rest = [index for index in by_size if index != chosen and index not in negatives]
    strays = rest[(chosen is None) + (not negatives) :]
    if not strays:
        return
    shown = ", ".join(f"{quote(levels[i])} ({counts[i]:,})" for i in by_size[:MAX_LISTED])
    remedy = f"The label has {len(counts):,} values: {shown}{' and more' * (len(counts) > MAX_LISTED)}. "
    commonest = _sense(levels[by_size[0]])
    event = levels[min(rest, key=lambda i: _sense(levels[i]) == commonest) if chosen is None else chosen]
    others = [levels[i] for i in by_size if levels[i] != event]
    if twins := [quote(level) for level in others if _sense(level) == _sense(event)]:
        remedy += f"If {listed([quote(event), *twins])} mean the same, write them all in one way."
        remedy += " If they differ, list what counts as negative in `negative`." * can_set
    elif len(counts) > (MAX_LISTED if chosen is None else MAX_NEGATIVES):
        remedy += OTHER_COLUMN + " To set one value against the rest, list the rest in `negative`." * can_set
    else:
        against = f", or set {quote(event)} against all the rest with {setting('negative', others)}"
        remedy += f"Correct the cell{against * can_set}."
    table.refuse(
        name, np.isin(classes.codes, strays), "is a third value in a label that must have two", remedy
    )
