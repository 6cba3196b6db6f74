"""Columns whose repeats are one customer, patient or machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from threshgrid.tasks.data import names
from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import identical_rows, join_groups, value_codes
from threshgrid.tasks.data.identifiers import are_whole
from threshgrid.tasks.screening.findings import Entity, EntityEvidence

MIN_NAMED = 4  # values; a column "customer" with three holds kinds of customer
MIN_UNNAMED = 8
MANY = 20  # values. Fewer are as likely to be categories, so they need more evidence
MAX_SHARE = 0.3  # of the rows. A value with more, such as "guest", is not one entity
SHARED_LABEL = (
    0.45  # of a positive's peers are positive too, beyond chance. A merchant's risk gives under 0.3
)
SHARED_VALUES = 0.8  # how alike peers are in a column, where 0 is as strangers and 1 is the same
FEW_ROWS_EACH = 12
MAX_PAIRS = 1000
MAX_COMPARED = 200  # columns


@dataclass(frozen=True, eq=False)
class FoundEntity:
    entity: Entity
    groups: Codes
    is_id: bool  # False for measurements that happen to tell entities apart, and stay features


@dataclass(frozen=True, eq=False)
class _Candidate:
    columns: tuple[str, ...]
    codes: Codes  # -1 where the row names no entity
    is_quantity: bool = False  # neighbouring codes may then be alike for an innocent reason
    may_be_id: bool = True
    is_named: bool = False

    @cached_property
    def sizes(self) -> Codes:
        sizes = np.bincount(self.codes[self.codes >= 0])
        return sizes[sizes > 0]

    @property
    def groups(self) -> Codes:
        """Each row's group. A row that names no entity is one of its own."""
        return np.where(self.codes < 0, self.codes.max() + 1 + np.arange(len(self.codes)), self.codes)


def find_entities(dataset: Dataset, distinct: Flags, excluded: set[str]) -> list[FoundEntity]:
    """The entities that show by name, or else the one that shows best in the `distinct` rows."""
    candidates = [
        candidate
        for candidate in _candidates(dataset, excluded)
        if len(candidate.sizes) >= MIN_NAMED and len(candidate.sizes) <= 0.99 * candidate.sizes.sum()
    ]
    if named := [one for one in candidates if one.is_named]:
        return _joinable([_found(candidate, "name") for candidate in named])
    # An entity's own traits repeat as it does. Its id is no quantity, or else has the most values.
    candidates.sort(
        key=lambda one: (not one.may_be_id, one.is_quantity, -len(one.sizes), _span(dataset, one))
    )
    for candidate in candidates:
        if evidence := _evidence(dataset, candidate, distinct):
            return [_found(candidate, evidence)]
    return []


def _found(candidate: _Candidate, evidence: EntityEvidence) -> FoundEntity:
    entity = Entity(columns=candidate.columns, evidence=evidence)
    return FoundEntity(entity, candidate.groups, candidate.may_be_id)


def _joinable(found: list[FoundEntity]) -> list[FoundEntity]:
    """As many entities as can be kept whole together. Customers and their devices may link all rows."""
    first, *others = sorted(found, key=lambda one: len(np.unique(one.groups)))
    kept, groups = [first], first.groups
    for other in others:
        joined = join_groups(groups, other.groups)
        if np.bincount(joined).max() <= MAX_SHARE * len(joined):
            kept, groups = [*kept, other], joined
    return kept


def _candidates(dataset: Dataset, excluded: set[str]) -> Iterator[_Candidate]:
    for name, column in dataset.left_out.items():
        is_named = column.is_dropped and names.names_an_entity(name)
        yield _Candidate((name,), _without_placeholders(column.codes), column.is_quantity, is_named=is_named)
    for name in dataset.schema.ids:
        if name not in excluded:
            codes, is_quantity = value_codes(name, dataset.extras[name])
            yield _Candidate(
                (name,), _without_placeholders(codes), is_quantity, is_named=names.names_an_entity(name)
            )
    repeating: list[tuple[int, str, Floats]] = []
    for feature, values in dataset.columns():
        name, is_number = feature.column, feature.levels is None
        if name in excluded or not feature.is_whole_column:
            continue
        codes = pd.factorize(values, sort=True)[0].astype(np.int64)
        if is_number and 2 * codes.max() < len(codes):
            repeating.append((codes.max(), name, values))
        if feature.name == name and (not is_number or are_whole(values)):
            may_be_id = not (is_number and names.names_a_trait(name))
            # A few words under "subject" are school subjects, and a few numbers are people.
            are_words = (
                feature.levels and len(feature.levels) < MANY and not re.search(r"\d", feature.levels[0])
            )
            is_named = (
                may_be_id and names.names_an_entity(name) and not (are_words and len(names.words(name)) == 1)
            )
            yield _Candidate((name,), _without_placeholders(codes), is_number, may_be_id, is_named)
    if len(repeating) >= 2:  # with no id, two measurements together may still tell entities apart
        _, columns, both = zip(*sorted(repeating, key=lambda column: -column[0])[:2], strict=True)
        codes = np.where(np.isnan(both).any(axis=0), -1, identical_rows(both))
        yield _Candidate(columns, _without_placeholders(codes), may_be_id=False)


def _without_placeholders(codes: Codes) -> Codes:
    sizes = np.bincount(codes + 1)
    return np.where(sizes[codes + 1] > MAX_SHARE * len(codes), -1, codes)


def _span(dataset: Dataset, candidate: _Candidate) -> float:
    """The range of the candidate's values. Ids lie closer together than measurements do."""
    values = next(
        (v for feature, v in dataset.columns() if feature.name == candidate.columns[0]), np.zeros(1)
    )
    return float(np.nanmax(values) - np.nanmin(values))


def _evidence(dataset: Dataset, candidate: _Candidate, distinct: Flags) -> EntityEvidence | None:
    rows = np.flatnonzero(distinct & (candidate.codes >= 0))
    codes = np.unique(candidate.codes[rows], return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) < MIN_UNNAMED or sizes[sizes > 1].sum() < 0.3 * distinct.sum():
        return None
    if (
        candidate.may_be_id
        and len(sizes) >= MANY
        and _shares_label(codes, dataset.labels[rows], candidate.is_quantity)
    ):
        return "label"
    if any(map(names.names_a_category, candidate.columns)):
        return None
    shared, compared = _shared_columns(dataset, candidate, rows, codes)
    is_plain = 2 * shared >= compared or (candidate.may_be_id and sizes.mean() <= FEW_ROWS_EACH)
    return "values" if shared >= (2 if len(sizes) >= MANY else 3) and is_plain else None


def _shares_label(codes: Codes, labels: Flags, is_quantity: bool) -> bool:
    positives, rows = np.bincount(codes, labels), np.bincount(codes)
    positives[positives.argmax()] = 0  # one value that marks positives is a leak or a risk, not an entity
    with_peers = positives[rows > 1].sum()
    if with_peers < 10 or (positives > 1).sum() < 3:
        return False
    among_peers = (positives * (positives - 1) / np.maximum(rows - 1, 1)).sum() / with_peers
    chance = labels.mean()
    next_door = (positives[:-1] * positives[1:] / rows[1:]).sum() / max(positives[:-1].sum(), 1)
    return bool(among_peers - max(chance, next_door * is_quantity) >= SHARED_LABEL * (1 - chance))


def _shared_columns(dataset: Dataset, candidate: _Candidate, rows: Codes, codes: Codes) -> tuple[int, int]:
    """In how many of the other columns rows with one code are alike, and how many were compared."""
    random = np.random.RandomState(0)
    order = np.lexsort((random.rand(len(rows)), codes))
    pairs, same = np.stack([rows[order[:-1]], rows[order[1:]]]), np.diff(codes[order]) == 0
    peers, neighbours = (
        pairs[:, random.permutation(np.flatnonzero(kind))[:MAX_PAIRS]] for kind in (same, ~same)
    )
    others = [
        (feature, values)
        for feature, values in dataset.columns()
        if feature.column not in candidate.columns and feature.is_whole_column
    ]
    shared = compared = 0
    for feature, values in others[:: len(others) // MAX_COMPARED + 1]:
        between_peers, between_strangers, between_neighbours = (
            _distance(values[first], values[second], feature.levels is None)
            for first, second in (peers, (peers[0], random.permutation(peers[1])), neighbours)
        )
        if between_strangers < 0.02:  # nearly constant
            continue
        compared += 1
        follows_it = candidate.is_quantity and between_neighbours < between_strangers / 2
        shared += between_peers <= (1 - SHARED_VALUES) * between_strangers and not follows_it
    return shared, compared


def _distance(first: Floats, second: Floats, is_number: bool) -> float:
    """The share of pairs that differ or, for numbers, their mean squared difference in rank."""
    ranks = pd.Series(np.concatenate([first, second])).rank(pct=True, na_option="top").to_numpy()
    gaps = ranks[: len(first)] - ranks[len(first) :]
    return float(np.mean(gaps**2 if is_number else gaps != 0))
