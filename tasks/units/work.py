"""Running a batch of units in a plain process."""

import time
import traceback
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from tasks.errors import RunStopped
from tasks.fitting.imports import import_class, search_also, version_of
from tasks.fitting.learners import learner_for
from tasks.store.folder import RunFolder
from tasks.store.manifest import Arm, Manifest, Question, Unit
from tasks.store.records import Scores, ScoreSet
from tasks.units.answers import Examiner
from tasks.units.meter import Meter
from tasks.units.scoring import Scorer, sets_needed

MOST_WARNINGS = 5


class Order(NamedTuple):
    """What one unit still owes, and what it already has."""

    unit: Unit
    questions: tuple[Question, ...]
    kept: dict[str, str]


class Batch(NamedTuple):
    """All that a task carries: a path and small descriptions, never data."""

    folder: str
    manifest_key: str
    arm_index: int
    orders: tuple[Order, ...]
    threads: int = 1


class Outcome(NamedTuple):
    seconds: float
    error: str | None = None
    out_of_memory: bool = False


def run_batch(batch: Batch) -> list[Outcome]:
    """A unit that raises is recorded as failed, and the next one runs."""
    bench = _workbench(batch.folder, batch.manifest_key, batch.arm_index)
    with bench.thread_pools.limit(limits=1):  # threaded sums come out in any order
        return [bench.run(order, batch.threads) for order in batch.orders]


def record_failure(folder: RunFolder, unit: Unit, error: str) -> None:
    folder.write_unit(unit, {"finished_at": time.time(), "error": error}, [], {})


@dataclass(frozen=True)
class Workbench:
    """What the units of one arm share within a process."""

    folder: RunFolder
    manifest: Manifest
    arm: Arm
    examiner: Examiner
    thread_pools: ThreadpoolController

    def run(self, order: Order, threads: int) -> Outcome:
        meter = Meter()
        try:
            visit, answers, computed = self._work(order, threads, meter)
        except (Exception, SystemExit) as error:
            trace = traceback.format_exc()
            record_failure(self.folder, order.unit, trace)
            return Outcome(meter.seconds, trace, isinstance(error, MemoryError))
        kept = computed if self.manifest.study.keep_scores else {}
        visit |= {
            "finished_at": time.time(),
            "questions": " ".join(question.key for question in order.questions),
            "computed": " ".join(computed),
            "kept": " ".join(kept),
            "seconds": meter.seconds,
            "cpu_seconds": meter.cpu_seconds,
            "threads": threads,
            "peak_memory": meter.peak_memory,
        }
        self.folder.write_unit(order.unit, visit, answers, kept)
        return Outcome(meter.seconds)

    def _work(
        self, order: Order, threads: int, meter: Meter
    ) -> tuple[dict[str, Any], list[dict[str, Any]], dict[ScoreSet, Scores]]:
        unit, recipe = order.unit, self.arm.recipe
        needed = sets_needed(recipe, order.questions)
        stored = {
            name: found for name in needed if (found := self.folder.read_scores(unit, name, order.kept))
        }
        draw = self.manifest.designs[self.arm.dataset].draw(unit.iteration)
        scorer = Scorer(self.examiner.dataset, recipe, unit.iteration, unit.fold, draw, threads)
        before_fits = meter.seconds
        with warnings.catch_warnings(record=True) as caught:
            computed = scorer.compute(needed.difference(stored))
        visit = {"fit_seconds": meter.seconds - before_fits, "warnings": _summarize(caught)}
        return visit, list(self.examiner.answer(self.arm, order.questions, stored | computed)), computed


@lru_cache(maxsize=256)
def _workbench(path: str, manifest_key: str, arm_index: int) -> Workbench:
    manifest = _manifest(path, manifest_key)
    arm = manifest.arms[arm_index]
    search_also(manifest.study.home)
    _load_learner(arm)
    examiner = _examiner(path, manifest_key, arm.dataset)
    return Workbench(RunFolder(path), manifest, arm, examiner, ThreadpoolController())


@lru_cache(maxsize=2)
def _manifest(path: str, key: str) -> Manifest:
    folder = RunFolder(path)
    if folder.manifest_key() != key:
        raise RunStopped(
            f"A worker cannot see this run in {path}. Give --out a folder that every worker shares."
        )
    return folder.read_manifest()


@lru_cache(maxsize=16)
def _examiner(path: str, manifest_key: str, name: str) -> Examiner:
    manifest = _manifest(path, manifest_key)
    costs = manifest.study.cost_columns
    dataset = RunFolder(path).load_dataset(manifest.data[name], costs)
    return Examiner(dataset, manifest.study.datasets[name].prevalence, costs)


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
    return "\n".join(list(dict.fromkeys(lines))[:MOST_WARNINGS]) or None
