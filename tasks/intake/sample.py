"""The rows of a large table that stand for it in screening: whole entities, and first those with positives.

A row is chosen by a hash of its entity or of its position, so the pieces' sizes have no say.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.categories import fold, read_categories
from threshgrid.tasks.data.columns import ID, guess_kind, read_column
from threshgrid.tasks.data.dataset import Codes, Floats
from threshgrid.tasks.data.design import row_hashes
from threshgrid.tasks.data.encode import row_keys
from threshgrid.tasks.data.identifiers import names_a_serial, names_an_entity
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.intake.pieces import Map, Piece

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 10_000_000
RARE_SHARE = 1 / 3  # of the sample, for the entities that have positives
HEAD_ROWS = 50_000
MIN_ENTITIES = 1 / 200  # for each row of the sample; with fewer, it would miss what they do not have
MAX_ENTITY_SHARE = 0.02  # of the first rows. A value with more, such as "guest", is not one entity
MAX_CLASSES = 50  # of the label's values in one piece. More make it no label
MAX_EXCESS = 3  # times the room, which whole entities may take
MAX_NAMED = 2  # columns with the name of an id, each of which gets a share of the sample
PROBED_IDS = 1_000
ROWS_PER_SCARCE_ENTITY = 2_000
MIN_SCARCE_ENTITIES = 20

Keys = NDArray[np.uint64]
MAX_KEY = 2**53


class TableSample(NamedTuple):
    table: Table
    positions: Codes  # of its rows in the whole table
    counts: Floats  # how many rows each stands for
    draws: dict[str, Floats]  # as a `Dataset` has them


class EntityKeys(NamedTuple):
    """What rows are kept together by."""

    columns: Sequence[str] = ()  # whose values together make an entity. With none, each row stands alone
    commonplace: Any = ()  # the first column's keys that name no entity, as a gap in it does not

    def keys(self, table: Table, positions: Codes) -> Keys:
        """A hash for each row, below `MAX_KEY`. It is the same for the rows of one entity."""
        if not self.columns:
            return position_keys(positions)
        first, *others = (value_keys(table, name) for name in self.columns)
        keys = (
            row_hashes([first, *others]) >> np.uint64(11)
            if others
            else np.nan_to_num(first).astype(np.uint64)
        )
        alone = np.isnan(first) | np.isin(first, self.commonplace)
        keys[alone] = position_keys(positions[alone])
        return keys


class Draw(NamedTuple):
    """A part of the sample, which stands for the whole table by itself."""

    entity: EntityKeys
    positions: Codes
    counts: Floats


class Survey(NamedTuple):
    """The rows of one label value on one side of a fixed split, in one piece."""

    label: str
    side: str
    rows: int
    lowest: Keys  # of their entities


def position_keys(positions: Codes) -> Keys:
    return np.asarray(pd.util.hash_array(positions.astype(np.int64) + 1) >> np.uint64(11))


def value_keys(table: Table, name: str) -> Floats:
    """A hash of each cell, whatever its type, letter case or spacing, or NaN for a gap."""
    few, places = table.distinct(name)
    text = pc.utf8_trim(pc.utf8_normalize(few.text(name, keep_na=True), "NFKD"), "'")
    return row_keys(pc.replace_substring_regex(text, r"[\s\pZ]+", " ")).take(places)


def draw_sample(pieces: Sequence[Piece], settings: DataSettings, run: Map) -> TableSample:
    head = pieces[0].load()
    head = head.keep(np.arange(len(head)) < HEAD_ROWS)
    room = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(head.columns), SAMPLE_ROWS // 10), limits.LARGE_ROWS // 2)
    entities = _likely_entities(head, pieces, run)
    draws = [_drawn(pieces, entity, room // len(entities), run) for entity in entities]
    positions = np.unique(np.concatenate([one.positions for one in draws]))
    counts = np.zeros((len(draws), len(positions)))
    for place, one in enumerate(draws):
        counts[place, positions.searchsorted(one.positions)] = one.counts
    by_entity = {
        one.entity.columns[0]: own for one, own in zip(draws, counts, strict=True) if one.entity.columns
    }

    shares = np.split(positions, positions.searchsorted([piece.start for piece in pieces[1:]]))
    tables = list(zip(run(_taken, list(zip(pieces, shares, strict=True))), pieces, strict=True))
    sides = ([table for table, piece in tables if piece.is_test == side] for side in (False, True))
    own, *tested = (replace(reduce(_joined, side), appended=None) for side in sides if side)
    table = reduce(_joined, tested, own)
    table = replace(table, notes=tuple(dict.fromkeys(table.notes)))
    return TableSample(table, positions, counts.mean(axis=0), by_entity)


def _drawn(pieces: Sequence[Piece], entity: EntityKeys, room: int, run: Map) -> Draw:
    """Whole entities or, if those are too few or too large, single rows."""
    positions, keys, counts = _chosen(pieces, entity, room, run)
    if entity.columns and (len(np.unique(keys)) < MIN_ENTITIES * room or len(keys) > MAX_EXCESS * room):
        return _drawn(pieces, EntityKeys(), room, run)
    return Draw(entity, positions, counts)


def _joined(first: Table, second: Table) -> Table:
    return first.append(second, ())


def _likely_entities(head: Table, pieces: Sequence[Piece], run: Map) -> list[EntityKeys]:
    """The stated group, or else the columns that look most like ids that repeat, by name and by values.

    Small entities hardly repeat in a sample that was drawn by any other column.
    """
    settings = pieces[0].settings
    ranks, found = {}, {}
    for name in [head.find(settings.group, "group")] if settings.group else head.columns:
        is_person = settings.group or names_an_entity(name) or name in map(head.match, settings.entities)
        is_id = is_person or names_a_serial(name) or name in map(head.match, settings.ids)
        with suppress(InputError):  # lists and the like
            keys, sizes = np.unique(value_keys(head, name), return_counts=True)
            is_common = sizes > MAX_ENTITY_SHARE * len(head)
            if is_id or (not is_common.any() and _may_be_ids(head, name)):
                ranks[name], found[name] = (
                    (bool(is_person), bool(is_id), len(keys)),
                    EntityKeys([name], keys[is_common]),
                )
    # A panel may have one row for each entity, and only then a second.
    if single := [
        name for name, (*_, count) in ranks.items() if count > 0.999 * len(head) and not settings.group
    ]:
        firsts = {name: head.written(name)[:PROBED_IDS].drop_null().unique() for name in single}
        for name, rows in zip(
            single, np.sum(run(partial(_occurrences, firsts), pieces), axis=0), strict=True
        ):
            if rows <= 1.05 * len(firsts[name]):
                del ranks[name]
    by_name = nlargest(MAX_NAMED, (name for name in ranks if ranks[name][1]), key=ranks.__getitem__)
    by_values = nlargest(1, ranks, key=lambda name: ranks[name][2])
    return [found[name] for name in dict.fromkeys(by_name + by_values)] or [EntityKeys()]


def _may_be_ids(head: Table, name: str) -> bool:
    return guess_kind(head, name) == "categorical" or read_column(head, name, None, wanted=False) == ID


def _occurrences(values: dict[str, Any], piece: Piece) -> list[int]:
    table = piece.load()
    return [pc.sum(pc.is_in(table.written(name), own)).as_py() for name, own in values.items()]


def _chosen(pieces: Sequence[Piece], entity: EntityKeys, room: int, run: Map) -> tuple[Codes, Keys, Floats]:
    """The positions of about `room` rows, their keys, and how many rows each stands for.

    An entity is taken if its key lies below a limit, which is higher for those that are scarce.
    """
    rows, rare_room = sum(piece.size for piece in pieces), int(RARE_SHARE * room)
    surveys = [one for found in run(partial(_survey, entity, rare_room), pieces) for one in found]
    sizes = sum((Counter({one.label: one.rows}) for one in surveys), Counter[str]())
    usual = {max(sizes, key=sizes.__getitem__, default=""), *map(fold, pieces[0].settings.negative)}
    rare = _lowest([one.lowest for one in surveys if one.label not in usual], rare_room + 1)
    # Each label value needs some entities on each side, however few it has.
    least = room // ROWS_PER_SCARCE_ENTITY + MIN_SCARCE_ENTITIES
    cells = list(dict.fromkeys(one[:2] for one in surveys))[: 2 * MAX_CLASSES]
    scarce = [_lowest([one.lowest for one in surveys if one[:2] == cell], least + 1) for cell in cells]

    fair = int(MAX_KEY * min(room / rows, 1))
    found = run(partial(_candidates, entity, rare, _lowest(scarce, None), fair, rare_room), pieces)
    positions, keys = map(np.concatenate, zip(*found, strict=True))
    bounds = np.full(len(keys), fair, np.uint64)
    for wanted, ordered, most in (
        (rare, np.sort(keys[np.isin(keys, rare)]), rare_room),
        *((one, one, least) for one in scarce),
    ):
        is_wanted = np.isin(keys, wanted)
        bounds[is_wanted] = np.maximum(bounds[is_wanted], ordered[most] if len(ordered) > most else MAX_KEY)
    counts = MAX_KEY / bounds[kept := keys < bounds]
    return positions[kept], keys[kept], counts * rows / counts.sum()


def _lowest(keys: Sequence[Keys], count: int | None) -> Keys:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *keys]))[:count]


def _survey(entity: EntityKeys, most: int, piece: Piece) -> list[Survey]:
    table, settings = piece.load(), piece.settings
    labels, cells = _levels_of(table, table.find(settings.label, "label"))
    sides, places = (
        _levels_of(table, table.find(settings.test_column))
        if settings.test_column
        else ([str(piece.is_test)], 0)
    )
    cells, keys = (
        np.where(cells < 0, -1, cells * len(sides) + np.maximum(places, 0)),
        entity.keys(table, piece.positions),
    )
    commonest = pd.Series(cells[cells >= 0]).value_counts().head(MAX_CLASSES)
    return [
        Survey(
            labels[code // len(sides)],
            sides[code % len(sides)],
            size,
            np.sort(pd.unique(keys[cells == code]))[: most + 1],
        )
        for code, size in zip(commonest.index.tolist(), commonest.tolist(), strict=True)
    ]


def _levels_of(table: Table, name: str) -> tuple[list[str], Codes]:
    """A column's folded values, of which there is at least one, and each row's, or -1 for a gap."""
    few, places = table.distinct(name)
    found = read_categories(few, name)
    return list(map(fold, found.levels)) or [""], found.codes.take(places)


def _candidates(
    entity: EntityKeys, rare: Keys, scarce: Keys, fair: int, most: int, piece: Piece
) -> tuple[Codes, Keys]:
    """The rows that a fair sample takes, and the first by key of the rare and of the scarce entities."""
    keys = entity.keys(piece.load(), piece.positions)
    wanted = keys < fair
    for is_own in map(pd.Index(keys).isin, (rare, scarce)):
        wanted |= is_own & (
            keys <= (np.partition(keys[is_own], most)[most] if is_own.sum() > most else MAX_KEY)
        )
    return piece.positions[wanted], keys[wanted]


def _taken(task: tuple[Piece, Codes]) -> Table:
    piece, positions = task
    wanted = np.zeros(piece.size, dtype=bool)
    wanted[positions - piece.start] = True
    return piece.load().keep(wanted)
