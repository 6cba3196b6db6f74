"""What a technique's arms are ranked by, and each fold's value of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid import threshold
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.splits import ClassSizes
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import AREAS, COUNTS
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.results import FOLD, KEYS, counts_of
from threshgrid.tasks.tables.statistics import Floats, Z, row_error
from threshgrid.threshold.measures import SIGNED_MEASURES, Measure
from threshgrid.threshold.objectives import MeasureObjective


@dataclass(frozen=True)
class Yardstick:
    """The measure that a technique's arms are ranked by: its objective, or else the study's `rank_by`."""

    measure: str
    minimizes: bool
    of_counts: Measure | None  # None for an area, and for a cost, which may differ from row to row

    @classmethod
    def of(cls, study: Study, technique: str) -> "Yardstick":
        objective = threshold.parse(technique).objective
        if objective is None:
            return cls.named(study.rank_by)
        measure = objective.measure if isinstance(objective, MeasureObjective) else None
        return cls(objective.name, objective.minimizes, measure)

    @classmethod
    def named(cls, name: str) -> "Yardstick":
        if name in AREAS:
            return cls(name, False, None)
        measure = threshold.MEASURES[name]
        return cls(name, MeasureObjective(measure).minimizes, measure)

    @property
    def sign(self) -> int:
        return -1 if self.minimizes else 1

    @property
    def is_relative(self) -> bool:
        """Whether its margin is a share of the best value.

        Costs have their own unit, and these shares are tiny.
        """
        return self.measure in ("cost", "fpr", "flagged")

    @property
    def columns(self) -> dict[str, Any]:
        """What a table of its values says of it in each row."""
        return {"measure": self.measure, "sign": self.sign, "relative": self.is_relative}

    def values(self, results: pd.DataFrame, prefix: str = "") -> Floats:
        """Each result's value on the test rows or, with the prefix `tune_`, on the tuning rows."""
        if self.of_counts is None:
            return results[f"{prefix}objective"].to_numpy(np.float64)
        return self.of_counts(counts_of(results, prefix))

    def is_pooled(self, splits: Splits) -> bool:
        return splits.kind == "time" and self.of_counts is not None

    def overall(self, results: pd.DataFrame, splits: Splits) -> float:
        """One value for all the folds: their mean or, for periods, the value of their counts added up.

        Periods differ in their positives, and one with few must not count as much as one with many.
        """
        if self.is_pooled(splits):
            results = results[list(COUNTS)].astype(np.float64).sum().to_frame().T
        return float(self.values(results).mean())

    def row_error(self, results: pd.DataFrame, sizes: ClassSizes) -> Floats:
        """The standard error that each value has from the sampling of that many rows."""
        if self.of_counts is None:  # a cost rests mostly on a few missed positives
            return np.asarray(2 * self.values(results) / np.sqrt(sizes.positives))
        return row_error(self.of_counts, counts_of(results), sizes)


def bounds(measure: str) -> tuple[float, float]:
    """The least and the greatest value that a measure can have."""
    return -1 if measure in SIGNED_MEASURES else 0, np.inf if measure == "cost" else 1


def within_range(differences: ArrayLike, measures: ArrayLike) -> Floats:
    """The differences, cut to the widest that two values of their measure can have."""
    widths = [high - low for low, high in map(bounds, np.atleast_1d(measures))]
    return np.clip(np.asarray(differences, dtype=np.float64), np.negative(widths), widths)


def fold_values(
    manifest: Manifest, results: pd.DataFrame, yardstick: Yardstick | None = None
) -> pd.DataFrame:
    """Each fold's `value`, its `credit` and its `row_error`, with the `columns` of the value's yardstick.

    Random folds show the sampling of rows in their own spread, so their error is 0. `yardstick` replaces each
    technique's own. A blend's `head_start` is what chance explains: of many arms that the rows cannot tell
    apart it is most often the best on new ones, and the leader is merely the luckiest.
    """
    sticks = {name: yardstick or Yardstick.of(manifest.study, name) for name in manifest.study.techniques}
    value, (error, head_start) = np.full(len(results), np.nan), np.zeros((2, len(results)))
    parts: dict[Any, Any] = results.groupby(["dataset", "technique"], observed=True).indices
    for (dataset, technique), places in parts.items():
        stick, rows = sticks[technique], results.iloc[places]
        value[places], sizes = stick.values(rows), manifest.tested(dataset)
        if not (splits := manifest.designs[dataset].splits).is_random:
            error[places] = stick.row_error(rows, sizes.split_into(splits.folds))
        if dataset in manifest.blends:
            is_blend = (rows["classifier"] == BLEND).to_numpy()
            head_start[places[is_blend]] = Z * pd.Series(stick.row_error(rows[is_blend], sizes)).mean()
    credit = np.where(results["credit"].isna(), value, results["credit"])
    values = results[[*KEYS, *FOLD]].assign(
        value=value, credit=credit, row_error=error, head_start=head_start
    )
    about = pd.DataFrame([stick.columns for stick in sticks.values()], index=list(sticks))
    return pd.concat([values, about.loc[results["technique"]].set_axis(values.index)], axis="columns")


def area_values(rows: pd.DataFrame, area: str) -> pd.DataFrame:
    """The same for an area under the curves, which needs no threshold."""
    keys = [key for key in (*KEYS, *FOLD) if key in rows]
    return rows[keys].assign(value=rows[area], row_error=0.0, **Yardstick.named(area).columns)
