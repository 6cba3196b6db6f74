"""From scores to answers: thresholds are chosen on tuning rows, then measured on test rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from math import inf, nextafter
from typing import Any, Self

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.fitting.model import values_at
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import sets_for
from threshgrid.tasks.store.manifest import Arm, Manifest, Question
from threshgrid.tasks.store.records import FoldAnswer, Scores, ScoreSet
from threshgrid.tasks.units.scoring import condensed, pooled
from threshgrid.threshold import Calibration, Curve, OperatingPoint, Technique
from threshgrid.threshold.daily import DAYS, SHARES
from threshgrid.threshold.objectives import Cost
from threshgrid.threshold.techniques import Ghost, Optimum

MIN_ALERTS = 50
MIN_TIED = 5  # rows
MIN_TIED_SHARE = 0.2  # of the alerts


def condenses(manifest: Manifest, dataset: str) -> bool:
    """Whether the table is large, and nothing that is asked needs to know which row has which score."""
    record, techniques = manifest.data[dataset], map(threshold.parse, manifest.study.techniques)
    needs_rows = any(
        one.columns or one.keys or one.needs_holdout or isinstance(one, Ghost) for one in techniques
    )
    return record.is_large and not (needs_rows or "weights" in record.identity.content)


@dataclass(frozen=True)
class ThresholdEvaluator:
    """Chooses and measures thresholds on one data set, with what each row weighs and costs."""

    load: Callable[[], Dataset]  # called only for what the scores do not hold, so the data may be gone
    is_weighted: bool
    prevalence: float | None
    cost_columns: Sequence[str] = ()
    condenses: bool = False

    @classmethod
    def of(cls, folder: RunFolder, manifest: Manifest, name: str) -> Self:
        record, costs = manifest.data[name], [*manifest.study.cost_columns, *manifest.study.daily_keys]
        load = partial(folder.load_dataset, record, costs)
        prevalence = manifest.study.datasets[name].prevalence
        return cls(load, "weights" in record.identity.content, prevalence, costs, condenses(manifest, name))

    @cached_property
    def dataset(self) -> Dataset:
        return self.load()

    def compact(self, scores: Scores, thresholds: Iterable[float | None] = ()) -> Scores:
        """The scores, condensed if they may be. The counts at those thresholds stay exact."""
        marks = [one for one in thresholds if one is not None and np.isfinite(one)]
        return condensed(scores, marks) if self.condenses else scores

    def given_weights(self, scores: Scores) -> Floats | None:
        """The scored rows' weights in the data, if it has any."""
        given = self.dataset.all_rows.weights if self.is_weighted else None
        return scores.counts if given is None else values_at(given, scores.rows, scores.labels)

    def weights(self, scores: Scores) -> Floats | None:
        """The scored rows' weights at the stated prevalence, or None if all weigh the same."""
        weights = self.given_weights(scores)
        if self.prevalence is None:
            return weights
        return threshold.prevalence_weights(scores.labels, self.prevalence, weights)

    def curve(self, scores: Scores) -> Curve:
        return Curve(scores.labels, scores.values, **self._row_values(scores))

    def costs(self, scores: Scores) -> dict[str, Floats]:
        """The scored rows' cost columns, and the keys of daily rules."""
        columns = {
            name: values_at(
                self.dataset.all_rows.extras[name].to_numpy(np.float64), scores.rows, scores.labels
            )
            for name in self.cost_columns
        }
        if DAYS in columns:  # a period may begin at noon, and leave some groups out
            days = pd.Series(columns[DAYS])
            columns[SHARES] = days.map(days.value_counts() / self._rows_by_day).fillna(0).to_numpy()
        return columns

    @cached_property
    def _rows_by_day(self) -> pd.Series:
        return self.dataset.all_rows.extras[DAYS].value_counts()

    def calibrate(
        self, tuning: Scores, *, is_sample: bool = False, test: Scores | None = None
    ) -> Calibration:
        """The calibration of the tuning scores at the true class mix.

        If they are a sampler's rows, that is the mix of the data set without its `test` rows.
        """
        weights = self.weights(tuning)
        if is_sample and self.prevalence is None:
            totals = _class_totals(self.dataset.all_rows.labels, self.dataset.all_rows.weights)
            totals -= _class_totals(test.labels, self.given_weights(test)) if test else 0
            weights = threshold.prevalence_weights(tuning.labels, totals[1] / totals.sum(), weights)
        return Calibration.fit(Curve(tuning.labels, tuning.values, sample_weight=weights))

    def choose(
        self,
        arm: Arm,
        tuning: Scores,
        techniques: Sequence[str],
        *,
        prior: float | None,
        target: Floats,
        calibration: Calibration | None = None,
    ) -> dict[str, OperatingPoint]:
        """Each technique's threshold on the tuning scores.

        `target` holds the scores that the thresholds are meant for. Their labels stay out of reach.
        """
        conventions = arm.recipe.conventions
        is_guarantee = any(threshold.parse(name).needs_holdout for name in techniques)
        groups = self.dataset.all_rows.groups if is_guarantee and conventions.counts_groups else None
        chosen = threshold.optimize_all(
            tuning.labels,
            tuning.values,
            techniques,
            groups=None if groups is None else groups[tuning.rows],
            prior=prior,
            default=0.5 if arm.probabilities else 0.0,
            target_score=target,
            seed=arm.recipe.seed % 2**32,
            calibration=calibration,
            **self._row_values(tuning),
        )
        if conventions.places_thresholds:
            chosen = {name: self._placed(arm, tuning, name, point) for name, point in chosen.items()}
        return chosen

    def answer(
        self, arm: Arm, questions: Sequence[Question], scores: Mapping[ScoreSet, Scores]
    ) -> Iterator[FoldAnswer]:
        """An answer to each question, from the score sets that `sets_needed` names."""
        scores = {name: self.compact(found) for name, found in scores.items()}
        curve_of = cache(lambda name: self.curve(scores[name]))
        by_sets: dict[tuple[ScoreSet, ScoreSet], list[Question]] = {}
        for question in questions:
            by_sets.setdefault(sets_for(arm.recipe, question.tune_on), []).append(question)

        for (tuning_set, test_set), asked in by_sets.items():
            tuning, test = scores[tuning_set], scores[test_set]
            techniques = list(dict.fromkeys(question.technique for question in asked))
            calibration = self.calibrate(tuning, is_sample=tuning_set == "fitted", test=test)
            chosen = self.choose(
                arm, tuning, techniques, prior=test.prior, target=test.values, calibration=calibration
            )
            exact = self.compact(test, (point.threshold for point in chosen.values()))
            curve = curve_of(test_set) if exact is test else self.curve(exact)
            brier, log_loss = calibration.losses(curve)
            for question in asked:
                answer = _answer(question, chosen[question.technique], test, curve)
                yield answer._replace(brier=brier, log_loss=log_loss)

    def _placed(self, arm: Arm, tuning: Scores, name: str, best: OperatingPoint) -> OperatingPoint:
        """The best point, with a budget spent, and clear of the scores of folds that were pooled."""
        technique, cut = threshold.parse(name), best.threshold
        if cut is None or type(technique) is not Optimum:
            return best
        if technique.is_budget:
            curve = self.curve(tuning := latest(tuning, technique, arm.recipe.splits))
            cut = spent(technique, curve, [(part, self.curve(part)) for part in tuning.parts])
            best = curve.point(cut, technique)
        if tuning.parts:
            cut = centred(cut, tuning.values, 1.0 if arm.probabilities else None)
        return replace(best, threshold=cut)

    def _row_values(self, scores: Scores) -> dict[str, Any]:
        return {"sample_weight": self.weights(scores), "columns": self.costs(scores)}


def _class_totals(labels: Flags, weights: Floats | None) -> Floats:
    """What the negatives and the positives weigh."""
    if weights is None:
        return np.array([np.count_nonzero(~labels), np.count_nonzero(labels)], np.float64)
    return np.array([weights.sum(where=~labels), weights.sum(where=labels)])


def _answer(question: Question, tuned: OperatingPoint, test: Scores, curve: Curve) -> FoldAnswer:
    """The answer that a tuned threshold gives on the test scores, whose curve is `curve`."""
    answer = FoldAnswer(
        question=question.key,
        tune_on=question.tune_on,
        technique=question.technique,
        threshold=tuned.threshold,
        degenerate=tuned.degenerate,
        auc=curve.auc,
        auprc=curve.auprc,
        auc50=curve.auc50,
        prior=test.prior,
        chosen_column=test.chosen_column,
    )
    if not tuned.feasible:
        return answer
    technique = threshold.parse(question.technique)
    tested = curve.point(tuned.threshold, technique, tuned.calibration)
    answer = answer._replace(tp=tested.tp, fp=tested.fp, fn=tested.fn, tn=tested.tn)
    answer = answer._replace(tune_tp=tuned.tp, tune_fp=tuned.fp, tune_fn=tuned.fn, tune_tn=tuned.tn)
    answer = answer._replace(objective=tested.objective, tune_objective=tuned.objective)
    if isinstance(technique.objective, Cost):
        nothing, everything = technique.objective.of_extremes(curve)
        answer = answer._replace(cost_of_nothing=nothing, cost_of_everything=everything)
    if not technique.constraints:
        return answer
    is_met = all(bool(rule.holds(tested.counts)) for rule in technique.constraints)
    return answer._replace(constraints_met=is_met, credit=curve.credit(tested, technique))


def latest(scores: Scores, technique: Technique, splits: Splits) -> Scores:
    """The scores that a technique goes by. For a budget, of pooled periods the latest that are enough.

    Scores shift as a model learns more periods, and counting alerts needs no positives.
    """
    if not (technique.is_budget and splits.kind == "time" and scores.parts):
        return scores
    cap = min(rule.cap_on_alerts for rule in technique.constraints)
    for count in range(1, len(scores.parts)):
        recent = replace(pooled(scores.parts[-count:]), parts=scores.parts[-count:])
        if cap * recent.size >= MIN_ALERTS:
            return recent
    return scores


def spent(technique: Technique, curve: Curve, folds: list[tuple[Scores, Curve]]) -> float:
    """The lowest threshold within a budget. Its last alerts may catch nothing here, but may on new rows.

    `folds` are the parts of the curve that different models scored. Rows that each of them scores alike are
    never divided, although the parts' scores for them differ: one model flags all of them or none.
    """
    lowest = float(
        _scores(technique, curve, are_within=True).min(initial=nextafter(curve.score_range[1], inf))
    )
    blocks = [score for fold in folds if (score := _block_beyond(technique, *fold)) is not None]
    if 2 * len(blocks) <= len(folds) or lowest > max(blocks):
        return lowest
    above = curve.scores[curve.scores > max(blocks)]
    return float(above.min()) if len(above) else nextafter(max(blocks), inf)


def centred(threshold: float, scores: Floats, top: float | None) -> float:
    """A threshold that flags the same of these scores, midway between those on either side of it.

    With few distinct scores, another model's would else fall just short half of the time. `top` is the
    highest possible score, if there is one.
    """
    below = scores.max(where=scores < threshold, initial=-inf)
    above = scores.min(where=scores >= threshold, initial=inf if top is None else max(top, threshold))
    middle = float(below / 2 + above / 2) if np.isfinite([below, above]).all() else threshold
    return middle if middle > below else threshold


def _scores(technique: Technique, curve: Curve, *, are_within: bool) -> Floats:
    """The rows' scores that keep the constraints as thresholds, or those that break them."""
    scores = np.concatenate([curve.positives.scores, curve.negatives.scores])
    cuts = curve.cut(scores)
    holds: Flags = np.logical_and.reduce([rule.holds_at(cuts) for rule in technique.constraints])
    return scores[holds if are_within else ~holds]


def _block_beyond(technique: Technique, fold: Scores, curve: Curve) -> float | None:
    """The highest score that breaks the budget, if many rows share it."""
    score = float(_scores(technique, curve, are_within=False).max(initial=-inf))
    counts = np.ones(len(fold.values)) if fold.counts is None else fold.counts
    tied, flagged = counts[fold.values == score].sum(), counts[fold.values >= score].sum()
    return score if tied >= max(MIN_TIED, MIN_TIED_SHARE * flagged) else None
