"""Refitting one arm on all the data, and choosing the threshold that goes with it."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tasks.data.settings import FileSettings
from tasks.deploy.card import Card, Expected, Source
from tasks.deploy.choice import Choice
from tasks.deploy.model_folder import format_for
from tasks.errors import InputError
from tasks.fitting.imports import search_also
from tasks.planning.plan import library_versions
from tasks.store.folder import RunFolder
from tasks.tables.gather import MEASURES, counts_of
from tasks.tables.statistics import Means, overlaps
from tasks.units.answers import Examiner
from tasks.units.scoring import Scorer

NO_FOLD = -1  # the coordinates of the model that sees every row


def fit_model(folder: RunFolder, choice: Choice, threads: int = 1) -> tuple[Card, Any]:
    """The threshold is found the way that the study found each fold's, so its test results apply."""
    manifest, arm, question = choice.manifest, choice.arm, choice.question
    study, record, settings = manifest.study, manifest.data[arm.dataset], manifest.study.datasets[arm.dataset]
    search_also(study.home)
    dataset = folder.load_dataset(record)
    with threadpool_limits(1):
        scorer = Scorer(dataset, arm.recipe, NO_FOLD, NO_FOLD, NO_FOLD, threads)
        model, tuning = scorer.deploy(question.tune_on)

    examiner = Examiner(dataset, settings.prevalence, study.cost_columns)
    chosen = examiner.choose(arm, tuning, [question.technique], prior=model.prior, target=tuning.values)
    cut = chosen[question.technique].threshold
    if cut is None:
        raise InputError(f"On all the data, no threshold meets `{question.technique}`. Loosen it.")

    model_format = format_for(model.learner, model.estimator)
    card = Card(
        threshold=cut,
        rule=f"{record.columns.label} is {record.columns.positive!r} where score >= threshold",
        technique=question.technique,
        tune_on=question.tune_on,
        expected=_expected(choice),
        classifier=arm.classifier,
        params=arm.recipe.learner.params,
        sampler=arm.sampler,
        ratio=arm.ratio,
        seed=study.seed,
        data=Source(
            name=arm.dataset,
            rows=record.rows,
            positives=record.positives,
            prevalence=settings.prevalence,
            file_sha256=record.file_sha256,
            content=record.identity.content,
        ),
        versions=library_versions(),
        model_format=model_format,
        runs_code_on_loading=model_format == "pickle",
        precision="float32" if model.learner.dtype is np.float32 else "float64",
        prior=model.prior,
        tuning_score_range=(tuning.values.min(), tuning.values.max()),
        file=FileSettings(header=settings.header, encoding=settings.encoding),
        columns=record.columns,
        encoder=model.encoder,
    )
    return card, model.estimator


def _expected(choice: Choice) -> Expected:
    feasible = choice.folds.dropna(subset="threshold")
    met = feasible["constraints_met"].dropna()
    means = feasible[[*MEASURES, "auc", "auprc"]].mean()
    overlap = overlaps(choice.manifest)[choice.arm.dataset]
    low, high = map(float, Means.of(feasible["tpr"], overlap).interval_within(0, 1))
    counts = counts_of(feasible)
    return Expected(
        folds=len(choice.folds),
        folds_without_threshold=len(choice.folds) - len(feasible),
        best_of_arms=choice.rivals,
        means={str(name): round(mean, 6) for name, mean in means.items()},
        recall_interval=None if np.isnan(low) else (round(low, 6), round(high, 6)),
        false_alarms_in_10000_rows=round(10_000 * np.sum(counts.fp) / np.sum(counts), 3),
        constraints_met_in_folds=int(met.sum()) if len(met) else None,
    )
