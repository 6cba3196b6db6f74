"""Held-out scores and decisions, row by row, from what the units stored."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.deploy.choice import ArmNames, Choice, most_trusted, narrow
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.dataset import POSITION
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.units.scoring import sets_for


def held_out_rows(folder: RunFolder, choice: Choice) -> pd.DataFrame:
    """Each row's held-out score and decision, once an iteration.

    A fold with no threshold has no decisions.
    """
    return _rows_behind(choice.selection.folds, folder, choice.manifest, folder.read_ledger())


def every_arms_rows(tables: Tables, names: ArmNames) -> Iterator[tuple[Arm, pd.DataFrame]]:
    """The same for each arm with results, under the question that is named, or else its first."""
    results, manifest, ledger = tables.results, tables.manifest, tables.folder.read_ledger()
    technique = (given := names.get("technique")) and threshold.parse(given).name
    for column, wanted in (
        ("dataset", names.get("dataset")),
        ("technique", technique),
        ("tune_on", names.get("tune_on")),
    ):
        results = narrow(results, column, wanted)
    for coordinates, own in results.groupby(ARM, observed=True):
        own = rows_where(own, technique=min(set(own["technique"]), key=manifest.study.techniques.index))
        own = rows_where(own, tune_on=most_trusted(own["tune_on"]))
        yield manifest.arm_at(coordinates), _rows_behind(own, tables.folder, manifest, ledger)


def _rows_behind(folds: pd.DataFrame, folder: RunFolder, manifest: Manifest, ledger: Ledger) -> pd.DataFrame:
    """The held-out rows behind one arm's results for one question."""
    arm = manifest.arm_at(folds[ARM].iloc[0])
    record = manifest.data[arm.dataset]
    names = np.array([record.columns.negative, record.columns.positive], dtype=object)
    _, test_set = sets_for(arm.recipe, folds["tune_on"].iloc[0])

    parts = []
    for iteration, fold, cut in folds[["iteration", "fold", "threshold"]].itertuples(index=False):
        unit = Unit(arm.recipe.key, iteration, fold)
        scores = folder.read_scores(unit, test_set, ledger[unit].kept)
        if scores is None:
            raise InputError(
                f"{folder.path} does not hold this arm's scores. Run the study again with keep_scores = true."
            )
        part = {"row": scores.rows, "iteration": iteration, "fold": fold}
        part |= {"label": names[scores.labels.astype(int)], "score": scores.values, "threshold": cut}
        decision = None if np.isnan(cut) else names[(scores.values >= cut).astype(int)]
        parts.append(pd.DataFrame(part | {"decision": decision}))

    rows = pd.concat(parts).sort_values(["iteration", "row"], ignore_index=True)
    if not record.extras:
        return rows
    extras = folder.load_dataset(record).extras.iloc[rows["row"]].reset_index(drop=True)
    if POSITION in extras:
        rows["row"] = extras[POSITION]
    return with_ids(rows, extras[list(record.columns.ids)])
