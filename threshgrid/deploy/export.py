"""Held-out scores and decisions, row by row, from what the units stored."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid import threshold
from threshgrid.analysis.answer import Answer
from threshgrid.deploy.choice import ArmNames, narrow
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.dataset import POSITION, Dataset
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.judge.scorebook import Scorebook, priorities
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, rows_where

PIECE_ROWS = 500_000
UNTESTED = -1


def held_out_rows(folder: RunFolder, choice: Answer) -> Iterator[pd.DataFrame]:
    """Each row's held-out score and decision, once an iteration, in pieces.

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
        pieces = _rows_behind(own, tables.folder, manifest, tables.scores)
        yield manifest.arm_at(coordinates), pd.concat(pieces, ignore_index=True)


def _rows_behind(
    results: pd.DataFrame, folder: RunFolder, manifest: Manifest, book: Scorebook
) -> Iterator[pd.DataFrame]:
    """The held-out rows behind one arm's results for one question."""
    arm, technique = manifest.arm_at(results[ARM].iloc[0]), threshold.parse(results["technique"].iloc[0])
    record = manifest.data[arm.dataset]
    names = pa.array([record.columns.negative, record.columns.positive])
    dataset = folder.load_dataset(record) if record.extras else None
    for iteration, own in results.groupby("iteration"):
        folds, labels, scores = (
            np.full(record.rows, UNTESTED, np.int8),
            np.empty(record.rows, bool),
            np.empty(record.rows),
        )
        priority = scores if technique.cuts_scores else np.empty(record.rows)
        cuts: dict[int, float] = {}
        for fold in book.behind(own, by_row=True):
            at, cuts[fold.unit.fold] = fold.scores.rows, fold.results["threshold"].item()
            folds[at], labels[at], scores[at] = fold.unit.fold, fold.scores.labels, fold.scores.values
            priority[at] = next(priorities(fold, book.evaluator(arm.dataset)))
        if len(cuts) < len(own):
            raise InputError(
                f"{folder.path} does not hold this arm's scores. Run the study again with keep_scores = true."
            )

        for start in range(0, record.rows, PIECE_ROWS):
            if not len(at := start + np.flatnonzero(folds[start : start + PIECE_ROWS] != UNTESTED)):
                continue
            cut = pd.Series(cuts).reindex(folds[at]).to_numpy()
            part = {"row": at, "iteration": iteration, "fold": folds[at].astype(int)}
            part |= {"label": names.take(labels[at].astype(np.int8)).to_pandas(), "score": scores[at]}
            if not technique.cuts_scores:
                part["gain" if technique.ranks_by_gain else "places_left"] = priority[at]
            flagged = pa.array((priority[at] >= cut).astype(np.int8), mask=np.isnan(cut))
            rows = pd.DataFrame(part | {"threshold": cut, "decision": names.take(flagged).to_pandas()})
            yield _with_extras(rows, dataset) if dataset else rows


def _with_extras(rows: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """The rows with their ids, and numbered as in the file."""
    at = rows["row"].to_numpy()
    extras = (
        dataset.parts.extras_at(at, None) if dataset.parts else dataset.extras.iloc[at].reset_index(drop=True)
    )
    return with_ids(rows.assign(row=extras.get(POSITION, at)), extras[list(dataset.schema.ids)])
