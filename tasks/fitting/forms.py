"""Choosing and fitting the terms that suit trees, or a smooth model, from training rows alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations, islice, product
from math import comb
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit, rel_entr

from threshgrid.tasks.data.dataset import MANY_LEVELS, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.fitting.encoder import MIN_LEVEL_ROWS, MISSING_LEVEL, Matrix
from threshgrid.tasks.fitting.splits import Rows, Split
from threshgrid.tasks.fitting.terms import (
    MAX_CODE,
    OPERATIONS,
    Deviation,
    Formula,
    Indicator,
    Lookup,
    Scaled,
    Term,
    Terms,
    Value,
    level_keys,
)
from threshgrid.tasks.study.learners import Form

TREES: dict[str, Any] = {
    "n_estimators": 25,
    "learning_rate": 0.15,
    "num_leaves": 12,
    "max_bin": 31,
    "reg_lambda": 2,
    "colsample_bytree": 0.5,
}
MAX_PAIRED = 30  # features
MAX_PAIRS = 6
MAX_CELLS = 2_000  # of one pair
MAX_VALUES = 20  # of a whole number that counts as a category, such as a year
MIN_SURPRISE = 3.0  # standard deviations
SMALL_CELL = 2.0  # about as many positives

# How many of the most telling features are combined
COMBINED_NUMBERS = 7
CROSSED_CATEGORIES = 5
COMPARED = 3  # numbers, each against its usual value in as many categories

MAX_INDICATORS = 40  # for each category
ALL_INDICATORS = 250
MIN_LEVEL_SHARE = 0.001  # of the rows, for an indicator
PRIOR_ROWS = (2, 200)  # the least and the most that pull a level's share towards that of all rows
SAMPLED_ROWS = 10_000  # of each class, for ranking the features; of all rows, for scaling
WEIGHED_ROWS = 1_000  # of each class, for weighing a formula against its two numbers
CLEAR = 3.0  # standard errors by which a share or count must beat chance
JOINT_GAIN = 1.25


class Telling(NamedTuple):
    """Features by their places, the most telling first."""

    numbers: list[int]
    categories: list[int]
    pairs: list[tuple[int, int]]  # that tell what neither does apart, as a month and a year may


def find_telling(matrix: Matrix, labels: Flags, weights: Floats, levels: dict[int, Codes]) -> Telling:
    """`matrix` has a column for each feature, and `levels` has the categories' codes.

    Single features rank by what the trees gain from them, and pairs by how far the trees err in their cells.
    """
    from threshgrid.tasks.fitting.boosting import LightGBM  # slow to import

    trees = LightGBM(min_child_samples=min(20, len(labels) // 10), **TREES).fit(matrix, labels, weights)
    gains = trees.booster_.feature_importance("gain")
    order = np.argsort(-gains, kind="stable").tolist()
    found = ((place, levels[place] if place in levels else _as_levels(matrix[:, place])) for place in order)
    codes = dict(islice(((place, one) for place, one in found if one is not None), MAX_PAIRED))

    risk = trees.predict_proba(matrix)[:, 1]
    errors, variances = weights * (labels - risk), weights**2 * risk * (1 - risk)
    sizes = {place: int(one.max()) + 1 for place, one in codes.items()}
    surprises = {
        (one, other): _surprise(codes[one] * sizes[other] + codes[other], errors, variances)
        for one, other in combinations(codes, 2)
        if sizes[one] * sizes[other] <= MAX_CELLS
    }
    pairs = sorted(surprises, key=lambda pair: -surprises[pair])[:MAX_PAIRS]
    return Telling(
        [place for place in order if place not in levels and gains[place]],
        [place for place in order if place in levels],
        [pair for pair in pairs if surprises[pair] > MIN_SURPRISE],
    )


def information(values: Floats, labels: Flags) -> float:
    """The mutual information of the label and the values' deciles. Gaps lie beyond the last."""
    deciles = np.sort(values)[len(values) * np.arange(1, 10) // 10].searchsorted(values)
    shares = np.bincount(2 * deciles + labels, minlength=20).reshape(-1, 2) / len(values)
    return float(rel_entr(shares, np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum())


def _as_levels(numbers: Matrix) -> Codes | None:
    """A code for each row, if the numbers are few, whole and not negative."""
    codes, values = pd.factorize(numbers)
    are_levels = len(values) <= MAX_VALUES and np.all((values >= 0) & (values < MAX_CODE) & (values % 1 == 0))
    return codes + 1 if are_levels else None


def _surprise(cells: Codes, errors: Floats, variances: Floats) -> float:
    """How far the cells' squared errors exceed what chance gives. A small cell counts for little."""
    sums, spreads = np.bincount(cells, errors), np.bincount(cells, variances)
    expected = spreads / (spreads + SMALL_CELL)
    excess = (sums**2 / (spreads + SMALL_CELL) - expected).sum()
    return float(excess / np.sqrt(2 * expected @ expected + 1))


class FormedRows:
    """Training rows with the terms of one form, and with values of them that no row's own label has touched.

    `parts` splits the rows, by their positions. Each row's shares of positives come from the `train` side of
    the split that tests it. With `is_complete`, trees too get terms that are scaled and have no gaps.
    """

    def __init__(
        self, dataset: Dataset, rows: Rows, parts: Sequence[Split], form: Form, *, is_complete: bool = False
    ) -> None:
        self._dataset, self._rows, self._parts = dataset, rows, parts
        self._features, self._labels = dataset.features.T.take(rows, axis=1).T, dataset.labels[rows]
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        self._weights = weights / weights.mean()
        self._prior = float(np.average(self._labels, weights=self._weights))
        self._levels = {
            place: self._levels_of(place)
            for place, feature in enumerate(dataset.schema.features)
            if feature.levels is not None
        }
        self._own: dict[int, Floats] = {}  # by the id of a term: its values for these rows, where they differ
        self._by_part: dict[tuple[int, ...], list[Floats]] = {}  # each share, as each of the parts knows it
        terms = self._plain
        if form != "plain":
            terms = list(self._for_trees() if form == "trees" else self._for_smooth())
        terms = self._without_noise(terms) or terms
        joint = tuple(dict.fromkeys(self._joint(terms)))
        if is_complete or form != "trees":
            terms = [part for term in terms for part in self._completed(term)]
        self.encoder = Terms(tuple(terms), joint)

    def encode(self, rows: Rows, dtype: type[np.floating], order: Literal["C", "F"]) -> Matrix:
        """Some of the rows, as a model should be fitted on them. A row may be repeated."""
        return np.asarray(self._matrix(self.encoder.terms, self._rows.searchsorted(rows), dtype), order=order)

    def encoder_for(self, part: int) -> Terms:
        """The plain form's encoder for further training rows that go with one of the parts."""
        return Terms(
            tuple(
                replace(term, values=tuple(self._by_part[term.places][part].tolist()))
                if isinstance(term, Lookup)
                else term
                for term in self.encoder.terms
            )
        )

    def _for_trees(self) -> Iterator[Term]:
        numbers, categories, pairs = self._telling
        yield from self._plain
        yield from map(self._count, filter(self._has_many_levels, self._levels))
        for (left, right), operation in product(combinations(numbers[:COMBINED_NUMBERS], 2), OPERATIONS):
            yield Formula(left, operation, right)
        crossed = dict.fromkeys([*pairs, *combinations(categories[:CROSSED_CATEGORIES], 2)])
        yield from (self._share(*pair) for pair in crossed if self._repeats(pair))
        for deviation in self._deviations(categories[:COMPARED]):
            yield from (deviation, replace(deviation, signed=True))

    def _for_smooth(self) -> Iterator[Term]:
        yield from self._plain
        sizes = {}
        for place, (keys, codes) in self._levels.items():
            counts = np.bincount(codes)
            commonest = np.argsort(-counts, kind="stable")[: MAX_INDICATORS * (len(keys) > 2)]
            for code in commonest[counts[commonest] >= max(MIN_LEVEL_ROWS, MIN_LEVEL_SHARE * len(codes))]:
                sizes[Indicator(place, float(keys[code] + MISSING_LEVEL))] = counts[code]
        largest = set(sorted(sizes, key=lambda one: -sizes[one])[:ALL_INDICATORS])
        yield from (one for one in sizes if one in largest)
        yield from (self._share(*pair) for pair in self._telling.pairs)
        yield from self._deviations(list(filter(self._has_many_levels, self._telling.categories[:COMPARED])))

    def _without_noise(self, terms: list[Term]) -> list[Term]:
        """The terms, less those of a category with many levels that do no better than chance."""
        errors, idle = self._weights * (self._labels - self._prior), set()
        for term in terms:
            if isinstance(term, Lookup) and len(term.places) == 1 and len(term.keys) > MAX_INDICATORS:
                own = self._own[id(term)] - self._own[id(term)].mean()
                if abs(own @ errors) <= CLEAR * np.sqrt(own @ own * errors.var()):
                    idle.add(id(term))
        mute = {place for place, share in enumerate(self._plain) if id(share) in idle}

        def is_noise(term: Term) -> bool:
            if isinstance(term, Deviation) and term.usual.places[0] in mute:
                return self._tells(term) <= JOINT_GAIN * self._tells(term.number)
            return id(term) in idle or (isinstance(term, Indicator) and term.place in mute)

        return [term for term in terms if not is_noise(term)]

    def _joint(self, terms: Sequence[Term]) -> Iterator[Formula]:
        alone = cache(lambda place: self._tells(Value(place)))
        for term in terms:
            if isinstance(formula := term.number if isinstance(term, Deviation) else term, Formula):
                apart = alone(formula.left) + alone(formula.right)
                if self._tells(term) > JOINT_GAIN * apart:
                    yield formula

    def _tells(self, term: Term) -> float:
        features, labels = self._weighed
        return information(term.of(features), labels)

    @cached_property
    def _weighed(self) -> tuple[Floats, Flags]:
        rows = self._some_of_each_class(WEIGHED_ROWS)
        return np.asfortranarray(self._features[rows]), self._labels[rows]

    def _some_of_each_class(self, most: int) -> Rows:
        classes = np.flatnonzero(self._labels), np.flatnonzero(~self._labels)
        return np.concatenate([members[:: len(members) // most + 1] for members in classes])

    def _repeats(self, places: tuple[int, ...]) -> bool:
        """Whether rows share their levels in these categories often enough for a share to say anything."""
        return 2 * len(pd.unique(level_keys(self._features, places))) <= len(self._features)

    def _has_many_levels(self, place: int) -> bool:
        return len(self._levels[place][0]) > MANY_LEVELS

    @cached_property
    def _plain(self) -> list[Term]:
        """A term for each feature: a number as it is, and a category as its levels' shares of positives."""

        def term(place: int) -> Term:
            if place not in self._levels:
                return Value(place)
            keys, _ = self._levels[place]
            return self._share(place) if len(keys) > 2 else Indicator(place, float(keys[-1] + MISSING_LEVEL))

        return list(map(term, range(self._features.shape[1])))

    @cached_property
    def _telling(self) -> Telling:
        rows = [self._rows, *(part.test for part in self._parts)]
        return self._dataset.fitted_once(rows, Telling, self._find_telling)

    def _find_telling(self) -> Telling:
        rows = self._some_of_each_class(SAMPLED_ROWS)
        matrix = self._matrix(self._plain, rows, np.float32)
        levels = {place: codes[rows] for place, (_, codes) in self._levels.items()}
        return find_telling(matrix, self._labels[rows], self._weights[rows], levels)

    def _share(self, *places: int) -> Lookup:
        """How far each level's share of positives lies from that of all rows, in log-odds."""
        keys, codes = self._levels[places[0]] if len(places) == 1 else self._levels_of(*places)
        prior, cells = self._prior, 2 * codes + self._labels

        def totals(rows: Rows | slice) -> tuple[Floats, Floats]:
            counts: Any = np.bincount(cells[rows], self._weights[rows], 2 * len(keys)).reshape(-1, 2)
            return counts[:, 1], counts.sum(axis=1)

        # The more the levels differ beyond chance, the less they are pulled together.
        (positives, sizes), noise = totals(slice(None)), prior * (1 - prior)
        scatter = ((positives - prior * sizes) ** 2 / np.maximum(sizes, 1e-9)).sum() - noise * (len(keys) - 1)
        pull = np.clip(noise * len(codes) / max(scatter, 1e-9), *PRIOR_ROWS)

        def lifts(positives: Floats, sizes: Floats) -> Floats:
            return np.asarray(logit((positives + pull * prior) / (sizes + pull)) - logit(prior))

        own, share = np.zeros(len(codes)), _lookup(places, keys, lifts(positives, sizes), 0)
        self._by_part[places] = [lifts(*totals(known)) for known, _ in self._parts]
        for values, (_, part) in zip(self._by_part[places], self._parts, strict=True):
            own[part] = values[codes[part]]
        return self._with_own(share, own)

    def _count(self, place: int) -> Lookup:
        """How many training rows have each level, on a log scale. A row does not count itself."""
        keys, codes = self._levels[place]
        counts = np.bincount(codes)
        return self._with_own(_lookup((place,), keys, np.log1p(counts), 0), np.log(counts)[codes])

    def _deviations(self, categories: Sequence[int]) -> Iterator[Deviation]:
        """The best numbers and their ratios, such as a unit price, against their categories' medians."""
        if not (categories and (best := self._telling.numbers[:COMPARED])):
            return
        ratios = (Formula(left, "/", right) for left, right in combinations(best, 2))
        numbers: list[Value | Formula] = [*map(Value, best), *ratios]
        table = pd.DataFrame(dict(enumerate(number.of(self._features) for number in numbers)))
        for place in categories:
            keys, codes = self._levels[place]
            medians = table.groupby(codes).median().fillna(overall := table.median().fillna(0))
            for index, number in enumerate(numbers):
                usual = _lookup((place,), keys, medians[index].to_numpy(), overall[index])
                yield Deviation(number, usual, signed=False)

    def _completed(self, term: Term) -> Iterator[Term]:
        """The term on a scale near 1, and an indicator of a number's gaps."""
        if not isinstance(term, Value | Formula | Deviation):
            yield term
            return
        sample = self._features[:: len(self._features) // SAMPLED_ROWS + 1]
        values = term.of(sample)
        is_known = ~np.isnan(values)
        distinct = np.unique(values[is_known]) if is_known.any() else np.zeros(1)  # a marker counts once
        middle = float(np.median(distinct))
        scaled = Scaled(term, middle, 1.5 * float(np.median(np.abs(distinct - middle))) or 1.0)
        yield replace(scaled, mean=float(scaled.of(sample).sum() / max(is_known.sum(), 1)))
        if isinstance(term, Value) and np.isnan(term.of(self._features)).any():
            yield Indicator(term.place, MISSING_LEVEL)

    def _levels_of(self, *places: int) -> tuple[Codes, Codes]:
        """The keys that occur, and each row's place among them."""
        codes, keys = pd.factorize(level_keys(self._features, places), sort=True)
        return np.asarray(keys), codes

    def _with_own(self, term: Lookup, values: Floats) -> Lookup:
        self._own[id(term)] = values.astype(np.float32)
        return term

    def _matrix(self, terms: Sequence[Term], positions: Rows, dtype: type[np.floating]) -> Matrix:
        is_whole = np.array_equal(positions, np.arange(len(self._rows)))
        features = self._features if is_whole else self._features.T.take(positions, axis=1).T
        matrix = np.empty((len(positions), len(terms)), dtype=dtype, order="F")
        for index, term in enumerate(terms):
            own = self._own.get(id(term))
            matrix[:, index] = term.of(features) if own is None else own[positions]
        return matrix


def width_of(schema: Schema, form: Form | None) -> int:
    """About how many columns a learner gets in that form."""
    levels = [len(feature.levels) for feature in schema.features if feature.levels]
    numbers = min(len(schema.features) - len(levels), COMBINED_NUMBERS)
    added = {
        None: schema.width - len(schema.features),
        "plain": 0,
        "smooth": min(sum(min(count, MAX_INDICATORS) for count in levels), ALL_INDICATORS),
        "trees": len(OPERATIONS) * comb(numbers, 2) + 4 * min(numbers, COMPARED) * min(len(levels), COMPARED),
    }
    return len(schema.features) + added[form]


def _lookup(places: tuple[int, ...], keys: Codes, values: Floats, other: float) -> Lookup:
    return Lookup(places, tuple(keys.tolist()), tuple(values.tolist()), float(other))
