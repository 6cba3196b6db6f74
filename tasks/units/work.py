"""Running a batch of units in a plain process, each by itself and with its use measured.

Both are settings of the whole process, and a worker may run several units at once. So the first unit to start
changes them, and the last to end puts them back.
"""

import re
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.fitting.imports import import_class, search_also, version_of
from threshgrid.tasks.fitting.learners import learner_for, require_gpu
from threshgrid.tasks.store.files import DamagedFile, Stamp, comes_true
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Duty, sets_needed
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import Attempt, ByteCount, FoldAnswer, Scores, ScoreSet
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import Scorer

_lock = threading.Lock()
_caught: dict[int, list[str]] = {}  # by the thread of each unit under way
_changes = ExitStack()
_limited: set[ThreadpoolController] = set()

MAX_WARNINGS = 5
LONG_SECONDS = 2


class Meter:
    """Measures from the moment that it is made."""

    def __init__(self) -> None:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Linux starts the peak afresh
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() - self._cpu_started

    @property
    def peak_memory(self) -> int:
        """The whole process's peak in bytes or, where the system keeps none, its present size."""
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
                return int(peak[1]) * 1024
        return psutil.Process().memory_info().rss


@contextmanager
def isolated(pools: ThreadpoolController) -> Iterator[list[str]]:
    """Runs the block with one thread in each library, and yields a list of its warnings' first lines."""
    thread = threading.get_ident()
    with _lock:
        if not _caught:
            _catch_warnings()
        caught = _caught[thread] = []
        if pools not in _limited:  # threaded sums come out in any order
            _limited.add(pools)
            _changes.enter_context(pools.select(user_api="blas").limit(limits=1))
    try:
        with pools.select(user_api="openmp").limit(limits=1):  # this one is a setting of the thread
            yield caught
    finally:
        with _lock:
            del _caught[thread]
            if not _caught:
                _limited.clear()
                _changes.close()


def _catch_warnings() -> None:
    _changes.enter_context(warnings.catch_warnings())
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if (caught := _caught.get(threading.get_ident())) is None:
            show(message, category, *place, **more)
        else:
            caught.append(f"{category.__name__}: {message}".strip().splitlines()[0])

    warnings.showwarning = route


class UnitRequest(NamedTuple):
    """What one unit still owes, and what it already has."""

    unit: Unit
    duty: Duty
    kept: dict[str, str]


class Batch(NamedTuple):
    """All that a task carries: a path and small descriptions, never data."""

    folder: str
    manifest_key: str
    arm_index: int
    requests: tuple[UnitRequest, ...]
    pack: str  # the name of the pack that its records will go into
    threads: int = 1


class Outcome(NamedTuple):
    """What became of one unit of a batch."""

    record: str  # the name of its file in the journal
    seconds: float | None  # None if it had run before
    error: str | None = None


def run_batch(batch: Batch) -> list[Outcome]:
    """Runs the batch's units, and skips those that an earlier call with the same batch has recorded.

    A unit that raises is recorded as failed, and the next one runs. MemoryError alone is passed on.
    """
    folder = RunFolder(batch.folder)
    outcomes = []
    for request in batch.requests:
        record = folder.record_name(request.unit, batch.pack)
        is_recorded = folder.has_record(record, batch.pack)
        outcomes.append(
            Outcome(record, None)
            if is_recorded
            else _context_of(batch, folder).run(request, record, batch.threads)
        )
    if sum(one.seconds or 0 for one in outcomes) > LONG_SECONDS:  # or an idle worker would hold its peak
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
            pool.release_unused()
    return outcomes


def record_failure(folder: RunFolder, unit: Unit, record: str, error: str) -> None:
    """Writes the unit to the journal file `record`, as an attempt that ended in that error."""
    folder.write_unit(unit, record, Attempt(time.time(), error=error), [], {})


def _context_of(batch: Batch, folder: RunFolder) -> "ArmContext":
    manifest = _manifest(batch.folder, batch.manifest_key)
    # A process hashes the data once, and again only if its files change.
    stamps = folder.data_stamps(manifest.data[manifest.arms[batch.arm_index].dataset])
    return _arm_context(batch.folder, batch.manifest_key, batch.arm_index, stamps)


@dataclass(frozen=True)
class ArmContext:
    """What the units of one arm share within a process."""

    folder: RunFolder
    manifest: Manifest
    arm: Arm
    evaluator_of: Callable[[str], ThresholdEvaluator]  # by data set, as two may share a recipe
    thread_pools: ThreadpoolController

    def run(self, request: UnitRequest, record: str, threads: int) -> Outcome:
        """Does what the unit owes, and writes it to the journal file `record`."""
        if (
            sets_needed(self.arm.recipe, request.duty.questions) | request.duty.for_judge
        ) - request.kept.keys():
            require_gpu(self.arm.recipe.learner)
        meter = Meter()
        try:
            with isolated(self.thread_pools) as caught:
                fit_seconds, answers, computed = self._work(request, threads, meter)
        except MemoryError:  # it may fit with fewer neighbours, which is for the driver to try
            raise
        except (Exception, SystemExit):
            trace = traceback.format_exc()
            record_failure(self.folder, request.unit, record, trace)
            return Outcome(record, meter.seconds, trace)
        # A unit that has kept some scores keeps all.
        is_kept = self.manifest.study.keep_scores or request.kept or request.duty.for_judge
        kept = computed if is_kept else {}
        attempt = Attempt(
            finished_at=time.time(),
            questions=" ".join(question.key for question in request.duty.questions),
            computed=" ".join(computed),
            kept=" ".join(kept),
            seconds=meter.seconds,
            cpu_seconds=meter.cpu_seconds,
            fit_seconds=fit_seconds,
            warnings=_summarize(caught),
            threads=threads,
            peak_memory=ByteCount(meter.peak_memory),
        )
        self.folder.write_unit(request.unit, record, attempt, answers, kept)
        return Outcome(record, meter.seconds)

    def _work(
        self, request: UnitRequest, threads: int, meter: Meter
    ) -> tuple[float, list[FoldAnswer], dict[ScoreSet, Scores]]:
        unit, recipe = request.unit, self.arm.recipe
        questions, for_judge = request.duty
        needed = sets_needed(recipe, questions) | for_judge
        stored: dict[ScoreSet, Scores] = {}
        for name in needed:
            with suppress(DamagedFile):  # then they are computed again
                if found := self.folder.read_scores(unit, name, request.kept):
                    stored[name] = found
        draw = self.manifest.designs[self.arm.dataset].draw(unit.iteration)
        dataset = self.evaluator_of(self.arm.dataset).dataset
        scorer = Scorer(dataset, recipe, unit.iteration, unit.fold, draw, threads)
        before_fits = meter.seconds
        computed = scorer.compute(needed.difference(stored))
        fit_seconds = meter.seconds - before_fits
        answers = [
            answer
            for name, asked in groupby(questions, lambda question: question.dataset)
            for answer in self.evaluator_of(name).answer(self.arm, list(asked), stored | computed)
        ]
        return fit_seconds, answers, computed


@lru_cache(maxsize=256)
def _arm_context(path: str, manifest_key: str, arm_index: int, stamps: tuple[Stamp, ...]) -> ArmContext:
    manifest = _manifest(path, manifest_key)
    arm = manifest.arms[arm_index]
    _load_learner(arm)
    evaluator_of = cache(partial(_evaluator, path, manifest_key, stamps))
    evaluator_of(arm.dataset)  # damaged data stops the run here, where it cannot pass for a unit's failure
    return ArmContext(RunFolder(path), manifest, arm, evaluator_of, ThreadpoolController())


@lru_cache(maxsize=2)
def _manifest(path: str, key: str) -> Manifest:
    folder = RunFolder(path)
    if not comes_true(lambda: folder.manifest_key() == key, folder.manifest_path):
        raise RunStopped(
            f"A worker cannot see this run in {path}. Give --out a folder that every worker shares."
        )
    manifest = folder.read_manifest()
    search_also(manifest.study.home)
    return manifest


@lru_cache(maxsize=16)
def _evaluator(path: str, manifest_key: str, _stamps: tuple[Stamp, ...], name: str) -> ThresholdEvaluator:
    evaluator = ThresholdEvaluator.of(RunFolder(path), _manifest(path, manifest_key), name)
    try:
        evaluator.dataset  # noqa: B018 (it loads the data)
    except DamagedFile as error:
        raise RunStopped(str(error)) from None
    return evaluator


def _load_learner(arm: Arm) -> None:
    """Imports the learner, and stops the run if its version is not the planned one.

    This comes first, so that its thread pools can be found and no unit is timed with the import.
    """
    learner = arm.recipe.learner
    import_class(learner_for(learner).path)
    for path, planned in ({learner_for(learner).version_path: learner.version} | learner.parts).items():
        if planned and (found := version_of(path)) != planned:
            raise RunStopped(
                f"A worker has {found} for {arm.classifier}, but the run was planned with {planned}. "
                "Use the same Python environment on every machine, and do not edit an estimator during a run."
            )


def _summarize(caught: list[str]) -> str | None:
    return "\n".join(list(dict.fromkeys(caught))[:MAX_WARNINGS]) or None
