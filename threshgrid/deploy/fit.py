"""Refitting one arm on all the data, and choosing the threshold that goes with it."""

import logging
from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from threshgrid import threshold
from threshgrid.deploy.card import Card, Expected, TrainingData, rates_of, rule_of
from threshgrid.deploy.choice import Choice
from threshgrid.deploy.cutoff import Cutoff, find_cutoff
from threshgrid.deploy.estimator_file import format_for
from threshgrid.deploy.summaries import as_linear, marked_rows, population
from threshgrid.tasks.data.profile import Profile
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
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.tables.gather import counts_of
from threshgrid.tasks.tables.money import extreme_costs, promised_money
from threshgrid.tasks.tables.selection import Selection
from threshgrid.tasks.tables.stored import StoredScores
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import Scorer
from threshgrid.threshold.measures import SPELLINGS
from threshgrid.threshold.objectives import Money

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
    dataset, technique = folder.load_dataset(record), threshold.parse(selection.technique)
    scorer = Scorer(dataset, arm.recipe, NO_FOLD, NO_FOLD, NO_FOLD, threads)
    evaluator = ThresholdEvaluator(dataset, settings.prevalence, study.cost_columns)
    with threadpool_limits(1):
        deployment = scorer.deploy(selection.tune_on)
        model, tuning, all_rows = deployment.model, deployment.tuning, np.arange(record.rows)
        everything = Scores(all_rows, dataset.labels, model.score(dataset.features, all_rows))
        is_held_out = selection.tune_on in ("out_of_fold", "holdout")
        held_out = tuning if is_held_out else _held_out(folder, choice, scorer)
        cutoff = find_cutoff(arm, technique, deployment, evaluator, held_out, everything)

    sample = population(dataset.features, evaluator.weights(everything))
    split = record.findings.split
    model_format = format_for(model.learner, model.estimator)
    card = Card(
        threshold=cutoff.threshold,
        rule=rule_of(record.columns, technique, cutoff.flags),
        flags=cutoff.flags,
        technique=technique.name,
        tune_on=selection.tune_on,
        tuned_threshold=cutoff.moved_from,
        expected=_expected(selection, cutoff),
        split=" ".join(
            filter(None, [split.stop_notice(), split.describe(), record.findings.outdated_split()])
        ),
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
            weight=settings.weight,
            entities=tuple(entity.columns for entity in split.entities),
            marked_rows=marked_rows(dataset.features),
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
        calibration=cutoff.calibration,
        profile=Profile.of(record.columns, sample),
        linear=as_linear(model, sample),
        negative_deciles=cutoff.negative_deciles,
    )
    return card, model.estimator


def _held_out(folder: RunFolder, choice: Choice, scorer: Scorer) -> Scores:
    """The arm's scores of rows that their models never saw: its test folds', if those were kept."""
    results = choice.selection.folds
    first = results[results["iteration"] == results["iteration"].min()]
    if parts := [fold.scores for fold in StoredScores(folder, choice.manifest).behind(first)]:
        columns = zip(*((one.rows, one.labels, one.values) for one in parts), strict=True)
        rows, labels, values = map(np.concatenate, columns)
        return Scores(rows, labels, values)
    return scorer.deploy("out_of_fold").tuning


def _check_code(arm: Arm) -> None:
    """Refuses the user's own class if it was edited since the run. A library's new version gets a notice."""
    learner, sampler = arm.recipe.learner, arm.recipe.sampler
    classes = [(learner_for(learner).path, learner.version), *learner.parts.items()]
    if sampler:
        classes.append((sampler_path(sampler.name) or "", sampler.version))
    for path, measured in classes:
        if not measured or path in MOVED or (present := version_of(path)) == measured:
            continue
        if measured.startswith("source "):
            raise InputError(
                f"{path} was edited after the run, so the run's results do not apply to it. No model "
                "was saved. Undo the edit, or run the study again with a new --out."
            )
        log.warning(f"The run tested {measured}, but this fit uses {present}. The results may differ.")


def _expected(selection: Selection, cutoff: Cutoff) -> Expected:
    promise, feasible = selection.promise, selection.folds.dropna(subset="threshold")
    objective = threshold.parse(selection.technique).objective_name
    estimates = promise.measures | ({objective: promise.yardstick} if objective else {})
    means = {name: estimate.value for name, estimate in estimates.items()}
    ends = {name: (low, high) for name, (_, low, high) in estimates.items() if not isnan(low)}
    false_alarms, met = promise.false_alarms, feasible["constraints_met"].dropna()
    money = promised_money(feasible, promise)
    if cutoff.flags != "some rows":  # then the folds do not matter: the class mix says it all
        tp, fp, fn, tn = map(np.sum, counts_of(feasible))
        counts = threshold.Counts(
            *((tp + fn, fp + tn, 0, 0) if cutoff.flags == "every row" else (0, 0, tp + fn, fp + tn))
        )
        means |= {name: float(SPELLINGS[name](counts)) for name in means.keys() & SPELLINGS.keys()}
        false_alarms = counts.fp / sum(counts)
        if money:
            nothing, everything = extreme_costs(feasible)
            if not isnan(cost := everything if cutoff.flags == "every row" else nothing):
                means["cost"], money = cost, Money.of(cost, nothing, everything)
        ends = {name: (min(low, means[name]), max(high, means[name])) for name, (low, high) in ends.items()}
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
        prevalence=promise.prevalence,
        constraints_met_in_folds=int(met.sum()) if len(met) else None,
        at_threshold=rates_of(cutoff.point),
        money=money,
    )
