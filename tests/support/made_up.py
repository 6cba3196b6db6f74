"""Runs whose fold results are given outright, so that the right tables are known in advance."""

from itertools import product

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.fitting.recipe import Component, DataIdentity, Recipe, Splits
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, DataRecord, Design, Manifest
from threshgrid.tasks.store.records import AREAS, COUNTS
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, FOLD, QUESTION, RESULT_COLUMNS, in_study_order

POSITIVES, NEGATIVES = 50, 5_000


def made_up_tables(folds, *, kind="stratified", seconds=None, **settings):
    """`folds` holds a dict for each arm and question, with its names and arrays of `tp` and `fp` by fold."""
    defaults = {"dataset": "data", "classifier": "model", "ratio": "original", "tune_on": "out_of_fold"}
    defaults |= {"technique": "f_measure", "threshold": 0.5, "prior": 0.01} | dict.fromkeys(AREAS, 0.5)
    rows = pd.concat([pd.DataFrame(defaults | given).reset_index(names="place") for given in folds])
    rows["iteration"], rows["fold"] = np.divmod(rows["place"], _folds(kind))
    rows["sampler"] = np.where(rows["ratio"] == "original", "none", "undersample")
    rows["fn"], rows["tn"] = POSITIVES - rows["tp"], NEGATIVES - rows["fp"]
    rows["threshold"] = rows["threshold"].where(rows["tp"].notna())
    counts = threshold.Counts(*(rows[name].to_numpy(float) for name in COUNTS))
    measures = {name: threshold.MEASURES[name](counts) for name in threshold.MEASURES}
    measures["cost"] = (counts.fp + 10 * counts.fn) / (POSITIVES + NEGATIVES)
    objectives = rows["technique"].map(lambda name: threshold.parse(name).objective_name)
    objective = np.select([objectives == name for name in measures], list(measures.values()), np.nan)
    rows = rows.assign(**measures, objective=objective, degenerate=False)
    rows = rows.assign(**{f"tune_{name}": rows[name] for name in (*COUNTS, "objective")})

    manifest = _manifest(rows, kind, settings)
    results = in_study_order(rows.reindex(columns=RESULT_COLUMNS).reset_index(drop=True), manifest)
    units = results[[*ARM, *FOLD]].drop_duplicates().assign(error=None, peak_memory=1)
    took = units["classifier"].astype(str).map(seconds or {}).fillna(1.0)
    units = units.assign(seconds=took, cpu_seconds=took, fit_seconds=took)
    return Tables(RunFolder("made-up"), manifest, results, units)


def noisy(centre, spread, seed, folds=50):
    """Whole counts around `centre`."""
    return np.random.default_rng(seed).normal(centre, spread, folds).round().clip(0)


def _folds(kind):
    return 1 if kind == "fixed" else 5


def _manifest(rows, kind, settings):
    names = {key: list(rows[key].unique()) for key in (*ARM, *QUESTION)}
    study = Study(
        iterations=int(rows["iteration"].max()) + 1,
        tune_on=names["tune_on"],
        techniques=names["technique"],
        datasets={name: {"label": "y"} for name in names["dataset"]},
        **settings,
    )
    splits = Splits(kind=kind, folds=_folds(kind), inner_folds=3, holdout=0.25)
    identity = DataIdentity(label="y", features=(), content={})
    arms = [
        Arm(
            dataset=dataset,
            classifier=classifier,
            sampler="none" if ratio == "original" else "undersample",
            ratio=ratio,
            recipe=Recipe(
                recipe_version=1,
                seed=0,
                data=identity,
                splits=splits,
                ratio=ratio,
                learner=Component(name=classifier),
            ),
            probabilities=True,
            fitted_rows=1,
        )
        for dataset, classifier, ratio in product(names["dataset"], names["classifier"], names["ratio"])
    ]
    rows, positives = splits.folds * (POSITIVES + NEGATIVES), splits.folds * POSITIVES
    columns = Schema.model_construct(label="y", positive="1")
    return Manifest.model_construct(
        study=study,
        arms=tuple(arms),
        designs=dict.fromkeys(
            study.datasets, Design(splits=splits, tested=(splits.folds * POSITIVES, splits.folds * NEGATIVES))
        ),
        data=dict.fromkeys(
            study.datasets,
            DataRecord.model_construct(
                identity=identity, extras={}, rows=rows, positives=positives, columns=columns
            ),
        ),
    )
