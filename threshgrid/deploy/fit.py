"""Training the chosen arm on all the rows, and writing its card. The judge has made every choice."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isnan
from typing import Any, NoReturn

import numpy as np
from threadpoolctl import threadpool_limits

from threshgrid import threshold
from threshgrid.analysis.answer import GO_ON, Answer
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.deploy.card import Card, Expected, FloatType, Member, TrainingData, rates_of, rule_of
from threshgrid.deploy.cutoff import (
    Cutoff,
    as_linear,
    find_cutoff,
    marked_rows,
    new_level_shares,
    population,
    without_rare_levels,
)
from threshgrid.deploy.model_folder import format_for
from threshgrid.deploy.past import as_bytes
from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.shifts import Profile
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.blend import Blend
from threshgrid.tasks.fitting.imports import MOVED, search_also, version_of
from threshgrid.tasks.fitting.learners import Learner, for_this_machine, learner_for, warn_without_gpu
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.samplers import sampler_path
from threshgrid.tasks.fitting.splits import ALL_ROWS, Rows, Splitter
from threshgrid.tasks.fitting.terms import Terms, Value
from threshgrid.tasks.judge.answers import Rule, rule_of_scores, saved_rule
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy, unconfirmed
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.layout import place_of
from threshgrid.tasks.store.ledger import Tally
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.tables.promise import extreme_costs
from threshgrid.tasks.tables.results import counts_of
from threshgrid.tasks.tables.selection import Selection
from threshgrid.tasks.units.scoring import Scorer, pooled
from threshgrid.tasks.words import amount
from threshgrid.threshold.measures import SPELLINGS
from threshgrid.threshold.objectives import Money

CHECKED_ROWS = 300_000
OBJECTIONS = ("saves nothing", "misses constraint", "behind today's rule")  # that stop no fit

log = logging.getLogger(__name__)


def refuse_leaks(answer: Answer, known: Sequence[str]) -> None:
    """Refuses data with a likely leak that neither `known` nor the study calls known at decision time."""
    schema = answer.record.columns
    for name in known:
        if schema.match(name) is None:
            hint = suggest(name, (column.name for column in schema.columns))
            raise InputError(f"The model has no column {name!r} (named in --known). {hint}")
    if leaks := unconfirmed(answer.manifest.open_leaks(answer.dataset), known):
        raise InputError(f"{describe_leaks(leaks)} No model was saved. {leak_remedy(leaks)}")


def refuse_unfit(answer: Answer, tally: Tally) -> None:
    """Refuses a run that was interrupted, or in which no model beats chance."""
    remedy = "To save a model all the same, pass --anyway."
    if tally.left:
        raise InputError(
            f"The run is unfinished, with {amount(tally.left, 'test')} to go. No model was saved. To go on "
            f"with it: {GO_ON.command(answer.tables.folder.path)}\n{remedy}"
        )
    if not (answer.promise.beats_chance or answer.unnamed.promise.beats_chance):
        _, headline, step = answer.outcome_of_results
        raise InputError(f"{headline} No model was saved. {step.purpose} {remedy}")


def fit_model(answer: Answer, threads: int = 1) -> tuple[Card, Any]:
    """The card and the estimator of the answer's arm, trained on all rows."""
    manifest, selection, arm, record = answer.manifest, answer.selection, answer.arm, answer.record
    study, settings = manifest.study, manifest.study.datasets[arm.dataset]
    if (outcome := answer.outcome_of_results).kind in OBJECTIONS:
        log.warning(f"The run's answer still stands. {outcome.headline}")
    search_also(study.home)
    for member in manifest.members(arm):
        _check_code(member)
        warn_without_gpu(member.recipe.learner)
    technique = threshold.parse(selection.technique)
    with threadpool_limits(1):
        training = _Training(answer.tables.folder, manifest, arm.dataset, threads)
        (model, members, rule), evaluator = training.of(selection), training.evaluator
        if rule.threshold is None:
            raise InputError(
                f"On all the data, no threshold meets `{technique}`. {no_threshold_remedy(technique.name)}"
            )
        dataset, rows, tested = training.rows_to_check(selection, model, rule)
        everything = Scores(rows, dataset.labels, model.score(dataset.features, np.arange(len(rows))))
        cutoff = find_cutoff(technique, rule, evaluator, everything, tested)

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
        expected=_expected(answer, cutoff),
        split=" ".join(
            filter(None, [split.stop_notice(), split.describe(), record.findings.outdated_split()])
        ),
        known=tuple(leak.column for leak in record.findings.leaks),
        classifier=arm.classifier,
        params={} if members else arm.recipe.learner.params,
        members=members,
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
            has_blank_rows=bool(np.isnan(dataset.features).all(axis=1).any()),
            marked_rows=marked_rows(model.features_of(dataset)),
        ),
        versions=library_versions(),
        model_format=model_format,
        runs_code_on_loading="pickle" in (model_format, *(one.model_format for one in members)),
        precision=_precision(model),
        prior=model.prior,
        tuning_score_range=(rule.tuning.values.min(), rule.tuning.values.max()),
        file=FileSettings(header=settings.header),
        columns=without_rare_levels(dataset.schema, dataset.features, dataset.groups),
        encoder=model.encoder,
        calibration=cutoff.calibration,
        profile=Profile.of(dataset.schema, sample),
        linear=as_linear(model, sample),
        negative_deciles=cutoff.negative_deciles,
        new_levels=new_level_shares(Splitter(evaluator.dataset, arm.recipe.splits, arm.recipe.seed)),
        log=as_bytes(evaluator.dataset.log),
    )
    return card, model.estimator


class _Training:
    """Runs the units that train on all of one data set's rows."""

    def __init__(self, folder: RunFolder, manifest: Manifest, dataset: str, threads: int) -> None:
        self._manifest, self._threads = manifest, threads
        self._book = Scorebook(folder, manifest, self._unkept_scores)
        self.evaluator = self._book.evaluator(dataset)

    def of(self, selection: Selection) -> tuple[FittedModel, tuple[Member, ...], Rule]:
        """The model, its members if it is a blend, and its rule."""
        arm, sets_aside = selection.arm, selection.tune_on == "holdout"
        # A guarantee's rows must choose neither the model nor its weights.
        holdout = self._scorer(arm).holdout.test if sets_aside else None
        if arm.is_blend:
            model, members = self._blend(arm, holdout)
        else:
            model, members = self._scorer(arm).model(sets_aside=sets_aside), ()
        if holdout is None:
            rule = saved_rule(self._book, arm, selection.tune_on, selection.technique)
        else:
            scores = self.evaluator.compact(self._scorer(arm).score(model, holdout))
            rule = rule_of_scores(self.evaluator, arm, selection.technique, scores, scores)
        return model, members, rule or _unfinished(arm)

    def rows_to_check(
        self, selection: Selection, model: FittedModel, rule: Rule
    ) -> tuple[Dataset, Rows, Scores]:
        """The rows to check the saved model on, their numbers, and held-out scores of them.

        They are all rows or, of a large table, evenly spaced ones.
        """
        dataset = self.evaluator.dataset
        if (parts := dataset.parts) is None:
            return model.scored or dataset, np.arange(len(dataset.labels)), rule.held_out
        step = dataset.tally(np.ones_like(dataset.labels)) // CHECKED_ROWS + 1
        rows = np.arange(0, sum(part.rows for part in parts.files), step)
        piece = parts.take(rows)
        piece = replace(piece, schema=(model.scored or piece).schema, features=model.features_of(piece))
        if rule.held_out.counts is None:
            folds: Iterable[Scores] = [rule.held_out]
        elif selection.tune_on == "holdout":
            folds = [self._scorer(selection.arm).score(model, self._scorer(selection.arm).holdout.test)]
        else:
            folds = self._book.folds(selection.arm, 0, ALL_ROWS, "out_of_fold")
        return piece, rows, pooled([fold.only(fold.rows % step == 0) for fold in folds])

    def _blend(self, blend: Arm, holdout: Rows | None) -> tuple[FittedModel, tuple[Member, ...]]:
        dataset, left_out = self.evaluator.dataset, holdout
        if dataset.parts and holdout is not None:
            left_out = np.concatenate(list(dataset.parts.rows_in(Side.of(dataset, holdout))))
        weights = self._book.weights(blend, 0, ALL_ROWS, left_out) or _unfinished(blend)
        kept = [pair for pair in zip(self._manifest.members(blend), weights.members, strict=True) if pair[1]]
        models = tuple(self._scorer(arm).model(sets_aside=holdout is not None) for arm, _ in kept)
        members = tuple(
            Member(
                **arm.model_dump(include={"classifier", "sampler", "ratio"}),
                params=arm.recipe.learner.params,
                weight=weight,
                model_format=format_for(model.learner, model.estimator),
                precision=_precision(model),
            )
            for (arm, weight), model in zip(kept, models, strict=True)
        )
        estimator = Blend(models, weights._replace(members=tuple(weight for _, weight in kept)))
        as_read = Terms(tuple(map(Value, range(len(blend.recipe.data.features)))))
        return FittedModel(Learner(BLEND), as_read, estimator, weights.prior, models[0].scored), members

    def _scorer(self, arm: Arm) -> Scorer:
        recipe = for_this_machine(arm.recipe)
        return Scorer(self.evaluator.dataset, recipe, ALL_ROWS, ALL_ROWS, ALL_ROWS, self._threads)

    def _unkept_scores(self, arm: Arm, unit: Unit, name: ScoreSet) -> Scores:
        draw = self._manifest.designs[arm.dataset].draw(unit.iteration)
        scorer = replace(self._scorer(arm), iteration=unit.iteration, fold=unit.fold, draw=draw)
        return scorer.compute(frozenset({name}))[name]


def _unfinished(arm: Arm) -> NoReturn:
    raise InputError(
        f"{arm.title} has finished no fold of the first iteration, which sets its threshold. No model was "
        "saved. Go on with the run first."
    )


def _precision(model: FittedModel) -> FloatType:
    return "float32" if model.learner.dtype is np.float32 else "float64"


def _check_code(arm: Arm) -> None:
    """Refuses the user's own class if it was edited since the run. A library's new version gets a notice."""
    learner, sampler = arm.recipe.learner, arm.recipe.sampler
    classes = [(learner_for(learner).version_path, learner.version), *learner.parts.items()]
    if sampler:
        classes += [(sampler_path(sampler.name) or "", sampler.version), *sampler.parts.items()]
    for path, measured in classes:
        if not measured or path in MOVED or (present := version_of(path)) == measured:
            continue
        if measured.startswith("source "):
            raise InputError(
                f"{path} was edited after the run, so the run's results do not apply to it. No model "
                "was saved. Undo the edit, or run the study again with a new --out."
            )
        log.warning(f"The run tested {measured}, but this fit uses {present}. The results may differ.")


def _expected(answer: Answer, cutoff: Cutoff) -> Expected:
    """The answer's promise as a card holds it."""
    promise, selection, money = answer.promise, answer.selection, answer.money
    feasible, objective = (
        selection.folds.dropna(subset="threshold"),
        threshold.parse(answer.technique).objective_name,
    )
    estimates = promise.measures | ({objective: answer.expected} if objective else {})
    means = {name: estimate.value for name, estimate in estimates.items()}
    ends = {name: (low, high) for name, (_, low, high) in estimates.items() if not isnan(low)}
    false_alarms, met = promise.false_alarms, feasible["constraints_met"].dropna()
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
    return Expected(
        folds=len(selection.folds),
        folds_without_threshold=len(selection.folds) - len(feasible),
        best_of_arms=selection.best_of,
        corrected=True,
        beats_chance=promise.beats_chance,
        means=means | {"auc": promise.auc, "auprc": promise.auprc},
        intervals=ends,
        recall_interval=ends.get("tpr"),
        false_alarms_in_10000_rows=10_000 * false_alarms,
        prevalence=promise.prevalence,
        constraints_met_in_folds=int(met.sum()) if len(met) else None,
        at_threshold=rates_of(cutoff.point),
        money=money,
    )
