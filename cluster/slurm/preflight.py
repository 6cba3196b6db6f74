"""What to ask SLURM for, and all else that a login node can find out before a run waits in the queue."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm import LAUNCHER
from threshgrid.cluster.slurm.network import are_elsewhere, refuse_loopback, scheduler_host
from threshgrid.cluster.slurm.queue import (
    LOGIN_NODE,
    Node,
    Queue,
    explain_refusal,
    indented,
    is_cap,
    is_transient,
    may_lift,
    remedy_for,
)
from threshgrid.cluster.slurm.script import (
    asks_for_memory,
    directives,
    job_names,
    placement,
    placements,
    placing_directives,
    worker_script,
)
from threshgrid.cluster.slurm.shell import SlurmError, own_cluster, own_job
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.files import IN_MEMORY, ON_OWN_DISK, mount_of
from threshgrid.tasks.store.folder import RunFolder, data_paths
from threshgrid.tasks.store.layout import check_run_folder
from threshgrid.tasks.study.load import DOWNLOADS
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.study.slurm import MEGABYTES_PER_CORE, SlurmSettings, minutes
from threshgrid.tasks.words import amount, listed

log = logging.getLogger(__name__)

DRIVER_MINUTES = 240  # what launch.sh asks for
UNSHARED = (Path("/tmp"), Path("/var/tmp"))


class Request(NamedTuple):
    settings: SlurmSettings
    nodes: list[Node]  # on which its jobs may run; none if SLURM does not say
    setback: SlurmError | None = None  # the cap or outage that kept SLURM from judging it


def processes_per_job(settings: SlurmSettings, worker_memory: float) -> int:
    return settings.processes or worker_count(worker_memory, settings.cores, settings.megabytes * 2**20)


def jobs_for(units: int, settings: SlurmSettings, processes: int, on_gpus: int = 0) -> int:
    """How many jobs those units can fill, if some of them are `on_gpus`."""
    return min(settings.nodes, max(-(-units // processes), -(-on_gpus // (settings.gpus or processes))))


def checked(settings: SlurmSettings, folder: RunFolder) -> SlurmSettings:
    """The request that this cluster can grant. SLURM's refusal comes here, before the data is read."""
    scheduler_host(settings)
    request = negotiate(settings, folder)
    refuse_loopback(settings, request.nodes)
    return _beside_driver(request) if own_job() else request.settings


def negotiate(settings: SlurmSettings, folder: RunFolder) -> Request:
    """The first request that `sbatch --test-only` accepts. It varies only what the user did not set."""
    refusals: list[str] = []
    for placed, left_out in placements(settings):
        without = f"Without the {listed(left_out)} of the driver's job"
        try:
            request = _accepted(placed, folder)
        except SlurmError as error:
            if not any(explain_refusal(error) in earlier for earlier in refusals):
                refusals[1:] = [f"{without}, " * bool(refusals) + explain_refusal(error)]
            continue
        if left_out:
            log.warning(
                f"SLURM takes worker jobs only {without.lower()}, so they get the site's default. "
                "To choose, set partition, qos or directives under [slurm]."
            )
        return request
    raise InputError("\n".join(refusals))


def _accepted(settings: SlurmSettings, folder: RunFolder) -> Request:
    """The request in a wording that SLURM accepts. If there is none, raises the plainest one's refusal."""
    try:
        return _tested(settings, folder)
    except SlurmError as refusal:
        if not settings.cluster and own_cluster() and "cluster" in str(refusal).lower():
            try:
                return _accepted(settings.model_copy(update={"cluster": own_cluster()}), folder)
            except SlurmError as error:
                raise refusal if "database" in str(error) else error from None
        for reworded, notice in _other_ways_to_ask_for_memory(settings, refusal):
            try:
                request = _tested(reworded, folder)
            except SlurmError:
                continue
            log.warning(f"This site refuses --mem, so worker jobs {notice}.")
            return request
        raise


def _other_ways_to_ask_for_memory(
    settings: SlurmSettings, refusal: SlurmError
) -> Iterator[tuple[SlurmSettings, str]]:
    if not asks_for_memory(settings) or "mem" not in str(refusal).lower():
        return
    per_core = f"--mem-per-cpu={max(1, settings.megabytes // settings.cores)}M"
    yield settings.model_copy(update={"directives": (*settings.directives, per_core)}), f"ask for {per_core}"
    # A site that does not share out memory lists its nodes as having 1 MB. Elsewhere the amount is at fault.
    sizes = [node.megabytes for node in Queue(settings.cluster).nodes_in(settings.partition)]
    if not settings.memory and not 1 < max(sizes, default=1) < settings.megabytes:
        yield (
            settings.model_copy(update={"skip_directives": (*settings.skip_directives, "--mem")}),
            f"ask for no memory, and count on {MEGABYTES_PER_CORE}M a core",
        )


def _tested(settings: SlurmSettings, folder: RunFolder) -> Request:
    queue = Queue(settings.cluster)
    try:
        partition = queue.test(worker_script(settings, folder, processes=1))
    except SlurmError as error:
        if not is_transient(error):
            raise
        return Request(settings, queue.nodes_in(settings.partition), error)
    several = "," in (settings.partition or "")
    return Request(
        settings, queue.nodes_in(settings.partition if several else partition or settings.partition)
    )


def _beside_driver(request: Request) -> SlurmSettings:
    """The settings, cut down to fit beside the driver if only its node can hold a worker job."""
    settings = request.settings
    fitting = [
        node
        for node in request.nodes
        if node.cores >= settings.cores and node.megabytes >= settings.megabytes
    ]
    if {node.name for node in fitting} != {os.getenv("SLURMD_NODENAME")}:
        return settings

    node, held_cores = fitting[0], int(os.getenv("SLURM_CPUS_ON_NODE", "1"))
    held_megabytes = int(
        os.getenv("SLURM_MEM_PER_NODE") or int(os.getenv("SLURM_MEM_PER_CPU", "0")) * held_cores
    )
    cores = min(settings.cores, node.cores - held_cores)
    megabytes = min(settings.megabytes, node.megabytes - held_megabytes)
    if cores < 1 or megabytes < 1:
        raise InputError(f"The driver's job fills {node.name}, the only node for workers. {LOGIN_NODE}")
    if (cores, megabytes) == (settings.cores, settings.megabytes):
        return settings
    log.info(
        f"Workers share {node.name} with the driver, so they get {amount(cores, 'core')} and {megabytes}M."
    )
    processes = settings.processes and min(settings.processes, cores)
    return settings.model_copy(update={"cores": cores, "memory": f"{megabytes}M", "processes": processes})


class Cleared(NamedTuple):
    settings: SlurmSettings  # as the site takes them
    is_accepted: bool = False  # whether SLURM could be asked
    driver_options: list[str] | None = None  # with which sbatch takes launch.sh; None if it does not


def preflight(study: Study, folder: RunFolder, *, own_data: bool = False) -> Cleared:
    """Checks the run against this site, and returns the request to make.

    It raises one InputError with every failure. What is only likely to fail is logged as a warning. With
    `own_data`, the folder's copies stand in for the data files.
    """
    # Of several data sets, the plan names and leaves out those that cannot be read.
    files = [] if own_data or len(study.datasets) > 1 else data_paths(study)
    failures: list[str] = []
    request, is_accepted = Request(next(placements(study.slurm))[0], []), False
    has_slurm = shutil.which("sbatch") is not None
    if not has_slurm:
        log.warning(
            "There is no sbatch here, so the jobs were not checked. Run this on a login node to check them."
        )
    else:
        try:
            request = negotiate(study.slurm, folder)
            is_accepted = request.setback is None
        except InputError as error:
            failures.append(str(error))
            request = request._replace(nodes=Queue(request.settings.cluster).nodes_in(study.slurm.partition))

    checks: list[Callable[[], None]] = [
        partial(_check_setback, request, folder),
        partial(_check_walltime, request),
        *([partial(refuse_loopback, request.settings, request.nodes)] if has_slurm else []),
        partial(_check_setup, request.settings),
        partial(check_run_folder, folder, data_paths(study)),
        *(partial(_check_readable, path) for path in files),
        *(_sharing_checks(study, folder, own_data) if are_elsewhere(request.nodes) else ()),
    ]
    for check in checks:
        try:
            check()
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n\n".join(failures))
    return Cleared(request.settings, is_accepted, _driver_options(request) if is_accepted else None)


def _check_setback(request: Request, folder: RunFolder) -> None:
    if not (setback := request.setback):
        return
    live = Queue(request.settings.cluster).other_jobs() if is_cap(setback) else None
    is_running = any(job.name in job_names(folder) for job in live or ())
    if is_cap(setback) and not is_running and (live == [] or not may_lift(setback)):
        raise InputError(explain_refusal(setback))
    log.warning(f"SLURM takes no job for now, so the request was not checked: {setback}")


def _check_walltime(request: Request) -> None:
    """Refuses a walltime past the partition's limit.

    `sbatch --test-only` lets a job pass that is too long for its partition, and it then waits for ever.
    """
    settings, limit = request.settings, _time_limit(request.nodes)
    if limit and "--time" not in settings.skip_directives and minutes(settings.walltime) > minutes(limit):
        fault = f"A walltime of {settings.walltime} is past the partition's limit of {limit}."
        if not settings.qos:
            raise InputError(f"{fault} {remedy_for('--time')}")
        log.warning(f"{fault} Unless the QOS {settings.qos} lifts that limit, lower walltime.")


def _time_limit(nodes: list[Node]) -> str | None:
    limits = {node.time_limit for node in nodes}
    return max(limits, key=minutes) if limits and all(limit[:1].isdigit() for limit in limits) else None


def _check_setup(settings: SlurmSettings) -> None:
    """Refuses setup lines that bash cannot read. It runs none of them."""
    with suppress(FileNotFoundError):
        read = subprocess.run(["bash", "-n"], input="\n".join(settings.setup), capture_output=True, text=True)
        if read.returncode:
            raise InputError(
                f"bash cannot read these lines:\n{indented(read.stderr)}\nChange setup under [slurm]."
            )


def _check_readable(path: Path) -> None:
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}. Change path under [data], or give --data FILE.")


def _sharing_checks(study: Study, folder: RunFolder, own_data: bool) -> Iterator[Callable[[], None]]:
    yield partial(_check_shared, folder.path, "Give --out a folder that all nodes share.", is_needed=True)
    yield partial(_check_shared, Path(sys.prefix), "Install threshgrid in a folder that all nodes share.")
    if own_data:
        return
    for path in data_paths(study):
        yield partial(_check_shared, path, "The driver's job must read it. Move it, and give --data FILE.")
    for name, data in study.datasets.items():
        if data.path is None and name in DOWNLOADS:
            yield partial(_check_download, DOWNLOADS[name].path, folder)


def _check_shared(path: Path, remedy: str, *, is_needed: bool = False) -> None:
    """Warns of a path on this machine's own disk, and refuses a needed one in its scratch space.

    A disk of this machine's own may still be exported to the nodes, as on a small cluster.
    """
    mount = mount_of(path)
    is_local = mount.kind in (*IN_MEMORY, *ON_OWN_DISK)
    is_scratch = mount.kind in IN_MEMORY or any(map(path.resolve().is_relative_to, UNSHARED))
    if is_local and is_scratch and is_needed:
        raise InputError(f"{path} is in this machine's own scratch space, which no node sees. {remedy}")
    if is_local:
        log.warning(f"{path} is on this machine's own disk, which the nodes may not see. {remedy}")


def _check_download(path: Path, folder: RunFolder) -> None:
    if mount_of(path).point != mount_of(folder.path).point:
        log.warning(
            f"{path} is on another file system than the run folder. If the nodes do not mount it, "
            "set THRESHGRID_DATA to a folder that they do, both for `threshgrid fetch` and for sbatch."
        )


def _driver_options(request: Request) -> list[str] | None:
    """The options with which sbatch takes launch.sh in the workers' place."""
    settings, limit = request.settings, _time_limit(request.nodes)
    options = directives({"--clusters": settings.cluster, **placement(settings)}, settings.skip_directives)
    options += [word for line in placing_directives(settings) for word in shlex.split(line)]
    if limit and minutes(limit) < DRIVER_MINUTES:
        options.append(f"--time={limit}")
    refusals = []
    for extra in ([], [f"--time={settings.walltime}"], ["--mem=0"]):  # a QOS may allow less than 4 hours
        if extra == ["--mem=0"] and "--mem" not in settings.skip_directives:
            break  # it asks for a node's whole memory, which costs nothing only where none is shared out
        try:
            Queue(settings.cluster).test(LAUNCHER.read_text(encoding="utf-8"), *options, *extra)
        except SlurmError as error:
            refusals.append(str(error))
        else:
            return [*options, *extra]
    log.warning(f"SLURM refused the driver's job, launch.sh:\n{indented(refusals[0])}\n{LOGIN_NODE}")
    return None
