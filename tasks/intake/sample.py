"""The rows of a large table that stand for it in screening: whole entities, and first those with positives.

A row is chosen by a hash of its entity or of its position, so the pieces' sizes have no say.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data import limits, names
from threshgrid.tasks.data.categories import fold, read_categories
from threshgrid.tasks.data.columns import guess_kind
from threshgrid.tasks.data.dataset import Codes, Floats
from threshgrid.tasks.data.encode import row_keys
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
MAX_CLASSES = 8  # of the label's values in one piece. More make it no label, or one of many negatives

Keys = NDArray[np.uint64]
MAX_KEY = 2**53


class Sample(NamedTuple):
    table: Table
    positions: Codes  # of its rows in the whole table
    counts: Floats  # how many rows each stands for


class Entity(NamedTuple):
    """What rows are kept together by."""

    column: str | None = None  # None: each row stands alone
    commonplace: Any = ()  # the keys of values that name no entity

    def keys(self, table: Table, positions: Codes) -> Keys:
        """A hash for each row, below `MAX_KEY`. It is the same for the rows of one entity."""
        if self.column is None:
            return position_keys(positions)
        keys = value_keys(table, self.column)
        alone = np.isnan(keys) | np.isin(keys, self.commonplace)
        keys[alone] = position_keys(positions[alone])
        return keys.astype(np.uint64)


def position_keys(positions: Codes) -> Keys:
    return np.asarray(pd.util.hash_array(positions.astype(np.int64) + 1) >> np.uint64(11))


def value_keys(table: Table, name: str) -> Floats:
    """A hash of each cell, whatever type its file gave it, or NaN for a gap."""
    few, places = table.distinct(name)
    return row_keys(few.text(name, keep_na=True)).take(places)


def draw_sample(pieces: Sequence[Piece], settings: DataSettings, run: Map) -> Sample:
    head = pieces[0].load()
    head = head.keep(np.arange(len(head)) < HEAD_ROWS)
    room = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(head.columns), SAMPLE_ROWS // 10), limits.LARGE_ROWS // 2)
    label, entity = head.find(settings.label, "label"), _likely_entity(head, settings)
    positions, keys, counts = _chosen(pieces, label, entity, room, run)
    if entity.column and len(np.unique(keys)) < MIN_ENTITIES * room:
        positions, _, counts = _chosen(pieces, label, Entity(), room, run)

    shares = np.split(positions, positions.searchsorted([piece.start for piece in pieces[1:]]))
    tables = run(_taken, list(zip(pieces, shares, strict=True)))
    sides = [
        [one for one, piece in zip(tables, pieces, strict=True) if piece.is_test == side]
        for side in (False, True)
    ]
    joined = [
        replace(reduce(lambda first, second: first.append(second, ()), side), appended=None)
        for side in sides
        if side
    ]
    table = joined[0].append(joined[1], ()) if len(joined) > 1 else joined[0]
    return Sample(replace(table, notes=tuple(dict.fromkeys(table.notes))), positions, counts)


def _likely_entity(head: Table, settings: DataSettings) -> Entity:
    """The stated group, or else the column that looks most like ids that repeat."""
    best, chosen = (False, False, 0), Entity()
    for name in [head.find(settings.group, "group")] if settings.group else head.columns:
        is_person = (
            bool(settings.group) or names.names_an_entity(name) or name in map(head.match, settings.entities)
        )
        is_id = is_person or names.names_a_serial(name) or name in map(head.match, settings.ids)
        with suppress(InputError):  # lists and the like
            if is_id or guess_kind(head, name) == "categorical":
                keys, sizes = np.unique(value_keys(head, name), return_counts=True)
                is_common = sizes > MAX_ENTITY_SHARE * len(head)
                repeats = settings.group or len(keys) < 0.999 * len(head)
                if repeats and (is_id or not is_common.any()) and (is_person, is_id, len(keys)) > best:
                    best, chosen = (is_person, is_id, len(keys)), Entity(name, keys[is_common])
    return chosen


def _chosen(
    pieces: Sequence[Piece], label: str, entity: Entity, room: int, run: Map
) -> tuple[Codes, Keys, Floats]:
    """The positions of about `room` rows, their keys, and how many rows each stands for."""
    rows, rare_room = sum(piece.size for piece in pieces), int(RARE_SHARE * room)
    surveys = run(partial(_survey, label, entity, rare_room), pieces)
    sizes: Counter[str] = sum((Counter(found) for found, _ in surveys), Counter())
    usual = max(sizes, key=lambda value: sizes[value], default="")
    found = (keys for _, by_value in surveys for value, keys in by_value.items() if value != usual)
    rare = np.unique(np.concatenate([np.empty(0, np.uint64), *found]))[: rare_room + 1]

    fair = int(MAX_KEY * min(room / rows, 1))
    positions, keys = map(
        np.concatenate, zip(*run(partial(_candidates, entity, rare, fair, rare_room), pieces), strict=True)
    )
    is_rare = np.isin(keys, rare)
    rare_keys = np.sort(keys[is_rare])
    # Where positives are common, a fair sample has enough of them.
    limit = max(int(rare_keys[rare_room]), fair) if len(rare_keys) > rare_room else MAX_KEY
    limits_by_row = np.where(is_rare, limit, fair)
    kept = keys < limits_by_row
    counts = MAX_KEY / limits_by_row[kept]
    return positions[kept], keys[kept], counts * rows / counts.sum()


def _survey(label: str, entity: Entity, most: int, piece: Piece) -> tuple[dict[str, int], dict[str, Keys]]:
    """By the label's value: its rows, and the lowest keys of their entities."""
    table = piece.load()
    few, places = table.distinct(label)
    classes, keys = read_categories(few, label), entity.keys(table, piece.positions)
    codes = classes.codes[places]
    sizes = np.bincount(codes + 1, minlength=len(classes.levels) + 1)[1:]
    present = [code for code in np.argsort(-sizes, kind="stable")[:MAX_CLASSES] if sizes[code]]
    lowest = {
        fold(classes.levels[code]): np.sort(pd.unique(keys[codes == code]))[: most + 1] for code in present
    }
    return {fold(classes.levels[code]): int(sizes[code]) for code in present}, lowest


def _candidates(entity: Entity, rare: Keys, fair: int, most: int, piece: Piece) -> tuple[Codes, Keys]:
    """The rows that a fair sample takes, and the first by key of those whose entity has a positive."""
    keys = entity.keys(piece.load(), piece.positions)
    is_rare = pd.Index(keys).isin(rare)
    if is_rare.sum() > most:
        is_rare &= keys <= np.partition(keys[is_rare], most)[most]
    wanted = is_rare | (keys < fair)
    return piece.positions[wanted], keys[wanted]


def _taken(task: tuple[Piece, Codes]) -> Table:
    piece, positions = task
    wanted = np.zeros(piece.size, dtype=bool)
    wanted[positions - piece.start] = True
    return piece.load().keep(wanted)
