"""Text values, and which spellings count as the same one."""

import re
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.schema import Column
from threshgrid.tasks.data.table import Table, fold_name, matches

WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:\.0*|,00?)?")
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(?:e[-+]?\d{1,3})?")
YES = ("1", "true", "yes", "y", "t")
NO = ("0", "false", "no", "n", "f")
REGIONS = "EU|EMEA|APAC|LATAM|OC"  # beside these, NA is North America
HASHED = "hashed:"
HASH_LENGTH = 16
UNSEEN = -1  # in place of the index of a level that training never saw


def fold(value: object) -> str:
    """What is left of a value without letter case, spare spaces, single quotes, or the zeros of 1.0."""
    if (text := str(value)).isascii() and text.isalnum():  # as nearly all codes are
        return text.lower()
    text = fold_name(text)
    if len(text) > 2 and text[0] == text[-1] == "'":
        text = text[1:-1]
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text


def meaning(value: object) -> Decimal | str:
    """What a value still says once a program has rewritten it, as 01234 to 1234, or True to 1."""
    text = fold(normalize("NFKC", str(value)).rstrip(". "))
    if text in YES[:3] or text in NO[:3]:
        return Decimal(text in YES)
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else text


@dataclass(frozen=True, eq=False)
class Categories:
    levels: tuple[str, ...]  # sorted, each in its commonest spelling
    codes: NDArray[np.int64]  # -1 where missing
    aliases: dict[str, str] = field(default_factory=dict)  # the level for each code of a labelled column

    @property
    def missing(self) -> NDArray[np.bool_]:
        return self.codes < 0

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes[~self.missing], minlength=len(self.levels))


@dataclass(frozen=True, eq=False)
class KnownLevels:
    """The levels of a training column, to be found again however a new file spells them."""

    levels: Sequence[str]
    aliases: Mapping[str, str]
    salt: str = ""  # with which the rare levels are hashed

    def index(self, value: str) -> int:
        """The index of the level that a value stands for, or `UNSEEN`."""
        found = self._by_spelling.get(self._as_stored(value))
        return self._by_meaning.get(self._hash(meaning(value)), UNSEEN) if found is None else found

    def first_of(self, *words: str) -> int:
        """The index for the first of the words that stands for a level, or `UNSEEN`."""
        return next((index for index in map(self.index, words) if index != UNSEEN), UNSEEN)

    def hashed(self, level: str) -> str:
        """What stands for a level in a saved model: hashes of its spelling and of its meaning."""
        return f"{HASHED}{self._hash(fold(level))}{self._hash(meaning(level))}"

    def _hash(self, key: Decimal | str) -> str:
        return _hash(key, self.salt)

    def _is_hashed(self, level: str) -> bool:
        return bool(self.salt) and level.startswith(HASHED)

    def _as_stored(self, value: str) -> str:
        """The value's folded spelling or, if it is a rare level, what stands for that."""
        folded = fold(value)
        return self._by_hash.get(self._hash(folded), folded) if self._by_hash else folded

    def read(self, table: Table, name: str) -> NDArray[np.float64]:
        """Each row's index, or NaN where it is missing."""
        # Without aliases no row can be refused, so none needs its number.
        if self.aliases or name in table.value_labels:
            return self._read(table, name)
        few, places = table.distinct(name)
        text = few.text(name, keep_na=self.keeps_na)
        found = np.array([self._as_spelled.get(cell, np.nan) for cell in text.to_pylist()], np.float64)
        if (is_other := np.isnan(found) & np.asarray(text.is_valid())).any():
            found[is_other] = self._read(few.keep(is_other), name)
        return found.take(places)

    def _read(self, table: Table, name: str) -> NDArray[np.float64]:
        labels = table.value_labels.get(name, {})
        if not self.aliases and set(map(self._as_stored, labels)) >= self._by_spelling.keys():  # bare codes
            table = replace(table, value_labels={})
        found = read_categories(table, name, keep_na=self.keeps_na)
        by_code = {fold(level): self.index(code) for code, level in found.aliases.items()}
        spelled = found.levels if labels else self._labels_for(table, name, found)
        indices = [
            by_code.get(fold(level), UNSEEN) if (index := self.index(level)) == UNSEEN else index
            for level in spelled
        ]
        return np.array([*indices, np.nan])[found.codes]

    def _labels_for(self, table: Table, name: str, found: Categories) -> Sequence[str]:
        """Bare values as labels. Where code 1 has the label "0", the column must show which it holds."""
        if not self.aliases:
            return found.levels
        values, labels = list(map(fold, found.levels)), set(map(fold, self.levels))
        stored = list(map(self._as_stored, values))
        are_codes, are_labels = self.aliases.keys() >= set(values), labels >= set(stored)
        if are_codes and not are_labels:
            return [self.aliases[value] for value in values]
        clashes = [
            own in labels and fold(self.aliases.get(value, own)) != own
            for value, own in zip(values, stored, strict=True)
        ]
        if are_codes or not are_labels:
            remedy = "Save the rows in the training file's format, which keeps codes and labels apart."
            table.refuse(
                name,
                np.array([*clashes, False])[found.codes],
                "could be one value's code or another value's label",
                remedy,
            )
        return found.levels

    @cached_property
    def keeps_na(self) -> bool:
        if self.salt or self.aliases:
            return self._as_stored("na") in self._by_spelling
        return any(fold(level) == "na" for level in self.levels if len(level) <= len("'na'"))

    @cached_property
    def _as_spelled(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels) if not self._is_hashed(level)}

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        levels = {one if self._is_hashed(one) else fold(one): index for index, one in enumerate(self.levels)}
        return {code: levels[fold(level)] for code, level in self.aliases.items()} | levels

    @cached_property
    def _by_hash(self) -> dict[str, str]:
        return {level[len(HASHED) : -HASH_LENGTH]: level for level in filter(self._is_hashed, self.levels)}

    @cached_property
    def _by_meaning(self) -> dict[str, int]:
        meanings = [
            one[-HASH_LENGTH:] if self._is_hashed(one) else self._hash(meaning(one)) for one in self.levels
        ]
        counts = Counter(meanings)
        return {key: index for index, key in enumerate(meanings) if counts[key] == 1}


def known_levels(column: Column) -> KnownLevels:
    """The column's levels, whose lookups a process builds once."""
    return _known_levels(column.levels or (), tuple(column.aliases.items()), column.salt)


@lru_cache(maxsize=256)
def _known_levels(levels: tuple[str, ...], aliases: tuple[tuple[str, str], ...], salt: str) -> KnownLevels:
    return KnownLevels(levels, dict(aliases), salt)


def with_rare_levels_hashed(column: Column, is_common: NDArray[np.bool_]) -> Column:
    """The column as a saved model keeps it, which still knows each level but names only the common ones."""
    if column.levels is None or column.salt:
        return column
    known = KnownLevels(column.levels, column.aliases, secrets.token_hex(16))
    levels = [one if keep else known.hashed(one) for one, keep in zip(column.levels, is_common, strict=True)]
    aliases = {code: levels[known.index(level)] for code, level in column.aliases.items()}
    return column.model_copy(update={"levels": tuple(levels), "aliases": aliases, "salt": known.salt})


def entity_key(value: object, salt: str) -> float:
    """A salted hash of an id, however it is spelled, that fits a float."""
    return float(int(_hash(meaning(value), salt), 16) >> 11)


def _hash(key: Decimal | str, salt: str) -> str:
    text = repr(key.as_integer_ratio() if isinstance(key, Decimal) else key)
    return blake2b(text.encode(), key=salt.encode(), digest_size=HASH_LENGTH // 2).hexdigest()


def read_categories(table: Table, name: str, *, keep_na: bool = False) -> Categories:
    """A column's levels and each row's. A code that the file labels goes by its label."""
    text, labels = table.text(name, keep_na=keep_na), table.value_labels.get(name, {})
    tally = pc.value_counts(text.drop_null())
    spellings = tally.field("values").take(pc.array_sort_indices(tally.field("counts"), "descending"))
    written = spellings.to_pylist()
    words = [labels.get(word, word) for word in written]
    keys = list(map(fold, words))
    commonest = dict(zip(reversed(keys), reversed(words), strict=True))
    order = {key: index for index, key in enumerate(sorted(commonest))}
    codes = np.array([*(order[key] for key in keys), -1], dtype=np.int64)
    return Categories(
        levels=tuple(commonest[key] for key in order),
        codes=codes[np.asarray(pc.index_in(text, spellings).fill_null(-1))],
        aliases={code: labels[code] for code in written if code in labels},
    )


def na_is_a_level(table: Table, name: str) -> bool:
    """Whether NA is a value in a column: the file declares its categories, or they are like EU and APAC."""
    cells = table.columns[name]
    if pa.types.is_dictionary(cells.type):
        return True
    return bool(matches(pc.utf8_trim_whitespace(table.written(name)[:1000]), REGIONS).any())
