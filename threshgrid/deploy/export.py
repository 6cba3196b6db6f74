"""Held-out scores and decisions, row by row, from what the units stored."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.deploy.choice import ArmNames, Choice, narrow
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.dataset import POSITION
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.calibrated import priorities
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.threshold.daily import TopPerDay


def held_out_rows(folder: RunFolder, choice: Choice) -> pd.DataFrame:
    """Each row's held-out score and decision, once an iteration.

    A fold with no threshold has no decisions.
    """
    return _rows_behind(choice.selection.folds, folder, choice.manifest, Scorebook(folder, choice.manifest))


def every_arms_rows(tables: Tables, names: ArmNames) -> Iterator[tuple[Arm, pd.DataFrame]]:
    """The same for each arm with results, under the question that is named, or else its first."""
    results, manifest = tables.results, tables.manifest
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
        yield manifest.arm_at(coordinates), _rows_behind(own, tables.folder, manifest, tables.scores)


def _rows_behind(
    results: pd.DataFrame, folder: RunFolder, manifest: Manifest, book: Scorebook
) -> pd.DataFrame:
    """The held-out rows behind one arm's results for one question."""
    arm, technique = manifest.arm_at(results[ARM].iloc[0]), threshold.parse(results["technique"].iloc[0])
    record = manifest.data[arm.dataset]
    names = np.array([record.columns.negative, record.columns.positive], dtype=object)
    if len(folds := list(book.behind(results))) < len(results):
        raise InputError(
            f"{folder.path} does not hold this arm's scores. Run the study again with keep_scores = true."
        )

    parts = []
    for fold in folds:
        scores, cut = fold.scores, fold.results["threshold"].item()
        part = {"row": scores.rows, "iteration": fold.unit.iteration, "fold": fold.unit.fold}
        part |= {"label": names[scores.labels.astype(int)], "score": scores.values}
        priority = next(priorities(fold, book.evaluator(arm.dataset)))
        if technique.ranks_by_gain:
            part["gain"] = priority
        elif isinstance(technique, TopPerDay):
            part["places_left"] = priority
        decision = None if np.isnan(cut) else names[(priority >= cut).astype(int)]
        parts.append(pd.DataFrame(part | {"threshold": cut, "decision": decision}))

    rows = pd.concat(parts).sort_values(["iteration", "row"], ignore_index=True)
    if not record.extras:
        return rows
    extras = folder.load_dataset(record).extras.iloc[rows["row"]].reset_index(drop=True)
    if POSITION in extras:
        rows["row"] = extras[POSITION]
    return with_ids(rows, extras[list(record.columns.ids)])
