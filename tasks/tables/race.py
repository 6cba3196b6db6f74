"""The heat of a race: its results, its ranking, and the luck that a finalist may owe to it.

In the heat each arm is fitted once on each of a few folds. In place of inner fits, a fold's threshold is
tuned on the other folds' scores, or on earlier periods'. The arms are then ranked as in the final.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.tables.columns import ARM, FOLD, KEYS
from threshgrid.tasks.tables.constraints import coarse_arms, constraint_table
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.promise import LUCK, picked_elsewhere
from threshgrid.tasks.tables.standings import HANDICAPS, on_shared_folds, rank_arms
from threshgrid.tasks.tables.yardstick import Yardstick, fold_values

FORETOLD_BY_AUPRC = ("f_measure", "mcc", "kappa")
RACE_COLUMNS = [
    *ARM,
    "technique",
    "measure",
    "rank",
    "folds",
    "score",
    "credit",
    "auprc",
    "auc",
    "short",
    "outcome",
]


@dataclass(frozen=True, eq=False)
class Heats:
    """The heats of a study's data sets. `results` is what `gather_heats` gives."""

    manifest: Manifest
    results: pd.DataFrame

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """Each data set's arms by the first technique, best first. AUPRC settles ties."""
        manifest, results = self.manifest, self._deciding
        table = rank_arms(
            manifest,
            on_shared_folds(self._values),
            constraint_table(manifest, results),
            coarse_arms(manifest, results),
        )
        table = table.join(results.groupby(KEYS, observed=True)[["auprc", "auc"]].mean(), on=KEYS)
        table = table.assign(loss=table["loss"].round(12), gap=1 - table["auprc"])
        table = table.sort_values(["dataset", *HANDICAPS, "loss", "gap"], kind="stable", ignore_index=True)
        return table.assign(rank=table.groupby("dataset", observed=True).cumcount() + 1)

    def in_order(self, dataset: str) -> list[Arm]:
        """The data set's arms that finished the heat, in the order of their claims to the final.

        That is their rank. But where AUPRC foretells the technique's measure, its leader comes second,
        since a few folds measure it far more steadily.
        """
        ranked = rows_where(self.ranked, dataset=dataset)
        arms = list(map(self.manifest.arm_at, ranked[ARM].itertuples(index=False)))
        rivals = [
            (arm, auprc) for arm, auprc in zip(arms, ranked["auprc"], strict=True) if not arm.is_baseline
        ]
        if not rivals or self.manifest.study.techniques[0] not in FORETOLD_BY_AUPRC:
            return arms
        leaders = rivals[0][0], max(rivals, key=lambda rival: rival[1])[0]
        return sorted(arms, key=lambda arm: arm not in leaders)

    def table(self) -> pd.DataFrame:
        """The ranking with each arm's `outcome`, and last the arms that did not finish the heat."""
        decided = [arm for arm in self.manifest.arms if arm.stage not in (None, "heat")]
        if not decided:
            return pd.DataFrame(columns=RACE_COLUMNS)
        outcomes = pd.DataFrame(
            [(*arm.coordinates, arm.stage) for arm in decided], columns=[*ARM, "outcome"]
        ).astype(self.results.dtypes[ARM].to_dict())
        table = outcomes.merge(self.ranked, on=ARM, how="left").astype({"rank": "Int64", "folds": "Int64"})
        return table.sort_values(["dataset", "rank"], ignore_index=True)[RACE_COLUMNS]

    def beaten_by(self, finalists: pd.DataFrame) -> pd.DataFrame:
        """The rows of the ranking for the dropped arms that were behind the best of these finalists."""
        own = self.ranked.merge(finalists[ARM]).head(1)
        if own.empty:
            return own
        behind = rows_where(self.ranked, dataset=own["dataset"].iloc[0]).iloc[own["rank"].iloc[0] :]
        arms = map(self.manifest.arm_at, behind[ARM].itertuples(index=False))
        return behind.loc[[arm.stage == "dropped" for arm in arms]]

    def luck(self, finalists: pd.DataFrame, technique: str) -> pd.Series:
        """What a pick among the finalists gains on an average fold, because that fold helped to choose them.

        Each fold's arm is picked on the other folds twice: from the finalists, and from them and the arms
        that they beat. The difference between the two, on the fold itself, is the luck.
        """
        beaten = self.beaten_by(finalists).merge(self.ranked.merge(finalists[ARM]).head(1)[HANDICAPS])
        stick = Yardstick.of(self.manifest.study, self.manifest.study.techniques[0])
        deciding = self._deciding.assign(credit=self._values["credit"]).dropna(subset="threshold")
        asked = rows_where(self.results, technique=technique).dropna(subset="threshold")

        def picked(arms: pd.DataFrame) -> pd.DataFrame:
            picks = picked_elsewhere(deciding.merge(arms), stick)
            return asked.merge(picks[[*ARM, *FOLD]]).set_index("fold")[LUCK].astype(np.float64)

        return (picked(finalists[ARM]) - picked(pd.concat([finalists[ARM], beaten[ARM]]))).mean().fillna(0)

    @cached_property
    def _values(self) -> pd.DataFrame:
        return fold_values(self.manifest, self._deciding, self._deciding["credit"])

    @cached_property
    def _deciding(self) -> pd.DataFrame:
        return rows_where(self.results, technique=self.manifest.study.techniques[0]).reset_index(drop=True)
