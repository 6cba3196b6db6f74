"""Refitting one arm on all the data, and choosing the threshold that goes with it."""

import logging
from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from threshgrid import threshold
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.deploy.card import Card, Expected, Flagging, TrainingData
from threshgrid.deploy.choice import Choice
from threshgrid.deploy.estimator_file import format_for
from threshgrid.deploy.refit import carry_to_refit
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.imports import MOVED, search_also, version_of
from threshgrid.tasks.fitting.learners import learner_for
from threshgrid.tasks.fitting.samplers import sampler_path
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy, unconfirmed
from threshgrid.tasks.store.destination import place_of
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.tables.columns import MEASURES
from threshgrid.tasks.tables.gather import counts_of
from threshgrid.tasks.tables.selection import Selection
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import Scorer

log = logging.getLogger(__name__)

NO_FOLD = -1  # the coordinates of the model that sees every row


def refuse_leaks(choice: Choice, known: Sequence[str]) -> None:
    """Refuses data with a likely leak that neither `known` nor the study calls known at decision time."""
    dataset = choice.selection.arm.dataset
    schema = choice.manifest.data[dataset].columns
    for name in known:
        if schema.match(name) is None:
            hint = suggest(name, (column.name for column in schema.columns))
            raise InputError(f"The model has no column {name!r} (named in --known). {hint}")
    if leaks := unconfirmed(choice.manifest.open_leaks(dataset), known):
        raise InputError(f"{describe_leaks(leaks)} No model was saved. {leak_remedy(leaks)}")


def fit_model(folder: RunFolder, choice: Choice, threads: int = 1) -> tuple[Card, Any]:
    """The card and the estimator of the chosen arm, refitted on all rows.

    The threshold is found the way that the study found each fold's, so its test results apply.
    """
    manifest, selection, arm = choice.manifest, choice.selection, choice.selection.arm
    study, record, settings = manifest.study, manifest.data[arm.dataset], manifest.study.datasets[arm.dataset]
    search_also(study.home)
    _check_code(arm)
    dataset = folder.load_dataset(record)
    with threadpool_limits(1):
        deployment = Scorer(dataset, arm.recipe, NO_FOLD, NO_FOLD, NO_FOLD, threads).deploy(selection.tune_on)
        model, tuning, technique = deployment.model, deployment.tuning, selection.technique
        scores = model.score(dataset.features, np.arange(record.rows))

    evaluator = ThresholdEvaluator(dataset, settings.prevalence, study.cost_columns)
    tuned = evaluator.choose(arm, tuning, [technique], prior=model.prior, target=tuning.values)[
        technique
    ].threshold
    if tuned is None:
        raise InputError(
            f"On all the data, no threshold meets `{technique}`. {no_threshold_remedy(technique)}"
        )
    with threadpool_limits(1):
        cut = carry_to_refit(tuned, technique, deployment, dataset.features)
    flags: Flagging = "every row" if scores.min() >= cut else "no row" if scores.max() < cut else "some rows"

    rule = f"{record.columns.label} is {record.columns.positive!r} where score >= threshold"
    model_format = format_for(model.learner, model.estimator)
    card = Card(
        threshold=cut,
        rule=rule if flags == "some rows" else f"{rule}, which flags {flags}",
        flags=flags,
        technique=technique,
        tune_on=selection.tune_on,
        tuned_threshold=None if cut == tuned else tuned,
        expected=_expected(selection, flags),
        split=f"{record.findings.split.describe()} {record.findings.outdated_split()}".strip(),
        known=tuple(leak.column for leak in record.findings.leaks),
        classifier=arm.classifier,
        params=arm.recipe.learner.params,
        sampler=arm.sampler,
        ratio=arm.ratio,
        seed=study.seed,
        data=TrainingData(
            name=arm.dataset,
            rows=record.rows,
            positives=record.positives,
            prevalence=settings.prevalence,
            file_sha256=record.file_sha256,
            content=record.identity.content,
            places=tuple(place_of(path) for path in (settings.path, settings.test_path) if path),
        ),
        versions=library_versions(),
        model_format=model_format,
        runs_code_on_loading=model_format == "pickle",
        precision="float32" if model.learner.dtype is np.float32 else "float64",
        prior=model.prior,
        tuning_score_range=(tuning.values.min(), tuning.values.max()),
        file=FileSettings(header=settings.header),
        columns=record.columns,
        encoder=model.encoder,
    )
    return card, model.estimator


def _check_code(arm: Arm) -> None:
    """Refuses the user's own class if it was edited since the run. A library's new version gets a notice."""
    learner, sampler = arm.recipe.learner, arm.recipe.sampler
    classes = [(learner_for(learner).path, learner.version)]
    if sampler:
        classes.append((sampler_path(sampler.name) or "", sampler.version))
    for path, measured in classes:
        if not measured or path in MOVED or (present := version_of(path)) == measured:
            continue
        if measured.startswith("source "):
            raise InputError(
                f"{path} was edited since the run, whose results say nothing about the new code. No model "
                "was saved. Undo the edit, or run the study again with a new --out."
            )
        log.warning(f"The run measured {measured}, and this fit uses {present}. The model may do otherwise.")


def _expected(selection: Selection, flags: Flagging) -> Expected:
    promise, feasible = selection.promise, selection.folds.dropna(subset="threshold")
    means = {name: estimate.value for name, estimate in promise.measures.items()}
    ends = {name: (low, high) for name, (_, low, high) in promise.measures.items() if not isnan(low)}
    false_alarms, met = promise.false_alarms, feasible["constraints_met"].dropna()
    if flags != "some rows":  # then the folds do not matter: the class mix says it all
        tp, fp, fn, tn = map(np.sum, counts_of(feasible))
        counts = threshold.Counts(
            *((tp + fn, fp + tn, 0, 0) if flags == "every row" else (0, 0, tp + fn, fp + tn))
        )
        means = {name: float(threshold.MEASURES[name](counts)) for name in MEASURES}
        ends = {name: (min(low, means[name]), max(high, means[name])) for name, (low, high) in ends.items()}
        false_alarms = counts.fp / sum(counts)
    intervals = {name: (round(low, 6), round(high, 6)) for name, (low, high) in ends.items()}
    return Expected(
        folds=len(selection.folds),
        folds_without_threshold=len(selection.folds) - len(feasible),
        best_of_arms=selection.best_of,
        corrected=True,
        beats_chance=promise.beats_chance,
        means={
            name: round(mean, 6)
            for name, mean in (means | {"auc": promise.auc, "auprc": promise.auprc}).items()
        },
        intervals=intervals,
        recall_interval=intervals.get("tpr"),
        false_alarms_in_10000_rows=round(10_000 * false_alarms, 3),
        constraints_met_in_folds=int(met.sum()) if len(met) else None,
    )
