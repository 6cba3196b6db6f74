"""Running a batch of units in a plain process."""

import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.fitting.imports import import_class, search_also, version_of
from threshgrid.tasks.fitting.learners import learner_for
from threshgrid.tasks.store.damage import DamagedFile
from threshgrid.tasks.store.files import Stamp
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm, Manifest, Question, Unit
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.meter import Meter
from threshgrid.tasks.units.scoring import Scorer, sets_needed

MAX_WARNINGS = 5


class UnitRequest(NamedTuple):
    """What one unit still owes, and what it already has."""

    unit: Unit
    questions: tuple[Question, ...]
    kept: dict[str, str]


class Batch(NamedTuple):
    """All that a task carries: a path and small descriptions, never data."""

    folder: str
    manifest_key: str
    arm_index: int
    requests: tuple[UnitRequest, ...]
    threads: int = 1


class Outcome(NamedTuple):
    seconds: float
    error: str | None = None
    out_of_memory: bool = False


def run_batch(batch: Batch) -> list[Outcome]:
    """A unit that raises is recorded as failed, and the next one runs."""
    manifest = _manifest(batch.folder, batch.manifest_key)
    # A process hashes the data once, and again only if its files change.
    stamps = RunFolder(batch.folder).data_stamps(manifest.data[manifest.arms[batch.arm_index].dataset])
    context = _arm_context(batch.folder, batch.manifest_key, batch.arm_index, stamps)
    with context.thread_pools.limit(limits=1):  # threaded sums come out in any order
        return [context.run(request, batch.threads) for request in batch.requests]


def record_failure(folder: RunFolder, unit: Unit, error: str) -> None:
    folder.write_unit(unit, {"finished_at": time.time(), "error": error}, [], {})


@dataclass(frozen=True)
class ArmContext:
    """What the units of one arm share within a process."""

    folder: RunFolder
    manifest: Manifest
    arm: Arm
    evaluator: ThresholdEvaluator
    thread_pools: ThreadpoolController

    def run(self, request: UnitRequest, threads: int) -> Outcome:
        meter = Meter()
        try:
            attempt, answers, computed = self._work(request, threads, meter)
        except (Exception, SystemExit) as error:
            trace = traceback.format_exc()
            record_failure(self.folder, request.unit, trace)
            return Outcome(meter.seconds, trace, isinstance(error, MemoryError))
        kept = computed if self.manifest.study.keep_scores else {}
        attempt |= {
            "finished_at": time.time(),
            "questions": " ".join(question.key for question in request.questions),
            "computed": " ".join(computed),
            "kept": " ".join(kept),
            "seconds": meter.seconds,
            "cpu_seconds": meter.cpu_seconds,
            "threads": threads,
            "peak_memory": meter.peak_memory,
        }
        self.folder.write_unit(request.unit, attempt, answers, kept)
        return Outcome(meter.seconds)

    def _work(
        self, request: UnitRequest, threads: int, meter: Meter
    ) -> tuple[dict[str, Any], list[dict[str, Any]], dict[ScoreSet, Scores]]:
        unit, recipe = request.unit, self.arm.recipe
        needed = sets_needed(recipe, request.questions)
        stored: dict[ScoreSet, Scores] = {}
        for name in needed:
            with suppress(DamagedFile):  # then they are computed again
                if found := self.folder.read_scores(unit, name, request.kept):
                    stored[name] = found
        draw = self.manifest.designs[self.arm.dataset].draw(unit.iteration)
        scorer = Scorer(self.evaluator.dataset, recipe, unit.iteration, unit.fold, draw, threads)
        before_fits = meter.seconds
        with warnings.catch_warnings(record=True) as caught:
            computed = scorer.compute(needed.difference(stored))
        attempt = {"fit_seconds": meter.seconds - before_fits, "warnings": _summarize(caught)}
        return attempt, list(self.evaluator.answer(self.arm, request.questions, stored | computed)), computed


@lru_cache(maxsize=256)
def _arm_context(path: str, manifest_key: str, arm_index: int, stamps: tuple[Stamp, ...]) -> ArmContext:
    manifest = _manifest(path, manifest_key)
    arm = manifest.arms[arm_index]
    search_also(manifest.study.home)
    _load_learner(arm)
    evaluator = _evaluator(path, manifest_key, arm.dataset, stamps)
    return ArmContext(RunFolder(path), manifest, arm, evaluator, ThreadpoolController())


@lru_cache(maxsize=2)
def _manifest(path: str, key: str) -> Manifest:
    folder = RunFolder(path)
    if folder.manifest_key() != key:
        raise RunStopped(
            f"A worker cannot see this run in {path}. Give --out a folder that every worker shares."
        )
    return folder.read_manifest()


@lru_cache(maxsize=16)
def _evaluator(path: str, manifest_key: str, name: str, _stamps: tuple[Stamp, ...]) -> ThresholdEvaluator:
    manifest = _manifest(path, manifest_key)
    costs = manifest.study.cost_columns
    try:
        dataset = RunFolder(path).load_dataset(manifest.data[name], costs)
    except DamagedFile as error:
        raise RunStopped(str(error)) from None
    return ThresholdEvaluator(dataset, manifest.study.datasets[name].prevalence, costs)


def _load_learner(arm: Arm) -> None:
    """Imported up front, so that its thread pools can be found and no unit is timed with the import."""
    path, planned = learner_for(arm.recipe.learner).path, arm.recipe.learner.version
    import_class(path)
    if planned and (found := version_of(path)) != planned:
        raise RunStopped(
            f"A worker has {found} for {arm.classifier}, but the run was planned with {planned}. "
            "Give the driver and the workers the same environment."
        )


def _summarize(caught: list[warnings.WarningMessage]) -> str | None:
    lines = (f"{item.category.__name__}: {item.message}".strip().splitlines()[0] for item in caught)
    return "\n".join(list(dict.fromkeys(lines))[:MAX_WARNINGS]) or None
