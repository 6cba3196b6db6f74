"""One driver at a time in a run folder.

A file lock cannot settle that alone: GPFS keeps it to one machine, and some mounts have none. So whoever
holds the folder also leaves a record, which a thread of its own touches every few seconds.
"""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, NamedTuple

import psutil
from pydantic import BaseModel, ValidationError

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.files import NO_ROOM, disk_full
from threshgrid.tasks.store.layout import FolderLayout

log = logging.getLogger(__name__)

BEAT_SECONDS = 5.0
STALE_SECONDS = 120.0  # room for a stalled file server, and for clocks that differ
LOCK_PATIENCE_SECONDS = 1  # `status` takes the lock for an instant
PAUSE_SECONDS = 0.1

Lock = Literal["ours", "theirs", "none"]


class Holder(BaseModel):
    host: str
    pid: int
    job: str | None = None  # its SLURM cluster and job
    restarts: int = 0  # how often SLURM has requeued that job


class Beat(NamedTuple):
    holder: Holder | None  # None while the record is being written
    at: float


def is_in_use(folder: FolderLayout) -> bool:
    """Whether a driver holds the folder. One that was killed on another machine counts for two minutes."""
    with _locked(folder, shared=True) as lock:
        return lock == "theirs" or _live_beat(folder, lock) is not None


def refuse_if_in_use(folder: FolderLayout) -> None:
    with _locked(folder, shared=True) as lock:
        pass
    _refuse_live_holder(folder, lock)


@contextmanager
def held(folder: FolderLayout) -> Iterator[None]:
    """Holds the folder, or raises InputError if another driver does."""
    with ExitStack() as stack:
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            _refuse_live_holder(folder, stack.enter_context(_locked(folder, shared=False)))
            stack.enter_context(_beating(folder))
        except OSError as error:
            if error.errno in NO_ROOM:
                raise disk_full(folder.path) from None
            raise InputError(
                f"Cannot write to {folder.path}: {error.strerror}. Choose another --out."
            ) from None
        yield


@contextmanager
def _locked(folder: FolderLayout, *, shared: bool) -> Iterator[Lock]:
    """Tries the lock, which the system frees when its holder dies. A `shared` try writes nothing."""
    try:
        descriptor = os.open(folder.lock_path, os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT, 0o666)
    except OSError:
        if not shared:
            raise
        descriptor = None
    if descriptor is None:
        yield "none"
        return
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        deadline = time.monotonic() + (PAUSE_SECONDS if shared else LOCK_PATIENCE_SECONDS)
        while (lock := _try_lock(descriptor, shared, stack)) == "theirs" and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)
        yield lock


def _try_lock(descriptor: int, shared: bool, stack: ExitStack) -> Lock:
    if sys.platform == "win32":
        return "none"
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return "theirs"
    except OSError:  # such as ENOLCK, ENOSYS, or Cray's 524
        return "none"
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child would keep it past our close
    return "ours"


def _refuse_live_holder(folder: FolderLayout, lock: Lock) -> None:
    """Watches a fresh record until it is touched again, which proves life, or goes stale."""
    if lock == "theirs":
        raise _in_use(folder)
    if not (first := _live_beat(folder, lock)):
        return
    where = f" on {first.holder.host}" if first.holder else ""
    log.info(
        f"Another run{where} used {folder.path} a moment ago. Waiting up to {STALE_SECONDS:.0f} s to see "
        "whether it is still going."
    )
    deadline = time.monotonic() + STALE_SECONDS
    while (beat := _live_beat(folder, lock)) and time.monotonic() < deadline:
        if beat != first:
            raise _in_use(folder, where)
        time.sleep(BEAT_SECONDS / 5)


def _live_beat(folder: FolderLayout, lock: Lock) -> Beat | None:
    """The holder's last sign of life, unless that is stale or the holder is known to be dead."""
    beat = _read_beat(folder)
    if not beat or time.time() - beat.at > STALE_SECONDS:
        return None
    return None if beat.holder and _is_dead(beat.holder, lock) else beat


def _is_dead(holder: Holder, lock: Lock) -> bool:
    me = _this_process()
    if holder.job and holder.job == me.job and holder.restarts < me.restarts:
        return True  # SLURM ends a job before it starts it again
    if holder.host != me.host:
        return False
    try:
        return lock == "ours" or psutil.Process(holder.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _read_beat(folder: FolderLayout) -> Beat | None:
    try:
        with folder.holder_path.open("rb") as file:  # only an open makes NFS fetch the time anew
            at, text = os.fstat(file.fileno()).st_mtime, file.read()
    except OSError:
        return None
    try:
        return Beat(Holder.model_validate_json(text), at)
    except ValidationError:
        return Beat(None, at)


@contextmanager
def _beating(folder: FolderLayout) -> Iterator[None]:
    me, path, ended = _this_process(), folder.holder_path, threading.Event()

    def is_ours() -> bool:
        return (beat := _read_beat(folder)) is not None and beat.holder == me

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                if is_ours():
                    os.utime(path)

    if _read_beat(folder):  # a dead holder's
        path.unlink(missing_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:  # of two that start at once, only one creates it
            file.write(me.model_dump_json())
    except FileExistsError:
        raise _in_use(folder) from None
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    try:
        thread.start()
        yield
    finally:
        ended.set()
        with suppress(OSError):
            if is_ours():
                path.unlink()


def _this_process() -> Holder:
    job = os.getenv("SLURM_JOB_ID")
    return Holder(
        host=socket.gethostname(),
        pid=os.getpid(),
        job=job and f"{os.getenv('SLURM_CLUSTER_NAME', '')}/{job}",
        restarts=int(os.getenv("SLURM_RESTART_COUNT", "0")),
    )


def _in_use(folder: FolderLayout, where: str = "") -> InputError:
    return InputError(
        f"{folder.path} is in use by another run{where}. Wait for it to end, or choose another --out."
    )
