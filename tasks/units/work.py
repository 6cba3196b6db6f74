"""Running a batch of units in a plain process, each by itself and with its use measured."""

import re
import threading
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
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
from threshgrid.tasks.store.ledger import Duty
from threshgrid.tasks.store.manifest import Manifest, Unit
from threshgrid.tasks.store.records import Attempt, Bundle, ByteCount, Scores, ScoreSet
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import Scorer

_lock = threading.Lock()
_caught: dict[int, list[str]] = {}  # by the thread of each unit under way
_changes = ExitStack()
_limited: set[ThreadpoolController] = set()

MAX_WARNINGS = 5
LONG_SECONDS = 2


def peak_memory() -> ByteCount:
    """The process's peak since the latest unit began or, where the system keeps none, its present size."""
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return ByteCount(int(peak[1]) * 1024)
    return ByteCount(psutil.Process().memory_info().rss)


@contextmanager
def isolated(pools: ThreadpoolController) -> Iterator[list[str]]:
    """Runs the block with one thread in each library, and yields a list of its warnings' first lines.

    Both are settings of the whole process, and a worker may run several units at once. So the first unit to
    start changes them, and the last to end puts them back.
    """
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
        outcomes.append(Outcome(record, None) if is_recorded else _run_unit(batch, request, record))
    if sum(one.seconds or 0 for one in outcomes) > LONG_SECONDS:  # or an idle worker would hold its peak
        for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
            pool.release_unused()
    return outcomes


def record_failure(folder: RunFolder, unit: Unit, record: str, error: str) -> None:
    """Writes the unit to the journal file `record`, as an attempt that ended in that error."""
    folder.write_record(record, Bundle.of(unit, Attempt(time.time(), error=error), [], {}))


def _run_unit(batch: Batch, request: UnitRequest, record: str) -> Outcome:
    """Does what the unit owes, and writes it to the journal file `record`."""
    (unit, duty, kept), run = request, (batch.folder, batch.manifest_key)
    folder, manifest = RunFolder(batch.folder), _manifest(*run)
    arm = manifest.arms[batch.arm_index]

    # What is wrong with the worker or the data stops the run here, where it cannot pass for a unit's failure.
    thread_pools = _load_learner(*run, batch.arm_index)
    names = {arm.dataset, *(question.dataset for question in duty.questions)}  # two may share a recipe
    evaluators = {name: _evaluator(*run, name, folder.data_stamps(manifest.data[name])) for name in names}
    if (needed := duty.sets(arm.recipe)) - kept.keys():
        require_gpu(arm.recipe.learner)

    dataset, draw = evaluators[arm.dataset].dataset, manifest.designs[arm.dataset].draw(unit.iteration)
    scorer = Scorer(dataset, arm.recipe, unit.iteration, unit.fold, draw, batch.threads)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux starts the peak of memory afresh
    started, cpu_started = time.perf_counter(), time.process_time()
    try:
        with isolated(thread_pools) as caught:
            stored, fits_started = dict(_stored(folder, request, needed)), time.perf_counter()
            computed = scorer.compute(needed.difference(stored))
            fit_seconds = time.perf_counter() - fits_started
            answers = [
                answer
                for name, asked in groupby(duty.questions, lambda question: question.dataset)
                for answer in evaluators[name].answer(arm, list(asked), stored | computed)
            ]
    except MemoryError:  # it may fit with fewer neighbours, which is for the driver to try
        raise
    except (Exception, SystemExit):
        record_failure(folder, unit, record, trace := traceback.format_exc())
        return Outcome(record, time.perf_counter() - started, trace)

    # A unit that has kept some scores keeps all.
    to_keep = computed if manifest.study.keep_scores or kept or duty.for_judge else {}
    attempt = Attempt(
        finished_at=time.time(),
        questions=" ".join(question.key for question in duty.questions),
        computed=" ".join(computed),
        kept=" ".join(to_keep),
        seconds=time.perf_counter() - started,
        cpu_seconds=time.process_time() - cpu_started,
        fit_seconds=fit_seconds,
        warnings="\n".join(list(dict.fromkeys(caught))[:MAX_WARNINGS]) or None,
        threads=batch.threads,
        peak_memory=peak_memory(),
    )
    folder.write_record(record, Bundle.of(unit, attempt, answers, to_keep))
    return Outcome(record, time.perf_counter() - started)


def _stored(
    folder: RunFolder, request: UnitRequest, names: Iterable[ScoreSet]
) -> Iterator[tuple[ScoreSet, Scores]]:
    for name in names:
        with suppress(DamagedFile):  # then they are computed again
            if found := folder.read_scores(request.unit, name, request.kept):
                yield name, found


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


@lru_cache(maxsize=256)
def _evaluator(path: str, manifest_key: str, name: str, _stamps: tuple[Stamp, ...]) -> ThresholdEvaluator:
    """The evaluator with its data loaded. A process hashes that once, and again only if its files change."""
    evaluator = ThresholdEvaluator.of(RunFolder(path), _manifest(path, manifest_key), name)
    try:
        evaluator.dataset  # noqa: B018 (it loads the data)
    except DamagedFile as error:
        raise RunStopped(str(error)) from None
    return evaluator


@lru_cache(maxsize=256)
def _load_learner(path: str, manifest_key: str, arm_index: int) -> ThreadpoolController:
    """Imports the learner, so that no unit is timed with that, and finds its thread pools.

    It stops the run if a version is not the planned one.
    """
    arm = _manifest(path, manifest_key).arms[arm_index]
    learner = arm.recipe.learner
    import_class(learner_for(learner).path)
    for part, planned in ({learner_for(learner).version_path: learner.version} | learner.parts).items():
        if planned and (found := version_of(part)) != planned:
            raise RunStopped(
                f"A worker has {found} for {arm.classifier}, but the run was planned with {planned}. "
                "Use the same Python environment on every machine, and do not edit an estimator during a run."
            )
    return ThreadpoolController()
