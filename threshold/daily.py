"""A budget of so many cases a day, where a case is a row, or all of one entity's rows on that day."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from threshgrid.threshold.calibration import Calibration
from threshgrid.threshold.errors import DataError
from threshgrid.threshold.measures import MEASURES, Flags, Floats, Indices
from threshgrid.threshold.objectives import MeasureObjective
from threshgrid.threshold.ranking import Ranking
from threshgrid.threshold.techniques import Technique, Tuning

# What a run adds to the user's columns. No file's column starts with a space.
DAYS = " day"
CASES = " case "  # and then the entity's column
SHARES = " share of the day"  # that the scored rows are, and so get of its budget
GOLDEN = (5**0.5 - 1) / 2


class Cases(NamedTuple):
    """Each day's cases, by day and then the most urgent first."""

    leaders: Indices  # each one's row with the highest score
    of_rows: Indices
    days: Floats
    entities: Floats  # NaN for a row that is a case of its own
    budgets: Floats


class TopPerDay(Technique):
    """Flags each day's most urgent cases. A case's priority is the budget less its rank."""

    cuts_scores = False
    needs_whole_batch = True
    outputs = MappingProxyType({"rank": "Int64", "day": "string"})

    def __init__(self, name: str, count: int, by: str | None) -> None:
        super().__init__(name, MeasureObjective(MEASURES["precision"]))
        self.count, self.by = count, by
        self.keys = (DAYS,) if by is None else (DAYS, CASES + by)

    @property
    def flagging(self) -> str:
        return f"{self.count} - rank in its day >= threshold"

    def choose(self, tuning: Tuning) -> float:
        return 0.0

    def priorities(
        self, scores: Floats, calibration: Calibration | None, columns: Mapping[str, ArrayLike]
    ) -> Floats:
        cases = self.cases(scores, columns)
        ranks = np.arange(len(cases.days)) - cases.days.searchsorted(cases.days) + 1
        return np.where(np.isnan(scores), np.nan, (cases.budgets - ranks)[cases.of_rows])

    def ranked(self, ranking: Ranking, calibration: Calibration | None) -> Ranking:
        scores = ranking.scores
        _, labels, priorities = self.reviewed(ranking.positives.member, scores, scores, ranking.columns)
        return Ranking(labels, priorities)

    def shown(self, priorities: Floats, columns: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        days = np.asarray(columns[DAYS], np.float64)
        dates = np.datetime_as_string(days.astype("datetime64[D]")).astype(object)
        dates[np.isnan(days)] = None
        return {"rank": self.count - priorities, "day": dates}

    def queue(self, scores: Floats, priorities: Floats, columns: Mapping[str, ArrayLike]) -> Indices:
        return self.cases(scores, columns).leaders

    def reviewed(
        self, labels: Flags | Floats, scores: Floats, priorities: Floats, columns: Mapping[str, ArrayLike]
    ) -> tuple[Indices, Floats, Floats]:
        """It ranks the cases anew by their scores, as if every entity were blocked once it is caught.

        A case is positive if any of its rows is. Its label is NaN if all of theirs are.
        """
        cases = self.cases(scores, columns)
        outcomes, priorities = np.full((2, len(cases.days)), np.nan)
        np.fmax.at(outcomes, cases.of_rows, labels.astype(np.float64))
        caught = np.empty(0)
        for day in np.split(np.arange(len(cases.days)), np.flatnonzero(np.diff(cases.days)) + 1):
            day = day[~np.isin(cases.entities[day], caught)]
            priorities[day] = cases.budgets[day] - np.arange(1, len(day) + 1)
            caught = np.append(caught, cases.entities[day[(priorities[day] >= 0) & (outcomes[day] == 1)]])
        is_open = ~np.isnan(priorities)
        return cases.leaders[is_open], outcomes[is_open], priorities[is_open]

    def cases(self, scores: Floats, columns: Mapping[str, ArrayLike]) -> Cases:
        if DAYS not in columns:
            raise DataError(f"{self.name!r} needs to know each row's day, so only `threshgrid run` takes it.")
        days = np.nan_to_num(np.asarray(columns[DAYS], np.float64), nan=np.finfo(np.float64).max)
        entities = np.asarray(columns[self.keys[-1]], np.float64) if self.by else np.full(len(days), np.nan)
        by_case = np.lexsort((-scores, entities, days))
        is_first = (np.diff(days[by_case], prepend=np.nan) != 0) | (
            np.diff(entities[by_case], prepend=0.5) != 0
        )
        leaders, of_rows = by_case[is_first], np.empty(len(days), dtype=np.intp)
        # Ties are broken by lot, since a file may list its positives first.
        lots = (np.arange(len(leaders)) - days[leaders].searchsorted(days[leaders])) * GOLDEN % 1
        order = np.lexsort((lots, -scores[leaders], days[leaders]))
        of_rows[by_case], leaders = order.argsort()[is_first.cumsum() - 1], leaders[order]
        shares = np.broadcast_to(np.asarray(columns.get(SHARES, 1.0), np.float64), len(days))
        return Cases(
            leaders, of_rows, days[leaders], entities[leaders], np.rint(self.count * shares[leaders])
        )
