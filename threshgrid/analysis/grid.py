"""One data set's undersampling grid, as arrays by classifier, ratio and fold."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from threshgrid.analysis.wording import some
from threshgrid.tasks.study.model import UNSAMPLED, most_trusted
from threshgrid.tasks.study.ratio import negatives_per_positive
from threshgrid.tasks.tables.columns import ARM, FOLD, OF_MODEL, QUESTION
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.statistics import Floats, Means, least_difference_error, overlaps
from threshgrid.tasks.words import amount, listed

PAPERS_MEASURES = ("f_measure", "g_mean", "mcc", "precision")


class UndersamplingGrid:
    """The results of the paper's kind of arm: no baseline, and random undersampling or none."""

    def __init__(self, tables: Tables, dataset: str) -> None:
        tables = tables.first_round
        manifest, self._results = tables.manifest, tables.results
        self.study, splits = manifest.study, manifest.designs[dataset].splits
        repeats_rows = not splits.is_random and self.study.iterations > 1
        self.overlap, self._folds = np.nan if repeats_rows else overlaps(manifest)[dataset], splits.folds
        self._least_error = least_difference_error(manifest, dataset)
        finished = rows_where(tables.ranking, dataset=dataset).dropna(subset="auprc")
        started = set(finished[ARM].itertuples(index=False, name=None))
        samplers = self.study.samplers.items()
        undersamplers = [name for name, given in samplers if (given.sampler or name) == "undersample"]
        self._arms = [
            arm
            for arm in manifest.arms
            if arm.coordinates in started
            and not (arm.is_baseline or arm.is_blend)
            and arm.sampler in (UNSAMPLED, *undersamplers[:1])
        ]
        self.classifiers = list(dict.fromkeys(arm.classifier for arm in self._arms))
        self.ratios = sorted({arm.ratio for arm in self._arms}, key=negatives_per_positive)
        self.trusted = most_trusted(self.study.tune_on)
        self.tune_on = "fitted" if "fitted" in self.study.tune_on else self.trusted
        self.measures = [name for name in PAPERS_MEASURES if name in self.study.techniques]

    @property
    def scope(self) -> str:
        """Sentences on which arms count, and which do not."""
        return (
            f"They are tested here on {amount(len(self._arms), 'arm')}: {some(self.classifiers, 8)}, at the "
            f"ratio{'s' * (len(self.ratios) > 1)} {listed(self.ratios)}. The one-column baseline, a "
            "blend, other samplers and arms with no results do not count. A difference is a mean over the "
            "classifiers."
        )

    def compares(self, ratio: str, other: str | None = None) -> bool:
        """Whether some classifier ran at that ratio and at the other, or at any other if none is given."""
        at_ratio = {arm.classifier for arm in self._arms if arm.ratio == ratio}
        rest = (arm for arm in self._arms if arm.ratio != ratio and other in (None, arm.ratio))
        return any(arm.classifier in at_ratio for arm in rest)

    def of_models(self, column: str) -> Floats:
        """A column that does not depend on the threshold, such as `auc`."""
        return self._spread(self._models, column)

    def of(self, technique: str, column: str, tune_on: str | None = None) -> Floats:
        """A column of one technique's results, by default on the rows that the paper tuned on."""
        places = self._by_question.get((tune_on or self.tune_on, technique), [])
        return self._spread(self._rows.iloc[places], column)

    def tuned(self, measure: str, tune_on: str | None = None) -> Floats:
        """A measure, at the threshold that was tuned for it."""
        return self.of(measure, measure, tune_on)

    def over_classifiers(self, differences: Floats) -> Means:
        """The mean differences over classifiers and folds, with their intervals.

        Classifiers share their folds, so they are averaged within a fold and add no observations.
        """
        means = Means.of(mean(differences, axis=0), self.overlap)
        return replace(means, least_error=np.where(np.isnan(means.error), 0, self._least_error))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        cells = pd.DataFrame(
            [
                (*a.coordinates, self.classifiers.index(a.classifier), self.ratios.index(a.ratio))
                for a in self._arms
            ],
            columns=[*ARM, "row", "column"],
        ).astype({"row": int, "column": int} | self._results.dtypes[ARM].to_dict())
        wanted = [*ARM, *FOLD, *QUESTION, "threshold", *PAPERS_MEASURES]
        return self._results[[*wanted, *OF_MODEL]].merge(cells, on=ARM)

    @cached_property
    def _models(self) -> pd.DataFrame:
        return self._rows.loc[by_model(self._rows).index]

    @cached_property
    def _by_question(self) -> dict[object, list[int]]:
        return self._rows.groupby(QUESTION, observed=True).indices  # type: ignore[return-value]

    def _spread(self, rows: pd.DataFrame, column: str) -> Floats:
        values = np.full(
            (len(self.classifiers), len(self.ratios), self.study.iterations * self._folds), np.nan
        )
        values[rows["row"], rows["column"], rows["iteration"] * self._folds + rows["fold"]] = rows[column]
        return values


def mean(values: Floats, axis: int = -1) -> Floats:
    """The mean along the axis, of the values that are not NaN."""
    return Means.of(np.moveaxis(values, axis, -1), np.nan).mean
